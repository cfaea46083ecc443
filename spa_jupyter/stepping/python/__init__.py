"""Replays Python functions.

`flow` feeds records through a stage's steps. A `replay` runs that flow in a traced thread, which
pauses where a `Move` says. A `recording` keeps each stop and goes back through them; to evaluate in
the past, it repeats the same moves on a fresh replay.
"""
