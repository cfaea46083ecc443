"""The workers' side of a plan that drops the rows on which a UDF fails.

A worker cannot take a row out, since the JVM pairs results with rows by position. So the UDF's
result leaves as `(value, ticket)`, and the plan drops each row whose ticket is not -1. A second
function, which is sent only those rows' columns, keeps them for the rejects.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pyspark.sql import types
from pyspark.sql.types import BooleanType, NullType

from ..capture.chunks import Chunks
from ..task import Task
from .eval_types import EVAL_TYPES, Reading, Style

GOOD = -1
OUT_OF_ROOM = GOOD, b""
"""Ends a task's rejected rows if some may be missing."""
_PICKLED_UDF = 100
_THREADS = "spark.sql.execution.pythonUDF.arrow.concurrency.level"


def opened(part: str, step: str, task: Task | None, load: Callable[[], object]) -> object:
    """The command of a function that has this part in a step. Unarmed, there is no task."""
    if part == "rejects":
        return _keeping_rejects(task, step)
    if task is None:
        return _with_tickets(load(), []) if part == "outer" else load()
    _in_one_thread(task)
    task.opens_filtered_call, known = True, len(task.left_out)
    try:
        command = load()
    finally:
        task.opens_filtered_call = False
    # A cache keeps the plan that an earlier run gave it, and this one may want the rows.
    if task.config.nulling.isdisjoint(task.functions[-1:]):
        task.step = step
        task.chain += task.left_out[known:]
    if part == "inner":  # its result goes straight to the next function
        return command
    chain, task.chain = task.chain, []
    return _with_tickets(command, chain)


def _keeping_rejects(task: Task | None, step: str) -> tuple[Callable[..., bool], BooleanType]:
    """The command of the second function."""
    rows, most, room = Chunks(), 0, 0
    if task:
        from ..capture.packing import room_for_rejects

        task.rejected_rows, most = rows, task.config.rejects
        room = room_for_rejects(task.config, task.partition)
        task.step = step
        _read_any_row(task)

    def is_good(ticket: int, row: object) -> bool:
        nonlocal most, room
        if ticket == GOOD:
            return True
        assert ticket > GOOD
        if most > 0 and room > 0:
            pickled = pickle.dumps(row)
            most, room = most - 1, room - len(pickled)
            if room >= 0:
                rows.add((ticket, pickled))
            if most <= 0 or room <= 0:
                rows.add(OUT_OF_ROOM)
        return False

    return is_good, BooleanType()


def _read_any_row(task: Task) -> None:
    """A column that Python cannot hold, such as a date in the year 10000, stays Spark's number."""

    def converted(field: types.StructField, value: object) -> object:
        try:
            return field.fromInternal(value)
        except (ValueError, OverflowError, OSError):
            return value

    def converter(schema: types.StructType) -> Callable[..., object]:
        if not any(field.needConversion() for field in schema.fields):
            return lambda *row: types._create_row(schema.names, row)
        return lambda *row: types._create_row(schema.names, [*map(converted, schema.fields, row)])

    name = "_create_row_inbound_converter"  # which the JVM's pickle of a struct calls
    task.cleanup.callback(setattr, types, name, getattr(types, name))
    setattr(types, name, converter)


def _in_one_thread(task: Task) -> None:
    """From a pool of threads, calls come in no fixed order, and a ticket would miss its row."""
    conf = Reading().get("runner_conf")
    getattr(conf, "_conf", conf).pop(_THREADS, None)
    task.worker.threaded_udfs = False


def _with_tickets(command: Any, left_out: list[set[int]]) -> object:
    """`left_out` has a set for each guard whose function leads to this result."""
    function, return_type = command
    reading = Reading()
    if (eval_type := reading.get("eval_type")) == _PICKLED_UDF:
        return _ticketed(function, return_type, left_out), NullType()
    column = _ticket_columns(reading.get("ser"))[reading.get("udf_index")] = _Column(left_out)
    if EVAL_TYPES[eval_type].style is Style.WINDOW:
        return column.counting(function), return_type
    return command


def _ticketed(function: Any, return_type: Any, left_out: list[set[int]]) -> Any:
    convert = return_type.toInternal if return_type.needConversion() else None
    index, alone = -1, left_out[0] if len(left_out) == 1 else None

    def ticketed(*args: Any, **kwargs: object) -> tuple[object, int]:
        nonlocal index
        index += 1
        value = function(*args, **kwargs)
        if index in alone if alone is not None else any(index in each for each in left_out):
            return None, index
        return convert(value) if convert else value, GOOD

    vars(ticketed).update(getattr(function, "__dict__", {}))  # it is still a guard
    return ticketed


class _Column:
    def __init__(self, left_out: list[set[int]]) -> None:
        self._left_out = left_out
        self._done = 0
        self._calls: int | None = None
        """Counted for a window, where one call may serve all the rows of a batch."""

    def counting(self, function: Callable[..., Any]) -> Callable[..., object]:
        def counted(*args: object, **kwargs: Any) -> object:
            self._calls = (self._calls or 0) + 1
            return function(*args, **kwargs)

        return counted

    def with_tickets(self, values: Any) -> object:
        import pyarrow

        first = self._done
        self._done = first + len(values) if self._calls is None else self._calls
        calls = range(first, self._done)
        tickets = [GOOD] * len(calls)
        for each in self._left_out:
            for index in each.intersection(calls) if each else ():
                tickets[index - first] = index
        if len(calls) == 1:
            tickets *= len(values)
        children = [values, pyarrow.array(tickets, pyarrow.int64())]
        return pyarrow.StructArray.from_arrays(children, ["value", "ticket"])


def _ticket_columns(serializer: Any) -> dict[int, _Column]:
    """This task's. They get their tickets once PySpark has converted the values, its own way.

    Every Arrow serializer ends in its base class's method. A task calls that once.
    """
    import pyarrow
    from pyspark.sql.pandas.serializers import ArrowStreamSerializer as Base

    columns: dict[int, _Column] = vars(serializer).setdefault("_spa_columns", {})
    stock = Base.dump_stream

    def ticketed(batches: Iterable[Any]) -> Iterator[object]:
        for batch in batches:
            arrays = batch.columns
            for number, column in columns.items():
                arrays[number] = column.with_tickets(arrays[number])
            yield pyarrow.RecordBatch.from_arrays(arrays, batch.schema.names)

    def dump_stream(self: Any, iterator: Any, stream: Any) -> None:
        Base.dump_stream = stock  # type: ignore[method-assign]
        stock(self, ticketed(iterator), stream)

    if not columns:
        Base.dump_stream = dump_stream  # type: ignore[method-assign]
    return columns
