"""Decodes what went wrong, groups it, and says what to do about it."""
