"""Measures deduplication, lookup and fine-tuning as users run them."""
