"""Skips or replaces single records, as the user asked before resuming."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

from pyspark.resultiterable import ResultIterable

from .columns import is_columnar, values_of
from .wire import Override


def is_same(left: Any, right: Any) -> bool:
    try:
        if type(left) is ResultIterable and type(right) is ResultIterable:
            return len(left) == len(right) and all(value in right.data for value in left)
        if left is right or type(left) is not type(right):
            return left is right
        if type(left) in (tuple, list):
            return len(left) == len(right) and all(map(is_same, left, right))
        if type(left) is dict:
            return left.keys() == right.keys() and all(is_same(left[k], right[k]) for k in left)
        if is_columnar(left):
            return is_same(values_of(left), values_of(right))
        if type(left).__name__ == "ndarray":
            return is_same(left.tolist(), right.tolist())
        if type(left).__name__ == "GroupState":
            return is_same(left.getOption, right.getOption)
        # pandas gives a null as NaN.
        return bool(left == right) or (type(left) is float and left != left and right != right)
    except Exception:
        return False


def overridden(
    records: Iterator[Any], count: Callable[[], int], overrides: Iterable[Override]
) -> Iterator[object]:
    """Each override is used once. `count` says how many records have been read."""
    waiting = [
        (each.at, each.record and [pickle.loads(each.record)], each.replacement)
        for each in overrides
    ]

    def outputs(record: Any) -> tuple[object, ...]:
        for number, (index, expected, replacement) in enumerate(waiting):
            if index in (None, count() - 1) and (not expected or is_same(record, expected[0])):
                del waiting[number]
                return () if replacement is None else (pickle.loads(replacement),)
        return (record,)

    return chain.from_iterable(map(outputs, records))


class Revisions:
    """A row has no fixed place in a plan, so an override covers every equal record."""

    def __init__(self, overrides: Iterable[Override]) -> None:
        self._known = [(pickle.loads(each.record or b""), each.replacement) for each in overrides]

    def of(self, record: dict[str, Any]) -> dict[str, Any] | None:
        """The record itself, its substitute, or None if it is skipped."""
        # Not by name: a fix may have renamed the parameters.
        values = tuple(record.values())
        for expected, replacement in self._known:
            if is_same(values, tuple(expected.values())):
                return None if replacement is None else pickle.loads(replacement)
        return record
