"""One armed attempt at an action of the user's. No fault in here may stop it or hide its error."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from spa_jupyter.debugging.actions.accumulators import Accumulators
from spa_jupyter.debugging.actions.progress import following
from spa_jupyter.debugging.actions.stopped import Setting, Stopped
from spa_jupyter.debugging.failures.captured import Captured, JobContext
from spa_jupyter.debugging.failures.hints import hint_for, too_many_runs
from spa_jupyter.debugging.failures.hits import HITS_PER_TASK
from spa_jupyter.debugging.failures.silent_nulls import silent_nulls
from spa_jupyter.debugging.failures.task_failures import Failing
from spa_jupyter.debugging.ignoring.counts import Account
from spa_jupyter.debugging.ignoring.task_reports import KEPT_CHECKPOINTS, KEPT_REJECTS
from spa_jupyter.debugging.scans.finding_all import isolate
from spa_jupyter.debugging.scans.isolation import (
    DOUBLES_EFFECTS,
    MOST_UNCONFINED_RUNS,
    IsolationLevel,
    isolation_seconds,
)
from spa_jupyter.debugging.scans.scanning import why_unconfinable
from spa_jupyter.debugging.session import Running, Session
from spa_jupyter.executor.capture.blame import ReachedOutside
from spa_jupyter.executor.wire import Report, TaskConfig
from spa_jupyter.model.errors import Refused
from spa_jupyter.model.faults import contained
from spa_jupyter.model.ignoring import Loss
from spa_jupyter.model.options import Mode
from spa_jupyter.spark.calls import Call, Kind
from spa_jupyter.spark.classic.job import Job
from spa_jupyter.spark.classic.writes import Destination
from spa_jupyter.spark.errors import is_unreadable_file
from spa_jupyter.spark.hooks import routed
from spa_jupyter.spark.interrupts import held, interruptible
from spa_jupyter.spark.report_channel import Channel
from spa_jupyter.spark.session import is_stopping


class Again(Exception):
    """This attempt says nothing of the user's job, and must be made again."""

    def __init__(
        self,
        isolation_level: IsolationLevel,
        *,
        ran_code: bool = True,
        failure: str = "",
        write: Job | None = None,
    ) -> None:
        self.isolation_level, self.ran_code, self.failure, self.write = (
            isolation_level,
            ran_code,
            failure,
            write,
        )


class Plan(NamedTuple):
    session: Session
    call: Call
    setting: Setting
    resumed: Stopped | None
    isolation_level: IsolationLevel
    first: bool
    runs: int = 0
    """How many earlier attempts ran the user's code."""
    failure: str = ""
    """What the last of them failed with, if that is known."""
    earlier: tuple[str, ...] = ()
    """The ids of the attempts that were given up, or that this one resumes."""
    write: Job | None = None
    """The job of the last of them, if its write was made ready to run again."""


def run_attempts(
    make: Callable[[Plan], "Attempt"],
    session: Session,
    call: Call,
    setting: Setting,
    resumed: Stopped | None,
) -> Any:
    # Only a read can be made again, so any other action that ignores is careful from the start.
    isolation_level = resumed.isolation_level if resumed else IsolationLevel()
    if session.isolates or call.kind is not Kind.READ:
        isolation_level = replace(isolation_level, isolating=True)
    if call.kind is Kind.FOREACH:
        isolation_level = replace(isolation_level, hunting=False)
    earlier = (resumed.job_context.job.action,) if resumed else ()
    plan = Plan(session, call, setting, resumed, isolation_level, first=True, earlier=earlier)
    while True:
        try:
            with held():
                attempt = None
                with contained("arm the action"):
                    attempt = make(plan)
                if attempt:
                    return attempt.run()
            return call.perform(call.receiver)
        except Again as again:
            assert attempt is not None
            plan = plan._replace(
                isolation_level=again.isolation_level,
                first=False,
                runs=plan.runs + again.ran_code,
                failure=again.failure,
                earlier=(*plan.earlier, attempt.id),
                write=again.write,
            )


def new_tag() -> str:
    return f"spa-{os.urandom(8).hex()}"


class Attempt(ABC):
    def __init__(self, plan: Plan, job: Job) -> None:
        self._session, self._call, self._setting = session, call, _ = plan[:3]
        self._isolation_level, self._job = plan.isolation_level, job
        self._may_repeat = plan.first and call.kind is Kind.READ
        self._runs, self._earlier_failure = plan.runs, plan.failure
        self._is_resume = plan.resumed is not None
        job.is_deadly = plan.isolation_level.hunting or bool(
            plan.resumed and plan.resumed.job_context.job.is_deadly
        )
        self._cleanup = ExitStack()
        self._cleanup.callback(job.release)
        self._channel = Channel(self._receive)
        self._cleanup.callback(self._channel.close)
        config = TaskConfig(job.action, os.urandom(32), self._channel.id, session.options.window)
        config = config._replace(undoes=plan.earlier)
        self.id = job.action
        self._running = Running(call.name, job)
        job_context = JobContext(job, config, call.name, call.kind, call.receiver)
        self._failing = Failing(session, self._running, job_context)
        self._armed = plan.setting.in_block
        self._ran_a_job = self._stopped_here = False
        self._cause: Captured | None = None
        self._destination: Destination | None = None
        self._performed = False
        self._started = time.monotonic()
        self._accumulators = plan.resumed.accumulators if plan.resumed else None
        if self._armed and not self._accumulators:
            self._accumulators = Accumulators()

    @property
    def _job_context(self) -> JobContext:
        return self._failing.job_context

    @abstractmethod
    def _perform(self) -> Any: ...

    @abstractmethod
    def _finish(self) -> None:
        """After success. Raises if too much was dropped."""

    @abstractmethod
    def _explain(self, error: BaseException) -> Exception | None:
        """Record the failure and clean its error. Returns what to raise instead, if anything."""

    @abstractmethod
    def _take_back(self) -> None:
        """Remove what a failed attempt computed without the ignored records."""

    @abstractmethod
    def _stopped(self, error: BaseException) -> Stopped: ...

    def run(self) -> Any:
        try:
            with interruptible(self._job.cancel):
                value = self._perform()
                self._performed = True
                if self._call.kind is not Kind.ITERATE:
                    self._finish()
            if self._call.kind is Kind.ITERATE:
                iterator = self._iterate(value)
                next(iterator)  # a generator that has not started does not clean up
                return iterator
        except BaseException as error:
            self._fail(error)
            raise
        self._close()
        if self._ran_a_job:
            self._session.finished[self._call.name, self._call.file, self._call.line] += 1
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

    def _follow(self) -> None:
        self._cleanup.enter_context(following(self._session, self._running, self._failing.look))

    def _plain_config(self) -> TaskConfig:
        return self._job_context.config._replace(
            modules=tuple(self._setting.modules.items()),
            overrides=tuple(map(tuple, self._session.overrides())),
        )

    def _configure_tasks(self, dropping: frozenset[str], **changes: Any) -> TaskConfig:
        session, call, config = self._session, self._call, self._plain_config()
        if not config.hits:
            config = config._replace(hits=HITS_PER_TASK)
            with contained("set the breakpoints"), session.lock:
                sent = session.hits.for_workers(self._setting.gutter, call.file)
                config = config._replace(breakpoints=sent)
        config = config._replace(
            record_timeout=session.options.record_timeout,
            isolation=isolation_seconds(call.kind, bool(dropping)),
            may_be_repeated=session.options.mode.ignores or bool(self._setting.scopes),
        )
        if dropping:
            debugs = self._setting.in_block and session.options.mode is not Mode.IGNORE
            config = self._isolation_level.applied_to(config)._replace(
                dropping=dropping,
                confined=self._runs >= MOST_UNCONFINED_RUNS,
                rejects=KEPT_REJECTS,
                checkpoints=KEPT_CHECKPOINTS if debugs else 0,
            )
        self._failing.job_context = replace(self._job_context, config=config._replace(**changes))
        return self._job_context.config

    def _receive(self, report: Report) -> None:
        session = self._session
        self._receive_hits(report)
        if report["source"]:
            task = report["stage"], report["partition"]
            session.rows_read[task] = max(report["read"], session.rows_read.get(task, 0))

    def _receive_hits(self, report: Report) -> None:
        if report["hits"]:
            with self._session.lock:
                self._session.hits.receive(report["hits"], self._job_context)

    def _tell_of_nulls(self, reports: list[Report]) -> None:
        session = self._session
        with contained("report the values that became null"), session.lock:
            session.findings += silent_nulls(reports, self._job_context, session.decoder)

    def _require_every_report(self) -> None:
        if self._channel.lost_a_report:
            raise Refused(
                "Spa lost count of the ignored records, so it withholds the result.",
                slug="counts-lost",
            )

    def _enter(self, account: Account, losses: list[Loss], raising: bool = False) -> None:
        session = self._session
        with session.lock:
            session.ledger.enter(account, self._job_context, losses)
        for loss in losses:
            if not ((loss.over and raising) or session.listeners):
                session.tell(loss.sentence, self._call.file, self._call.line)

    def _capture(self, error: Exception, dropped: bool, refusal: str | None) -> Exception | None:
        """`dropped` says whether this attempt was dropping records."""
        session = self._session
        if self._may_blame_unused_column(error) and self._made_ready_to_repeat():
            self._ran_a_job = False
            write = self._job if self._destination else None
            return Again(replace(self._isolation_level, reads_unused=False), write=write)
        self._cause = cause = self._failing.cause_of(error)
        # A resume that was stopped, or met a passing fault, can be tried again.
        self._stopped_here = self._is_resume or cause is not None
        if cause is None:
            return None
        if cause.wire["error_type"] == ReachedOutside.__name__:
            self._stopped_here = False
            reason = session.decoder.masker.text(cause.wire["outside"])
            return Refused(
                f"{self._earlier_failure}\n{too_many_runs(reason)}".strip(), slug="too-many-runs"
            )
        before, self._isolation_level = (
            self._isolation_level,
            self._isolation_level.after(cause, error),
        )
        if dropped and self._call.kind is Kind.READ and self._isolation_level != before:
            self._stopped_here = self._ran_a_job = False
            session.isolates = True
            failure = f"{cause.wire['error_type']}: {cause.message}"
            if self._runs + 1 >= MOST_UNCONFINED_RUNS and (why := why_unconfinable(self._job)):
                return Refused(f"{failure}\n{too_many_runs(why)}", slug="too-many-runs")
            return Again(self._isolation_level, failure=failure)
        ignoring = bool(dropped or refusal or session.options.mode.ignores)
        if self._isolation_level.hunting and self._call.kind is Kind.FOREACH:
            refusal = refusal or DOUBLES_EFFECTS
        hint = partial(hint_for, ignoring=ignoring, refusal=refusal, searched=dropped)
        self._failing.record(cause, error, self._call, hint)
        return None

    def _may_blame_unused_column(self, error: Exception) -> bool:
        """Files may disagree on the type of a column that plain Spark would never have read."""
        config = self._job_context.config
        filters_rows = any(each.startswith("udf-") for each in config.dropping - config.nulling)
        return filters_rows and self._isolation_level.reads_unused and is_unreadable_file(error)

    def _made_ready_to_repeat(self) -> bool:
        if self._destination:
            self._job.wait_for_tasks()
            self._destination.stopped(committed=False)
            with suppress(Refused):
                self._destination.clear()
                return True
        return self._call.kind is Kind.READ

    def _fail(self, error: BaseException) -> None:
        is_over = False
        with suppress(Exception):  # the steps below report a JVM that does not answer
            is_over = is_stopping(self._job.context)
        if is_over:
            # No record is at fault, and what the action held in Spark has gone with it.
            with suppress(Exception):
                self._cleanup.close()
            return
        stopped = None
        try:
            replacement = None
            with contained("capture the failure"):
                replacement = self._explain(error)
            with contained("remove what was computed without the ignored records"):
                self._take_back()
            if self._stopped_here:
                with contained("keep the action for a resume"):
                    stopped = self._stopped(replacement or error)
                    stopped.cause, stopped.isolation_level = self._cause, self._isolation_level
                    stopped.accumulators = self._accumulators
                    stopped.take_stock(self._started, committed=self._performed)
                    self._session.stop_at(stopped)
                    if stopped.results:
                        self._setting.kept.add(self._session, stopped.results, self._job.context)
        finally:
            self._close()
        if replacement:
            raise replacement from (error if self._stopped_here else None)
        if stopped and isinstance(error, Exception) and not self._was_searched:
            with contained("isolate the record"):
                blame = partial(self._failing.blame, error=error, call=self._call)
                isolate(self._session, stopped, blame)

    @property
    def _was_searched(self) -> bool:
        if self._cause is None:
            return False
        in_python = "suspects" in self._cause.wire
        return "outside" in self._cause.wire or (
            in_python and bool(self._job_context.config.dropping)
        )

    def _leave(self) -> None:
        self._ran_a_job |= self._job.leave()

    def _close(self) -> None:
        with contained("disarm the action"), self._cleanup:
            self._leave()
        if self._armed:
            with self._session.lock:
                self._session.actions += self._ran_a_job
            self._session.changed()
