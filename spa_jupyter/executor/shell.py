"""Opens the shell that the driver put around a function's original pickled bytes."""

import pickle
from typing import Any

from pyspark import Broadcast, TaskContext
from pyspark.serializers import CPickleSerializer

from .task import Task
from .wire import ACTION_PROPERTY, Orders

_RDD_FUNCTION = 0
_ROW_UDFS = (100, 101)  # PythonEvalType.SQL_BATCHED_UDF and SQL_ARROW_BATCHED_UDF


def open_shell(original: bytes, *armings: bytes) -> Any:
    """Return the worker's command: guarded if this task's action is armed, or else as it was.

    `armings` alternates "action function source" with that action's pickled orders. There are
    several when actions on different threads share the function.
    """
    context = TaskContext.get()
    action = context.getLocalProperty(ACTION_PROPERTY) if context else None
    for header, orders in zip(armings[::2], armings[1::2], strict=True):
        armed, function, source = header.decode().split(" ")
        if armed == action:
            return _opened(original, Orders(*pickle.loads(orders)), function, source)
    return _load(original)


def _opened(original: bytes, orders: Orders, function: str, source: str) -> Any:
    # The task comes first, so that a module missing here is captured like any failure.
    task = Task.current(orders) if orders.guarding else None
    if orders.modules:
        from .reloading import apply

        apply(dict(orders.modules))
    command = _load(original)
    return _guarded(task, function, source, command) if task else command


def _load(original: bytes) -> Any:
    command = CPickleSerializer().loads(original)
    # PySpark sends a large closure as a broadcast.
    return CPickleSerializer().loads(command.value) if isinstance(command, Broadcast) else command


def _guarded(task: Task, function: str, source: str, command: Any) -> Any:
    if task.orders.breakpoints and task.orders.hits:
        with task.contained():
            task.hits.install(command, task.orders.breakpoints)
    with task.contained():
        if task.worker.eval_type == _RDD_FUNCTION:
            from .stage import guard_stage

            return guard_stage(task, function, source, command)
        if task.worker.eval_type in _ROW_UDFS:
            from .udfs import guard_udf

            return guard_udf(task, function, command[0]), *command[1:]
    return command
