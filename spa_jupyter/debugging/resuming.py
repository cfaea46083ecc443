"""Finishes a stopped action with the current code, and keeps the work that Spark has done."""

from dataclasses import replace
from typing import Any

from spa_jupyter.debugging import fixes
from spa_jupyter.debugging.debugger import DEBUGGER
from spa_jupyter.debugging.isolation import DOUBLES_EFFECTS
from spa_jupyter.debugging.kept_results import MOST_KEPT
from spa_jupyter.debugging.session import Session
from spa_jupyter.debugging.stops import Stopped
from spa_jupyter.model.errors import BadOption, Refused
from spa_jupyter.model.fixing import Outcome, Scope
from spa_jupyter.model.options import Mode, checked_threshold
from spa_jupyter.spark.calls import Kind
from spa_jupyter.spark.hooks import routed
from spa_jupyter.spark.outputs import Outputs
from spa_jupyter.spark.session import is_connect, require_running
from spa_jupyter.spark.signals import held


def resume(session: Session, scope: object, ignore: object) -> tuple[Any, Outcome]:
    """Blocks until the action ends. A paused cell is then given the value, and goes on."""
    if not isinstance(scope, str) or scope not in tuple(Scope):
        raise BadOption(f"There is no scope {scope!r}. Choose {', '.join(Scope)}.")
    threshold = None if ignore is None else checked_threshold(ignore)
    stopped = fixes.stopped_action(session)
    require_running(stopped.trail.job.context)
    if threshold is not None and stopped.care.hunting and stopped.call.kind is Kind.FOREACH:
        raise Refused(
            f"Spa does not ignore records here, as {DOUBLES_EFFECTS}. Filter the record out, or "
            "find it with run.find_all(side_effects=True) and skip it."
        )
    if not stopped.trail.job.turn.acquire(blocking=False):
        raise Refused("This action is being resumed or scanned. Wait for that, or stop it.")
    try:
        with held(), routed(None):
            outcome = _prepare(session, stopped, Scope(scope))
        if threshold is not None:
            mode = session.options.mode if session.options.mode.ignores else Mode.IGNORE_AND_DEBUG
            session.options = replace(session.options, mode=mode, threshold=threshold)
        value, outcome = _run(session, stopped, outcome)
    finally:
        stopped.trail.job.turn.release()
    pause, session.pause = session.pause, None
    if pause:
        pause.go_on(value)
    return value, outcome


def discard(session: Session) -> None:
    pause, session.pause = session.pause, None
    session.stop()
    if pause:
        pause.unwind()
    session.stop_at(None)
    session.changed()


def _prepare(session: Session, stopped: Stopped, scope: Scope) -> Outcome:
    """All that can refuse comes before all that changes anything."""
    job, patcher = stopped.trail.job, session.patcher(stopped.trail.job)
    if stopped.destination:
        stopped.destination.check()
    changes = fixes.changes(session)
    commands = {id: job.replace(id, command) for id, command in patcher.patched().items()}
    modules = patcher.modules()
    job.wait_for_tasks()
    if stopped.destination:
        stopped.destination.clear()
    patcher.commit(goes_on=session.pause is not None)
    DEBUGGER.send_modules(modules)
    renamed = {id: apply() for id, apply in commands.items()}
    for id, (override, preview) in session.skipped.items():
        place = renamed.get(override.place, override.place)
        session.skipped[id] = override._replace(place=place), preview
    kept = 0 if is_connect(job.context) else _keep_work(stopped, scope)
    stopped.applied += changes
    differs = stopped.mixes_results or bool(stopped.trial and stopped.trial.changed)
    stopped.mixes_results = differs and bool(kept)
    return Outcome(stopped.call.name, scope, kept, stopped.applied, _notes(session, stopped, scope))


def _keep_work(stopped: Stopped, scope: Scope) -> int:
    """Remove what the scope does not keep, and count the tasks that are left."""
    job = stopped.trail.job
    outputs = Outputs(job)
    if scope is not Scope.FAILED and stopped.results:
        stopped.results.free()
        stopped.results = None
    if stopped.results:
        outputs.forget_unreported(stopped.results, stopped.reports)
    if scope is Scope.ALL:
        outputs.forget(set(job.graph.holders))
    elif scope is Scope.PERSISTED:
        outputs.forget_since_last_cache()
    return outputs.finished_tasks(stopped.results)


def _run(session: Session, stopped: Stopped, outcome: Outcome) -> tuple[Any, Outcome]:
    is_open, earlier_losses = DEBUGGER.is_open(session), len(session.ledger.losses)
    session.resumed_failures = set(session.failures.by_signature)
    if not is_open:
        session.begin()
        session.changed()
    try:
        value = DEBUGGER.finish(session, stopped)
    except BaseException as error:
        if again := session.stopped:
            again.applied, again.mixes_results = stopped.applied, stopped.mixes_results
        if not is_open:
            session.end(error)
        raise
    if session.stopped is stopped:
        stopped.results = None  # the action has freed them
        session.stop_at(None)
    losses = [loss.sentence for loss in session.ledger.losses[earlier_losses:]]
    outcome = replace(outcome, notes=(*losses, *outcome.notes))
    session.outcomes.append(outcome)
    if is_open or session.pause:
        session.changed()
    else:
        session.end(None)
    return value, outcome


def _notes(session: Session, stopped: Stopped, scope: Scope) -> tuple[str, ...]:
    notes, kind = list(stopped.notes), stopped.call.kind
    replaced = sum(preview is not None for _, preview in session.skipped.values())
    for verb, count in (("skipped", len(session.skipped) - replaced), ("substituted", replaced)):
        if count:
            notes.append(f"{count:,} record{' was' if count == 1 else 's were'} {verb}.")
    if scope is Scope.FAILED and stopped.results is None:
        if stopped.trail.job.reads_dataframe or stopped.trail.job.sql:
            notes.append(
                "Spark keeps no tasks of a DataFrame's plan, so all but its caches ran again."
            )
        elif stopped.lost_results:
            notes.append(
                f"Only the latest {MOST_KEPT} failed actions keep the results of their last "
                "stage, so all of it ran again."
            )
        elif stopped.trail.orders.dropping:
            notes.append("The tasks that may have dropped records ran again.")
        else:
            notes.append(
                "Spark keeps no results of this action's last stage, so all of it ran again."
            )
    if stopped.mixes_results:
        notes.append("The kept tasks hold the old code's results, which differ for good records.")
    if kind is Kind.FOREACH:
        notes.append("The partitions that ran again repeated their side effects.")
    if session.pause is None and not DEBUGGER.is_open(session):
        notes.append("The code after the action did not run.")
    return tuple(notes)
