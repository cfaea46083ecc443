"""Consistent samples of ids, and the comparison of a pipeline's stages by them."""
