"""The workers' side of a plan that drops the rows on which a UDF fails.

A worker cannot take a row out, since the JVM pairs results with rows by position. So the UDF's
result leaves as `(value, ticket)`, and the plan drops each row that has a ticket. The ticket says
where to send that row's columns, for the rejects. On classic Spark `RowKeeper.java` does that, and
on Connect a second function.
"""

import os
import pickle
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pyspark.sql import types
from pyspark.sql.types import BooleanType, NullType

from ..capture.chunks import Chunks
from ..task import Task
from .eval_types import EVAL_TYPES, Reading, Style
from .pickled_loop import OVER_BATCH

OUT_OF_ROOM = -1, b""
"""Ends a worker's rejected rows if some may be missing."""
SCHEMA = -2
"""Stands for an index among those rows, beside their schema as JSON."""
_TICKET = struct.Struct("!qqqi")
"""The row's index, the most rows and bytes to keep, and the channel. The worker's name follows."""
_PICKLED_UDF = 100
_THREADS = "spark.sql.execution.pythonUDF.arrow.concurrency.level"


def opened(part: str, step: str, task: Task | None, load: Callable[[], object]) -> object:
    """The command of a function that has this part in a step. Unarmed, there is no task."""
    if part == "rejects":
        return _keeping_rejects(task, step)
    if task is None:
        return _with_tickets(load(), _Tickets(None, [])) if part == "outer" else load()
    _in_one_thread(task)
    task.opens_filtered_call, known = True, len(task.left_out)
    try:
        command = load()
    finally:
        task.opens_filtered_call = False
    # A cache keeps the plan that an earlier run gave it, and this one may want the rows.
    if task.config.nulling.isdisjoint(task.functions[-1:]):
        task.step, task.name = step, task.name or f"{step} {os.urandom(8).hex()}"
        task.chain += task.left_out[known:]
    if part == "inner":  # its result goes straight to the next function
        return command
    chain, task.chain = task.chain, []
    return _with_tickets(command, _Tickets(task, chain))


class _Tickets:
    def __init__(self, task: Task | None, left_out: list[set[int]]) -> None:
        """`left_out` has a set for each guard whose function leads to the result."""
        self.left_out, self._rest = left_out, b""
        if task and left_out:
            from ..capture.packing import room_for_rejects

            config = task.config
            room = room_for_rejects(config, task.partition)
            self._rest = _TICKET.pack(0, config.rejects, room, config.channel)[8:]
            self._rest += task.name.encode()

    def of(self, index: int) -> bytes:
        return index.to_bytes(8) + self._rest

    def between(self, first: int, end: int) -> list[bytes | None]:
        tickets: list[bytes | None] = [None] * (end - first)
        rest = self._rest
        for each in self.left_out:
            for index in each.intersection(range(first, end)) if each else ():
                tickets[index - first] = index.to_bytes(8) + rest
        return tickets


def _keeping_rejects(task: Task | None, step: str) -> tuple[Callable[..., bool], BooleanType]:
    """The command of the second function."""
    rows, kept, size = Chunks(task.chunk_file if task else None), 0, 0
    schemas: dict[int, types.StructType] = {}
    if task:
        task.rejected_rows, task.step = rows, step
        _read_any_row(task, schemas)

    def is_good(ticket: bytes | None, row: object) -> bool:
        nonlocal kept, size
        if ticket is None or task is None:
            return ticket is None
        index, most, room, _ = _TICKET.unpack_from(ticket)
        if kept <= most and size <= room:
            if not kept:
                task.name = ticket[_TICKET.size :].decode()
                if schema := schemas.get(id(getattr(row, "__fields__", None))):
                    rows.add((SCHEMA, schema.json().encode()))
            pickled = pickle.dumps(row)
            kept, size = kept + 1, size + len(pickled)
            rows.add((index, pickled) if kept <= most and size <= room else OUT_OF_ROOM)
        return False

    return is_good, BooleanType()


CANNOT_HOLD = (ValueError, OverflowError, OSError, NotImplementedError, TypeError)
"""What PySpark raises when it converts a value that Python has no way to hold."""


def held_value(kind: types.DataType, value: object) -> object:
    """One that Python cannot hold, such as a date in the year 10000, stays Spark's number."""
    try:
        return kind.fromInternal(value)
    except CANNOT_HOLD:
        return value


def row_maker(schema: types.StructType) -> Callable[..., object]:
    if not any(field.needConversion() for field in schema.fields):
        return lambda *row: types._create_row(schema.names, row)
    return lambda *row: types._create_row(schema.names, [*map(held_value, schema.fields, row)])


def _read_any_row(task: Task, schemas: dict[int, types.StructType]) -> None:
    """The first `schemas` are noted, by the identity of the names that their rows get."""

    def converter(schema: types.StructType) -> Callable[..., object]:
        if len(schemas) < 1000:
            schemas[id(schema.names)] = schema
        return row_maker(schema)

    name = "_create_row_inbound_converter"  # which the JVM's pickle of a struct calls
    task.cleanup.callback(setattr, types, name, getattr(types, name))
    setattr(types, name, converter)


def _in_one_thread(task: Task) -> None:
    """From a pool of threads, calls come in no fixed order, and a ticket would miss its row."""
    conf = Reading().get("runner_conf")
    getattr(conf, "_conf", conf).pop(_THREADS, None)
    task.worker.threaded_udfs = False


def _with_tickets(command: Any, tickets: _Tickets) -> object:
    function, return_type = command
    reading = Reading()
    if (eval_type := reading.get("eval_type")) == _PICKLED_UDF:
        return _ticketed(function, return_type, tickets), NullType()
    column = _ticket_columns(reading.get("ser"))[reading.get("udf_index")] = _Column(tickets)
    if EVAL_TYPES[eval_type].style is Style.WINDOW:
        return column.counting(function), return_type
    return command


def _ticketed(function: Any, return_type: Any, tickets: _Tickets) -> Any:
    convert = return_type.toInternal if return_type.needConversion() else None
    left_out = tickets.left_out
    index, alone = -1, left_out[0] if len(left_out) == 1 else None

    def ticketed(*args: Any, **kwargs: object) -> tuple[object, bytes | None]:
        nonlocal index
        index += 1
        value = function(*args, **kwargs)
        if index in alone if alone is not None else any(index in each for each in left_out):
            return None, tickets.of(index)
        return convert(value) if convert else value, None

    def over_batch(columns: list[Iterator[object]]) -> Iterable[object]:
        nonlocal index
        first, values = index + 1, list(map(function, *columns))
        index += len(values)
        return zip(values, tickets.between(first, index + 1), strict=True)

    vars(ticketed).update(getattr(function, "__dict__", {}))  # it is still a guard
    if not convert:
        setattr(ticketed, OVER_BATCH, over_batch)
    return ticketed


class _Column:
    def __init__(self, tickets: _Tickets) -> None:
        self._tickets = tickets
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
        tickets = self._tickets.between(first, self._done)
        if len(tickets) == 1:
            tickets *= len(values)
        children = [values, pyarrow.array(tickets, pyarrow.binary())]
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
