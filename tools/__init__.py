"""Benchmarks, and the recipes that rebuild the bundled weights."""
