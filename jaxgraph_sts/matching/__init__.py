"""The matcher and its explanations."""
