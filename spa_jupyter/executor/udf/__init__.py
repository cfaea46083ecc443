"""Guards each kind of DataFrame function."""
