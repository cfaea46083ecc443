"""Computes an expression and its replacement side by side, on a few rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F
from pyspark.sql.types import IntegerType, StructField, StructType

from spa_jupyter.spark.errors import SPARK_ERRORS, JvmFault, describe
from spa_jupyter.spark.plan.edits import ExpressionEdit
from spa_jupyter.spark.plan.probes import UNFOLDABLE_NULL
from spa_jupyter.spark.row_values import rows_of

_NUMBER = "_spa_row"
# Each row's own error takes a query.
_EXPLAINED = 5


@dataclass(frozen=True)
class Failure:
    fault: JvmFault | None = None


def before_and_after(
    edit: ExpressionEdit, rows: Sequence[Row], schema: StructType
) -> list[tuple[object, object]] | None:
    """For each row two values, of which either may be a `Failure`. None if it cannot be tried."""
    fields = [
        *(StructField(f.name, f.dataType) for f in schema),
        StructField(_NUMBER, IntegerType()),
    ]
    local = edit.over([(*row, number) for number, row in enumerate(rows)], StructType(fields))
    if local is None:
        return None
    frame, old, new = local
    computed = rows_of(frame.select(_NUMBER, _boxed(old).alias("old"), _boxed(new).alias("new")))
    results: list[tuple[object, object]] = []
    explained = 0
    for number, before, after in sorted(computed, key=lambda row: row[0]):
        explained += after is None
        fault = _fault(frame, number, new) if after is None and explained <= _EXPLAINED else None
        results.append((before[0] if before else Failure(), after[0] if after else Failure(fault)))
    return results


def _boxed(value: Column) -> Column:
    """In an array, or null where it fails."""
    # try_to_binary catches whatever its argument raises, which no other try_ function promises.
    attempt = F.try_to_binary(F.size(F.array(value)).cast("string"), F.lit("utf-8"))
    return F.when(F.coalesce(F.expr(UNFOLDABLE_NULL), attempt).isNotNull(), F.array(value))


def _fault(frame: DataFrame, number: int, value: Column) -> JvmFault | None:
    try:
        frame.where(F.col(_NUMBER) == number).select(value).collect()
    except SPARK_ERRORS as error:
        return describe(error)
    return None
