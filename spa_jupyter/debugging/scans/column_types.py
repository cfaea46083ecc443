"""Finds Spark's types for a group's rows, which reach the driver as Python values."""

from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal

from pyspark.sql import DataFrame, Row

from spa_jupyter.debugging.failures.groups import Group
from spa_jupyter.debugging.session import Session
from spa_jupyter.model.errors import SpaError
from spa_jupyter.model.tables import ColumnTypes
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.compat.probes import works
from spa_jupyter.spark.datasets import plan_of
from spa_jupyter.spark.errors import SPARK_ERRORS, unlogged
from spa_jupyter.spark.graph import in_order
from spa_jupyter.spark.hooks import routed
from spa_jupyter.spark.secret_inputs import query_of

_SAMPLE = 20
_SPARK_TYPES: dict[type, tuple[str, ...]] = {
    str: ("string", "char", "varchar"),
    bool: ("boolean",),
    int: ("tinyint", "smallint", "int", "bigint"),
    float: ("float", "double"),
    Decimal: ("decimal",),
    date: ("date",),
    datetime: ("timestamp",),
    list: ("array",),
    dict: ("map",),
    Row: ("struct",),
}


def name_types(session: Session, group: Group) -> None:
    """It reads the query's plan, and runs no job."""
    with session.lock:
        members = [each for each in group.members[:_SAMPLE] if each.row and each.job]
    rows = [each.live(each.row) for each in members if each.row]
    rows = [each for each in rows if hasattr(each, "__fields__")]
    if group.types or not rows:
        return
    job, receiver = members[0].job_context.job, members[0].job_context.receiver
    if not (job.is_live and works(features.FLOW, job.context)):
        return
    with suppress(SpaError, *SPARK_ERRORS), routed(None), unlogged():
        if (query := query_of(job, receiver)) is not None and (types := _types(query, rows)):
            with session.lock:
                group.set_types(types)
            session.changed()


def _types(query: DataFrame, rows: list[Row]) -> ColumnTypes:
    """A column is left out if the steps that these rows may be of disagree on it."""
    names = rows[0].__fields__
    alike = [each for each in rows if each.__fields__ == names]
    found: dict[str, set[str]] = {name: set() for name in names}
    for step in in_order([plan_of(query).steps().last], lambda step: step.parents):
        if found.keys() <= {each.name for each in step.fields}:
            for each in step.fields:
                if each.name in found and each.type:
                    found[each.name].add(each.type)
    types = []
    for name, values in zip(names, zip(*alike, strict=True), strict=True):
        fitting = [kind for kind in found[name] if all(_fits(kind, each) for each in values)]
        types += [(name, fitting[0])] if len(fitting) == 1 else []
    return tuple(types)


def _fits(kind: str, value: object) -> bool:
    return kind.startswith(_SPARK_TYPES.get(type(value), ""))
