"""Reads and quotes SQL text, for both back ends."""
