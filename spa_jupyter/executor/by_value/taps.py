"""Picks inputs for the trials out of a running pipeline. They are pickled before anything can
change them."""

import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pyspark import AccumulatorParam

from .values import pickle_of

_MOST_BYTES = 2_000_000
_MOST_VALUES = 12
_MOST_COPIES = 3


class Merging(AccumulatorParam[dict[Any, Any]]):
    """A partition that is computed again replaces what it told before."""

    def zero(self, value: dict[object, object]) -> dict[object, object]:
        return {}

    def addInPlace(self, value1: dict[Any, Any], value2: dict[Any, Any]) -> dict[Any, Any]:
        value1.update(value2)
        return value1


def tap(name: int, quota: int, told: Any) -> Callable[[int, Iterable[object]], Iterator[object]]:
    """Passes a partition on, and tells of `quota` records from all over it, in their order."""

    def tapping(partition: int, records: Iterable[object]) -> Iterator[object]:
        chance = random.Random(partition)
        kept: list[tuple[int, bytes]] = []
        room = quota
        try:
            for index, record in enumerate(records):
                place = index if index < room else int(chance.random() * (index + 1))
                if place < room and (pickled := _pickled(record)):
                    kept[place : place + 1] = [(index, pickled)]
                    room = min(room, _MOST_BYTES // len(pickled))
                    del kept[room:]
                yield record
        finally:
            told.add({(name, partition): [pickled for _, pickled in sorted(kept)]})

    return tapping


def _pickled(value: object) -> bytes | None:
    pickled = pickle_of(value)
    return pickled if pickled and len(pickled) <= _MOST_BYTES else None


def as_few(value: object) -> list[bytes]:
    return list(filter(None, [_pickled(value)]))


def few_of(some: list[bytes], more: list[bytes]) -> list[bytes]:
    """Of one key's values, as varied as they come."""
    for value in more:
        if len(some) < _MOST_VALUES and some.count(value) < _MOST_COPIES:
            some.append(value)
    return some


def has_several(pair: tuple[object, list[bytes]]) -> bool:
    return len(pair[1]) > 1


def passing(step: Callable[[int, object], object]) -> Callable[[int, Any], Any]:
    """Defining an RDD with the step itself would note a new place on it."""
    return lambda partition, records: step(partition, records)


def drain(records: Iterable[object]) -> list[object]:
    for _ in records:
        pass
    return []
