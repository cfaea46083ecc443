"""Finds the file and line that a DataFrame's failing row was read from, by tracing it back."""

from contextlib import suppress
from typing import Any

from pyspark.sql import DataFrame

from spa_jupyter.debugging.failures.captured import Captured
from spa_jupyter.debugging.scans.scanning import ReachesOutside, armed_scan
from spa_jupyter.debugging.session import Session
from spa_jupyter.lineage import tracing
from spa_jupyter.model.errors import Refused, effects_would_repeat
from spa_jupyter.model.failures import InputRecord
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.compat.probes import require
from spa_jupyter.spark.datasets import plan_of
from spa_jupyter.spark.plan.protocol import WantedUdf

_MOST_INPUTS = 1000


def locate_row(
    session: Session, checkpoint: Captured, peers: list[Captured], column: str | None
) -> InputRecord | None:
    """`peers` are its group's members, and `column` holds the bad value, if that is known.

    None unless the row comes from one record of a file, or of each side of a join.
    """
    job_context, job = checkpoint.job_context, checkpoint.job_context.job
    dataframe = job.dataframe(job_context.receiver)
    if checkpoint.row is None or dataframe is None:
        return None
    require(features.LINEAGE, job.context)
    row, dropping = checkpoint.live(checkpoint.row), frozenset(job.graph.holders)
    try:
        with armed_scan(
            session, job_context, "Locate", checkpoints=0, dropping=dropping, confined=True
        ):
            if (position := _position_of(checkpoint, dataframe, row)) is None:
                return None
            position.pipeline.check_files()
            if position.pipeline.notes(position.noted):
                return None  # the trace may hold other records than the row's own
            inputs = [each.record for each in position.inputs(_MOST_INPUTS)]
            copies = position.selection.data().count() if inputs[1:] else 1
    except ReachesOutside as stopped:
        message = f"{stopped} To find its line all the same, call checkpoint.trace().inputs()."
        raise effects_would_repeat(session.decoder.masker.text(message)) from None
    candidates = _holding(inputs, row, column, checkpoint)
    # Equal rows fail alike, so they take successive lines. More inputs than that made a group.
    twins = [each for each in peers if each.row and repr(each.live(each.row)) == repr(row)]
    turn = twins.index(checkpoint) if checkpoint in twins else 0
    if not candidates or len(candidates) > copies or len({each.source for each in candidates}) > 1:
        return None
    found = candidates[turn % len(candidates)]
    return found if found.file else None


def _position_of(checkpoint: Captured, dataframe: DataFrame, row: Any) -> tracing.Position | None:
    """A UDF's row is looked for in its input, so that the UDF is not called again."""
    starts = [dataframe]
    if site := checkpoint.site:
        is_udf = checkpoint.job_context.job.original_bytes(site["function"]).__eq__
        calls = plan_of(dataframe).udf_inputs(WantedUdf(is_udf, site["function_name"]))
        starts = [each.rows for each in calls] or starts
    for start in starts:
        with suppress(Refused):
            return tracing.from_row(start, row, udfs_may_fail=False)
    return None


def _holding(
    inputs: list[InputRecord], row: Any, column: str | None, checkpoint: Captured
) -> list[InputRecord]:
    """After a join, those of the one source that has the bad value."""
    if len({each.source for each in inputs}) < 2:
        return inputs
    given = checkpoint.live(checkpoint.record) if checkpoint.record else None
    is_column = column in getattr(row, "__fields__", ())
    bad = [row[column]] if is_column else list(given.values()) if isinstance(given, dict) else []

    def has_them(record: Any) -> bool:
        return bool(bad) and all(value in tuple(record.value) for value in bad)

    holding = list(filter(has_them, inputs))
    named = [each for each in holding if column in getattr(each.value, "__fields__", ())]
    return named or holding
