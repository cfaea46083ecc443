"""Spa: a debugger for PySpark in Jupyter."""
