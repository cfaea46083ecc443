"""What code changed since a job failed, and applying it.

A `revision` compares the user's variables at the failure with today's, and adds the `edits` and
changed `modules`. `applying` writes it into private copies of the job's functions, and into the
driver's own objects. The `patcher` ties these together.
"""
