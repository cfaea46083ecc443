"""Gives each kind of DataFrame function its guard."""

from typing import Any

from ..rdd.pipeline import watch_of
from ..task import Task
from .eval_types import EVAL_TYPES, Style
from .udf_guard import is_users


def guard_udf_command(task: Task, function: str, command: Any) -> object:
    if task.config.trying_in_fork:
        command = _with_trials(task, command)
    kind = EVAL_TYPES.get(task.worker.eval_type)
    if kind is None or kind.has_state:
        from .state_guards import PROCESSORS, StateGuard, guard_processor

        if kind:
            return StateGuard(task, function, *command).guarded(), command[1]
        if task.worker.eval_type in PROCESSORS:
            return guard_processor(task, function, command[0]), *command[1:]
        return command
    if kind.style is Style.ROW:
        from .row_guard import guard_udf

        return guard_udf(task, function, *command), command[1]
    if kind.style in (Style.ROW_UDTF, Style.BATCH_UDTF):
        from .udtf_guard import guard_udtf

        return guard_udtf(task, function, command)
    # Libraries train models and write files this way, which must not happen twice.
    if not is_users(command[0]):
        return command
    if kind.style not in (Style.COLUMNS, Style.TABLE):
        from .group_guard import GroupGuard

        return GroupGuard(task, function, *command).guarded(), command[1]
    if kind.streams:
        from .iterator_guard import StreamGuard

        return StreamGuard(task, function, *command).guarded(), command[1]
    from .batch_guard import CallGuard

    return CallGuard(task, function, *command).guarded(), command[1]


def _with_trials(task: Task, command: Any) -> object:
    from ..isolation.crash_trials import tried_first

    if isinstance(command, type):  # a table function
        return type(command.__name__, (command,), {"eval": tried_first(command.eval, task)})  # type: ignore[attr-defined]
    return command if watch_of(command[0]) else (tried_first(command[0], task), *command[1:])
