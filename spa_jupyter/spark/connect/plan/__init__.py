"""Reads and rewrites a client's plans. `classic/plan/` has the twin of most files."""
