"""Errors, URLs, atomic writes, locks, limits, and the plumbing of settings and formats."""
