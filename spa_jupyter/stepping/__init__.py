"""Replays a checkpoint or a traced input, one step at a time.

A `Stepper` takes the user's commands, for a `Replayable`. `python/` runs Python functions for it,
with no Spark job. `frames/` has the same commands for the steps of a DataFrame.
"""
