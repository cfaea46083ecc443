"""Each kind of user code as a function from one input to its outputs.

With it come the rearrangements, by description, that must give the same outputs.
"""

import copy
import functools
import inspect
import pickle
from collections.abc import Callable, Iterable
from typing import Any

from .values import is_group

Apply = Callable[[Any], Iterable[Any]]
Combine = Callable[[Any, Any], Any]
Subject = tuple[Apply, dict[str, Apply]]
Step = Callable[[int, Iterable[Any]], Iterable[Any]]

_ROW_UDFS = (100, 101)
_PANDAS_SCALAR, _GROUPED_MAP, _GROUPED_AGG = 200, 201, 202
_SCALAR_ITERATOR, _MAP_ITERATOR = 204, 205
_BATCH_UDFS = (_PANDAS_SCALAR, _GROUPED_MAP, _GROUPED_AGG, _SCALAR_ITERATOR, _MAP_ITERATOR)


def per_record(step: Step) -> Subject:
    def reversing(record: object) -> Iterable[object]:
        return step(0, iter([_reversed_groups(record)]))

    return lambda record: step(0, iter([record])), {"values reversed": reversing}


def _reversed_groups(value: Any) -> object:
    if is_group(value):
        return type(value)(list(value)[::-1])
    return tuple(map(_reversed_groups, value)) if type(value) is tuple else value


def per_partition(step: Step) -> Subject:
    return lambda pickles: step(0, map(pickle.loads, pickles)), {}


def key_function(function: Callable[[object], object]) -> Subject:
    return lambda record: [function(record)], {}


def reducer(reduce: Combine) -> Subject:
    return combiner(lambda value: value, reduce, reduce)


def folder(zero: object, add: Combine, merge: Combine) -> Subject:
    return combiner(lambda value: add(copy.deepcopy(zero), value), add, merge)


def combiner(start: Callable[[Any], object], add: Combine, merge: Combine) -> Subject:
    """Its input is a key and that key's values."""

    def over(arrange: Callable[[list[Any]], list[list[Any]]]) -> Apply:
        def combine(pair: tuple[Any, list[Any]]) -> Iterable[Any]:
            key, values = pair
            parts = (functools.reduce(add, rest, start(first)) for first, *rest in arrange(values))
            return [(key, functools.reduce(merge, parts))]

        return combine

    return over(lambda values: [values]), {
        "values reversed": over(lambda values: [values[::-1]]),
        "first value last": over(lambda values: [values[1:] + values[:1]]),
        "in two partitions": over(lambda values: [values[:1], values[1:]]),
        "a partition each": over(lambda values: [[value] for value in values]),
    }


def keyless(make: Callable[..., Subject], *arguments: object) -> Subject:
    """A combiner that an action was given. Its input is some records."""

    def without_key(apply: Apply) -> Apply:
        return lambda records: [result for _, result in apply((None, records))]

    usual, rearrangements = make(*arguments)
    return without_key(usual), {how: without_key(each) for how, each in rearrangements.items()}


def udf_takes(eval_type: int) -> str | None:
    """A "row" or a "batch"; None for a kind that cannot be tried."""
    return "row" if eval_type in _ROW_UDFS else "batch" if eval_type in _BATCH_UDFS else None


def _by_position(function: Callable[..., Any], keywords: list[str]) -> Callable[..., Any]:
    cut = -len(keywords)
    return lambda *values: function(*values[:cut], **dict(zip(keywords, values[cut:], strict=True)))


def udf(command: bytes, eval_type: int, names: list[str], keywords: list[str]) -> Subject:
    loaded = pickle.loads(command)
    # PySpark sends a large closure as a broadcast.
    function = (loaded if isinstance(loaded, tuple) else pickle.loads(loaded.value))[0]
    if keywords:
        function = _by_position(function, keywords)
    if eval_type in _ROW_UDFS:
        return lambda arguments: [function(*arguments)], {}

    def call(frame: Any) -> Iterable[Any]:
        columns = [frame.iloc[:, number] for number in range(len(names))]
        if eval_type == _GROUPED_AGG:
            return [function(*columns)]
        if eval_type == _GROUPED_MAP:
            keyed = len(inspect.getfullargspec(function).args) == 2
            key = tuple(frame.iloc[0, :1])
            return list((function(key, frame) if keyed else function(frame)).to_dict("records"))
        if eval_type == _MAP_ITERATOR:
            return [row for each in function(iter([frame])) for row in each.to_dict("records")]
        arguments = list(frame.itertuples(index=False, name=None))
        if eval_type == _SCALAR_ITERATOR:
            results = list(function(iter([columns[0] if len(columns) == 1 else tuple(columns)])))
        else:
            results = [function(*columns)]
        rows = (each.to_dict("records") if hasattr(each, "columns") else each for each in results)
        return zip(arguments, (value for each in rows for value in each), strict=False)

    def in_batches(count: int) -> Apply:
        def apply(rows: list[tuple[object, ...]]) -> Iterable[Any]:
            import pandas

            frame, size = pandas.DataFrame(rows, columns=names), -(-len(rows) // count)
            batches = (frame[start : start + size] for start in range(0, len(rows), size))
            return [output for batch in batches for output in call(batch.reset_index(drop=True))]

        return apply

    is_scalar = eval_type in (_PANDAS_SCALAR, _SCALAR_ITERATOR)
    return in_batches(1), {"in three batches": in_batches(3)} if is_scalar else {}
