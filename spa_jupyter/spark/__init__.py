"""The only driver code that knows PySpark's private names, py4j and the JVM."""
