"""How RDDs were defined, and the Python code that they hold."""
