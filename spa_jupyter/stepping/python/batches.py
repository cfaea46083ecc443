"""Calls a function over batches, groups or tables with one record, so that it replays as a map."""

import inspect
from collections.abc import Iterable, Iterator
from functools import wraps
from typing import Any

from spa_jupyter.executor import columns
from spa_jupyter.executor.columns import as_item, parts_of
from spa_jupyter.executor.rdd.pipeline import Shape, Step
from spa_jupyter.executor.udf.eval_types import EVAL_TYPES, Style
from spa_jupyter.executor.udf.group_guard import call_with_group
from spa_jupyter.executor.udf.udf_guard import by_position

Record = dict[str, Any]


def per_record_step(step: Step, form: tuple[int, Any], keywords: tuple[str, ...]) -> Step:
    """`form` is the eval type, and the empty arguments that give a batch its types."""
    eval_type, models = form
    kind, function = EVAL_TYPES[eval_type], step.function
    if kind.style is Style.ROW:
        return step
    if kind.style in (Style.ROW_UDTF, Style.BATCH_UDTF):
        models, analysis = models
        takes_analysis = analysis is not None and len(inspect.getfullargspec(function).args) == 2
        function = (function(analysis) if takes_analysis else function()).eval
    positional = by_position(function, keywords)

    def call(record: Record) -> object:
        if kind.style is Style.ROW_UDTF:
            return positional(*record.values())
        if models is None:
            return call_with_group(function, kind, keywords, record)
        parts = parts_of([record], models, whole_rows=kind.style is Style.TABLE)
        return positional(iter([as_item(parts)])) if kind.streams else positional(*parts)

    @wraps(function, updated=())
    def with_record(record: Record) -> object:
        result = call(record)
        if kind.style in (Style.AGGREGATE, Style.WINDOW):
            return result
        rows = _rows(result)
        return rows[0] if kind.style is Style.COLUMNS and len(rows) == 1 else rows

    return Step(kind.name, Shape.MAP, with_record, from_user=True)


def _rows(result: object) -> list[Any]:
    """As plain values, which can be compared before and after a fix."""
    if columns.is_columnar(result):
        return columns.values_of(result)
    if not isinstance(result, Iterator | list | tuple):
        return [] if result is None else [result]
    return [row for item in result for row in _rows_or_itself(item)]


def _rows_or_itself(item: object) -> Iterable[object]:
    return columns.values_of(item) if columns.is_columnar(item) else [item]
