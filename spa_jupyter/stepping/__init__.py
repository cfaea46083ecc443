"""Replays the window of a checkpoint in the kernel, with no Spark job.

A `Stepper` takes the user's commands, for a `Replayable`. `python/` runs Python functions for it.
"""
