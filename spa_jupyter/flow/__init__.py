"""Results that are wrong without an error: the rows at every step, and where they went."""
