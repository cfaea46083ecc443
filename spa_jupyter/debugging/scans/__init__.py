"""Spa's own jobs over a failed action's input: Find all, Fetch and Locate."""
