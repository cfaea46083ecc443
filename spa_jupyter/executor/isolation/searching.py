"""Runs the search for failing records so that it leaves no trace, outside or in the function.

The search runs in a confined fork, where a crash or hang on a record that the job never reached is
harmless too. The worker repeats only calls that ran there without reaching outside.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from ..capture.blame import ReachedOutside
from ..task import Task
from .bisection import Culprits
from .forks import answer_of_fork
from .rewinding import Rewind
from .snapshots import CannotRestore

Call = TypeVar("Call")
"""What says which records to try. It is built-in data."""
_CALL = "_spa_call"


def find_culprits(
    task: Task,
    rewind: Rewind,
    search: Callable[[Callable[[Call], BaseException | None]], Culprits | None],
    attempt: Callable[[Call], BaseException | None],
    seconds: float,
    *,
    will_go_on: bool = True,
) -> Culprits | None:
    """Each attempt starts from the state before the failed call, and so does the function after.

    If the task will not go on, `seconds` is all the time there is. If it will, that is how long
    one attempt may take.
    """
    is_exact = will_go_on and not task.config.scanning
    go_back = rewind.go_back if is_exact else rewind.go_back_if_possible

    def proofs(before_each: Callable[[], None]) -> dict[int, Call]:
        def noted(call: Call) -> BaseException | None:
            before_each()
            if (error := attempt(call)) is not None:
                vars(error)[_CALL] = call
            return error

        return {at: vars(error)[_CALL] for at, error in (search(noted) or {}).items()}

    def work() -> dict[int, Call]:
        if rewind.is_costly and not rewind.has_changed():  # it probably only reads its state
            proved = proofs(lambda: None)
            if not rewind.has_changed():
                return proved
        return proofs(go_back)

    found: Culprits = {}
    for at, call in (_confined(task, work, seconds, will_go_on) or {}).items():
        go_back()
        if (error := attempt(call)) is None:
            return None
        found[at] = error
    if found and will_go_on:
        go_back()
    return found or None


def undo_failed_call(task: Task, rewind: Rewind) -> bool:
    """False if the function's state cannot be put back without a side effect, or at all."""

    def work() -> bool:
        rewind.go_back()
        return True

    if rewind.runs_code() and not _confined(task, work, task.config.isolation, True):
        return False
    try:
        return work()
    except CannotRestore as error:
        task.irreversible = str(error)
        return False


def _confined(task: Task, work: Callable[[], object], seconds: float, will_go_on: bool) -> Any:
    """What the work gives, or None. The task is told why, where that is known."""

    def outcome() -> tuple[object, str | None]:
        try:
            return work(), None
        except CannotRestore as error:
            return None, str(error)

    def in_fork() -> tuple[object, str | None]:
        task.watch()
        return outcome()

    if task.config.may_repeat_effects:
        answer, task.irreversible = outcome()
        return answer
    progress = task.position if will_go_on else None
    try:
        with task.unwatched():
            answered = answer_of_fork(
                in_fork, seconds, progress, may_fork=task.config.trying_in_fork
            )
    except ReachedOutside as blocked:
        task.outside = str(blocked)
        return None
    answer, task.irreversible = answered or (None, None)
    return answer
