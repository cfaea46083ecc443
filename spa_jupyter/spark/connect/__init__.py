"""Arms the plans of a Spark Connect client, which has no JVM to reach into."""
