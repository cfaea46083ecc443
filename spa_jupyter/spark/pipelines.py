"""Compares a dataset of a failed action with the one that has since taken its name."""

import re
from collections.abc import Callable
from types import FunctionType
from typing import Any

from pyspark import RDD

from spa_jupyter.spark.classic.rdds.definitions import definition_of
from spa_jupyter.spark.datasets import plan_of

_IDS = re.compile(r"#\d+L?|\[\d+\]|(?<=lambda )\w+|(?<=CTERelationDef )\d+|(?<=CTERelationRef )\d+")


def have_same_steps(old: Any, new: Any, same: Callable[[Any, Any], bool]) -> bool:
    """Named functions count as one if their names do: a resume brings those up to date."""
    if not isinstance(old, RDD):
        return type(old) is type(new) and _steps_of(old) == _steps_of(new)
    seen, waiting = set(), [(old, new)]
    while waiting:
        one, other = waiting.pop()
        if one is other or (id(one), id(other)) in seen:
            continue
        seen.add((id(one), id(other)))
        if not isinstance(one, RDD):
            if not have_same_steps(one, other, same):
                return False
            continue
        before, after = definition_of(one), isinstance(other, RDD) and definition_of(other)
        if not (before and after) or before.operation != after.operation:
            return False
        arguments = ([*map(_by_name, each.arguments.values())] for each in (before, after))
        if len(before.parents) != len(after.parents) or not same(*arguments):
            return False
        waiting += zip(before.parents, after.parents, strict=True)
    return True


def have_same_types(old: Any, new: Any) -> bool:
    return isinstance(old, RDD) or bool(old.dtypes == new.dtypes)


def _by_name(argument: Any) -> Any:
    if isinstance(argument, RDD):
        return None  # it is among the parents
    if type(argument) is FunctionType and argument.__name__ == "<lambda>":
        return argument
    return (
        getattr(argument, "__qualname__", type(argument).__name__)
        if callable(argument)
        else argument
    )


def _steps_of(dataframe: Any) -> str:
    return _IDS.sub("", plan_of(dataframe).explained())
