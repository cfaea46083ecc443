"""Splits a run's delay into causes that add up.

A `collector` turns Spark's events into a run's figures, live (`recorder`) or from `event_logs`.
`history` keeps them, and `baseline` says what is usual. `causal_graph` shares the delay out among
the figures, and `explaining` puts each share into words.
"""
