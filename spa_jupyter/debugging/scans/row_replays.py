"""Prepares the row of an error in the JVM for the stepper, and traces it back when asked."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from spa_jupyter.debugging.actions.isolation import AutomaticSearch
from spa_jupyter.debugging.failures.captured import Captured
from spa_jupyter.debugging.scans.fetch_and_locate import fetch_whole_rows
from spa_jupyter.debugging.scans.scanning import ReachesOutside, armed_scan
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.udf.eval_types import EVAL_TYPES, Style
from spa_jupyter.lineage.failing_steps import FailingStep
from spa_jupyter.lineage.replays import along
from spa_jupyter.model.errors import Refused, contained, effects_would_repeat
from spa_jupyter.model.values import Placeholder
from spa_jupyter.spark.calls import Kind
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.compat.probes import require
from spa_jupyter.spark.datasets import dataframe_under, dataset_behind, is_dataframe
from spa_jupyter.spark.errors import unlogged
from spa_jupyter.spark.own_queries import unobserved
from spa_jupyter.stepping.frames.route import FrameReplayable, Route, Visit

_OF_DATAFRAMES = (Kind.READ, Kind.WRITE, Kind.ITERATE)
_GIVEN_ROWS = {e.name for e in EVAL_TYPES.values() if e.style in (Style.ROW, Style.COLUMNS)}
_SECONDS_TO_OPEN = 4.0
"""How long opening waits for the steps before the failing one. Back waits as long as it takes."""


def way_back(session: Session, checkpoint: Captured) -> Callable[[], FrameReplayable] | None:
    """From a failure in a UDF that is given one row, to that row at the UDF's step."""
    job_context = checkpoint.job_context
    has_step = checkpoint.function.startswith("udf-") and job_context.kind in _OF_DATAFRAMES
    if checkpoint.is_hit or not (has_step and checkpoint.transformation in _GIVEN_ROWS):
        return None

    def at_step() -> FrameReplayable:
        if checkpoint.row is None:
            fetch_whole_rows(session, job_context, "Fetching the row", [checkpoint], confined=True)
        if checkpoint.row is None:
            raise Refused(
                "Spa has only this UDF's arguments, and could not fetch their row without side "
                "effects. If those are safe, use checkpoint.trace().replay().",
                slug="record-not-at-hand",
            )
        return row_replayable(session, checkpoint)

    return at_step


def row_replayable(session: Session, checkpoint: Captured) -> FrameReplayable:
    job_context, wire = checkpoint.job_context, checkpoint.wire
    require(features.LINEAGE, job_context.job.context)
    assert checkpoint.row
    if isinstance(row := checkpoint.live(checkpoint.row), Placeholder):
        raise Refused(f"The row is not at hand: {row.reason}.", slug="record-not-at-hand")
    own = dataset_behind(job_context.receiver)
    dataframe = own if is_dataframe(own) else job_context.job.dataframe(job_context.receiver)
    if dataframe is None and (dataframe := dataframe_under(own)) is None:
        raise Refused("Spa cannot see this action's query.", slug="record-not-traceable")
    expression = checkpoint.site["function_name"] if checkpoint.site else wire.get("expression")
    with unobserved(dataframe):
        failing = FailingStep(dataframe, row, wire["error_type"], expression)
        visit = failing.visit
    trace_back = partial(_traced, session, checkpoint, failing)
    visits = [visit] if visit else trace_back(False)
    replayable = along(dataframe, Route(visits, len(visits) - 1), session.decoder.masker)
    return replace(replayable, trace_back=trace_back if visit else None, expression=expression)


def _traced(
    session: Session, checkpoint: Captured, failing: FailingStep, briefly: bool
) -> Sequence[Visit]:
    job_context, visits = checkpoint.job_context, list[Visit]()
    search = AutomaticSearch(job_context.job)
    holders = frozenset(job_context.job.graph.holders)
    config = job_context.config._replace(dropping=holders, drop_in_libraries=True)
    scan = replace(job_context, config=config)

    def trace() -> None:
        try:
            with (
                armed_scan(session, scan, "Tracing the row", checkpoints=0, confined=True),
                unlogged(),
            ):
                visits.extend(failing.route(search.check_time))
        except ReachesOutside as blocked:
            raise effects_would_repeat(
                f"{blocked} If that is safe, use checkpoint.trace().replay()."
            ) from None
        finally:
            session.changed()

    if not briefly:
        trace()
        return visits
    timer = threading.Timer(_SECONDS_TO_OPEN, search.stop)
    timer.start()
    try:
        with contained("trace the row back"):
            search.run(trace)
    finally:
        timer.cancel()
    return visits
