"""Word pieces."""
