"""Does what PySpark does for each record, with fewer Python calls. That pays for the guards."""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from pyspark.serializers import SpecialLengths, UTF8Deserializer

from ..capture.blame import reraise
from .pipeline import Step, free_variable, spark_name

_WRAPPER = "fail_on_stopiteration.<locals>.wrapper"
_COMBINERS = ("RDD.combineByKey.<locals>.combineLocally", "RDD.groupByKey.<locals>.combine")


class _Lines(UTF8Deserializer):
    def load_stream(self, stream: Any) -> Iterator[object]:
        read, unpack = stream.read, struct.Struct("!i").unpack
        try:
            while True:
                (length,) = unpack(read(4))
                if length >= 0:
                    yield str(read(length), "utf-8")
                elif length == SpecialLengths.NULL:
                    yield None
                else:
                    return
        except (struct.error, EOFError):
            return


def quicker_reader(deserializer: Any) -> object:
    is_text = type(deserializer) is UTF8Deserializer and deserializer.use_unicode
    return _Lines() if is_text else deserializer  # type: ignore[no-untyped-call]


def quicker_combiner(step: Step) -> Step:
    """PySpark checks each call of a combiner for a StopIteration. Once a partition will do."""
    if step.closure not in _COMBINERS:
        return step
    try:
        aggregator = free_variable(free_variable(step.function, "f"), "agg")
    except ValueError:
        return step
    for name in ("createCombiner", "mergeValue"):
        if spark_name(wrapper := getattr(aggregator, name, None)) == _WRAPPER:
            setattr(aggregator, name, free_variable(wrapper, "f"))

    def combine(split: int, pairs: Iterable[object]) -> object:
        try:
            return step.function(split, pairs)
        except StopIteration as error:
            reraise(error)

    return replace(step, function=combine)
