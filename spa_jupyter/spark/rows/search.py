"""Finds the rows on which a DataFrame fails inside the JVM."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from spa_jupyter.model.errors import Refused
from spa_jupyter.spark.backend import Job
from spa_jupyter.spark.calls import Call
from spa_jupyter.spark.datasets import plan_of
from spa_jupyter.spark.errors import is_cancellation, unlogged
from spa_jupyter.spark.jvm_errors import MALFORMED, describe
from spa_jupyter.spark.plan.probes import NO_SCHEMA
from spa_jupyter.spark.rows.malformed import malformed_records
from spa_jupyter.spark.rows.offenders import Offenders, grouped

_OF_PYTHON = ("PickleException", "PythonException")


def offending_rows(
    dataframe: DataFrame,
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
    spark, plan = dataframe.sparkSession, plan_of(dataframe)
    with probing():
        if fault.error_class == MALFORMED:
            found = [malformed_records(spark, each, limit) for each in plan.strict_reads()]
            if any(found):
                return sorted(filter(None, found), key=lambda group: -group.count)
        failures = plan.failing_rows(fault, limit, check_time)
    if not failures:
        raise Refused(
            f"No row fails with {fault.error_class} in the steps that Spa can test.",
            slug="rows-not-found",
        )
    return grouped(failures, fault, limit)


def stand_in_for_json(job: Job, call: Call) -> None:
    """Gives a classic reader that failed as it inferred the schema of JSON a dataset to search."""
    job.add_json_reader(call, f"{NO_SCHEMA.names[0]} string")


@contextmanager
def probing() -> Iterator[None]:
    """A probe that Spark refuses, or that fails, ends the search with `Refused`."""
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
