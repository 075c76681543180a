"""Node features and their cache."""
