"""Splits a run's delay into causes that add up.

`meter` turns Spark's events into a run's figures, live (`recorder`) or from a log (`event_logs`).
`history` keeps them. `baseline` says what is usual, `graph` declares how the figures make up a
run's time, `attribution` shares the delay out, and `evidence` puts each share into words.
"""
