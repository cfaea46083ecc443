"""Saving a run, loading its live values, and turning a checkpoint into a test."""
