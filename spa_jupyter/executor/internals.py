"""What workers need from PySpark's insides."""

JVM_BRIDGE = "py4j"
"""The package whose objects are handles to the JVM. Workers never use it, but meet its objects."""
SPARK_PACKAGES = ("pyspark", JVM_BRIDGE)
