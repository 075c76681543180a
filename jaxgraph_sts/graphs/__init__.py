"""Parses as `jraph.GraphsTuple`s, and pairs in padded batches."""
