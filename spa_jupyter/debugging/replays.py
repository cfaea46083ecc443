"""Prepares a checkpoint for the stepper, and for pdb."""

import sys
from functools import partial
from typing import Any, cast

from spa_jupyter.debugging.failures.captured import Captured
from spa_jupyter.debugging.scans.fetch_and_locate import fetch
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.rdd.pipeline import Step
from spa_jupyter.model.errors import Refused, no_record
from spa_jupyter.model.values import Value
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.compat.probes import require
from spa_jupyter.spark.unpickling import as_in_task, load, load_steps
from spa_jupyter.stepping.frames.route import FrameReplayable, UdfReplayable
from spa_jupyter.stepping.post_mortem import offer_to_debugger
from spa_jupyter.stepping.python.batches import per_record_step
from spa_jupyter.stepping.replayable import Expected, Replayable


def for_stepper(session: Session, checkpoint: Captured) -> Replayable | FrameReplayable:
    from spa_jupyter.debugging.scans import row_replays

    if checkpoint.fails_in_expression:
        return row_replays.row_replayable(session, checkpoint)
    inside, way_back = replayable(session, checkpoint), row_replays.way_back(session, checkpoint)
    return UdfReplayable(**vars(inside), way_back=way_back) if way_back else inside


def replayable(session: Session, checkpoint: Captured) -> Replayable:
    site, index = checkpoint.site, checkpoint.wire["index"]
    if index is None:
        raise no_record("No record is tied to this checkpoint, so there is none to replay.")
    if site is None:
        raise no_record("This record failed in Spark itself, so there is no function to replay.")
    if checkpoint.job_context.code.is_deadly:
        raise Refused(
            "A record of this action killed or hung a worker, as it would this kernel.",
            slug="deadly-record",
        )
    if not checkpoint.replayable:
        raise no_record("Only the record was kept, and no function that was given it.")
    require(features.STEPPING, checkpoint.job_context.job.context)
    if checkpoint.lacks_records:
        fetch(session, checkpoint)
    job, wire = checkpoint.job_context.job, checkpoint.wire
    patcher = checkpoint.job_context.code.patcher
    start, window = _unbroken(checkpoint.window, wire["window_start"], index)

    def steps(current: bool) -> list[Step]:
        loaded = load_steps(job, site["function"])[site["first_step"] :]
        loaded = cast(list[Step], patcher.current(loaded)) if current else loaded
        if "form" in site:
            return [per_record_step(loaded[0], load(site["form"], job), site["keywords"])]
        return loaded

    def values(held: tuple[Value, ...]) -> list[Any]:
        return [load(value.pickled or b"", job) for value in held]

    place = checkpoint.frames[-1].place if checkpoint.frames else None
    expected = Expected(wire["error_type"], *((place.file, place.line) if place else ()))
    failing_step, arguments = site["step"] - site["first_step"], checkpoint.arguments
    if site["transformation"] == "watch":  # it has no code to stop in
        failing_step, arguments = min(1, len(steps(False)) - 1), ()
    is_last = job.graph.vertices[job.roots[-1]].functions == (site["function"],)
    knows_call = checkpoint.is_hit and arguments and all(value.pickled for value in arguments)
    return Replayable(
        load_steps=steps,
        load_records=partial(values, window),
        window_start=start,
        index=index,
        failing_step=failing_step,
        partition=wire["partition"] or 0,
        action=checkpoint.job_context.action if is_last and "form" not in site else None,
        expected=None if checkpoint.is_hit else expected,
        context=partial(as_in_task, wire["partition"] or 0),
        running=patcher.running,
        masker=session.decoder.masker,
        keywords=frozenset(site["keywords"]),
        load_arguments=(lambda: tuple(values(arguments))) if knows_call else None,
    )


def _unbroken(window: tuple[Value, ...], start: int, index: int) -> tuple[int, tuple[Value, ...]]:
    """The stretch of the window around the record in which every record is at hand."""
    at = index - start
    if window[at].pickled is None:
        raise Refused(
            f"The record is not at hand to replay: {window[at].missing}.", slug="record-not-at-hand"
        )
    gaps = [number for number, value in enumerate(window) if value.pickled is None]
    first = max((gap + 1 for gap in gaps if gap < at), default=0)
    return start + first, window[first : min((gap for gap in gaps if gap > at), default=None)]


def offer_post_mortem(session: Session, error: BaseException) -> None:
    """If `error` came from one of the run's tasks, make `%debug` open in that task's frames."""
    if (checkpoint := session.failures.cause_of(error)) and checkpoint.ran_python:
        frames = [
            (frame.place, {name: checkpoint.live(value) for name, value in frame.locals.items()})
            for frame in checkpoint.frames
        ]
        offer_to_debugger(error, frames, vars(sys.modules["__main__"]))
