"""Dropping records: limits, counts, rejects, and caches that lack them."""
