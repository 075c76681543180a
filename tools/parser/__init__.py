"""The recipe for the bundled parser, and its evaluation."""
