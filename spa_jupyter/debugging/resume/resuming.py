"""Finishes a failed action with the current code, and keeps the work that Spark has done."""

from dataclasses import replace
from typing import Any

from spa_jupyter.debugging.actions.fix import Fix
from spa_jupyter.debugging.actions.isolation import DOUBLES_EFFECTS
from spa_jupyter.debugging.actions.lifecycle import MOST_KEPT, FailedAction
from spa_jupyter.debugging.debugger import DEBUGGER
from spa_jupyter.debugging.resume import fixes, stale_work
from spa_jupyter.debugging.resume.stale_work import StaleWork
from spa_jupyter.debugging.session import Session
from spa_jupyter.model.errors import BadOption, Refused, effects_would_repeat
from spa_jupyter.model.fixing import Change, OldWork, Outcome, Scope
from spa_jupyter.model.options import checked_threshold
from spa_jupyter.model.quantities import counted
from spa_jupyter.patching.patcher import Reach
from spa_jupyter.patching.signatures import retyped
from spa_jupyter.patching.values import same
from spa_jupyter.spark.calls import Kind
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.compat.probes import require
from spa_jupyter.spark.datasets import have_same_steps, have_same_types
from spa_jupyter.spark.hooks import routed
from spa_jupyter.spark.interrupts import held
from spa_jupyter.spark.session import require_running
from spa_jupyter.spark.writes import unsafe_write

_LAST_STAGE_RAN_AGAIN = (
    "Spark keeps no results of this action's last stage, so all of it ran again."
)


def resume(session: Session, scope: object, ignore: object) -> tuple[Any, Outcome]:
    """Blocks until the action ends. A paused cell is then given the value, and goes on."""
    if scope is not None and (not isinstance(scope, str) or scope not in tuple(Scope)):
        raise BadOption(f"There is no scope {scope!r}. Give none, or {', '.join(Scope)}.")
    threshold = None if ignore is None else checked_threshold(ignore)
    failed, ignores = session.actions.require_failed(), threshold is not None
    require_running(failed.job.context)
    require(features.RESUMING, failed.job.context)
    if ignores or session.overrides.by_checkpoint:
        require(features.IGNORING, failed.job.context)
    if ignores and failed.isolation_level.trying_in_fork and failed.call.kind is Kind.FOREACH:
        raise effects_would_repeat(
            f"Spa does not ignore records here, as {DOUBLES_EFFECTS}. Filter the record out, or "
            "find it with run.find_all(side_effects=True) and skip it."
        )
    with session.actions.resuming(failed):
        with held(), routed(None):
            outcome = _prepare(session, failed, Scope(scope) if scope else None, ignores)
        with routed(None):
            if failed.fix.rdd_code_changed and stale_work.has_other_schema(failed):
                failed.fix.spoiled_schema()
        _check_inferred_schemas(failed)
        if threshold is not None:
            session.ignore_from_now_on(threshold)
        value, outcome = _run(session, failed, outcome)
    if pause := session.actions.take_pause():
        pause.go_on(value)
    return value, outcome


def discard(session: Session) -> None:
    session.actions.discard()
    session.changed()


def _prepare(session: Session, failed: FailedAction, scope: Scope | None, ignores: bool) -> Outcome:
    """All that can refuse comes before all that changes anything."""
    job, patcher = failed.job, failed.patcher
    if failed.call.kind is Kind.STREAM:
        job.streaming.check_restart()
    elif failed.destination:
        failed.destination.check()
    elif failed.call.kind is Kind.WRITE:
        raise unsafe_write("Spa could not tell where it writes")
    _check_inferred_schemas(failed)
    changes, reach = fixes.changes(session), patcher.reach()
    commands = {id: job.replace(id, command) for id, command in patcher.patched().items()}
    modules = patcher.modules()
    _check_types(failed)
    job.wait_for_tasks()
    stale = StaleWork(session, failed, reach, ignores)
    overrides = set(session.overrides.for_tasks()) != set(failed.job_context.config.overrides)
    unconfirmed = _check_variables(failed.fix, reach, ignores or overrides or bool(stale.files))
    counted_again = stale.spread_to_accumulators(scope)
    if scope is None:
        _check_equals_fresh_run(failed, stale)
    before = stale_work.old_work(failed, stale.code) if scope is None else OldWork()
    why_all_again = _why_last_stage_runs_again(failed, scope)

    if failed.destination:
        failed.destination.clear()
    stale.remove(scope)
    if failed.accumulators:
        failed.accumulators.take_back(counted_again)
    kept = outputs.finished_tasks(failed.results) if (outputs := job.outputs()) else 0
    old = OldWork() if scope is None else stale_work.old_outputs(failed, stale.code)
    patcher.commit(goes_on=session.actions.pause is not None)
    DEBUGGER.send_modules(modules)
    renamed = {id: apply() for id, apply in commands.items()}
    with session.lock:
        session.overrides.follow_functions(renamed)
        session.overrides.add_edits(failed.fix.edits)
    keeps_old = bool(old or (scope and failed.stages))
    old_code = frozenset(renamed.get(id, id) for id in stale.code if keeps_old)
    failed.fix.apply(changes, reach, unconfirmed, old_code)

    notes = [*_work_notes(failed, stale, before, old), *why_all_again, *_notes(session, failed)]
    if failed.call.kind is Kind.STREAM:
        repeats = (each.on_restart for each in session.streams.data if each.on_restart)
        notes = [*repeats, *_notes(session, failed)]
        return Outcome(failed.call.name, scope, 0, failed.fix.applied, tuple(notes), is_stream=True)
    return Outcome(failed.call.name, scope, kept, failed.fix.applied, tuple(notes))


def _check_types(failed: FailedAction) -> None:
    """Those of the UDFs that no variable holds."""
    for name, (old, new) in stale_work.rebound_inputs(failed).items():
        if have_same_steps(old, new, same) and not have_same_types(old, new):
            raise Refused(retyped(f"A UDF of {name}"), slug="result-type-changed")
    # SQL text is planned anew, but a DataFrame that was made from it is not.
    if failed.registered_types and failed.call.name != "sql" and failed.job.jvm:
        for name, now in failed.job.jvm.registered_types().items():
            if failed.registered_types.get(name, now) != now:
                raise Refused(retyped(name), slug="result-type-changed")


def _check_inferred_schemas(failed: FailedAction) -> None:
    """Spark makes a null of each value that does not have the inferred type."""
    if failed.fix.has_stale_schema:
        raise Refused(
            "The changed code gave records of other types than those from which the DataFrame's "
            "schema was inferred. Define the DataFrame again, and run the cell again.",
            slug="result-type-changed",
        )


def _check_variables(fix: Fix, reach: Reach, has_remedy: bool) -> tuple[Change, ...]:
    """Refuse, once, a new value that may be no part of the fix. Returns one taken for the fix."""
    doubted = set(reach.variables) - reach.set_beside_code
    unseen = [each for each in fix.changes if each.name in doubted and each not in fix.seen]
    if len(unseen) == len(fix.changes) == 1 and not (has_remedy or fix.unconfirmed):
        return tuple(unseen)  # nothing else could be the fix
    changed = {each.name for each in fix.changes}
    unseen += [each for each in fix.unconfirmed if each.name not in changed]
    if not unseen:
        return ()
    fix.asked_about(unseen)
    diffs = "\n".join(line for each in unseen for line in each.diff.splitlines()[3:13])
    raise Refused(
        f"The job reads {', '.join(each.name for each in unseen)}, which changed after the "
        "failure. If that is part of the fix, resume again. If the name was only used again, "
        f"give it its old value first.\n{diffs}",
        slug="variable-changed",
    )


def _check_equals_fresh_run(failed: FailedAction, stale: StaleWork) -> None:
    if doubt := stale.doubt():
        raise Refused(
            f"A resume may not give what a fresh run would, as {doubt}. Define the dataset again "
            'and run the cell again, or accept that with scope="all".',
            slug="resume-needs-scope",
        )
    if failed.call.kind is Kind.FOREACH and stale.repeats_finished_tasks():
        can_keep = stale.keeps_results(Scope.FAILED)
        keep = 'scope="failed" to keep what they did, or ' if can_keep else ""
        raise effects_would_repeat(
            f"A resume would run finished tasks of {failed.call.name} again, and repeat their "
            f'side effects. Give {keep}scope="all" to repeat them.'
        )


def _run(session: Session, failed: FailedAction, outcome: Outcome) -> tuple[Any, Outcome]:
    is_open, earlier_losses = DEBUGGER.is_open(session), len(session.ignored.losses)
    with session.lock:
        session.failures.mark_resumed()
    if not is_open:
        session.begin()
        session.changed()
    try:
        value = DEBUGGER.finish(session, failed)
    except BaseException as error:
        if not is_open:
            session.end(error)
        raise
    losses = [loss.sentence for loss in session.ignored.losses[earlier_losses:]]
    outcome = replace(outcome, notes=(*losses, *outcome.notes))
    if failed.stages:
        kept, old = failed.stages.kept()
        untrue = _LAST_STAGE_RAN_AGAIN if failed.stages.kept_results else None
        notes = (*_old_results_note(failed, old), *(e for e in outcome.notes if e != untrue))
        outcome = replace(outcome, kept_tasks=outcome.kept_tasks + kept, notes=notes)
        failed.forget_stages()
    session.actions.resumed(failed, outcome)
    if is_open or session.actions.pause:
        session.changed()
    else:
        session.end(None)
    return value, outcome


def _work_notes(failed: FailedAction, stale: StaleWork, redone: OldWork, old: OldWork) -> list[str]:
    notes = []
    if redone:
        notes.append(f"The old code's {redone.phrase} ran again.")
    notes += _old_results_note(failed, old)
    for file in stale.files.values():
        notes.append(f"{file.rpartition('/')[2]} had changed, so all that follows it ran again.")
    return notes


def _old_results_note(failed: FailedAction, old: OldWork) -> list[str]:
    trial = failed.fix.trial
    differ = ", which differ for good records" if trial and trial.changed else ""
    return [f"It has the old code's results from {old.phrase}{differ}."] if old else []


def _why_last_stage_runs_again(failed: FailedAction, scope: Scope | None) -> list[str]:
    job = failed.job
    if scope not in (None, Scope.FAILED):
        return []
    if failed.results:
        is_barrier = stale_work.ends_in_barrier(job)
        return ["A barrier stage's tasks run together, so all of it ran again."] * is_barrier
    if not job.backend.supports_outputs:
        return ["Spark Connect keeps no tasks of a failed query, so all but its caches ran again."]
    if failed.lost_results:
        return [
            f"Only the latest {MOST_KEPT} failed actions keep the results of their last "
            "stage, so all of it ran again."
        ]
    if failed.job_context.config.dropping:
        return ["The tasks that may have dropped records ran again."]
    return [_LAST_STAGE_RAN_AGAIN]


def _notes(session: Session, failed: FailedAction) -> list[str]:
    notes = [fixes.new_values_note(failed.fix.new_values)] if failed.fix.new_values else []
    notes += failed.fix.notes
    overrides = session.overrides
    for verb, records in (("skipped", overrides.skipped), ("substituted", overrides.substituted)):
        if count := len(records):
            notes.append(f"{count:,} record{' was' if count == 1 else 's were'} {verb}.")
    if overrides.edits:
        notes.append("Later runs have an edited expression only if it is in your code.")
    # The values of earlier actions are in the user's variables, where no resume reaches.
    call, successes = failed.call, session.actions.successes
    if failed.fix.applied and successes:
        what = f"{counted(successes.total(), 'earlier action')} of this run came before the change"
        if rounds := successes[call.name, call.file, call.line]:
            what = f"{counted(rounds, 'earlier round')} of {call.name} ran the old code"
        notes.append(f"{what}, and those results stand: to redo them, run the cell again.")
    if failed.call.kind is Kind.FOREACH:
        notes.append("The partitions that ran again repeated their side effects.")
    if failed.call.kind is Kind.STREAM:
        return notes
    if session.actions.pause is None and not DEBUGGER.is_open(session):
        notes.append("The code after the action did not run.")
    return notes
