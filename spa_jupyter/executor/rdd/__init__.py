"""Takes an RDD's stage apart, and guards each of its steps."""
