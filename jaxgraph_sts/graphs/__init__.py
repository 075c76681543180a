"""Constituency graphs, meta-paths and padded batches."""
