"""Prepares one call of a Python UDF, on one row, for the stepper of Python functions."""

import copy
from functools import partial
from typing import Any

from spa_jupyter.executor.rdd.pipeline import Shape, Step
from spa_jupyter.executor.udf.eval_types import EVAL_TYPES, EvalType, Style
from spa_jupyter.model.masking import Masker
from spa_jupyter.spark.plan.expressions import Part
from spa_jupyter.spark.unpickling import as_in_task
from spa_jupyter.stepping.frames.values import Values
from spa_jupyter.stepping.replayable import Replayable, as_defined_now


def enterable(values: Values) -> list[Part]:
    """The calls whose arguments are known, innermost first."""
    return [
        part
        for part in values.parts
        if part.udf and part.udf.is_scalar and part not in values.skipped
        if not EVAL_TYPES[part.udf.eval_type].streams
        if all(each in values.known and not values.error_of(each) for each in part.parts)
    ]


def replayable(call: Part, values: Values, masker: Masker) -> Replayable:
    assert call.udf
    keywords, kind = call.udf.keywords, EVAL_TYPES[call.udf.eval_type]
    names = [keyword or f"args[{number}]" for number, keyword in enumerate(keywords)]
    given = (_as_given(values.known[each], kind) for each in call.parts)
    record = dict(zip(names, given, strict=True))
    step = Step(kind.name, Shape.UDF, call.udf.load(), from_user=True)
    return Replayable(
        load_steps=lambda current: [as_defined_now(step) if current else step],
        load_records=lambda: [copy.deepcopy(record)],
        window_start=0,
        index=0,
        failing_step=0,
        context=partial(as_in_task, 0),
        masker=masker,
        keywords=frozenset(filter(None, keywords)),
    )


def _as_given(value: Any, kind: EvalType) -> object:
    """A function of batches gets one of a single row."""
    if kind.style is Style.ROW:
        return value
    fields = value.asDict(recursive=True) if hasattr(value, "asDict") else None
    if kind.arrow:
        import pyarrow

        return pyarrow.array([fields or value])
    import pandas

    return pandas.DataFrame([fields]) if fields else pandas.Series([value])
