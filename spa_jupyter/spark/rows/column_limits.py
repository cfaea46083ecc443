"""Finds, in one scan, the rows whose values are beyond what a column can hold."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, MapType, StructType

from spa_jupyter.spark.plan.probes import MOST_ROWS
from spa_jupyter.spark.row_values import row_of, rows_of
from spa_jupyter.spark.rows.misfits import MOST_NAMED, Misfit, Misfits, commonest
from spa_jupyter.spark.sql.text import quoted

_UNHASHABLE = re.compile(r"map<|variant|geo|udt|vector|matrix")

Test = Callable[[str, DataType, DataType], str | None]
"""Given a value's SQL, its type and the type that must hold it: SQL that says if it does not."""


@dataclass(frozen=True)
class Limit:
    column: int
    """The place of a column in the DataFrame."""
    is_broken: Callable[[str], str | None]
    """Given the column's SQL, a condition that never fails."""
    error_type: str
    message: str
    hint: str


def anywhere(value: str, given: DataType, held: DataType, test: Test, depth: int = 0) -> str | None:
    """The test, of the value or of any part of it. None if no part can fail."""
    found: list[str | None] = []
    if isinstance(given, StructType) and isinstance(held, StructType):
        by_name = sorted(given.names) == sorted(held.names)
        for place, field in enumerate(given.fields[: len(held)]):
            target = held[field.name if by_name else place].dataType
            part = f"{value}.{quoted(field.name)}"
            found.append(anywhere(part, field.dataType, target, test, depth))
    elif arrays := _arrays_in(value, given, held):
        item = f"_spa_{depth}"
        for array, own, target in arrays:
            inner = anywhere(item, own, target, test, depth + 1)
            found.append(inner and f"exists({array}, {item} -> {inner})")
    else:
        found.append(test(value, given, held))
    return " OR ".join(f"({each})" for each in found if each) or None


def _arrays_in(value: str, given: DataType, held: DataType) -> list[tuple[str, DataType, DataType]]:
    if isinstance(given, ArrayType) and isinstance(held, ArrayType):
        return [(value, given.elementType, held.elementType)]
    if isinstance(given, MapType) and isinstance(held, MapType):
        return [
            (f"map_keys({value})", given.keyType, held.keyType),
            (f"map_values({value})", given.valueType, held.valueType),
        ]
    return []


def rows_beyond(
    dataframe: DataFrame, limits: Sequence[Limit], shown_as: Mapping[int, str] | None = None
) -> list[Misfits]:
    """A group for each limit that some row breaks.

    `shown_as` has SQL for the columns that cannot be collected as they are, with {} for the value.
    """
    names = dataframe.columns
    own = [f"c{place}" for place in range(len(names))]
    tests = [(each, sql) for each in limits if (sql := each.is_broken(own[each.column]))]
    if not tests:
        return []
    # In one array, since a chain of hundreds of ORs is as deep as it is long.
    flags = ", ".join(f"coalesce({sql}, false)" for _, sql in tests)
    shown = (f"{(shown_as or {}).get(n, '{}').format(c)} AS {c}" for n, c in enumerate(own))
    hashed = ", ".join(
        f"CAST({name} AS STRING)" if _UNHASHABLE.search(kind) else name
        for name, (_, kind) in zip(own, dataframe.dtypes, strict=True)
    )
    # A plain filter would move down the plan, and evaluate columns for rows that never get here.
    # The hash computes every column, so that one which fails is not passed over.
    rows = (
        dataframe.toDF(*own)
        .selectExpr(*shown, f"array({flags}) AS broken", "spark_partition_id() AS part")
        .filter(f"(hash({hashed}) = 0 AND part < 0) OR array_contains(broken, true)")
    )
    first = rows_of(rows.limit(MOST_ROWS + 1))
    is_cut = len(first) > MOST_ROWS
    totals = _totals(rows) if is_cut else {}
    found = []
    for number, (limit, _) in enumerate(tests):
        breaking = [row for row in first if row["broken"][number]]
        count, values = len(breaking), commonest(row[limit.column] for row in breaking)
        if number in totals:
            count, own_rows = totals[number], rows.filter(F.col("broken")[number])
            breaking = breaking or rows_of(own_rows.limit(MOST_NAMED))
            values = _commonest_in(own_rows, own[limit.column])
        members = [
            Misfit(row_of(names, list(row[: len(names)])), limit.message)
            for row in breaking[:MOST_NAMED]
        ]
        if members:
            column = names[limit.column]
            found.append(
                Misfits(limit.error_type, column, limit.hint, count, True, members, values)
            )
    return found


def _totals(rows: DataFrame) -> dict[int, int]:
    broken = rows.select(F.posexplode("broken").alias("limit", "is_broken")).filter("is_broken")
    return {row[0]: row[1] for row in broken.groupBy("limit").count().collect()}


def _commonest_in(rows: DataFrame, column: str) -> list[tuple[object, int]]:
    """By their text, since Spark cannot group maps."""
    groups = rows.groupBy(F.col(column).cast("string").alias("text"))
    counted = groups.agg(F.first(column), F.count("*").alias("n")).orderBy(F.desc("n"), "text")
    return [(row[1], row[2]) for row in counted.limit(MOST_NAMED).collect()]
