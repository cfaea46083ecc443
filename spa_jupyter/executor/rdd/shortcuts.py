"""Does what PySpark does for each record with fewer calls, which pays for the guards."""

import struct
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice, repeat
from operator import length_hint
from types import GeneratorType
from typing import Any

from pyspark.serializers import SpecialLengths, UTF8Deserializer
from pyspark.shuffle import ExternalMerger, get_used_memory

from ..capture.blame import reraise
from .pipeline import COUNT, Step, free_variable, spark_name

_WRAPPER = "fail_on_stopiteration.<locals>.wrapper"
_MISSING = object()
_COMBINERS = ("RDD.combineByKey.<locals>.combineLocally", "RDD.groupByKey.<locals>.combine")
_FOLDS = {
    "RDD.reduce.<locals>.func": "f",
    "RDD.fold.<locals>.func": "op",
    "RDD.aggregate.<locals>.func": "seqOp",
}


class _Lines(UTF8Deserializer):
    def load_stream(self, stream: Any) -> Iterator[object]:
        read, unpack = stream.read, struct.Struct("!i").unpack
        try:
            while True:
                (length,) = unpack(read(4))
                if length >= 0:
                    yield read(length).decode()
                elif length == SpecialLengths.NULL:
                    yield None
                else:
                    return
        except (struct.error, EOFError):
            return


def quicker_reader(deserializer: Any) -> object:
    is_text = type(deserializer) is UTF8Deserializer and deserializer.use_unicode
    return _Lines() if is_text else deserializer  # type: ignore[no-untyped-call]


def quicker(step: Step) -> Step:
    """For a step over a whole partition. One that is not as expected stays as it is."""
    try:
        if step.closure == COUNT:
            return replace(step, function=_count)
        if step.closure in _COMBINERS:
            return _combining(step)
        if step.closure in _FOLDS:
            return _folding(step)
    except ValueError:
        pass
    return step


def _count(split: int, records: Iterable[object]) -> list[int]:
    ticks = repeat(None, sys.maxsize)
    deque(zip(records, ticks, strict=False), maxlen=0)
    return [sys.maxsize - length_hint(ticks)]


def _unwrapped(function: Any) -> Any:
    """PySpark checks each call for a StopIteration. Once a partition will do."""
    return free_variable(function, "f") if spark_name(function) == _WRAPPER else function


class _Merger(ExternalMerger):  # type: ignore[type-arg,unused-ignore]
    def __class_getitem__(cls, _: object) -> type:
        return cls

    def mergeValues(self, iterator: Iterable[Any]) -> None:
        """It counts the pairs in C, and leaves the rest to PySpark once memory runs short."""
        # Like a generator, a chain does not ask its source again once that has ended.
        pairs = iterator if type(iterator) is GeneratorType else chain(iterator)
        data, find, batch = self.data, self.data.get, self.batch
        create, merge = self.agg.createCombiner, self.agg.mergeValue
        while True:
            key = _MISSING
            for key, value in islice(pairs, batch):
                before = find(key, _MISSING)
                data[key] = create(value) if before is _MISSING else merge(before, value)
            if key is _MISSING or get_used_memory() >= self.memory_limit:
                break
            batch += batch // 2
        super().mergeValues(pairs)


def _combining(step: Step) -> Step:
    own = free_variable(step.function, "f")
    aggregator = free_variable(own, "agg")
    for name in ("createCombiner", "mergeValue"):
        setattr(aggregator, name, _unwrapped(getattr(aggregator, name)))
    if own.__globals__ is not getattr(sys.modules.get(own.__module__), "__dict__", None):
        own.__globals__["ExternalMerger"] = _Merger  # it came by value, with globals of its own

    def combine(split: int, pairs: Iterable[object]) -> object:
        try:
            return step.function(split, pairs)
        except StopIteration as error:
            reraise(error)

    return replace(step, function=combine)


def _folding(step: Step) -> Step:
    own = free_variable(step.function, "f")
    cell = own.__closure__[own.__code__.co_freevars.index(_FOLDS[step.closure])]
    cell.cell_contents = _unwrapped(cell.cell_contents)

    def fold(split: int, values: Iterable[object]) -> Iterator[object]:
        try:
            yield from step.function(split, values)
            return
        except RuntimeError as error:
            # Python makes one of a StopIteration as that leaves Spark's generator.
            is_pythons = error.__traceback__ and not error.__traceback__.tb_next
            if not (is_pythons and isinstance(stop := error.__cause__, StopIteration)):
                raise
        try:
            raise stop
        except StopIteration:
            reraise(stop)

    return replace(step, function=fold)
