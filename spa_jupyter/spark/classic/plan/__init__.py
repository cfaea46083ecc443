"""Reads and rewrites Catalyst's plans. `connect/plan/` has the twin of most files."""
