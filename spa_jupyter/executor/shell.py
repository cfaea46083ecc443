"""Opens the shell that the driver put around a function's original pickled bytes."""

import pickle
from functools import partial
from typing import Any

from pyspark import Broadcast, TaskContext
from pyspark.serializers import CPickleSerializer

from .task import Task
from .wire import ACTION_PROPERTY, Orders

ROW_FILTER = "row-filter"
"""Stands for the action in the header of a function whose plan drops rows."""
_RDD_FUNCTION = 0
_JOB_TAGS = "spark.job.tags"


def open_shell(original: bytes, *armings: bytes) -> Any:
    """Return the worker's command: guarded if this task's action is armed, or else as it was.

    `armings` alternates "action function source" with that action's pickled orders. There are
    several when actions on different threads share the function.
    """
    context = TaskContext.get()
    action = context.getLocalProperty(ACTION_PROPERTY) if context else None
    # A Connect client can set no property, but its tags become part of the job's.
    tags = (context.getLocalProperty(_JOB_TAGS) or "") if context and not action else ""
    armed: tuple[Orders, str, str] | None = None
    mark = None
    for header, orders in zip(armings[::2], armings[1::2], strict=True):
        owner, *words = header.decode().split(" ")
        if owner == ROW_FILTER:
            mark = words
        elif owner == action or f"_Tag_{owner}" in tags:
            armed = armed or (Orders(*pickle.loads(orders)), words[0], words[1])
    # The task comes first, so that a module missing here is captured like any failure.
    task = Task.current(armed[0]) if armed and armed[0].guarding else None
    load = partial(_opened, original, task, *armed) if armed else partial(_load, original)
    if mark is None:
        return load()
    from .row_filter import opened

    return opened(mark[0], mark[1], task, load)


def _opened(original: bytes, task: Task | None, orders: Orders, function: str, source: str) -> Any:
    if task and orders.confined:
        from .sparks_own import is_sparks_own

        if not is_sparks_own(original):
            task.confine()
    notes_modules = orders.may_be_repeated or orders.scanning
    if notes_modules or orders.undoes or orders.modules:  # no note may outlast a reload
        from . import module_state

        module_state.undo_earlier_job(orders)
    if orders.modules:
        from .reloading import apply

        apply(dict(orders.modules))
    command = _load(original)
    if task and notes_modules:
        with task.contained():
            module_state.note_modules(orders)
    return _guarded(task, function, source, command) if task else command


def _load(original: bytes) -> Any:
    command = CPickleSerializer().loads(original)
    # PySpark sends a large closure as a broadcast.
    return CPickleSerializer().loads(command.value) if isinstance(command, Broadcast) else command


def _profile(task: Task, command: Any) -> None:
    from .profiling import Profile

    if task.profile is None:
        task.profile = Profile(task.orders.profile_channel)
        task.cleanup.callback(task.profile.end)
    function = command[0] if isinstance(command, tuple) else command  # a UDTF is a class
    task.profile.add(function, task.worker.eval_type == _RDD_FUNCTION)


def _guarded(task: Task, function: str, source: str, command: Any) -> Any:
    if task.orders.breakpoints and task.orders.hits:
        with task.contained():
            task.hits.install(command, task.orders.breakpoints)
    if task.orders.profile_channel and not task.orders.scanning:
        with task.contained():
            _profile(task, command)
    with task.contained():
        if task.worker.eval_type == _RDD_FUNCTION:
            from .stage import guard_stage

            return guard_stage(task, function, source, command)
        from .udf_kinds import guard_udf_command

        if task.orders.hunting:
            from .sandbox import sandboxed_udf

            command = sandboxed_udf(command, task)
        return guard_udf_command(task, function, command)
    return command
