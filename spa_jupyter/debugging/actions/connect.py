"""An attempt at an action on Spark Connect."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, cast

from spa_jupyter.debugging.actions.attempts import Again, Attempt, Plan, new_tag
from spa_jupyter.debugging.actions.stopped import Stopped
from spa_jupyter.debugging.failures.hints import too_many_runs
from spa_jupyter.debugging.ignoring.counts import Account
from spa_jupyter.debugging.ignoring.dropping import UNCHECKED_COMMAND
from spa_jupyter.debugging.ignoring.limits import RUN, Limit
from spa_jupyter.debugging.ignoring.losses import loss_under, raise_if_over
from spa_jupyter.debugging.ignoring.task_reports import Inbox
from spa_jupyter.debugging.scans.isolation import MOST_UNCONFINED_RUNS
from spa_jupyter.debugging.scans.scanning import ReachesOutside, drain, scanning
from spa_jupyter.executor.wire import Report
from spa_jupyter.model.errors import IgnoreLimitExceeded, Refused
from spa_jupyter.model.faults import contained
from spa_jupyter.model.options import NO_LIMIT
from spa_jupyter.spark import errors
from spa_jupyter.spark.calls import Kind, Submission
from spa_jupyter.spark.connect.client import await_reports
from spa_jupyter.spark.connect.job import RemoteJob
from spa_jupyter.spark.connect.writes import RemoteDestination
from spa_jupyter.spark.hooks import routed
from spa_jupyter.spark.thread_properties import ThreadProperties

_UNCHECKED = "a SQL command on Spark Connect cannot be counted first. Use a DataFrame's write"


class RemoteAction(Attempt):
    def __init__(self, plan: Plan) -> None:
        resumed = cast(
            RemoteJob | None, plan.write or (plan.resumed and plan.resumed.job_context.job)
        )
        self._remote = RemoteJob(plan.setting.context, new_tag(), resumed)
        super().__init__(plan, self._remote)
        self._remote.reads_unused = plan.isolation_level.reads_unused
        self._inbox = Inbox()
        self._keep_rows = plan.session.options.keep_rows
        self._limit: Limit | None = None
        self._refusal: str | None = None
        self._tries_strictly = self._counted_first = False
        if self._armed:
            self._follow()

    def _perform(self) -> Any:
        with routed(self._submit):
            value = self._call.perform(self._call.receiver)
        return self._with_first_read(value) if self._call.kind is Kind.ITERATE else value

    def _with_first_read(self, records: Iterator[Any]) -> Iterator[Any]:
        """An iterator sends its request when it is first read."""
        with routed(self._submit):
            first = list(islice(records, 1))
        yield from chain(first, records)

    def _submit(self, submission: Submission) -> Any:
        job = self._remote
        with contained("arm the action"):
            if job.add(submission):
                self._arm()
            if self._armed and self._call.kind is Kind.WRITE:
                self._destination = RemoteDestination(job)
        options = self._session.options
        is_unsafe = options.mode.ignores and (options.threshold < NO_LIMIT or not self._keep_rows)
        if is_unsafe and job.tree and job.may_spoil_table():
            raise Refused(UNCHECKED_COMMAND, slug="sql-command-unchecked")
        if self._limit and self._must_count_first:
            self._count_first()
        if self._destination:
            self._destination.starting()
        return job.send(submission)

    def _arm(self) -> None:
        job, options = self._remote, self._session.options
        if not self._armed:
            if self._setting.modules:
                job.arm(self._plain_config()._replace(guarding=False))
            return
        functions = frozenset(job.graph.holders if options.mode.ignores else ())
        if options.mode.ignores and not job.roots:
            functions, self._refusal = frozenset(), _UNCHECKED
        # Counting a partial read costs a pass over all the input, so it first runs as it is.
        self._tries_strictly = bool(functions) and job.has_limit and self._may_repeat
        if functions and not self._tries_strictly:
            self._limit = Limit(RUN, options.threshold, functions, self._keep_rows)
        overridden = {each.place for each in self._session.overrides()} & job.graph.holders.keys()
        leaving_out = frozenset(overridden).union(self._limit.functions if self._limit else ())
        job.filtered = frozenset() if self._keep_rows else leaving_out
        if not (self._is_resume or (self._limit and self._isolation_level.isolating)):
            job.spare_caches()
        changes: dict[str, Any] = {"isolation": 0.0} if self._call.kind is Kind.FOREACH else {}
        changes["nulling"] = leaving_out - job.filtered
        job.arm(
            self._configure_tasks(self._limit.functions if self._limit else frozenset(), **changes)
        )

    @property
    def _must_count_first(self) -> bool:
        """Counts arrive with the last response: after a write's commit, or never."""
        limited = self._session.options.threshold < NO_LIMIT
        kind = self._call.kind
        partial = self._remote.has_limit or kind is Kind.ITERATE
        return kind is not Kind.FOREACH and (partial or (limited and kind is Kind.WRITE))

    def _count_first(self) -> None:
        job_context = self._job_context
        # The action itself is still to run.
        changes = {
            "rejects": job_context.config.rejects,
            "confined": self._runs + 1 >= MOST_UNCONFINED_RUNS,
        }
        try:
            with scanning(
                job_context, self._setting.incomplete_caches, self._inbox.receive, **changes
            ) as config:
                drain(job_context, config)
        except ReachesOutside as stopped:
            raise Refused(
                too_many_runs(self._session.decoder.masker.text(stopped.reason)),
                slug="too-many-runs",
            ) from None
        self._counted_first = True
        self._remote.arm(job_context.config)
        self._settle(written=False)

    def _receive(self, report: Report) -> None:
        super()._receive(report)
        if not self._counted_first:
            self._inbox.receive(report)

    def _finish(self) -> None:
        self._tell_of_nulls(self._inbox.reports)
        if self._limit and not self._counted_first:
            self._settle(written=self._call.kind is Kind.WRITE)

    def _settle(self, written: bool) -> None:
        assert self._limit is not None
        await_reports(self._job.context.client)
        self._require_every_report()
        account = Account(self._job.graph, self._inbox.reports)
        loss = loss_under(
            self._limit, account, self._call, self._job_context, self._session.decoder
        )
        losses = [loss] if loss else []
        self._enter(account, losses, raising=True)
        raise_if_over(losses, written)

    def _explain(self, error: BaseException) -> Exception | None:
        if not self._armed or isinstance(error, GeneratorExit):
            return None
        if isinstance(error, IgnoreLimitExceeded) or not isinstance(error, Exception):
            self._stopped_here = self._is_resume or isinstance(error, IgnoreLimitExceeded)
            return None
        in_python = errors.is_task_failure(error) or errors.is_crash(error)
        if self._tries_strictly and errors.is_from_jvm(error) and in_python:
            return Again(self._isolation_level)
        return self._capture(error, self._limit is not None, self._refusal)

    def _take_back(self) -> None:
        """An armed plan equals none that is cached, so it has left nothing behind."""

    def _stopped(self, error: BaseException) -> Stopped:
        properties = ThreadProperties()
        return Stopped(
            self._call, self._job_context, error, None, [], self._destination, properties
        )
