"""All the code that runs in Spark's Python workers, where Spa is not installed.

It may import only the standard library, PySpark and (relatively) itself, and it reports in built-in
types. `pyproject.toml` lists its layers, of which `shell` is the entry.
"""
