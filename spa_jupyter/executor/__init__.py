"""Code that runs in Spark's Python workers, where Spa is not installed.

The package travels inside each task and is imported there under another name. It may therefore
import only the standard library, PySpark and (relatively) itself, and it reports in built-in types.
"""
