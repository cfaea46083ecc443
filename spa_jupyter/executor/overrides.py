"""Skips or replaces single records, as the user asked before resuming."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

from pyspark.resultiterable import ResultIterable

from .wire import Override


def is_same(left: object, right: object) -> bool:
    try:
        if type(left) is ResultIterable and type(right) is ResultIterable:
            return len(left) == len(right) and all(value in right.data for value in left)
        if type(left) is tuple and type(right) is tuple:
            return len(left) == len(right) and all(map(is_same, left, right))
        return type(left) is type(right) and bool(left == right)
    except Exception:
        return False


def overridden(
    records: Iterator[Any], count: Callable[[], int], overrides: Iterable[Override]
) -> Iterator[Any]:
    """Each override is used once. `count` says how many records have been read."""
    waiting = [
        (each.at, each.record and [pickle.loads(each.record)], each.replacement)
        for each in overrides
    ]

    def outputs(record: Any) -> tuple[Any, ...]:
        for number, (index, expected, replacement) in enumerate(waiting):
            if index in (None, count() - 1) and (not expected or is_same(record, expected[0])):
                del waiting[number]
                return () if replacement is None else (pickle.loads(replacement),)
        return (record,)

    return chain.from_iterable(map(outputs, records))


def overridden_udf(function: Callable[..., Any], overrides: Iterable[Override]) -> Any:
    """A row has no fixed place in a plan, so an override covers every call with its arguments."""
    known = [(tuple(pickle.loads(each.record or b"").values()), each) for each in overrides]

    def call(*args: Any, **kwargs: Any) -> Any:
        row = (*args, *kwargs.values())
        override = next((each for expected, each in known if is_same(row, expected)), None)
        if override is None:
            return function(*args, **kwargs)
        if override.replacement is None:
            return None
        given = list(pickle.loads(override.replacement).values())
        return function(*given[: len(args)], **dict(zip(kwargs, given[len(args) :], strict=True)))

    return call
