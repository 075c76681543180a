"""Parses: their type, the built-in parser, and treebank formats."""
