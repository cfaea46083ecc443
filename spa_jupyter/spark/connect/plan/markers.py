"""Marks a place in a Connect plan for every later action, with a filter that keeps all rows."""

import re
from typing import NamedTuple

from pyspark.sql import DataFrame

from spa_jupyter.spark.connect.plan.nodes import Relation

_MARKER = re.compile(r"true /\* spa (.+) \*/")


def marked(dataframe: DataFrame, label: str) -> DataFrame:
    return dataframe.filter(f"true /* spa {label} */")


def label_of(relation: Relation) -> str:
    found = _MARKER.fullmatch(relation.message.filter.condition.expression_string.expression)
    return found[1] if found else ""


class Scope(NamedTuple):
    """That of a `spa.ignore_exceptions`."""

    number: int
    keep_rows: bool = False


RUN = Scope(0)
"""That of all which no other covers."""


def scoped(dataframe: DataFrame, scope: Scope) -> DataFrame:
    return marked(dataframe, f"scope {scope.number}{' keeping rows' * scope.keep_rows}")


def scope_of(relation: Relation) -> Scope | None:
    kind, *words = label_of(relation).split(" ")
    return Scope(int(words[0]), "keeping" in words) if kind == "scope" else None


def step_id(scope: int) -> str:
    """All the places where a scope drops rows share it, as only a scan will find them."""
    return f"jvm-0@{scope}" if scope else "jvm-0"
