"""Reads a failure in the driver's part of an RDD action, so that workers can find its record.

A sort orders a sample of its keys here, and a reduction merges the partitions' results. Either
fails on two values, of which one is sound: the one that goes with most of the others.
"""

import pickle
from collections.abc import Callable
from copy import deepcopy
from traceback import walk_tb
from typing import Any

from pyspark import cloudpickle

from spa_jupyter.executor.paths import is_spark
from spa_jupyter.executor.rdd.early_checks import MergeCheck

__all__ = ["MergeCheck", "is_merging", "merge_check_for"]

_MOST_CANDIDATES = 12
# PySpark's method, and its locals that hold the function and the values.
_STEPS = {
    "RDD.sortByKey": ("sort", "keyfunc", "samples"),
    "RDD.reduce": ("merge", "f", "vals"),
    "RDD.fold": ("merge", "op", "vals"),
    "RDD.aggregate": ("merge", "combOp", "vals"),
}


def is_merging(error: BaseException) -> bool:
    return _step_of(error) is not None


def merge_check_for(error: BaseException) -> MergeCheck | None:
    if (step := _step_of(error)) is None:
        return None
    kind, function, values = step
    combine = function if kind == "merge" else lambda *pair: sorted(pair, key=function)
    some = values[:: -(-len(values) // _MOST_CANDIDATES)]
    goes = [[_combines(combine, one, other) for other in some] for one in some]
    best = max(range(len(some)), key=lambda number: sum(goes[number]))
    rivals = (sum(row) for row, agrees in zip(goes, goes[best], strict=True) if not agrees)
    if sum(goes[best]) <= max(rivals, default=0):
        return None
    return kind, cloudpickle.dumps(function), cloudpickle.dumps(some[best], pickle.HIGHEST_PROTOCOL)


def _step_of(error: BaseException) -> tuple[str, Callable[..., Any], list[Any]] | None:
    for frame, _ in walk_tb(error.__traceback__):
        code, names = frame.f_code, frame.f_locals
        if is_spark(code.co_filename) and code.co_qualname in _STEPS:
            kind, function, values = _STEPS[code.co_qualname]
            if names.get(values):
                return kind, names[function], names[values]
    return None


def _combines(combine: Callable[..., Any], one: object, other: object) -> bool:
    try:
        combine(deepcopy(one), deepcopy(other))
    except Exception:
        return False
    return True
