"""Replays the window of a checkpoint in the kernel, with no Spark job.

`flow` feeds records through a stage's steps. A `replay` runs that flow in a traced thread, which
pauses where a `move` says. The `stepper` records each pause and goes back through the recording;
to evaluate in the past, it repeats the same moves on a fresh replay.
"""
