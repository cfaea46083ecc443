"""Opens the shell that the driver put around a function's original pickled bytes."""

import pickle
import sys
from functools import partial
from typing import Any

from pyspark import TaskContext
from pyspark.serializers import CPickleSerializer

from . import internals
from .internals import Broadcast
from .task import Task
from .wire import ACTION_PROPERTY, BATCH_PROPERTY, TaskConfig

ROW_FILTER = "row-filter"
"""Stands for the action in the header of a function whose plan drops rows."""
_RDD_FUNCTION = 0
_JOB_TAGS = "spark.job.tags"


def open_shell(original: bytes, *armings: bytes) -> object:
    """Return the worker's command: guarded if this task's action is armed, or else as it was.

    `armings` alternates "action function source" with that action's pickled config. There are
    several when actions on different threads share the function.
    """
    context = TaskContext.get()
    action = context.getLocalProperty(ACTION_PROPERTY) if context else None
    # A Connect client can set no property, but its tags become part of the job's.
    tags = (context.getLocalProperty(_JOB_TAGS) or "") if context and not action else ""
    armed: tuple[TaskConfig, str, str] | None = None
    mark = None
    for header, config in zip(armings[::2], armings[1::2], strict=True):
        owner, *words = header.decode().split(" ")
        if owner == ROW_FILTER:
            mark = words
        elif owner == action or f"_Tag_{owner}" in tags:
            armed = armed or (TaskConfig(*pickle.loads(config)), words[0], words[1])
    batch = context.getLocalProperty(BATCH_PROPERTY) if context else None
    if armed and batch and armed[0].overridden_batch not in (None, int(batch)):
        armed = armed[0]._replace(overrides=()), *armed[1:]
    # The task comes first, so that a module missing here is captured like any failure.
    task = _task(*armed[:2]) if armed and armed[0].guarding else None
    load = partial(_opened, original, task, *armed) if armed else partial(_load, original)
    if mark is None:
        return load()
    from .udf.row_filter import opened

    return opened(mark[0], mark[1], task, load)


def _task(config: TaskConfig, function: str) -> Task | None:
    """None if this worker's PySpark lacks what guards need. The function then runs as it is."""
    lacking = internals.missing_for(function)
    if not lacking and (task := Task.current(config)):
        return task
    kind, *names = lacking or ("tasks", "worker.main")
    print(f"Spa guards no task here: this PySpark lacks {', '.join(names)}.", file=sys.stderr)
    internals.send(config.channel, " ".join([kind, *names]))
    return None


def _opened(
    original: bytes, task: Task | None, config: TaskConfig, function: str, source: str
) -> object:
    if task and config.confined:
        from .isolation.confinement import confine_worker, holds_only_spark_code

        if not holds_only_spark_code(original):
            confine_worker(task)
    notes_modules = config.may_be_repeated or config.scanning
    if notes_modules or config.undoes or config.modules:  # no note may outlast a reload
        from .isolation import rewinding

        rewinding.undo_earlier_job(config)
    if config.modules:
        from .live_code.reloading import apply

        apply(dict(config.modules))
    command = _load(original)
    if task and notes_modules:
        with task.contained():
            rewinding.note_modules(config)
    return _guarded(task, function, source, command) if task else command


def _load(original: bytes) -> Any:
    command = CPickleSerializer().loads(original)
    # PySpark sends a large closure as a broadcast.
    return CPickleSerializer().loads(command.value) if isinstance(command, Broadcast) else command


def _guarded(task: Task, function: str, source: str, command: Any) -> object:
    if task.config.breakpoints and task.config.hits:
        with task.contained():
            task.hits.install(command, task.config.breakpoints)
    if task.config.profile_channel and not task.config.scanning:
        with task.contained():
            from .profiling import profile

            profile(task, command, task.worker.eval_type == _RDD_FUNCTION)
    with task.contained():
        if task.worker.eval_type == _RDD_FUNCTION:
            from .rdd.stage import guard_stage

            return guard_stage(task, function, source, command)
        from .udf.udf_kinds import guard_udf_command

        return guard_udf_command(task, function, command)
    return command
