"""Runs a window with no pauses: for its grid, its action's result, or the call that failed."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice, takewhile
from typing import Any

from spa_jupyter.executor.isolation.reruns import copied
from spa_jupyter.executor.rdd.pipeline import Shape, Step
from spa_jupyter.model.stepping import Fate, GridCell, GridData, GridRow
from spa_jupyter.stepping.python.flow import Flow, arguments_of, is_flat
from spa_jupyter.stepping.python.previews import replay_previewer, transformation_of
from spa_jupyter.stepping.python.threads import Printed, ReplayFailed, ReplayTimeout, run_bounded
from spa_jupyter.stepping.replayable import Replayable

_MOST_FOLLOWED = 1000
_MOST_SHOWN = 10
# A record that never finishes must leave time for the others.
_SHARE_PER_RECORD = 0.25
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
        allowed = min(seconds * _SHARE_PER_RECORD, deadline - time.monotonic())
        if allowed > 0:
            with suppress(ReplayTimeout):
                run_bounded(partial(follow, record, cells), allowed, replayable.context, printed)
                finished = True
        row = cells if finished else [*cells, GridCell(Fate.UNFINISHED)]
        row += [GridCell(Fate.NOT_REACHED)] * len(steps)
        rows.append(GridRow(index, preview, tuple(row[: len(steps)])))
    return GridData(tuple(map(transformation_of, steps)), tuple(rows))


def action_result(replayable: Replayable, current_code: bool) -> tuple[object, int]:
    """What the action returns for the window alone, and how many values were left out."""

    def fresh_flow() -> Flow:
        return Flow(replayable.load_steps(current_code), replayable.partition, replayable.keywords)

    flow, left_out = fresh_flow(), 0
    values: Iterator[object] = iter(replayable.load_records())
    for number, step in enumerate(flow.steps):
        if step.per_record:
            values = flow.through(number, values)
        else:
            outputs, culprits = _without_culprits(fresh_flow, number, _listed(values))
            values, left_out = iter(outputs), left_out + culprits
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
