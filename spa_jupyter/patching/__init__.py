"""What code changed since a job failed, and applying it.

A `baseline` records the user's variables at the failure. A `revision` compares them with today's,
and adds the `edits` and changed `modules`. `refreshing` writes it into private copies of the job's
functions, and `live` into the driver's own objects. The `patcher` ties these together.
"""
