"""Finds the rows behind a DataFrame's failure by querying its plan, on classic Spark and Connect."""

from collections.abc import Callable
from typing import Any

from pyspark.sql import Row

from spa_jupyter.spark.rows.found import JvmFault, Offender, Offenders

__all__ = ["JvmFault", "Offender", "Offenders", "describe", "offending_rows", "whole_rows"]


def describe(error: BaseException) -> JvmFault:
    """What the error says of itself. Runs no job."""
    raise NotImplementedError


def offending_rows(dataframe: Any, error: BaseException, limit: int = 100) -> list[Offenders]:
    """The rows on which the DataFrame fails inside the JVM, largest group first.

    Empty if no expression or reader is at fault. Raises `Refused` if the rows cannot be found.
    """
    raise NotImplementedError


def whole_rows(
    dataframe: Any,
    is_udf: Callable[[bytes], bool] | None,
    name: str,
    records: list[tuple[Any, ...]],
) -> list[Row | None]:
    """For each tuple of arguments that a UDF failed on, the whole row that it came from."""
    raise NotImplementedError
