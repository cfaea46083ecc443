"""Finishes a stopped action with the current code, and keeps the work that Spark has done."""

from dataclasses import replace
from typing import Any

from spa_jupyter.debugging.actions.kept_results import MOST_KEPT
from spa_jupyter.debugging.actions.stopped import Stopped
from spa_jupyter.debugging.debugger import DEBUGGER
from spa_jupyter.debugging.resume import fixes, stale_work
from spa_jupyter.debugging.resume.stale_work import Stale
from spa_jupyter.debugging.scans.isolation import DOUBLES_EFFECTS
from spa_jupyter.debugging.session import Session
from spa_jupyter.model.errors import BadOption, Refused
from spa_jupyter.model.fixing import Change, OldWork, Outcome, Scope
from spa_jupyter.model.options import Mode, checked_threshold
from spa_jupyter.model.quantities import counted
from spa_jupyter.patching.likeness import same
from spa_jupyter.patching.patcher import Patcher, Reach
from spa_jupyter.patching.signatures import retyped
from spa_jupyter.spark.calls import Kind
from spa_jupyter.spark.classic.outputs import Outputs
from spa_jupyter.spark.classic.registered_udfs import registered_types
from spa_jupyter.spark.classic.writes import unsafe_write
from spa_jupyter.spark.hooks import routed
from spa_jupyter.spark.interrupts import held
from spa_jupyter.spark.pipelines import have_same_steps, have_same_types
from spa_jupyter.spark.session import is_connect, require_running


def resume(session: Session, scope: object, ignore: object) -> tuple[Any, Outcome]:
    """Blocks until the action ends. A paused cell is then given the value, and goes on."""
    if scope is not None and (not isinstance(scope, str) or scope not in tuple(Scope)):
        raise BadOption(f"There is no scope {scope!r}. Give none, or {', '.join(Scope)}.")
    threshold = None if ignore is None else checked_threshold(ignore)
    stopped = fixes.stopped_action(session)
    require_running(stopped.job_context.job.context)
    if (
        threshold is not None
        and stopped.isolation_level.hunting
        and stopped.call.kind is Kind.FOREACH
    ):
        raise Refused(
            f"Spa does not ignore records here, as {DOUBLES_EFFECTS}. Filter the record out, or "
            "find it with run.find_all(side_effects=True) and skip it.",
            slug="side-effects-would-repeat",
        )
    session.stop_searches()
    if not stopped.job_context.job.turn.acquire(blocking=False):
        raise Refused(
            "This action is being resumed or scanned. Wait for that, or stop it.", slug="busy"
        )
    try:
        with held(), routed(None):
            outcome = _prepare(
                session, stopped, Scope(scope) if scope else None, threshold is not None
            )
        with routed(None):
            if stopped.rdd_code_changed and stale_work.has_other_schema(stopped):
                stopped.has_stale_schema = True
        _check_inferred_schemas(stopped)
        if threshold is not None:
            mode = session.options.mode if session.options.mode.ignores else Mode.IGNORE_AND_DEBUG
            session.options = replace(session.options, mode=mode, threshold=threshold)
        value, outcome = _run(session, stopped, outcome)
    finally:
        stopped.job_context.job.turn.release()
    pause, session.pause = session.pause, None
    if pause:
        pause.go_on(value)
    return value, outcome


def discard(session: Session) -> None:
    pause, session.pause = session.pause, None
    session.stop()
    session.stop_searches()
    if pause:
        pause.unwind()
    session.stop_at(None)
    session.changed()


def _prepare(session: Session, stopped: Stopped, scope: Scope | None, ignores: bool) -> Outcome:
    """All that can refuse comes before all that changes anything."""
    job, patcher = stopped.job_context.job, session.patcher(stopped.job_context.job)
    _check_write(stopped)
    _check_inferred_schemas(stopped)
    changes, reach = fixes.changes(session), patcher.reach()
    commands = {id: job.replace(id, command) for id, command in patcher.patched().items()}
    modules = patcher.modules()
    _check_types(stopped, patcher)
    job.wait_for_tasks()
    stale = stale_work.find(session, stopped, reach, ignores)
    overrides = set(session.overrides()) != set(stopped.job_context.config.overrides)
    unconfirmed = _check_variables(stopped, reach, ignores or overrides or bool(stale.files))
    stale, counted_again = _with_accumulators(stopped, patcher, stale, scope)
    if scope is None:
        _check_equals_fresh_run(stopped, patcher, reach, stale)
    before = stale_work.old_work(stopped, stale.code) if scope is None else OldWork()
    why_all_again = _why_last_stage_runs_again(stopped, scope)

    if stopped.destination:
        stopped.destination.clear()
    stale_work.remove(stopped, stale, scope)
    if stopped.accumulators:
        stopped.accumulators.take_back(counted_again)
    kept = 0 if is_connect(job.context) else Outputs(job).finished_tasks(stopped.results)
    old = OldWork() if scope is None else stale_work.old_work(stopped, stale.code)
    patcher.commit(goes_on=session.pause is not None)
    DEBUGGER.send_modules(modules)
    renamed = {id: apply() for id, apply in commands.items()}
    for id, (override, preview) in session.skipped.items():
        place = renamed.get(override.place, override.place)
        session.skipped[id] = override._replace(place=place), preview
    stopped.applied += changes
    stopped.rdd_code_changed |= any(not id.startswith("udf-") for id in reach.functions)
    stopped.new_values += reach.variables
    stopped.unconfirmed = unconfirmed
    stopped.old_code = frozenset(renamed.get(id, id) for id in stale.code if old)

    notes = [*_work_notes(stopped, stale, before, old), *why_all_again, *_notes(session, stopped)]
    return Outcome(stopped.call.name, scope, kept, stopped.applied, tuple(notes))


def _check_write(stopped: Stopped) -> None:
    if stopped.destination:
        stopped.destination.check()
    elif stopped.call.kind is Kind.WRITE:
        raise unsafe_write("Spa could not tell where it writes")


def _check_types(stopped: Stopped, patcher: Patcher) -> None:
    """Those of the UDFs that no variable holds."""
    for name, (old, new) in stale_work.rebound_inputs(stopped, patcher).items():
        if have_same_steps(old, new, same) and not have_same_types(old, new):
            raise Refused(retyped(f"A UDF of {name}"), slug="result-type-changed")
    # SQL text is planned anew, but a DataFrame that was made from it is not.
    if stopped.registered_types and stopped.call.name != "sql":
        for name, now in registered_types(stopped.job_context.job).items():
            if stopped.registered_types.get(name, now) != now:
                raise Refused(retyped(name), slug="result-type-changed")


def _check_inferred_schemas(stopped: Stopped) -> None:
    """Spark makes a null of each value that does not have the inferred type."""
    if stopped.has_stale_schema:
        raise Refused(
            "The changed code gave records of other types than those from which the DataFrame's "
            "schema was inferred. Define the DataFrame again, and run the cell again.",
            slug="result-type-changed",
        )


def _check_variables(stopped: Stopped, reach: Reach, has_remedy: bool) -> tuple[Change, ...]:
    """Refuse, once, a new value that may be no part of the fix. Returns one taken for the fix."""
    doubted = set(reach.variables) - reach.set_beside_code
    unseen = [each for each in stopped.changes if each.name in doubted and each not in stopped.seen]
    if len(unseen) == len(stopped.changes) == 1 and not (has_remedy or stopped.unconfirmed):
        return tuple(unseen)  # nothing else could be the fix
    changed = {each.name for each in stopped.changes}
    unseen += [each for each in stopped.unconfirmed if each.name not in changed]
    if not unseen:
        return ()
    stopped.seen.update(unseen)
    stopped.unconfirmed = ()
    diffs = "\n".join(line for each in unseen for line in each.diff.splitlines()[3:13])
    raise Refused(
        f"The job reads {', '.join(each.name for each in unseen)}, which changed after the "
        "failure. If that is part of the fix, resume again. If the name was only used again, "
        f"give it its old value first.\n{diffs}",
        slug="variable-changed",
    )


def _with_accumulators(
    stopped: Stopped, patcher: Patcher, stale: Stale, scope: Scope | None
) -> tuple[Stale, set[int]]:
    """The accumulators that would count a task twice. All that added to those must run again."""
    added_to = stopped.accumulators.added_to() if stopped.accumulators else set()
    if not added_to or scope in (Scope.FAILED, Scope.PERSISTED):
        return stale, set()
    held = {function: ids & added_to for function, ids in patcher.accumulators().items()}
    if scope is Scope.ALL:
        return stale, {id for ids in held.values() for id in ids}
    while True:
        again = stale_work.running_again(stopped, stale)
        twice = {id for function in again for id in held.get(function, ())}
        sharing = frozenset(function for function, ids in held.items() if ids & twice)
        if sharing <= stale.records:
            return stale, twice
        stale = replace(stale, records=stale.records | sharing)


def _check_equals_fresh_run(stopped: Stopped, patcher: Patcher, reach: Reach, stale: Stale) -> None:
    if doubt := stale_work.doubt(stopped, patcher, reach, stale):
        raise Refused(
            f"A resume may not give what a fresh run would, as {doubt}. Define the dataset again "
            'and run the cell again, or accept that with scope="all".',
            slug="resume-needs-scope",
        )
    if stopped.call.kind is Kind.FOREACH and stale_work.repeats_finished_tasks(stopped, stale):
        keep = (
            'scope="failed" to keep what they did, or '
            if stale_work.keeps_results(stopped, stale, Scope.FAILED)
            else ""
        )
        raise Refused(
            f"A resume would run finished tasks of {stopped.call.name} again, and repeat their "
            f'side effects. Give {keep}scope="all" to repeat them.',
            slug="side-effects-would-repeat",
        )


def _hand_on(stopped: Stopped, again: Stopped) -> None:
    again.applied, again.old_code = stopped.applied, stopped.old_code
    again.new_values = stopped.new_values
    causes = (each.cause and each.cause.wire["signature"] for each in (stopped, again))
    again.unconfirmed = stopped.unconfirmed if len(set(causes)) == 1 else ()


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
            _hand_on(stopped, again)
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


def _work_notes(stopped: Stopped, stale: Stale, redone: OldWork, old: OldWork) -> list[str]:
    notes = []
    if redone:
        notes.append(f"The old code's {redone.phrase} ran again.")
    if old:
        differ = (
            ", which differ for good records" if stopped.trial and stopped.trial.changed else ""
        )
        notes.append(f"It has the old code's results from {old.phrase}{differ}.")
    for file in stale.files.values():
        notes.append(f"{file.rpartition('/')[2]} had changed, so all that follows it ran again.")
    return notes


def _why_last_stage_runs_again(stopped: Stopped, scope: Scope | None) -> list[str]:
    job = stopped.job_context.job
    if scope not in (None, Scope.FAILED):
        return []
    if stopped.results:
        is_barrier = Outputs(job).ends_in_barrier()
        return ["A barrier stage's tasks run together, so all of it ran again."] * is_barrier
    if job.reads_dataframe or job.sql:
        return ["Spark keeps no tasks of a DataFrame's plan, so all but its caches ran again."]
    if stopped.lost_results:
        return [
            f"Only the latest {MOST_KEPT} failed actions keep the results of their last "
            "stage, so all of it ran again."
        ]
    if stopped.job_context.config.dropping:
        return ["The tasks that may have dropped records ran again."]
    return ["Spark keeps no results of this action's last stage, so all of it ran again."]


def _notes(session: Session, stopped: Stopped) -> list[str]:
    notes = [fixes.new_values_note(stopped.new_values)] if stopped.new_values else []
    notes += stopped.notes
    replaced = sum(preview is not None for _, preview in session.skipped.values())
    for verb, count in (("skipped", len(session.skipped) - replaced), ("substituted", replaced)):
        if count:
            notes.append(f"{count:,} record{' was' if count == 1 else 's were'} {verb}.")
    if stopped.applied:
        notes += _earlier_actions(session, stopped)
    if stopped.call.kind is Kind.FOREACH:
        notes.append("The partitions that ran again repeated their side effects.")
    if session.pause is None and not DEBUGGER.is_open(session):
        notes.append("The code after the action did not run.")
    return notes


def _earlier_actions(session: Session, stopped: Stopped) -> list[str]:
    """Their values are in the user's variables, where no resume reaches."""
    call = stopped.call
    rounds = session.finished[call.name, call.file, call.line]
    if rounds:
        what = f"{counted(rounds, 'earlier round')} of {call.name} ran the old code"
    elif others := session.finished.total():
        what = f"{counted(others, 'earlier action')} of this run came before the change"
    else:
        return []
    return [f"{what}, and those results stand: to redo them, run the cell again."]
