"""Explanations: the edits that undo a pair's differences, their effects, and the page."""
