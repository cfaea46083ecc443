"""Arms an action of the user's, and runs it. Only a fault in ignoring may stop it."""

import os
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from spa_jupyter.debugging.actions.accumulators import Accumulators
from spa_jupyter.debugging.actions.isolation import (
    DOUBLES_EFFECTS,
    MOST_UNCONFINED_RUNS,
    IsolationLevel,
    isolation_seconds,
)
from spa_jupyter.debugging.actions.lifecycle import Action, FailedAction, KeptResults
from spa_jupyter.debugging.failures.captured import Captured, JobCode, JobContext
from spa_jupyter.debugging.failures.capturing import is_rows_fault, silent_nulls
from spa_jupyter.debugging.failures.groups import HITS_PER_TASK
from spa_jupyter.debugging.failures.hints import hint_for, too_many_runs
from spa_jupyter.debugging.ignoring.counts import KEPT_CHECKPOINTS, KEPT_REJECTS, Counts
from spa_jupyter.debugging.ignoring.dropping import PERMANENT, Dropping
from spa_jupyter.debugging.ignoring.incomplete_caches import IncompleteCaches
from spa_jupyter.debugging.ignoring.limits import Scopes, limit_error, raise_if_over
from spa_jupyter.debugging.scans.finding_all import isolate
from spa_jupyter.debugging.scans.scanning import (
    ReachesOutside,
    scan_for_unreported_hits,
    scanning,
    why_unconfinable,
)
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.capture.blame import ReachedOutside
from spa_jupyter.executor.capture.packing import UNLIMITED
from spa_jupyter.executor.isolation.reruns import accumulators_now
from spa_jupyter.executor.wire import Report, TaskConfig
from spa_jupyter.model.errors import IgnoreLimitExceeded, Refused, contained
from spa_jupyter.model.ignoring import Loss
from spa_jupyter.model.options import GutterBreakpoint, Mode
from spa_jupyter.model.runs import Status
from spa_jupyter.spark import errors
from spa_jupyter.spark.backend import Job
from spa_jupyter.spark.calls import Kind, Submission
from spa_jupyter.spark.datasets import dataframe_of_command, dataset_behind, is_dataframe, new_job
from spa_jupyter.spark.driver_errors import is_merging
from spa_jupyter.spark.hooks import routed
from spa_jupyter.spark.interrupts import held, interruptible
from spa_jupyter.spark.report_channel import Channel
from spa_jupyter.spark.session import is_stopping
from spa_jupyter.spark.stored_chunks import reject_folder
from spa_jupyter.spark.writes import Destination

_STREAM_DROPS = "This stream has ignored records. `run.ignored` counts them as it goes."


@dataclass(frozen=True)
class ProcessState:
    """What an action needs that outlasts any run."""

    context: Any
    scopes: Scopes
    incomplete_caches: IncompleteCaches
    kept: KeptResults
    gutter: tuple[GutterBreakpoint, ...]
    modules: Mapping[str, str]
    """The source of each module that has been reloaded."""
    keep_hooks: Callable[[], AbstractContextManager[None]]
    """For a stream, whose batches may come after its run has closed."""
    on_armed: Callable[[], None] | None = None
    """Given outside a debug block, where an action is armed only if `ignore_exceptions` asks."""


@dataclass(frozen=True)
class Earlier:
    """What an attempt takes over from those that were given up, or that it resumes."""

    isolation_level: IsolationLevel
    job: Job | None
    """The one whose request is to be sent again."""
    tags: tuple[str, ...]
    is_retry: bool = False
    runs: int = 0
    """How many of those given up ran the user's code."""
    failure: str = ""
    """What the last of them failed with, if that is known."""


class _Retry(Exception):
    """This attempt says nothing of the user's job, and must be made again."""

    def __init__(self, earlier: Earlier) -> None:
        self.earlier = earlier


def run_action(
    session: Session,
    action: Action,
    process: ProcessState,
    resumed: FailedAction | None = None,
    attempt_type: "type[Attempt] | None" = None,
) -> Any:
    call, level = action.call, resumed.isolation_level if resumed else IsolationLevel()
    # Only a read can be made again, so any other action that ignores is careful from the start.
    if session.actions.start_isolating or call.kind is not Kind.READ:
        level = replace(level, isolating=True)
    if call.kind is Kind.FOREACH:
        level = replace(level, trying_in_fork=False)
    job = resumed.job if resumed else None
    earlier = Earlier(level, job, (job.tag,) if job else ())
    while True:
        try:
            with held():
                attempt = None
                with contained("arm the action"):
                    attempt = (attempt_type or Attempt)(session, action, process, resumed, earlier)
                if attempt:
                    return attempt.run()
            return call.perform(call.receiver)
        except _Retry as retry:
            earlier = retry.earlier


class Attempt:
    def __init__(
        self,
        session: Session,
        action: Action,
        process: ProcessState,
        resumed: FailedAction | None,
        earlier: Earlier,
    ) -> None:
        self._session, self._action, self._process = session, action, process
        self._resumed, self._earlier = resumed, earlier
        self._call = call = action.call
        self._level = level = earlier.isolation_level
        self._may_repeat = not earlier.is_retry and call.kind is Kind.READ
        self._job = job = new_job(process.context, earlier.job)
        self._cleanup = ExitStack()
        self._cleanup.callback(job.release)
        self._channel = Channel(self._receive)
        self._cleanup.callback(self._channel.close)

        options, decoder = session.options, session.decoder
        config = TaskConfig(job.tag, os.urandom(32), self._channel.id, options.window)
        config = config._replace(undoes=earlier.tags)
        is_deadly = level.trying_in_fork or bool(resumed and resumed.job_context.code.is_deadly)
        code = JobCode(job, decoder.masker, is_deadly)
        job_context = JobContext(job, config, call.name, call.kind, call.receiver, decoder, code)
        self._running = session.running_job(call.name, replace(job_context, batch=call.batch))
        self._dropping = Dropping(
            call,
            job,
            process.scopes,
            process.incomplete_caches,
            threshold=options.threshold if options.mode.ignores else None,
            keep_rows=options.keep_rows,
            reads_unused=level.reads_unused,
            has_run_before=earlier.runs > 0,
            carried=list(resumed.reports) if resumed else [],
            held=self._cleanup.enter_context(ExitStack()),
            has_failed_in_jvm=level.has_failed_in_jvm,
            sink=session.ignored.sink,
        )
        self._results = resumed.results if resumed else None
        self._cleanup.callback(self._free_results)
        self._offer = self._cleanup.enter_context(ExitStack())
        if resumed and resumed.stages:
            self._offer.enter_context(resumed.stages.offered_to(job.tag))

        self._method = ""
        """That of the latest submission to have been armed."""
        self._destination: Destination | None = None
        self._cause: Captured | None = None
        self._restore_accumulators: Callable[[], None] | None = None
        self._has_python = self._ran_a_job = self._performed = self._counted_first = False
        self._scanned = 0
        """The records that a scan counted before the action."""
        self._can_resume = False
        self._started = time.monotonic()
        self._armed = self._in_block = process.on_armed is None
        self._accumulators = resumed.accumulators if resumed else None
        if self._armed:
            self._accumulators = self._accumulators or Accumulators()
            self._follow()

    @property
    def _job_context(self) -> JobContext:
        return self._running.job_context

    @property
    def _is_guarded(self) -> bool:
        return self._has_python or self._dropping.has_work

    def run(self) -> Any:
        dataframe = self._note_query(self._call.receiver)
        try:
            with interruptible(self._job.cancel):
                value = self._perform()
                self._performed = True
                if self._call.kind is not Kind.ITERATE:
                    self._finish()
                    with contained("read Spark's counts of rows"):
                        self._read_row_counts(dataframe, value)
            if self._call.kind is Kind.ITERATE:
                iterator = self._iterate(value)
                next(iterator)  # a generator that has not started does not clean up
                return iterator
        except BaseException as error:
            self._fail(error)
            raise
        self._close()
        if self._armed and not self._has_python:
            self._channel.forget()
        self._session.actions.succeed(self._action, self._ran_a_job)
        if self._ran_a_job and self._is_sql_command:
            self._note_query(dataframe_of_command(value))
        elif self._call.name == "sql" and not self._job.jvm:
            with contained("note the command's query"):
                if (stated := self._job.query_of_command()) is not None:
                    self._session.note_query(stated)
        return value

    @property
    def _is_sql_command(self) -> bool:
        return self._method == "sql" and self._job.backend.supports_sql_commands

    def _note_query(self, holder: object) -> object:
        with contained("note the action's query"):
            query = dataset_behind(holder)
            if query is None and not self._job.jvm:  # a Connect writer holds only a plan
                query = self._job.dataframe(holder)
            if is_dataframe(query):
                self._session.note_query(query)
                return query
        return None

    def _perform(self) -> Any:
        receiver = self._call.receiver
        with contained("arm the action"):
            overrides = self._session.overrides
            receiver = self._dropping.receiver(bool(overrides.by_checkpoint or overrides.edits))
        value = self._job.perform(self._call, receiver, self._submit)
        if self._call.kind is Kind.ITERATE:
            self._leave()
            self._dropping.keep_track_of_iterator(self._session.id)
        return value

    def _iterate(self, records: Iterator[Any]) -> Generator[Any, None, None]:
        try:
            yield None
            yield from records
            with routed(None):
                self._job.enter()
                self._finish()
        except BaseException as error:
            with routed(None):
                self._fail(error)
            raise
        self._close()

    # Arming.

    def _submit(self, submission: Submission) -> Any:
        job, dropping = self._job, self._dropping
        # Later submissions depend on the first's result, so only it can be made again as it was.
        keeps = submission.collects_rdd and not self._method
        if keeps and self._results:
            submission = replace(submission, arguments=(self._results.root,))
        else:
            self._free_results()
        with contained("arm the action"):
            if self._resumed and job.jvm:
                submission = job.jvm.replanned(submission)
            has_work = job.add(submission)
            for edits in self._session.overrides.edits_for(self._call):
                submission = job.with_edits(submission, edits)
            if has_work:
                submission = self._arm(submission)
            if keeps and self._armed and self._has_python and job.jvm:
                self._results = self._results or job.jvm.keep_results()
            if self._armed and self._call.kind is Kind.WRITE:
                self._destination = job.destination(submission)
        if self._has_python or not job.backend.supports_sql_commands:  # a view may hide a UDF
            dropping.require_safe(self._session.overrides.for_tasks() if self._resumed else [])
        if self._is_guarded and dropping.needs_counting_scan:
            self._count_first()
        elif self._is_guarded:
            blocked = bool(self._destination and self._destination.blocked)
            dropping.before_sending(self._job_context, may_write=not blocked)
        if self._destination:
            self._destination.starting()
        if self._results:
            submission = replace(submission, arguments=(self._results.kept,))
        return self._send(submission)

    def _send(self, submission: Submission) -> Any:
        return self._job.send(submission)

    def _arm(self, submission: Submission) -> Submission:
        job, dropping, overrides = self._job, self._dropping, self._session.overrides.for_tasks()
        self._method = submission.method
        submission = dropping.plan(submission, self._may_repeat, overrides)
        config = self._job_context.config._replace(
            modules=tuple(self._process.modules.items()), overrides=tuple(map(tuple, overrides))
        )
        if not self._armed and self._process.on_armed:
            if not (dropping.limits or dropping.refusal or dropping.tries_strictly):
                if self._process.modules:
                    job.arm(config._replace(guarding=False))
                return submission
            self._armed = True
            self._process.on_armed()
            self._follow()
        if not (self._resumed or (dropping.limits and self._level.isolating)):
            job.spare_caches()
        if dropping.limits and job.backend.supports_rdds and not self._restore_accumulators:
            self._restore_accumulators = accumulators_now()
        self._running.configure(self._with_guards(config))
        self._has_python = bool(job.arm(self._job_context.config))
        return submission

    def _with_guards(self, config: TaskConfig) -> TaskConfig:
        session, call, dropping = self._session, self._call, self._dropping
        backend = self._job.backend
        if not config.hits:
            config = config._replace(hits=HITS_PER_TASK)
            with contained("set the breakpoints"), session.lock:
                sent = session.hits.for_workers(self._process.gutter, call.file)
                config = config._replace(breakpoints=sent)
        # A UDF's guard cannot tell that it runs foreach's function, which must not be tried again.
        is_udf = call.kind is Kind.FOREACH and not backend.supports_rdds
        config = config._replace(
            record_timeout=session.options.record_timeout,
            isolation=0.0 if is_udf else isolation_seconds(call.kind, bool(dropping.functions)),
            may_be_repeated=session.options.mode.ignores or bool(self._process.scopes),
            nulling=dropping.nulling,
            draining=dropping.draining if dropping.limits else frozenset(),
            profile_channel=session.observers.profile_channel * backend.supports_task_profiles,
        )
        if not dropping.functions:
            return config
        debugs = self._in_block and session.options.mode is not Mode.IGNORE
        return self._level.applied_to(config)._replace(
            dropping=dropping.functions,
            confined=self._earlier.runs >= MOST_UNCONFINED_RUNS,
            rejects=UNLIMITED if dropping.sink else KEPT_REJECTS,
            reject_folder=reject_folder() if dropping.sink else None,
            checkpoints=KEPT_CHECKPOINTS if debugs else 0,
        )

    def _follow(self) -> None:
        self._cleanup.enter_context(self._session.following(self._running, self._running.look))

    def _receive(self, report: Report) -> None:
        self._running.receive_hits(report)
        self._session.observers.note_rows(report)
        if not self._counted_first or self._call.kind is Kind.WRITE:
            self._dropping.reports.receive(report)

    # Success, and the limit.

    def _finish(self) -> None:
        """Raises if too much was dropped."""
        if not self._is_guarded:
            return
        session, job, dropping = self._session, self._job, self._dropping
        with contained("report the values that became null"), session.lock:
            session.add_findings(silent_nulls(dropping.reports.all, self._job_context))
        if job.retries_tasks:
            with contained("look for errors that a retry cured"):
                session.add_findings(self._running.cured(dropping.reports.all))
        if dropping.limits:
            if not self._counted_first:
                self._accept(*self._check_limits(written=self._call.kind is Kind.WRITE))
            elif self._call.kind is Kind.WRITE:
                self._check_partial_write()
            return
        with contained("keep track of skipped records"):
            dropping.keep_track(session.id)
        with contained("gather the hits of a partial read"):
            if self._in_block and job.backend.supports_partial_hits:
                scan_for_unreported_hits(session, self._running, self._call, self._method)

    def _read_row_counts(self, dataframe: object, value: object) -> None:
        session, call = self._session, self._call
        if self._armed and (metrics := self._job.metrics(call.receiver)):
            query = dataframe_of_command(value) if self._is_sql_command else dataframe
            with session.lock:
                found = session.row_counts.add(metrics, call, query, value, session.decoder.masker)
                session.add_findings(found)

    def _count_first(self) -> None:
        job_context = self._job_context
        try:
            with scanning(
                job_context,
                self._process.incomplete_caches,
                self._dropping.reports.receive,
                rejects=job_context.config.rejects,
                confined=self._earlier.runs + 1 >= MOST_UNCONFINED_RUNS,  # the action is yet to run
            ) as config:
                self._ran_a_job = True
                job_context.drain(config)
        except ReachesOutside as stopped:
            raise too_many_runs(self._session.decoder.masker.text(stopped.reason)) from None
        self._job.arm(job_context.config)
        if self._call.kind is Kind.WRITE and not self._job.uncounted(""):
            # The write's own tasks will report, and other rows may fail in them.
            self._check_limits(written=False)
            self._dropping.forget_reports()
        else:
            self._counted_first = True
            counts, losses = self._check_limits(written=False)
            self._accept(counts, losses)
            self._scanned = sum(counts.inputs().values())
            if self._call.kind is Kind.WRITE:
                self._dropping.forget_reports()

    def _check_partial_write(self) -> None:
        """Under a limit only some tasks report, so their drops are held to the scan's total."""
        self._job.wait_for_reports()
        _, losses = self._dropping.measure(self._job_context)
        raise_if_over([replace(e, total=max(e.total, self._scanned)) for e in losses], written=True)

    def _check_limits(self, written: bool) -> tuple[Counts, list[Loss]]:
        # Not contained: a result that lacks records must not pass uncounted.
        if not self._job.wait_for_reports():
            self._dropping.recount(self._job_context)
        return self._check_reported(written)

    def _check_reported(self, written: bool) -> tuple[Counts, list[Loss]]:
        if self._channel.lost_a_report:
            raise Refused(
                "Spa lost count of the ignored records, so it withholds the result.",
                slug="counts-lost",
            )
        return self._dropping.check(self._job_context, written)

    def _accept(self, counts: Counts, losses: list[Loss]) -> None:
        self._dropping.keep_track(self._session.id)
        self._record_ignored(counts, losses)
        if self._session.status is not Status.RUNNING:  # an iterator that outlived its block
            self._process.incomplete_caches.end_run(self._session.id)

    def _check_unfinished(self, error: BaseException) -> IgnoreLimitExceeded | None:
        is_over = isinstance(error, IgnoreLimitExceeded)
        if not (self._dropping.limits and (is_over or self._job.backend.supports_task_events)):
            return None
        counts, losses = self._dropping.measure(self._job_context)
        self._record_ignored(counts, losses, raising=isinstance(error, Exception))
        return limit_error(losses)

    def _record_ignored(self, counts: Counts, losses: list[Loss], raising: bool = False) -> None:
        session = self._session
        with session.lock:
            session.ignored.add(counts, self._job_context, losses)
            if batch := self._job_context.batch:
                session.streams.ignored(batch, session.ignored.count_in(batch))
        for loss in losses:
            if (loss.over and raising) or session.listeners:
                continue
            if self._job_context.batch:
                session.tell_once(_STREAM_DROPS, self._call.file, self._call.line)
            else:
                session.tell(loss.sentence, self._call.file, self._call.line)

    # Failure.

    def _fail(self, error: BaseException) -> None:
        is_over = False
        with suppress(Exception):  # the steps below report a JVM that does not answer
            is_over = is_stopping(self._job.context)
        if is_over:
            # No record is at fault, and what the action held in Spark has gone with it.
            with suppress(Exception):
                self._cleanup.close()
            return
        failed = replacement = None
        try:
            with contained("capture the failure"):
                replacement = self._explain(error) if self._armed else None
            with contained("remove what was computed without the ignored records"):
                self._dropping.take_back()
            if self._can_resume:
                with contained("keep the action for a resume"):
                    failed = self._keep_for_resume(replacement or error)
        finally:
            self._close()
        if replacement:
            raise replacement from (error if self._can_resume else None)
        if failed and isinstance(error, Exception):
            with contained("isolate the record"):
                self._isolate(failed, error)

    def _isolate(self, failed: FailedAction, error: Exception) -> None:
        isolate(self._session, failed, partial(self._running.blame, error=error, call=self._call))

    def _cause_of(self, error: Exception) -> Captured | None:
        return self._running.cause_of(error)

    def _explain(self, error: BaseException) -> Exception | None:
        """Record the failure and clean its error. Returns what to raise instead, if anything."""
        if isinstance(error, GeneratorExit):
            self._check_unfinished(error)
            return None
        if not isinstance(error, Exception):
            if self._job.jvm:  # its tasks would go on, though the caller has stopped waiting
                self._job.cancel()
            self._can_resume = self._resumed is not None
            return None
        from_jvm = errors.is_from_jvm(error)
        in_task = from_jvm or (is_merging(error) and not self._level.merge_check)
        # The jobs went well. What failed here may have done so for want of the dropped records.
        if not in_task and (exceeded := self._check_unfinished(error)):
            self._can_resume = True
            return None if isinstance(error, IgnoreLimitExceeded) else exceeded
        self._leave()
        if from_jvm and (errors.is_task_failure(error) or errors.is_crash(error)):
            jvm = self._job.jvm
            remembered = jvm is not None and jvm.renew(self._call.receiver) and not self._ran_a_job
            if self._may_repeat and (remembered or self._dropping.tries_strictly):
                return self._retry(ran_code=not remembered)
        if replacement := self._capture(error):
            if self._restore_accumulators:  # all its tasks will run again, if any do
                self._job.wait_for_tasks()
                self._restore_accumulators()
            return replacement
        if self._dropping.refusal == PERMANENT and self._cause and self._cause.record:
            return Refused(
                f"{self._running.brief}\nSpa does not ignore records here: {PERMANENT}.",
                slug="rdd-marked-for-checkpoint",
            )
        return None

    def _capture(self, error: Exception) -> Exception | None:
        session, dropped = self._session, bool(self._dropping.limits)
        if self._may_blame_unused_column(error) and self._made_ready_to_repeat():
            self._level = replace(self._level, reads_unused=False)
            return self._retry(same_write=self._destination is not None)
        self._cause = cause = self._cause_of(error)
        # A resume that was stopped, or met a passing fault, can be tried again.
        self._can_resume = self._resumed is not None or cause is not None
        if cause is None:
            return None
        if cause.wire["error_type"] == ReachedOutside.__name__:
            self._can_resume = False
            reason = session.decoder.masker.text(cause.wire["outside"])
            return too_many_runs(reason, self._earlier.failure)
        if is_rows_fault(cause.wire) and not errors.is_unreadable_file(error):
            self._level = replace(self._level, has_failed_in_jvm=True)
            if self._dropping.could_drop_in_jvm and self._made_ready_to_repeat():
                self._can_resume = False
                return self._retry(same_write=self._destination is not None)
        before, self._level = self._level, self._level.after(cause, error)
        if dropped and self._call.kind is Kind.READ and self._level != before:
            self._can_resume = self._ran_a_job = False
            session.actions.isolate_from_now_on()
            failure = f"{cause.wire['error_type']}: {cause.message}"
            is_last = self._earlier.runs + 1 >= MOST_UNCONFINED_RUNS
            if is_last and (why := why_unconfinable(self._job)):
                return too_many_runs(why, failure)
            return self._retry(failure=failure)
        refusal = self._dropping.refusal
        ignoring = bool(dropped or refusal or session.options.mode.ignores)
        if self._level.trying_in_fork and self._call.kind is Kind.FOREACH:
            refusal = refusal or DOUBLES_EFFECTS
        if is_rows_fault(cause.wire):
            refusal = refusal or self._job_context.why_no_row_drops
        hint = partial(hint_for, ignoring=ignoring, refusal=refusal, searched=dropped)
        self._running.record(cause, error, self._call, hint)
        return None

    def _retry(self, ran_code: bool = True, failure: str = "", same_write: bool = False) -> _Retry:
        self._ran_a_job = False
        job = self._job if same_write else self._resumed.job if self._resumed else None
        tags, runs = (*self._earlier.tags, self._job.tag), self._earlier.runs + ran_code
        return _Retry(Earlier(self._level, job, tags, True, runs, failure))

    def _may_blame_unused_column(self, error: Exception) -> bool:
        """Files may disagree on the type of a column that plain Spark would never have read."""
        config = self._job_context.config
        filters_rows = not all(each.startswith("rdd-") for each in config.dropping - config.nulling)
        return filters_rows and self._level.reads_unused and errors.is_unreadable_file(error)

    def _made_ready_to_repeat(self) -> bool:
        if self._destination:
            self._job.wait_for_tasks()
            self._destination.stopped(committed=False)
            with suppress(Refused):
                self._destination.clear()
                return True
        return self._call.kind is Kind.READ

    def _keep_for_resume(self, error: BaseException) -> FailedAction:
        # What the driver could not merge is among the results, so it must be computed again.
        if self._dropping.limits or self._level.merge_check:
            self._free_results()
        self._leave()
        failed = FailedAction(
            self._action,
            self._job_context,
            error,
            self._cause,
            self._level,
            self._results,
            self._dropping.clean_reports(),
            self._destination,
            self._accumulators,
        )
        self._results = None
        failed.take_stock(self._started, self._performed, self._resumed)
        self._keep_stages(failed)
        self._session.actions.fail(failed)
        if failed.results:
            self._process.kept.add(self._session.actions, failed.results, self._job.context)
        return failed

    def _keep_stages(self, failed: FailedAction) -> None:
        if not self._dropping.limits:
            failed.keep_stages(self._resumed)

    # Either way.

    def _free_results(self) -> None:
        results, self._results = self._results, None
        if results:
            results.free()

    def _leave(self) -> None:
        self._offer.close()
        self._ran_a_job |= self._job.leave()

    def _close(self) -> None:
        with contained("disarm the action"), self._cleanup:
            self._leave()
        if self._armed:
            if self._ran_a_job:
                self._session.actions.ran_a_job()
            self._session.changed()
