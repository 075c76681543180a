"""Thin adapters to other libraries. Each module imports its library, and nothing else imports it."""
