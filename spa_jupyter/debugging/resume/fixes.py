"""Prepares a failed action for its resume: changes of code, their trial, and records to skip."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from itertools import chain, zip_longest
from typing import Any

from pyspark import cloudpickle
from pyspark.sql import Column

from spa_jupyter.debugging import replays
from spa_jupyter.debugging.actions.fix import MendedExpression, Overridden
from spa_jupyter.debugging.failures.captured import Captured
from spa_jupyter.debugging.failures.capturing import is_rows_fault
from spa_jupyter.debugging.failures.groups import Group
from spa_jupyter.debugging.failures.hints import PLANNED
from spa_jupyter.debugging.ignoring.jvm_drops import skipping
from spa_jupyter.debugging.resume import expressions, stale_work
from spa_jupyter.debugging.scans.fetch_and_locate import fetch
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.capture.previews import Sketcher
from spa_jupyter.executor.overrides import is_same
from spa_jupyter.executor.wire import Override, WireSite
from spa_jupyter.model.errors import BadOption, Refused, contained, no_record
from spa_jupyter.model.failures import Place
from spa_jupyter.model.fixing import Change, OldWork, TrialData
from spa_jupyter.model.values import NO_RECORD, Placeholder
from spa_jupyter.spark.unpickling import load_steps
from spa_jupyter.stepping.python.window import try_fix as run_trial


def changes(session: Session) -> tuple[Change, ...]:
    """Look again at what differs from the code that the action ran."""
    failed = session.actions.failed
    if failed is None:
        return ()
    found, notes = tuple(failed.patcher.changes()), tuple(failed.patcher.notes())
    found += tuple(each.change for each in failed.fix.expressions.values())
    if failed.fix.found(found, notes):
        session.changed()
    return found


def mark_seen(session: Session) -> None:
    """The user has been shown the changes, as they were last looked for."""
    if failed := session.actions.failed:
        failed.fix.mark_seen()


def source_for_edit(session: Session, place: Place) -> str:
    return session.actions.require_failed().patcher.source_for_edit(place)


def edit(session: Session, place: Place, source: str) -> None:
    session.actions.require_failed().patcher.edit(place, source)
    changes(session)


def edit_expression(session: Session, group: Group, expression: str | Column) -> MendedExpression:
    mended = expressions.edit(session, group, expression)
    changes(session)
    session.changed()
    return mended


def try_fix(session: Session) -> TrialData:
    failed = session.actions.require_failed()
    changes(session)
    with session.lock:
        groups = [*session.failures.ranked(), *session.ignored.groups.ranked()]
    windows, notes = [], []
    # Finding what changed is slow, so it is done once for all windows, and once for each stage.
    running = cache(failed.patcher.running)
    loaders: dict[object, Any] = {}
    # Each group in turn, in case time runs out.
    for member in filter(None, chain(*zip_longest(*(group.members for group in groups)))):
        try:
            if member.job is failed.job and not member.wire.get("in_jvm"):
                window, site = replays.replayable(session, member), member.site
                stage = site and (site["function"], site["first_step"])
                loader = loaders.setdefault(stage, cache(window.load_steps))
                windows.append(replace(window, running=running, load_steps=loader))
        except Refused as refusal:
            notes.append(f"{member.wire['error_type']} was not tried. {refusal}")
    trial = run_trial(windows).joined(expressions.trial(session, failed))
    reach, old_work = failed.patcher.reach(), OldWork()
    if reach.variables:
        notes.append(new_values_note(reach.variables))
        mark_seen(session)
    with contained("count the old code's finished tasks"):
        if failed.job.is_live:
            old_work = stale_work.old_work(failed, stale_work.old_code(failed, reach))
    trial = replace(trial, notes=(*dict.fromkeys(notes), *trial.notes), old_work=old_work)
    failed.fix.tried(trial)
    session.changed()
    return trial


def new_values_note(variables: Iterable[str]) -> str:
    names = list(dict.fromkeys(variables))
    return f"It used the new value{'s' if len(names) > 1 else ''} of {', '.join(names)}."


def override(session: Session, checkpoint: Captured, replacement: Any = NO_RECORD) -> None:
    """Skip the checkpoint's record on resume or, given a replacement, use that in its place."""
    failed = session.actions.require_failed()
    job, site = failed.job, checkpoint.site
    if is_rows_fault(checkpoint.wire) and checkpoint.record and job.row_drops:
        if failed.job_context.is_planned:
            raise Refused(
                f"{PLANNED}, so no row can be skipped. Change the query, or run the lines that "
                "make the DataFrame again, with --ignore.",
                slug="row-cannot-be-dropped",
            )
        _skip_row(session, checkpoint, replacement)
        return
    if site is None or checkpoint.record is None or site["transformation"] == "watch":
        raise no_record("This checkpoint names no record that entered a function.")
    if any(vertex.checkpointing for vertex in job.graph.vertices):
        raise Refused(
            "An RDD is marked for a checkpoint, which would make the change permanent.",
            slug="rdd-marked-for-checkpoint",
        )
    index, record = _identity(session, checkpoint, site)
    pickled = preview = None
    if replacement is not NO_RECORD:
        if "form" in site:
            replacement = _as_arguments(replacement, checkpoint.live(checkpoint.record))
        try:
            pickled = cloudpickle.dumps(replacement)
        except Exception as error:
            raise BadOption(
                f"That record cannot be pickled, so it cannot travel: {error}"
            ) from None
        preview = session.decoder.masker.preview(Sketcher().sketch(replacement))
    partition = checkpoint.wire["partition"] or 0
    failed_job = job.tag if checkpoint.job is job and not checkpoint.is_hit else None
    sent = Override(site["place"], partition, index, record, pickled)
    with session.lock:
        session.overrides.add(checkpoint.id, Overridden(sent, preview, failed_job))
    session.changed()


def _skip_row(session: Session, checkpoint: Captured, replacement: object) -> None:
    """One on which an expression or a reader failed."""
    assert checkpoint.record is not None
    if replacement is not NO_RECORD:
        raise no_record("This row entered no function. Skip it, or edit the expression.")
    row = checkpoint.live(checkpoint.record)
    if isinstance(row, Placeholder):
        raise Refused(
            f"This row is {row.reason}, so Spa could not find it again. Resume with ignore.",
            slug="record-has-no-place",
        )
    with session.lock:
        session.overrides.add(checkpoint.id, Overridden(skipping(row), None, None))
    session.changed()


def restore(session: Session, checkpoint: str) -> None:
    """Take back a skip or a substitution."""
    with session.lock:
        session.overrides.remove(checkpoint)
    session.changed()


def _identity(
    session: Session, checkpoint: Captured, site: WireSite
) -> tuple[int | None, bytes | None]:
    """By what a worker can know the record again. Past other Python or a shuffle, indexes shift."""
    job, function = checkpoint.job_context.job, site["function"]
    upstream = [job.graph.vertices[n] for n in job.graph.upstream(job.graph.holding([function]))]
    fixed_place = (
        function.startswith("rdd-")
        and not any(each.functions or each.is_sql or "Shuffle" in each.kind for each in upstream)
        and not any(step.from_user for step in load_steps(job, function)[: site["first_step"]])
    )
    if not fixed_place and checkpoint.lacks_records:
        fetch(session, checkpoint)
    record = checkpoint.record
    assert record is not None
    comparable = not record.missing and is_same(checkpoint.live(record), checkpoint.live(record))
    if not (fixed_place or comparable):
        raise Refused(
            "This record has no fixed place and is not equal to a copy of itself, so a worker "
            "could not find it again. Resume with ignore instead.",
            slug="record-has-no-place",
        )
    # A record that was pickled on a worker may name that worker's copy of Spa.
    pickled = cloudpickle.dumps(checkpoint.live(record)) if comparable else None
    return checkpoint.wire["index"] if fixed_place else None, pickled


def _as_arguments(replacement: Any, original: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(replacement, dict) or replacement.keys() - original.keys():
        raise BadOption(f"A UDF's record is a dict of its arguments: {', '.join(original)}.")
    return {**original, **replacement}
