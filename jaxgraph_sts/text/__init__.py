"""How the text that people type is read."""
