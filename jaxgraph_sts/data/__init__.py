"""Pair files and named benchmarks."""
