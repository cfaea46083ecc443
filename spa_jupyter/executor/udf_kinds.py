"""Gives each kind of DataFrame function its guard."""

from typing import Any

from .task import Task

_ROW_UDFS = (100, 101)  # PythonEvalType.SQL_BATCHED_UDF and SQL_ARROW_BATCHED_UDF


def guard_udf_command(task: Task, function: str, command: Any) -> Any:
    if task.worker.eval_type in _ROW_UDFS:
        from .udfs import guard_udf

        return guard_udf(task, function, command[0]), *command[1:]
    return command
