"""The types of the UDFs that SQL text can name, which no variable of the user's need hold."""

import json

from spa_jupyter.spark.classic.bridge import tools_of
from spa_jupyter.spark.classic.job import Job


def registered_types(job: Job) -> dict[str, str]:
    """The return type that each name is registered with, for those that the job's plan calls."""
    if not any(function.startswith("udf-") for function in job.graph.holders) or job.sql:
        return {}
    types: dict[str, str] = json.loads(tools_of(job.context).inputs().registeredTypes(job.java))
    return types
