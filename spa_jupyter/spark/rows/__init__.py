"""Finds the rows behind a DataFrame's failure. It asks only `Plan`, so it serves both back ends."""
