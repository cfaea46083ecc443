"""Explains a query that Spark refused before it read a row, in the user's own names."""
