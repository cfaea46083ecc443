"""Takes the place of PySpark's loop over pickled UDFs, whose three calls a row pay for the guard.

The loop is the worker's function, which is out of reach. Its serializer is not: that gives the loop
no input, and writes these results in place of the loop's.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, repeat, starmap
from operator import itemgetter
from typing import Any, NamedTuple

from pyspark.serializers import BatchedSerializer

from ..rdd.pipeline import free_variable, spark_name
from .eval_types import Reading

OVER_BATCH = "_spa_over_batch"
"""The attribute of a function that has a quicker way to do a batch: `(columns) -> results`."""
_ADAPTORS = ("wrap_udf.<locals>.<lambda>", "read_single_udf.<locals>.<lambda>")

Batch = list[Any]


class _Udf(NamedTuple):
    function: Callable[..., Any]
    """It has turned any StopIteration into an error."""
    arguments: list[Callable[[Any], Any]]
    convert: Callable[[Any], Any] | None

    def columns(self, rows: Batch) -> list[Iterator[Any]]:
        return [map(argument, rows) for argument in self.arguments]

    def results(self, rows: Batch) -> Iterator[Any]:
        """Each is computed only when it is read."""
        results: Iterator[Any] = starmap(self.function, repeat((), len(rows)))
        if self.arguments:
            results = map(self.function, *self.columns(rows))
        convert = self.convert
        return (convert(result) for result in results) if convert else results


def replace_loop(reading: Reading) -> None:
    """While the worker reads its UDFs. Any that is not recognised leaves the loop to PySpark."""
    serializer = reading.get("ser")
    if type(serializer) is not BatchedSerializer or os.environ.get("SPARK_PIPELINED_UDF") == "1":
        return
    stock = BatchedSerializer(serializer.serializer, serializer.batchSize)  # type: ignore[no-untyped-call,unused-ignore]

    def load_stream(stream: Any) -> Iterable[Any]:
        udfs = [udf for each in reading.get("udfs") or () if (udf := _recognised(each))]
        if not udfs or len(udfs) < len(reading.get("udfs")):
            return stock.load_stream(stream)  # type: ignore[no-untyped-call,no-any-return,unused-ignore]
        results = chain.from_iterable(map(_over_batch(udfs), stock.serializer.load_stream(stream)))
        vars(serializer)["dump_stream"] = lambda _, output: stock.dump_stream(results, output)  # type: ignore[no-untyped-call,unused-ignore]
        return iter(())

    vars(serializer)["load_stream"] = load_stream


def _recognised(prepared: Any) -> _Udf | None:
    if type(prepared) is not tuple or len(prepared) != 2:
        return None
    offsets, adaptor = prepared
    if spark_name(adaptor) not in _ADAPTORS:
        return None
    held = {name: free_variable(adaptor, name) for name in adaptor.__code__.co_freevars}
    convert = held.pop("toInternal", None)
    if list(held) not in (["f"], ["func"]):
        return None
    return _Udf(*held.values(), [*map(itemgetter, offsets)], convert)  # type: ignore[call-arg]


def _over_batch(udfs: list[_Udf]) -> Callable[[Batch], Iterable[Any]]:
    if len(udfs) > 1:  # row by row, as PySpark calls them
        return lambda rows: zip(*[udf.results(rows) for udf in udfs], strict=True)
    (udf,) = udfs
    quicker = getattr(udf.function, OVER_BATCH, None)
    if quicker and udf.arguments and not udf.convert:
        return lambda rows: quicker(udf.columns(rows))
    return udf.results
