"""Spa's own queries over a pipeline's steps, and what they find.

One of them may meet an error that the plain query does not, as Spark moves no later filter into it.
So each is only attempted.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import and_, or_
from typing import NamedTuple, TypeVar

from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F

from spa_jupyter.flow.pipeline import Pipeline
from spa_jupyter.spark import errors
from spa_jupyter.spark.plan.probes import Unclear
from spa_jupyter.spark.plan.steps import NO_VALUE, Expr, Is, Step, Test
from spa_jupyter.spark.row_values import row_of, rows_of

MOST_RECORDS = 100
_LONGEST_CODE = 200

_Result = TypeVar("_Result")


class Failed(NamedTuple):
    reason: str
    """The error's class, which holds no data."""


def attempt(query: Callable[[], _Result]) -> _Result | Failed:
    try:
        return query()
    except Unclear:
        return Failed("a step that the client cannot see into")
    except (ValueError, OverflowError) as error:  # a value that Python cannot hold
        return Failed(type(error).__name__)
    except errors.SPARK_ERRORS as error:
        if errors.is_cancellation(error) or errors.is_lost_connection(error):
            raise
        if errors.is_task_failure(error):
            return Failed(errors.python_cause(errors.full_text(error))[0])
        return Failed(errors.describe(error).error_class)


class Value(NamedTuple):
    """Data within a sentence."""

    value: object
    of: frozenset[str]
    """The columns that it comes from."""


@dataclass(frozen=True)
class Table:
    """Some of a step's rows, which are computed only when they are asked for."""

    step: Step
    query: Callable[[Sequence[str]], DataFrame]
    """Gives them with at least these columns."""
    count: int | None = None
    text_column: str = ""
    """If they are lines of a file instead: the column that holds those."""
    at_fault: frozenset[str] = frozenset()
    """The columns that decided which rows these are."""


class Records(NamedTuple):
    """The first rows of a table."""

    rows: Sequence[object] = ()
    columns: Sequence[str] = ()
    """The ids of their fields."""
    extras: Sequence[Row] = ()
    """What else was asked of each."""
    table: Table | None = None


@dataclass
class Found:
    """A finding before it is masked."""

    kind: str
    step: Step
    count: int
    prose: str
    """It holds no data. Names and code are in backticks, and nothing else is quoted."""
    records: Records = field(default_factory=Records)
    example: Sequence[str | Value] = ()
    weight: int = 0
    """The rows that it adds to the result or takes from it, if those are more than `count`."""


@dataclass
class Answer:
    found: list[Found] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, doing: str, step: Step, look: Callable[[], Found | None]) -> None:
        found = attempt(look)
        if isinstance(found, Failed):
            self.notes.append(f"Spa could not {doing} at {place(step)}: {found.reason}.")
        elif found:
            self.found.append(found)


def first_records(
    pipeline: Pipeline, step: Step, rows: DataFrame, *extra: Column | str, most: int = MOST_RECORDS
) -> Records:
    """Of a step's rows, or some of them, under the user's names."""

    def read(ids: list[str]) -> Records:
        found = rows_of(rows.select(*ids, F.struct(F.lit(0), *extra)).limit(most))
        names = [step.ids[id].name for id in ids]
        own = [row_of(names, list(each[:-1])) for each in found]
        return Records(own, ids, [each[-1] for each in found], Table(step, lambda _: rows))

    whole = attempt(lambda: read(pipeline.readable(step)))
    return read(pipeline.only_used(step)) if isinstance(whole, Failed) else whole


def totals(rows: DataFrame, *values: Column) -> Row:
    return rows.agg(*values).collect()[0]


def as_text(columns: Sequence[str]) -> Column:
    """Equal for equal values of any type, nulls and maps too."""
    exact = dict.fromkeys(("timestampFormat", "timestampNTZFormat"), "yyyy-MM-dd HH:mm:ss.SSSSSS")
    return F.to_json(F.struct(F.lit(0), *columns), exact)


def count_where(condition: Column) -> Column:
    return F.count(F.when(condition, 1))


def all_of(conditions: Sequence[Column]) -> Column:
    return reduce(and_, conditions) if conditions else F.lit(True)


def any_of(conditions: Sequence[Column]) -> Column:
    return reduce(or_, conditions) if conditions else F.lit(False)


def condition_of(step: Step) -> Column:
    return all_of([each.column for each in step.conditions])


def dropped_by(step: Step, rows: DataFrame) -> DataFrame:
    """Those of a filter's input that do not pass."""
    return rows.filter(~condition_of(step).eqNullSafe(True))


def unmatched(join: Step, side: int, rows: DataFrame) -> DataFrame:
    return rows.join(join.inputs[1 - side].rows, condition_of(join), "left_anti")


def holds(value: Expr, claim: Is) -> Column:
    column = value.column
    if claim is Is.EMPTY:
        return column.isNull() | (F.to_json(column, {"ignoreNullFields": "true"}) == "{}")
    if claim is Is.HOLDS_A_VALUE:
        return ~column.cast("string").rlike(NO_VALUE)
    if claim in (Is.TRUE, Is.NOT_TRUE):
        return column.eqNullSafe(True) if claim is Is.TRUE else ~column.eqNullSafe(True)
    return column.isNull() if claim is Is.NULL else column.isNotNull()


def passes(test: Test) -> Column:
    def in_order(claims: Sequence[tuple[Expr, Is]]) -> Column:
        # Unlike AND, this is never reordered, so a claim can guard those after it.
        rest = in_order(claims[1:]) if claims[1:] else F.lit(True)
        return F.when(holds(*claims[0]), rest).otherwise(False)

    return any_of([in_order(each) for each in test])


def code(text: str) -> str:
    short = text if len(text) <= _LONGEST_CODE else text[:_LONGEST_CODE] + "…"
    return "`" + " ".join(short.replace("`", "").split()) + "`"


def place(step: Step) -> str:
    """Such as "the filter, cell 3 line 2"."""
    return f"the {step.name}" + (f", {step.site.where}" if step.site else "")


def source_name(step: Step) -> str:
    return f"the source {code(step.detail)}" if step.name.startswith("read") else place(step)
