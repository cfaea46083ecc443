"""Where PySpark's versions differ, or have no public way to ask."""
