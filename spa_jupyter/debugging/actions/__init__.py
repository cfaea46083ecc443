"""The life of one action: its attempts, its progress, and what it holds in Spark."""
