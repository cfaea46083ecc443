"""Makes the `Job` of whichever back end a session has."""

import os
from typing import Any

from spa_jupyter.spark.backend import CONNECT, Job, backend_of
from spa_jupyter.spark.classic.job import ClassicJob
from spa_jupyter.spark.connect.job import ConnectJob


def new_job(context: Any, earlier: Job | None = None) -> Job:
    """`earlier` is the job of the same action that this one makes again."""
    tag = f"spa-{os.urandom(8).hex()}"
    if backend_of(context) is CONNECT:
        return ConnectJob(context, tag, earlier)
    return ClassicJob(context, tag)
