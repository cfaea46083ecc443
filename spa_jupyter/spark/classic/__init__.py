"""Classic Spark, whose JVM the driver can reach into. `jvm/` holds the Java classes."""
