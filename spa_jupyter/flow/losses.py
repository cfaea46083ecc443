"""Queries for the rows that a step dropped, or found no partner for."""

from collections.abc import Sequence

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from spa_jupyter.flow.pipeline import Pipeline
from spa_jupyter.flow.queries import Failed, as_text, attempt, dropped_by, unmatched
from spa_jupyter.spark.plan.operators import new_column
from spa_jupyter.spark.plan.steps import Role, Step


def lost_rows(pipeline: Pipeline, step: Step, side: int, columns: Sequence[str]) -> DataFrame:
    """Of a join, a filter, a limit or a `distinct`, with at least these columns."""
    rows = step.inputs[side].rows
    if step.role is Role.JOIN:
        return unmatched(step, side, rows)
    if can_be_negated(step):
        return dropped_by(step, rows)
    return _left_over(rows, step.rows, _steady(pipeline, step, columns))


def without_output(explode: Step, rows: DataFrame) -> DataFrame:
    """Those of which its generator makes nothing."""
    assert explode.generator
    reads, name = sorted(explode.generator.reads), new_column()
    made = explode.exploded(rows.select(*reads)).select(as_text(reads).alias(name))
    return rows.join(made, as_text(reads) == F.col(name), "left_anti")


def can_be_negated(step: Step) -> bool:
    """On Connect, a filter's condition may name what only the server can resolve."""
    return (
        step.role is Role.FILTER
        and all(each.is_repeatable or not each.is_of_one_row for each in step.conditions)
        and not isinstance(attempt(lambda: dropped_by(step, step.inputs[0].rows).schema), Failed)
    )


def _steady(pipeline: Pipeline, step: Step, columns: Sequence[str]) -> list[str]:
    """Those with the same values in each run. A sum of doubles depends on its order."""
    repeatable = pipeline.repeatable(columns)
    return [id for id in repeatable if id not in pipeline.by_order] or repeatable


def _left_over(given: DataFrame, kept: DataFrame, columns: Sequence[str]) -> DataFrame:
    """As `exceptAll`, which cannot compare maps, nor leave a column out of the comparison."""
    key, times, place = new_column(), new_column(), new_column()
    same = Window.partitionBy(key).orderBy(key)
    taken = kept.groupBy(as_text(columns).alias(key)).agg(F.count("*").alias(times))
    rows = given.withColumn(key, as_text(columns)).withColumn(place, F.row_number().over(same))
    return rows.join(taken, key, "left").filter(f"{place} > nvl({times}, 0)")
