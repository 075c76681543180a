"""Metrics, their intervals, tests of significance, and plots."""
