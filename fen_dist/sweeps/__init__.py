"""What a sweep searches, how its trials are scored, and its results. Nothing here needs Ray."""
