"""Runs a whole window through its stage and action, leaving out what fails."""

from collections.abc import Callable, Iterator
from typing import Any

from spa_jupyter.executor.isolation.reruns import copied
from spa_jupyter.stepping.python.flow import Flow
from spa_jupyter.stepping.replayable import Replayable
from spa_jupyter.stepping.threads import ReplayFailed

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
    listed = [value for _, value in zip(range(_MOST_VALUES + 1), values, strict=False)]
    if len(listed) > _MOST_VALUES:
        raise ReplayFailed(f"The window becomes more than {_MOST_VALUES:,} values.")
    return listed


def _finish(action: str | None, values: list[Any]) -> object:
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
