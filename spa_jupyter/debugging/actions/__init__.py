"""The state of a run's actions: their life, their fixes, and what they hold in Spark."""
