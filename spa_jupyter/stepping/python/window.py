"""Runs a window with no pauses: to find the failed call, or for a grid, a result or a trial."""

import inspect
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice, takewhile
from typing import Any

from spa_jupyter.executor.isolation.reruns import copied
from spa_jupyter.executor.rdd.pipeline import Shape, Step
from spa_jupyter.model.errors import SpaError
from spa_jupyter.model.fixing import TrialData, Tried
from spa_jupyter.model.stepping import Fate, GridCell, GridData, GridRow
from spa_jupyter.model.values import Preview, Raised
from spa_jupyter.patching.codes import key_of
from spa_jupyter.patching.values import same
from spa_jupyter.spark.previews import Previewer
from spa_jupyter.stepping.python.flow import Flow, arguments_of, is_flat
from spa_jupyter.stepping.python.previews import replay_previewer, transformation_of
from spa_jupyter.stepping.python.replay import Tap
from spa_jupyter.stepping.python.threads import (
    Printed,
    Randomness,
    ReplayFailed,
    ReplayTimeout,
    T,
    run_bounded,
)
from spa_jupyter.stepping.replayable import Replayable

_MOST_FOLLOWED = 1000
_MOST_SHOWN = 10
_MOST_COMPARED = 10_000
# A record that never finishes must leave time for the others.
_GRID_SHARE, _TRIAL_SHARE = 0.25, 0.2
_MOST_VALUES = 1_000_000

# These leave one value for each partition, which the driver merges: for one, that is the result.
_MERGED = (
    "sum count reduce fold aggregate treeAggregate max min stats top takeOrdered "
    "countByValue countByKey reduceByKeyLocally first"
)
_STATISTICS = ("mean", "variance", "stdev", "sampleVariance", "sampleStdev")
_FINISHES: dict[str | None, Callable[[list[Any]], object]] = {
    **dict.fromkeys(_MERGED.split(), lambda values: values[0]),
    **dict.fromkeys(("foreach", "foreachPartition"), lambda values: None),
    "collectAsMap": dict,
    "isEmpty": lambda values: not values,
    "treeReduce": lambda values: values[0][0],
}


def calls_before_culprit(replayable: Replayable) -> int:
    """Which of the values that a flatMap made of the record is at fault. 0 if it cannot tell.

    It runs user code only where a flatMap precedes the failing step.
    """
    *earlier, failing = steps = replayable.load_steps(False)[: replayable.failing_step + 1]
    if not any(map(is_flat, earlier)) or not failing.per_record:
        return 0
    record = replayable.load_records()[replayable.index - replayable.window_start]
    wanted = replayable.load_arguments() if replayable.load_arguments else None
    values = Flow(earlier, replayable.partition, replayable.keywords).run([record], 0)
    for count, value in enumerate(values):
        if replayable.expected is None:
            with suppress(Exception):  # arrays, for one, have no plain equality
                if wanted is None or arguments_of(failing, value) == wanted:
                    return count
            continue
        flow = Flow(steps, replayable.partition, replayable.keywords)
        for _ in flow.through(len(earlier), [value]):
            pass
        if any(map(replayable.expected.matches, flow.failures)):
            return count
    return 0


def grid_of(replayable: Replayable, current_code: bool, seconds: float) -> GridData:
    """The window as records by transformations."""
    previewer, printed = replay_previewer(replayable.masker), Printed()
    deadline = time.monotonic() + seconds

    def load() -> tuple[list[Step], list[object]]:
        steps = takewhile(lambda step: step.per_record, replayable.load_steps(current_code))
        return list(steps), replayable.load_records()

    def follow(record: object, cells: list[GridCell]) -> None:
        values = [record]
        for number, step in enumerate(steps):
            if not values:
                return
            flow = Flow(steps, replayable.partition, replayable.keywords)
            values = list(islice(flow.through(number, values), _MOST_FOLLOWED + 1))
            cut = len(values) > _MOST_FOLLOWED
            del values[_MOST_FOLLOWED:]
            shown = tuple(previewer.preview(value) for value in values[:_MOST_SHOWN])
            error = previewer.raised(flow.failures[0]) if flow.failures else None
            fate = Fate.PASSED if values or step.shape is Shape.FOREACH else Fate.FILTERED
            cells.append(GridCell(Fate.FAILED if error else fate, shown, len(values), cut, error))

    steps, records = run_bounded(load, seconds, replayable.context, printed)
    rows = []
    for index, record in enumerate(records, replayable.window_start):
        preview, finished = previewer.preview(record), False
        cells: list[GridCell] = []
        allowed = min(seconds * _GRID_SHARE, deadline - time.monotonic())
        if allowed > 0:
            with suppress(ReplayTimeout):
                run_bounded(partial(follow, record, cells), allowed, replayable.context, printed)
                finished = True
        row = cells if finished else [*cells, GridCell(Fate.UNFINISHED)]
        row += [GridCell(Fate.NOT_REACHED)] * len(steps)
        rows.append(GridRow(index, preview, tuple(row[: len(steps)])))
    return GridData(tuple(map(transformation_of, steps)), tuple(rows))


def action_result(
    replayable: Replayable, current_code: bool, replayed: tuple[int, Tap] | None = None
) -> tuple[object, int]:
    """What the action returns for the window alone, and how many values were left out.

    `replayed` is an index, and what a replay has made of the records from there on.
    """

    def fresh_flow() -> Flow:
        return Flow(replayable.load_steps(current_code), replayable.partition, replayable.keywords)

    flow, left_out = fresh_flow(), 0
    records, (first, tap) = replayable.load_records(), replayed or (0, None)
    values: Iterator[object] = iter(records[: first - replayable.window_start] if tap else records)
    for number, error in tap.failures if tap else ():
        if not flow.steps[number].per_record:
            raise ReplayFailed(f"{flow.steps[number].name} raises {type(error).__name__}.")
        left_out += 1
    for number, step in enumerate(flow.steps):
        if step.per_record:
            values = flow.through(number, values)
        elif not tap or number >= tap.steps:
            outputs, culprits = _without_culprits(fresh_flow, number, _listed(values))
            values, left_out = iter(outputs), left_out + culprits
        if tap and tap.steps == number + 1:
            values = chain(values, tap.values)
    outputs = _listed(values)
    return _finish(replayable.action, outputs), left_out + len(flow.failures)


def _listed(values: Iterator[object]) -> list[object]:
    listed = list(islice(values, _MOST_VALUES + 1))
    if len(listed) > _MOST_VALUES:
        raise ReplayFailed(f"The window becomes more than {_MOST_VALUES:,} values.")
    return listed


def _finish(action: str | None, values: list[object]) -> object:
    try:
        if action in _STATISTICS:
            return getattr(values[0], action)()
        return _FINISHES.get(action, list)(values)
    except IndexError:
        raise ReplayFailed(f"No record of the window gets as far as {action}().") from None


def _without_culprits(
    fresh_flow: Callable[[], Flow], number: int, values: list[object]
) -> tuple[list[object], int]:
    """A function over a partition cannot go on after an error, so it is run again without."""

    def attempt(given: list[object]) -> tuple[list[object], BaseException | None, int]:
        # Combiners alter both their first value and their zero value.
        flow, unread = fresh_flow(), iter([copied(value) for value in given])
        outputs = _listed(flow.through(number, unread))
        read = len(given) - sum(1 for _ in unread)
        return outputs, next(iter(flow.failures), None), read

    def fails_alone(value: object) -> bool:
        return attempt([value, value])[1] is not None

    kept = list(values)
    while True:
        outputs, error, read = attempt(kept)
        if error is None:
            return outputs, len(values) - len(kept)
        if not read:
            name = fresh_flow().steps[number].name
            raise ReplayFailed(f"{name} raises {type(error).__name__} whatever it is given.")
        # The last value read may be innocent: a combiner trips over the one that it had kept.
        del kept[next((at for at in reversed(range(read)) if fails_alone(kept[at])), read - 1)]


@dataclass(frozen=True)
class _Result:
    shown: Preview | Raised
    values: list[object] | None = None
    """None if the record failed."""


@dataclass
class _Trial:
    """Runs captured records under the old code and the current, and compares what comes out."""

    seconds: float
    deadline: float
    cured: list[Tried] = field(default_factory=list)
    still_failing: list[Tried] = field(default_factory=list)
    changed: list[Tried] = field(default_factory=list)
    unchanged: int = 0
    untried: int = 0
    notes: dict[str, None] = field(default_factory=dict)
    seen: dict[object, list[object]] = field(default_factory=dict)

    def bounded(self, source: Replayable, call: Callable[[], T], share: float = 1.0) -> T:
        allowed = min(self.seconds * share, self.deadline - time.monotonic())
        if allowed <= 0:
            raise ReplayTimeout("The trial ran out of time.")
        return run_bounded(call, allowed, source.context, Printed())

    def window(self, source: Replayable) -> None:
        previewer = replay_previewer(source.masker)
        sides = source.with_code(False), source.with_code(True)
        records = self.bounded(source, source.load_records)
        old, new = (self.bounded(s, partial(s.load_steps, s is sides[1])) for s in sides)
        steps = [list(takewhile(lambda step: step.per_record, each)) for each in (old, new)]
        if skipped := [step.name for step in old[len(steps[0]) :] if step.from_user]:
            self.notes[f"{skipped[0]} takes many records at once, so it was not tried."] = None
        if not steps[0]:
            return
        inputs = [self.bounded(side, source.load_records) for side in sides]
        beyond = source.failing_step >= len(steps[0]) and source.expected is not None
        for at, record in enumerate(records):
            index = source.window_start + at
            earlier = self.seen.setdefault((_stage(steps[0]), source.partition, index), [])
            if any(same(record, each) for each in earlier):
                continue
            earlier.append(record)
            chance = Randomness.now()
            before, after = (
                self._run(side, partial(_follow, side, each, given[at], index, chance, previewer))
                for side, each, given in zip(sides, steps, inputs, strict=True)
            )
            if before is None or after is None:
                self.untried += 1
                continue
            if any(len(each.values or ()) == _MOST_COMPARED for each in (before, after)):
                note = f"Only a record's first {_MOST_COMPARED:,} results were compared."
                self.notes[note] = None
            shown = previewer.preview(record)
            tried = Tried(source.partition, index, shown, before.shown, after.shown, record)
            if before.values is None:
                (self.still_failing if after.values is None else self.cured).append(tried)
            elif not same(before.values, after.values, classes_by_name=True):
                self.changed.append(tried)
            elif not (beyond and index == source.index):
                self.unchanged += 1

    def _run(self, source: Replayable, follow: Callable[[], _Result]) -> _Result | None:
        try:
            return self.bounded(source, follow, _TRIAL_SHARE)
        except ReplayTimeout:
            if time.monotonic() >= self.deadline:
                return None
            limit = self.seconds * _TRIAL_SHARE
            return _Result(Raised("ReplayTimeout", f"Still running after {limit:g} s."))


def try_fix(replayables: Sequence[Replayable], seconds: float = 20.0) -> TrialData:
    """Raises `Refused` if the current code could not be sent to the executors."""
    trial = _Trial(seconds, time.monotonic() + seconds)
    for source in replayables:
        try:
            if time.monotonic() >= trial.deadline:
                raise ReplayTimeout("The trial ran out of time.")
            trial.window(source)
        except ReplayTimeout:
            trial.notes[f"Not every window was tried within {seconds:g} s."] = None
        except SpaError:
            raise
        except Exception as error:
            raised = replay_previewer(source.masker).raised(error)
            reason = f"{raised.error_type}: {raised.message}"
            trial.notes[f"A window could not be loaded: {reason}"] = None
    if trial.untried:
        trial.notes[f"{trial.untried:,} of the records were not tried within {seconds:g} s."] = None
    outcomes = tuple(trial.cured), tuple(trial.still_failing), tuple(trial.changed)
    return TrialData(*outcomes, trial.unchanged, tuple(trial.notes))


def _stage(steps: list[Step]) -> object:
    codes = [getattr(inspect.unwrap(step.function), "__code__", None) for step in steps]
    return tuple((s.name, s.serial, c and key_of(c)) for s, c in zip(steps, codes, strict=True))


def _follow(
    source: Replayable,
    steps: list[Step],
    record: object,
    index: int,
    chance: Randomness,
    previewer: Previewer,
) -> _Result:
    flow = Flow(steps, source.partition, source.keywords)
    with chance.in_use():
        try:
            values = [_settled(each) for each in islice(flow.run([record], index), _MOST_COMPARED)]
        except Exception as error:
            flow.failures.append(error)
    if flow.failures:
        return _Result(previewer.raised(flow.failures[0]))
    return _Result(previewer.preview(values[0] if len(values) == 1 else values), values)


def _settled(value: object, around: tuple[int, ...] = ()) -> object:
    """With iterators read out, while the code that they run is still in effect."""
    if isinstance(value, Iterator):
        return [_settled(each) for each in islice(value, _MOST_COMPARED)]
    if type(value) in (tuple, list) and isinstance(value, tuple | list) and id(value) not in around:
        return type(value)(_settled(each, (*around, id(value))) for each in value)
    return value
