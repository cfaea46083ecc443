"""Frozen data that the other packages exchange, masking, and errors."""
