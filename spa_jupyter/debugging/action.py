"""Runs one action of the user's, armed. No fault in here may stop it or hide its error."""

import os
from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

from spa_jupyter.debugging.accounts import Account
from spa_jupyter.debugging.captured import Captured, Trail
from spa_jupyter.debugging.dropping import PERMANENT, Dropping, limit_error, raise_if_over
from spa_jupyter.debugging.failing import Failing, brief
from spa_jupyter.debugging.hints import hint_for
from spa_jupyter.debugging.hits import HITS_PER_TASK
from spa_jupyter.debugging.inbox import KEPT_CHECKPOINTS, KEPT_REJECTS
from spa_jupyter.debugging.isolation import isolation_seconds
from spa_jupyter.debugging.progress import following
from spa_jupyter.debugging.scans import scan_for_unreported_hits
from spa_jupyter.debugging.session import Running, Session
from spa_jupyter.debugging.stops import Setting, Stopped
from spa_jupyter.executor.wire import Orders, Report
from spa_jupyter.model.errors import IgnoreLimitExceeded, Refused
from spa_jupyter.model.faults import contained
from spa_jupyter.model.ignoring import Loss
from spa_jupyter.model.options import Mode
from spa_jupyter.model.runs import Status
from spa_jupyter.spark import errors
from spa_jupyter.spark.calls import Call, Kind, Submission
from spa_jupyter.spark.channel import Channel
from spa_jupyter.spark.hooks import routed
from spa_jupyter.spark.job import Job
from spa_jupyter.spark.properties import ThreadProperties
from spa_jupyter.spark.writes import Destination, destination_of


class _Again(Exception):
    """This attempt says nothing of the user's job, and must be made again."""


def run_action(
    session: Session, call: Call, setting: Setting, resumed: Stopped | None = None
) -> Any:
    for first in (True, False):
        action = None
        with contained("arm the action"):
            action = _Action(session, call, setting, first, resumed)
        if action is None:
            break
        with suppress(_Again):
            return action.run()
    return call.perform(call.receiver)


class _Action:
    def __init__(
        self, session: Session, call: Call, setting: Setting, first: bool, resumed: Stopped | None
    ) -> None:
        self._session, self._call, self._setting = session, call, setting
        self._may_repeat = first and call.kind is Kind.READ
        options = session.options
        self._job = job = Job(setting.context, f"spa-{os.urandom(8).hex()}")
        self._cleanup = ExitStack()
        self._cleanup.callback(job.release)
        self._channel = Channel(self._receive)
        self._cleanup.callback(self._channel.close)
        orders = Orders(job.action, os.urandom(32), self._channel.id, options.window)
        self._running = Running(call.name, job)
        trail = Trail(job, orders, call.name, call.kind, call.receiver)
        self._failing = Failing(session, self._running, trail)
        session.tags.append(job.action)
        threshold = options.threshold if options.mode.ignores else None
        self._dropping = Dropping(call, job, threshold, setting.scopes, setting.taints)
        self._cleanup.push(self._dropping.held)
        self._armed = setting.in_block
        self._has_python = self._ran_a_job = self._stopped_here = False
        self._is_resume = resumed is not None
        self._method = ""
        self._destination: Destination | None = None
        self._results = resumed.results if resumed else None
        self._dropping.carried += resumed.reports if resumed else []
        if setting.in_block:
            self._follow()

    @property
    def _trail(self) -> Trail:
        return self._failing.trail

    def run(self) -> Any:
        try:
            value = self._perform()
            if self._call.kind is Kind.ITERATE:
                iterator = self._iterate(value)
                next(iterator)  # a generator that has not started does not clean up
                return iterator
            self._finish()
        except BaseException as error:
            self._fail(error)
            raise
        self._close()
        return value

    def _perform(self) -> Any:
        receiver = self._call.receiver
        with contained("arm the action"):
            receiver = self._dropping.receiver()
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

    def _submit(self, submission: Submission) -> Any:
        # Later submissions depend on the first's result, so only it can be made again as it was.
        keeps = submission.method == "collectAndServe" and not self._method
        if keeps and self._results:
            submission = replace(submission, arguments=(self._results.root,))
        elif self._results:
            self._free_results()
        with contained("arm the action"):
            if self._job.add(submission):
                self._arm(submission.method)
            if keeps and self._armed and self._has_python:
                self._results = self._results or self._job.keep_results()
            if self._armed and self._has_python and self._call.kind is Kind.WRITE:
                self._destination = destination_of(self._job, submission)
        if self._dropping.limits and self._has_python:
            blocked = bool(self._destination and self._destination.blocked)
            self._dropping.before_sending(self._trail, self._session.decoder, not blocked)
        return submission.send(*([self._results.kept] if self._results else submission.arguments))

    def _arm(self, method: str) -> None:
        session, call, dropping = self._session, self._call, self._dropping
        self._method = method
        try:
            dropping.plan(method, self._may_repeat, session.overrides())
        except BaseException:
            dropping.limits = []
            raise
        orders = self._trail.orders._replace(
            modules=tuple(self._setting.modules.items()),
            overrides=tuple(map(tuple, session.overrides())),
            record_timeout=session.options.record_timeout,
            isolation=isolation_seconds(call.kind, bool(dropping.limits)),
        )
        if not self._armed:
            if not (dropping.limits or dropping.refusal or dropping.tries_strictly):
                if orders.modules:
                    self._job.arm(orders._replace(guarding=False))
                return
            self._armed = True
            self._setting.on_armed()
            self._follow()
        if not orders.hits:
            orders = orders._replace(hits=HITS_PER_TASK)
            with contained("set the breakpoints"), session.lock:
                sent = session.hits.for_workers(self._setting.gutter, call.file)
                orders = orders._replace(breakpoints=sent)
        if dropping.limits:
            debugs = self._setting.in_block and session.options.mode is not Mode.IGNORE
            orders = orders._replace(
                dropping=dropping.functions,
                draining=dropping.draining,
                rejects=KEPT_REJECTS,
                checkpoints=KEPT_CHECKPOINTS if debugs else 0,
            )
        self._failing.trail = replace(self._trail, orders=orders)
        self._has_python = bool(self._job.arm(orders))

    def _receive(self, report: Report) -> None:
        self._receive_hits(report)
        if report["source"]:
            read, task = self._session.rows_read, (report["stage"], report["partition"])
            read[task] = max(report["read"], read.get(task, 0))
        self._dropping.inbox.receive(report)

    def _receive_hits(self, report: Report) -> None:
        if report["hits"]:
            with self._session.lock:
                self._session.hits.receive(report["hits"], self._trail)

    def _finish(self) -> None:
        """After success. Raises if too much was dropped."""
        if not self._has_python:
            return
        if self._job.retries_tasks:
            with contained("look for errors that a retry cured"):
                self._failing.look(settled=True)
                with self._session.lock:
                    self._session.findings += self._failing.cured()
        if self._dropping.limits:
            self._settle()
        else:
            with contained("keep track of skipped records"):
                self._dropping.keep_track(self._session.id)
            with contained("gather the hits of a partial read"):
                if self._setting.in_block:
                    scan_for_unreported_hits(
                        self._trail, self._method, self._setting.taints, self._receive_hits
                    )

    def _settle(self) -> None:
        # Not contained: a result that lacks records must not pass uncounted.
        if self._failing.any_task_failed:
            self._dropping.recount(self._trail)
        if self._channel.lost_a_report:
            raise Refused("Spa lost count of the ignored records, so it withholds the result.")
        account, losses = self._dropping.judge(self._trail, self._session.decoder)
        raise_if_over(losses, written=self._call.kind is Kind.WRITE)
        self._dropping.keep_track(self._session.id)
        self._enter(account, losses)
        if self._session.status is not Status.RUNNING:  # an iterator that outlived its block
            self._setting.taints.end_run(self._session.id)

    def _enter(self, account: Account, losses: list[Loss], raising: bool = False) -> None:
        session = self._session
        with session.lock:
            session.ledger.enter(account, self._trail, losses)
        for loss in losses:
            if not ((loss.over and raising) or session.listeners):
                session.tell(loss.sentence, self._call.file, self._call.line)

    def _fail(self, error: BaseException) -> None:
        try:
            replacement = None
            with contained("capture the failure"):
                replacement = self._explain(error)
            with contained("remove what was computed without the ignored records"):
                self._dropping.take_back()
            if self._stopped_here:
                with contained("keep the action for a resume"):
                    self._keep_for_resume(replacement or error)
        finally:
            self._close()
        if replacement:
            raise replacement from (None if isinstance(replacement, _Again) else error)

    def _keep_for_resume(self, error: BaseException) -> None:
        if self._dropping.limits:
            self._free_results()
        self._leave()
        properties = ThreadProperties.of_this_thread()
        results, self._results = self._results, None
        reports = self._dropping.clean_reports()
        self._session.stop_at(
            Stopped(self._call, self._trail, error, results, reports, self._destination, properties)
        )

    def _free_results(self) -> None:
        results, self._results = self._results, None
        if results:
            results.free()

    def _explain(self, error: BaseException) -> Exception | None:
        """Record the failure and clean its error. Returns what to raise instead, if anything."""
        session, dropping = self._session, self._dropping
        if not self._armed:
            return None
        abandoned = isinstance(error, GeneratorExit)
        if (
            dropping.limits
            and (abandoned or isinstance(error, Exception))
            and not errors.is_from_jvm(error)
        ):
            # The jobs went well. What failed here may have done so for want of the dropped records.
            account = dropping.account()
            losses = dropping.losses(account, self._trail, session.decoder)
            self._enter(account, losses, raising=not abandoned)
            if not abandoned and (exceeded := limit_error(losses)):
                self._stopped_here = True
                return None if isinstance(error, IgnoreLimitExceeded) else exceeded
        if abandoned:
            return None
        if not isinstance(error, Exception):
            self._job.cancel()
            self._stopped_here = self._is_resume
            return None
        self._leave()
        if errors.is_from_jvm(error) and errors.is_task_failure(error):
            remembered = self._job.renew(self._call.receiver) and not self._ran_a_job
            if self._may_repeat and (remembered or dropping.tries_strictly):
                self._ran_a_job = False
                return _Again()
        cause = self._failing.cause_of(error)
        # A resume that was stopped, or met a passing fault, can be tried again.
        self._stopped_here = self._is_resume or cause is not None
        if cause is None:
            return None
        text = self._record(cause, error)
        if dropping.refusal == PERMANENT and cause.record:
            return Refused(f"{text}\nSpa does not ignore records here: {PERMANENT}.")
        return None

    def _record(self, cause: Captured, error: Exception) -> str:
        session, dropping = self._session, self._dropping
        ignoring = bool(dropping.limits or dropping.refusal or session.options.mode.ignores)
        with session.lock:
            session.forget_resumed_failures()
            for found in self._running.failures.ranked():
                for member in found.members:
                    group = session.failures.add_failure(member)
                    group.hint = hint_for(member.wire, ignoring, dropping.refusal)
                    _ = member.frames  # now, while the source is as it ran
            session.raised, session.scanned = (error, cause), None
            text = brief(cause, session.failures.by_signature[cause.wire["signature"]], self._call)
        if errors.is_from_jvm(error):
            errors.clean(error, session.decoder.masker.text, text)
        return text

    def _leave(self) -> None:
        self._ran_a_job |= self._job.leave()

    def _close(self) -> None:
        with contained("disarm the action"), self._cleanup:
            self._leave()
            self._free_results()
        if self._armed:
            self._session.actions += self._ran_a_job
            self._session.changed()
