"""Finds the records for which a function over many records fails, by running it on fewer.

The search runs in a confined fork, where a crash or hang on a record that the job never reached is
harmless too. The worker repeats only calls that ran there without reaching outside.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from ..capture.blame import Culprits, ReachedOutside
from ..capture.exception_chains import origin
from ..task import Task
from .forks import answer_of_fork
from .rewinding import Rewind
from .snapshots import CannotRestore

Call = TypeVar("Call")
"""What says which records to try. It is built-in data."""
_CALL = "_spa_call"
Attempt = Callable[[list[int]], BaseException | None]

_FEW_CONTROLS = 8
_SAMPLE = 16


def find_culprits(
    task: Task,
    rewind: Rewind,
    search: Callable[[Callable[[Call], BaseException | None]], Culprits | None],
    attempt: Callable[[Call], BaseException | None],
    seconds: float,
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

    def outcome(watching: bool = False) -> tuple[object, str | None]:
        if watching:
            task.watch()
        try:
            return work(), None
        except CannotRestore as error:
            return None, str(error)

    if task.config.may_repeat_effects:
        answer, task.irreversible = outcome()
        return answer
    progress, may_fork = task.position if will_go_on else None, task.config.trying_in_fork
    try:
        with task.unwatched():
            answered = answer_of_fork(lambda: outcome(watching=True), seconds, progress, may_fork)
    except ReachedOutside as blocked:
        task.outside = str(blocked)
        return None
    answer, task.irreversible = answered or (None, None)
    return answer


class _TimeIsUp(Exception):
    pass


def culprits(
    size: int, attempt: Attempt, until: float, first_only: bool = False
) -> Culprits | None:
    """The positions at fault, in order, each with its error. `attempt` failed on all of them.

    `attempt` runs the function on those positions, which are in order and may be none. `until` is
    on the clock of `time.monotonic`. Unless `first_only`, the function was seen to pass without
    the culprits. None if nothing can be verified, or time is up.
    """
    try:
        return _Search(size, attempt, until, first_only).run() if size else None
    except _TimeIsUp:
        return None


def _sample(positions: Sequence[int]) -> Sequence[int]:
    return positions[:: -(-len(positions) // _SAMPLE)]


class _Search:
    """A record is blamed only on evidence.

    The function must pass on some other records (the controls), and fail once that one is added.
    So a function that fails on any short input blames nobody for being alone. A record that fails
    only in company must do so in two separate companies, which acquits one of a pair of
    duplicates, and the record that merely made a batch too long.
    """

    def __init__(self, size: int, attempt: Attempt, until: float, first_only: bool) -> None:
        self._all = list(range(size))
        self._attempt, self._until, self._first_only = attempt, until, first_only

    def run(self) -> Culprits | None:
        passing = next((part for part in self._parts() if self._error(part) is None), None)
        if passing is None:
            # Every record may be bad. But what fails on no records at all is simply broken.
            return self._against([]) if self._error([]) is None else None
        light = passing[:_FEW_CONTROLS]
        if light != passing and self._error(light) is None and (found := self._against(light)):
            return found
        return self._against(passing)

    def _error(self, positions: list[int]) -> BaseException | None:
        if time.monotonic() >= self._until:
            raise _TimeIsUp
        return self._attempt(sorted(positions))

    def _parts(self) -> Iterator[list[int]]:
        """Candidates for the controls, longest first."""
        size = length = len(self._all)
        if 2 < size <= _FEW_CONTROLS:
            yield from (self._all[:at] + self._all[at + 1 :] for at in self._all)
        while length > 1:
            length = (length + 1) // 2
            for start in _sample(range(0, size, length)):
                yield self._all[start : start + length]

    def _against(self, controls: list[int]) -> Culprits | None:
        found: Culprits = {}
        in_company: list[int] = []
        for position, error in self._suspects(self._without(set(controls)), controls):
            alone = self._error([position]) if controls else error
            if alone is None or origin(alone) != origin(error):
                found[position] = error
                in_company.append(position)
            elif controls and not found and self._error([*controls[:-1], position]) is None:
                return None  # it is the input's length that fails
            elif self._first_only and not found and self._fails_after_earlier_ones(position):
                return {position: alone}
            else:
                found[position] = alone
        rest = self._without(set(found))
        if not found or (rest and self._error(rest) is not None):
            return None
        if rest and not controls:  # now there are some, and they may acquit a few
            return self._against(rest)
        if in_company and not self._fail_in_any_company(in_company, rest, len(controls)):
            return None
        # One that leans on another, as a child on its parent, fails without it and is innocent.
        if any(self._error([*rest, each]) is None for each in _sample(list(found))):
            return None
        return dict(list(found.items())[:1]) if self._first_only else found

    def _fails_after_earlier_ones(self, position: int) -> bool:
        return self._error(self._all[: position + 1]) is not None

    def _without(self, positions: set[int]) -> list[int]:
        return [position for position in self._all if position not in positions]

    def _suspects(
        self, part: list[int], controls: list[int]
    ) -> Iterator[tuple[int, BaseException]]:
        if not part or (error := self._error(controls + part)) is None:
            return
        if len(part) == 1:
            yield part[0], error
            return
        middle = len(part) // 2
        yield from self._suspects(part[:middle], controls)
        yield from self._suspects(part[middle:], controls)

    def _fail_in_any_company(self, suspects: list[int], rest: list[int], length: int) -> bool:
        if len(suspects) >= len(rest):  # the others could as well be the odd ones
            return False
        length = min(length, len(rest) // 2)
        return all(
            self._error(company) is None
            and self._error([*company, other]) is None
            and all(self._error([*company, suspect]) is not None for suspect in suspects)
            for company, other in ((rest[:length], rest[-1]), (rest[-length:], rest[0]))
        )
