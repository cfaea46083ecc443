"""Runs user code again to find the record at fault, and leaves no trace."""
