"""Consistent samples, the alignment of stages, and checks for determinism and persistence."""
