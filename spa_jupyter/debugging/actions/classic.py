"""An attempt at an action on classic Spark, where the driver's JVM is at hand."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from spa_jupyter.debugging.actions.attempts import Again, Attempt, Plan, new_tag
from spa_jupyter.debugging.actions.stopped import Stopped
from spa_jupyter.debugging.failures.decoding import where
from spa_jupyter.debugging.ignoring.dropping import PERMANENT, Dropping
from spa_jupyter.debugging.ignoring.losses import limit_error, raise_if_over
from spa_jupyter.debugging.scans.scanning import ReachesOutside, scan_for_unreported_hits
from spa_jupyter.executor.isolation.reruns import accumulators_now
from spa_jupyter.executor.wire import Report
from spa_jupyter.model.errors import IgnoreLimitExceeded, Refused
from spa_jupyter.model.failures import Finding
from spa_jupyter.model.faults import contained
from spa_jupyter.model.runs import Status
from spa_jupyter.spark import errors
from spa_jupyter.spark.calls import Kind, Submission
from spa_jupyter.spark.classic.job import Job
from spa_jupyter.spark.classic.rdds.driver_merge_errors import is_merging
from spa_jupyter.spark.classic.writes import ClassicDestination
from spa_jupyter.spark.hooks import routed
from spa_jupyter.spark.thread_properties import ThreadProperties


class Action(Attempt):
    def __init__(self, plan: Plan) -> None:
        session, call, setting, resumed = plan[:4]
        super().__init__(plan, Job(setting.context, new_tag()))
        threshold = session.options.threshold if session.options.mode.ignores else None
        self._dropping = Dropping(
            call,
            self._job,
            threshold,
            session.options.keep_rows,
            setting.scopes,
            setting.incomplete_caches,
        )
        self._cleanup.push(self._dropping.held)
        self._cleanup.callback(self._free_results)
        self._dropping.has_run_before = plan.runs > 0
        self._dropping.reads_unused = plan.isolation_level.reads_unused
        self._has_python = False
        self._method = ""
        self._restore_accumulators: Callable[[], None] | None = None
        self._results = resumed.results if resumed else None
        self._dropping.carried += resumed.reports if resumed else []
        if setting.in_block:
            self._follow()

    def _perform(self) -> Any:
        receiver = self._call.receiver
        with contained("arm the action"):
            receiver = self._dropping.receiver(bool(self._session.overrides()))
        try:
            with routed(self._submit):
                value = self._call.perform(receiver)
        except Exception as error:
            if interrupt := errors.interrupt_behind(error):
                raise interrupt from None
            raise
        if self._call.kind is Kind.ITERATE:
            self._leave()
            self._dropping.keep_track_of_iterator(self._session.id)
        return value

    def _submit(self, submission: Submission) -> Any:
        # Later submissions depend on the first's result, so only it can be made again as it was.
        keeps = submission.method == "collectAndServe" and not self._method
        if keeps and self._results:
            submission = replace(submission, arguments=(self._results.root,))
        elif self._results:
            self._free_results()
        with contained("arm the action"):
            if self._job.add(submission):
                submission = self._arm(submission)
            if keeps and self._armed and self._has_python:
                self._results = self._results or self._job.keep_results()
            if self._armed and self._call.kind is Kind.WRITE:
                self._destination = ClassicDestination(self._job, submission)
        if self._has_python:
            self._dropping.require_safe(self._session.overrides() if self._is_resume else [])
            blocked = bool(self._destination and self._destination.blocked)
            self._dropping.before_sending(self._job_context, self._session.decoder, not blocked)
        if self._destination:
            self._destination.starting()
        return submission.send(*([self._results.kept] if self._results else submission.arguments))

    def _arm(self, submission: Submission) -> Submission:
        session, dropping = self._session, self._dropping
        self._method = submission.method
        try:
            submission = dropping.plan(submission, self._may_repeat, session.overrides())
        except BaseException:
            dropping.limits = []
            raise
        if not self._armed:
            if not (dropping.limits or dropping.refusal or dropping.tries_strictly):
                if self._setting.modules:
                    self._job.arm(self._plain_config()._replace(guarding=False))
                return submission
            self._armed = True
            self._setting.on_armed()
            self._follow()
        draining = dropping.draining if dropping.limits else frozenset()
        if dropping.limits and not self._restore_accumulators:
            self._restore_accumulators = accumulators_now()
        config = self._configure_tasks(
            dropping.functions,
            nulling=dropping.nulling,
            draining=draining,
            profile_channel=session.profile_channel,
        )
        self._has_python = bool(self._job.arm(config))
        return submission

    def _receive(self, report: Report) -> None:
        super()._receive(report)
        self._dropping.inbox.receive(report)

    def _finish(self) -> None:
        if not self._has_python:
            return
        self._tell_of_nulls(self._dropping.inbox.reports)
        if self._job.retries_tasks:
            with contained("look for errors that a retry cured"):
                self._failing.look()
                self._forget_failures_that_retries_dropped()
                with self._session.lock:
                    self._session.findings += self._failing.cured()
        if self._dropping.limits:
            self._settle()
        else:
            with contained("keep track of skipped records"):
                self._dropping.keep_track(self._session.id)
            with contained("gather the hits of a partial read"):
                if self._setting.in_block:
                    self._gather_unreported_hits()

    def _forget_failures_that_retries_dropped(self) -> None:
        """A task's retry isolates what its first attempt could not, and that is no cure."""
        tallies = (tally for report in self._dropping.inbox.reports for tally in report["tallies"])
        dropped = {g["outline"]["error_type"] for each in tallies for g in each["groups"].values()}
        failures = self._running.failures.by_signature
        with self._session.lock:
            for signature, group in list(failures.items()):
                if "suspects" in group.outline.wire and group.outline.wire["error_type"] in dropped:
                    del failures[signature]

    def _gather_unreported_hits(self) -> None:
        session = self._session
        try:
            scan_for_unreported_hits(
                self._job_context, self._method, self._setting.incomplete_caches, self._receive_hits
            )
        except ReachesOutside as stopped:
            message = (
                f"Hits may be missing, as {self._call.name} reads only part of its input. "
                f"{stopped} To see them, use an action that reads everything, such as collect."
            )
            at = where(self._call.file, self._call.line)
            with session.lock:
                session.findings.append(
                    Finding("breakpoint", session.decoder.masker.text(message), at)
                )

    def _settle(self) -> None:
        # Not contained: a result that lacks records must not pass uncounted.
        if self._job.may_lack_reports():
            self._dropping.recount(self._job_context)
        self._require_every_report()
        account, losses = self._dropping.judge(self._job_context, self._session.decoder)
        raise_if_over(losses, written=self._call.kind is Kind.WRITE)
        self._dropping.keep_track(self._session.id)
        self._enter(account, losses)
        if self._session.status is not Status.RUNNING:  # an iterator that outlived its block
            self._setting.incomplete_caches.end_run(self._session.id)

    def _take_back(self) -> None:
        self._dropping.take_back()

    def _stopped(self, error: BaseException) -> Stopped:
        # What the driver could not merge is among the results, so it must be computed again.
        if self._dropping.limits or self._isolation_level.witness:
            self._free_results()
        self._leave()
        properties = ThreadProperties.of_this_thread()
        results, self._results = self._results, None
        reports = self._dropping.clean_reports()
        return Stopped(
            self._call, self._job_context, error, results, reports, self._destination, properties
        )

    def _free_results(self) -> None:
        results, self._results = self._results, None
        if results:
            results.free()

    def _explain(self, error: BaseException) -> Exception | None:
        if not self._armed:
            return None
        if isinstance(error, GeneratorExit):
            self._judge_unfinished(raising=False)
            return None
        if not isinstance(error, Exception):
            self._job.cancel()
            self._stopped_here = self._is_resume
            return None
        in_task = errors.is_from_jvm(error) or (
            is_merging(error) and not self._isolation_level.witness
        )
        # The jobs went well. What failed here may have done so for want of the dropped records.
        if not in_task and (exceeded := self._judge_unfinished(raising=True)):
            self._stopped_here = True
            return None if isinstance(error, IgnoreLimitExceeded) else exceeded
        self._leave()
        return self._repeat(error) or self._stop_at(error)

    def _judge_unfinished(self, raising: bool) -> IgnoreLimitExceeded | None:
        if not self._dropping.limits:
            return None
        account = self._dropping.account()
        losses = self._dropping.losses(account, self._job_context, self._session.decoder)
        self._enter(account, losses, raising)
        return limit_error(losses)

    def _repeat(self, error: Exception) -> Again | None:
        if errors.is_from_jvm(error) and (errors.is_task_failure(error) or errors.is_crash(error)):
            remembered = self._job.renew(self._call.receiver) and not self._ran_a_job
            if self._may_repeat and (remembered or self._dropping.tries_strictly):
                ran, self._ran_a_job = not remembered, False
                return Again(self._isolation_level, ran_code=ran)
        return None

    def _stop_at(self, error: Exception) -> Exception | None:
        dropping = self._dropping
        if again := self._capture(error, bool(dropping.limits), dropping.refusal):
            if self._restore_accumulators:  # all its tasks will run again, if any do
                self._job.wait_for_tasks()
                self._restore_accumulators()
            return again
        if dropping.refusal == PERMANENT and self._cause and self._cause.record:
            return Refused(
                f"{self._failing.brief}\nSpa does not ignore records here: {PERMANENT}.",
                slug="rdd-marked-for-checkpoint",
            )
        return None
