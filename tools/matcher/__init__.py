"""The recipe of the bundled matchers."""
