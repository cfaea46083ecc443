"""Finds the rows behind a DataFrame's failure by querying its plan, classic or on Connect."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Row

from spa_jupyter.executor.columns import values_of
from spa_jupyter.model.errors import Refused
from spa_jupyter.spark.calls import Call
from spa_jupyter.spark.classic.job import Job
from spa_jupyter.spark.errors import is_cancellation, unlogged
from spa_jupyter.spark.hooks import routed
from spa_jupyter.spark.rows.faults import MALFORMED, describe, grouped
from spa_jupyter.spark.rows.found import JvmFault, Offender, Offenders
from spa_jupyter.spark.rows.malformed import NO_SCHEMA, malformed_records
from spa_jupyter.spark.session import is_connect

__all__ = [
    "JvmFault",
    "Offender",
    "Offenders",
    "describe",
    "group_keys",
    "offending_rows",
    "stand_in_for_json",
    "whole_rows",
]

_OF_PYTHON = ("PickleException", "PythonException")


def offending_rows(
    dataframe: Any,
    error: BaseException,
    limit: int = 100,
    check_time: Callable[[], None] = lambda: None,
) -> list[Offenders]:
    """The rows on which the DataFrame fails inside the JVM, largest group first.

    Empty if Python code is at fault. Raises `Refused` if the rows cannot be found.
    `check_time` is called between the steps of the search, and raises to end it.
    """
    fault = describe(error)
    if any(name in f"{type(error)} {fault.error_class} {fault.message}" for name in _OF_PYTHON):
        return []
    spark = dataframe.sparkSession
    with _probing():
        if fault.error_class == MALFORMED:
            readings = _back_end(dataframe, "plans").strict_readings(dataframe)
            found = [malformed_records(spark, reading, limit) for reading in readings]
            if any(found):
                return sorted(filter(None, found), key=lambda group: -group.count)
        search = _back_end(dataframe, "search").Search(dataframe, fault, limit, check_time)
        failures = search.failures()
    if not failures:
        raise Refused(
            f"No row fails with {fault.error_class} in the steps that Spa can test.",
            slug="rows-not-found",
        )
    return grouped(failures, fault, limit)


def stand_in_for_json(job: Job, call: Call) -> None:
    """Gives a classic reader that failed as it inferred the schema of JSON a dataset to search."""
    with routed(lambda submission: submission):  # nothing is sent
        reading = call.perform(None)
    paths, schema = next(iter(reading.arguments), None), f"{NO_SCHEMA.names[0]} string"
    if (dataset := job.plans.jsonWithSchema(reading.target, paths, schema)) is not None:
        job.add(replace(reading, target=dataset, arguments=()))


def whole_rows(
    dataframe: Any,
    is_udf: Callable[[bytes], bool] | None,
    name: str,
    records: list[tuple[Any, ...]],
) -> list[Row | None]:
    """For each tuple of arguments that a UDF failed on, the whole row that it came from."""
    return _matching(dataframe, is_udf, name, records, largest_group=0)


def group_keys(
    dataframe: Any,
    is_udf: Callable[[bytes], bool] | None,
    name: str,
    records: list[tuple[Any, ...]],
) -> list[Row | None]:
    """For each tuple of columns that an aggregate failed on, the key, which Spark withholds."""
    from spa_jupyter.spark.rows.matching import MOST_GATHERED

    groups = [list(zip(*map(values_of, columns), strict=True)) for columns in records]
    small = [(group,) for group in groups if 0 < len(group) <= MOST_GATHERED]
    largest = max((len(group) for (group,) in small), default=0)
    keys = iter(_matching(dataframe, is_udf, name, small, largest_group=largest))
    return [next(keys) if 0 < len(group) <= MOST_GATHERED else None for group in groups]


def _matching(
    dataframe: Any,
    is_udf: Callable[[bytes], bool] | None,
    name: str,
    records: list[tuple[Any, ...]],
    *,
    largest_group: int,
) -> list[Row | None]:
    """`largest_group` is 0 if the records are rows."""
    from spa_jupyter.spark.rows.matching import is_aggregate, matching_rows

    if not records:
        return []
    with _probing():
        calls = _back_end(dataframe, "calls").calls_of(dataframe, is_udf, name, largest_group)
        of_groups = largest_group > 0
        return matching_rows([c for c in calls if is_aggregate(c.eval_type) == of_groups], records)


def _back_end(dataframe: Any, part: str) -> Any:
    # Connect's modules need grpc, which a classic installation may lack.
    back_end = "connect" if is_connect(dataframe) else "classic"
    return import_module(f"spa_jupyter.spark.{back_end}.plan.{part}")


@contextmanager
def _probing() -> Iterator[None]:
    try:
        with unlogged():
            yield
    except (PySparkException, Py4JJavaError) as error:
        fault = describe(error)
        if is_cancellation(error):
            raise
        reason = f"{fault.error_class}: {fault.message}".splitlines()[0][:200]
        raise Refused(
            f"Spa could not search this query for rows ({reason}).", slug="rows-not-found"
        ) from None
