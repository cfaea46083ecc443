"""Arms a streaming query as it starts, follows it, and explains the micro-batch that ends it.

The shells stay on the query's functions, and its thread inherits the action's id, so a batch costs
the driver nothing. When one fails, its rows become a plain DataFrame, and the run has a failed
action like any other. A resume starts a copy of the user's writer, as that was at the start.
"""

import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

from spa_jupyter.debugging.actions.isolation import AutomaticSearch
from spa_jupyter.debugging.actions.lifecycle import Action, FailedAction
from spa_jupyter.debugging.attempts import Attempt, Earlier, ProcessState
from spa_jupyter.debugging.failures.captured import Captured
from spa_jupyter.debugging.failures.capturing import failure_of_stream, refusal_of_state
from spa_jupyter.debugging.scans.fetch_and_locate import locate_in_batch
from spa_jupyter.debugging.session import Session
from spa_jupyter.debugging.streams import batch_functions
from spa_jupyter.debugging.streams.batch_limits import (
    BatchLimits,
    cannot_ignore,
    require_enforceable,
)
from spa_jupyter.executor.wire import Report, TaskConfig
from spa_jupyter.model.errors import SpaError, contained
from spa_jupyter.model.source import where
from spa_jupyter.model.streams import Batch
from spa_jupyter.spark import errors
from spa_jupyter.spark.calls import Kind, Submission
from spa_jupyter.spark.datasets import dataset_behind, is_dataframe
from spa_jupyter.spark.hooks import routed
from spa_jupyter.spark.streams import FailedBatch, Sink, end_of, explain_errors

_SECONDS_BETWEEN_LOOKS = 0.5
_SECONDS_FOR_COUNTS = 2.0
_SECONDS_TO_CAPTURE = 30.0
_MOST_REMEMBERED = 100
_ON_RESTART = {
    Sink.COMMITS: "",
    Sink.FOREACH_BATCH: "A restart calls foreachBatch for {batch} again, so whatever that has "
    "already written may be written twice.",
    Sink.SENDS: "A restart runs all of {batch} again, so the {format} sink may get some of its "
    "rows twice.",
}

_explainers: dict[str, Callable[[Exception | None], Exception | None]] = {}
"""By the id of the query's run, while that lives and after it has failed."""


def _explain(run_id: str, error: Exception | None) -> Exception | None:
    return explain(error) if (explain := _explainers.get(run_id)) else None


class ArmedQuery(Attempt):
    def __init__(
        self,
        session: Session,
        action: Action,
        process: ProcessState,
        resumed: FailedAction | None,
        earlier: Earlier,
    ) -> None:
        super().__init__(session, action, process, resumed, earlier)
        self._streaming = self._job.streaming
        self._query: Any = None
        self._written: Any = None
        """The writer before any step that drops rows was added."""
        self._has_started, self._captured = threading.Event(), threading.Event()
        self._escaped: tuple[Exception, FailedAction | None] | None = None
        """What the `foreachBatch` function raised, and the action in it that raised that."""
        self._replacement: Exception | None = None
        self._limits = BatchLimits(self._begin_batch, self._check_batch)

    def run(self) -> Any:
        session, call = self._session, self._call
        try:
            writer = call.receiver
            if self._resumed:
                writer, start = self._resumed.job.streaming.as_started()
                self._call = replace(call, perform=lambda _: start(writer))
            self._streaming.check(writer)
            self._job_context.code.note_frames(
                self._resumed.job_context.code if self._resumed else None
            )
            self._cleanup.enter_context(self._process.keep_hooks())
            self._cleanup.enter_context(batch_functions.around(self._job.tag, self._run_function))
            if session.listeners and self._job.jvm:
                self._cleanup.enter_context(self._job.jvm.quiet_console())
            self._query = query = self._perform()
        except BaseException:
            self._close()
            raise
        finally:
            self._has_started.set()
        with contained("follow the stream"):
            self._leave()
            self._streaming.started(query)
            _explainers[query.runId] = self._explain_to_caller
            explain_errors(query, self._streaming.manager, _explain)
            name = session.decoder.masker.text(query.name or "")
            session.streams.started(query.id, name or where(call.file, call.line), query.stop)
            session.actions.ran_a_job()
            threading.Thread(target=self._watch, name="spa-stream", daemon=True).start()
        session.changed()
        return query

    # Starting.

    def _follow(self) -> None:
        """It is not among the run's running jobs, which a scan would wait for or cancel."""

    def _submit(self, submission: Submission) -> Any:
        with contained("arm the action"):
            self._streaming.add_sink(submission)
        return super()._submit(submission)

    def _arm(self, submission: Submission) -> Submission:
        self._written = submission.target
        return super()._arm(submission)

    def _send(self, submission: Submission) -> Any:
        written, writer = self._written, submission.target
        is_rewritten = written is not None and writer is not written
        if is_rewritten and (conflict := self._streaming.checkpoint_conflict(written, writer)):
            raise cannot_ignore(conflict, "Fix the code, or filter such records out.")
        if refusal := self._dropping.refusal:
            raise cannot_ignore(refusal, "Run it in debug mode, and filter such records out.")
        if limits := self._dropping.limits:
            require_enforceable(self._streaming, [each.threshold for each in limits])
            self._cleanup.enter_context(self._limits.enforced(self._streaming))
        if self._resumed:
            submission = self._streaming.restarted(submission, self._resumed.job.streaming)
        return super()._send(submission)

    def _with_guards(self, config: TaskConfig) -> TaskConfig:
        batch = self._resumed and self._resumed.job_context.batch
        config = super()._with_guards(config)
        return config._replace(profile_channel=0, overridden_batch=batch.id if batch else None)

    def _receive(self, report: Report) -> None:
        self._running.receive_hits(report)
        if self._dropping.limits:
            self._dropping.reports.receive(report)

    # Each batch.

    def _begin_batch(self, id: int) -> None:
        self._has_started.wait()
        session, batch = self._session, Batch(self._query.id, id)
        if batch == self._job_context.batch:
            return
        self._running.move_to(replace(self._job_context, batch=batch))
        self._dropping.next_batch()
        if session.ignored.sink:
            session.ignored.sink.begin(batch)
        with session.lock:
            session.ignored.forget(batch)
            session.streams.ignored(batch, 0)

    def _check_batch(self, id: int) -> None:
        self._record_ignored(*self._check_reported(written=False))

    def _run_function(self, function: Callable[..., object], rows: Any, batch_id: int) -> None:
        """In place of the `foreachBatch` function, on the query's own thread."""
        self._has_started.wait()
        session, batch = self._session, Batch(self._query.id, batch_id)
        function = batch_functions.latest(function) if self._resumed else function
        try:
            with ExitStack() as stack:
                if session.options.mode.ignores:
                    self._begin_batch(batch_id)
                if self._dropping.limits:  # the function may write, or read only a part
                    with routed(None):
                        rows = stack.enter_context(self._streaming.computed(rows))
                with batch_functions.running(session, batch):
                    function(rows, batch_id)
        except Exception as error:
            failed = session.actions.failed
            self._escaped = error, failed if failed and failed.error is error else None
            raise

    # Running.

    def _watch(self) -> None:
        if self._resumed:
            with self._resumed.job_context.turn:  # the resume's outcome comes first
                pass
        ended, error = False, None
        try:
            with routed(None), contained("follow the stream"):
                while not ended:
                    ended, error = end_of(self._query, _SECONDS_BETWEEN_LOOKS)
                    self._look()
            with routed(None), contained("capture the failure"):
                if error and errors.is_stream_failure(error):
                    self._end_with(error)
                    return
            self._session.streams.stopped(self._query.id)
            del _explainers[self._query.runId]
            with suppress(Exception):  # Spark may have stopped
                self._cleanup.close()
            self._session.changed()
        finally:
            self._captured.set()

    def _look(self) -> None:
        # The next wait meets a Spark that has stopped.
        with contained("show the stream's progress"), suppress(*errors.SPARK_ERRORS):
            if batches := self._streaming.progress():
                self._running.forget_failures()  # a retry has cured them
                self._session.streams.progressed(self._query.id, batches)
                self._session.changed()

    # Failing.

    def _end_with(self, error: Exception) -> None:
        session = self._session
        cause, inner = self._escaped or (error, None)
        cause = self._limits.error or cause
        found = FailedBatch(None)
        with contained("read the failed batch"):
            rows = dataset_behind(inner.call.receiver) if inner else None
            found = self._streaming.failed_batch(rows if is_dataframe(rows) else None)
        self._take(found, inner)
        try:
            self._fail(cause)
        except Exception as replacement:
            self._replacement = replacement
        if isinstance(cause, SpaError):
            self._replacement = cause
        batch = self._job_context.batch
        which = f"batch {batch.id}" if batch else "the failed batch"
        on_restart = _ON_RESTART[Sink.of(self._streaming.format)]
        session.streams.failed(
            self._query.id, batch, on_restart.format(batch=which, format=self._streaming.format)
        )
        for old in list(_explainers)[:-_MOST_REMEMBERED]:
            del _explainers[old]
        self._locate()
        session.stream_failed()

    def _locate(self) -> None:
        """As a search, which `run.failures` waits for and a resume stops."""
        session, search = self._session, AutomaticSearch(self._job)
        for_rows = session.actions.searches

        def locate() -> None:
            for each in for_rows:
                each.wait()
            search.check_time()
            with routed(None):
                locate_in_batch(session)
            session.changed()

        session.actions.search_beside(search)
        search.run_beside(locate)

    def _take(self, found: FailedBatch, inner: FailedAction | None) -> None:
        """From here on, the job is that of a DataFrame."""
        session, context = self._session, self._job_context
        batch = found.batch
        batch = batch and replace(batch, reads=session.decoder.masker.text(batch.reads))
        context = replace(context, batch=batch)
        if found.dataframe is not None:
            action = inner.call.name if inner else context.action
            context = replace(context, kind=Kind.READ, receiver=found.dataframe, action=action)
            session.note_query(found.dataframe)
        self._running.move_to(context)
        session.actions.stop_searches()
        with session.lock:
            if inner:
                session.failures.remove_if(lambda group: group.outline.job is inner.job)
            earlier = self._resumed and self._resumed.job_context.batch
            if earlier and batch and earlier.id != batch.id:
                session.overrides.forget_records()

    def _keep_stages(self, failed: FailedAction) -> None:
        """A restart plans the batch afresh."""

    def _cause_of(self, error: Exception) -> Captured | None:
        inner = self._escaped and self._escaped[1]
        if inner and inner.cause:
            return self._running.add(inner.cause.wire)
        if wire := refusal_of_state(error, self._job_context):
            return self._running.add(wire)
        if cause := super()._cause_of(error):
            if (id := cause.batch) is not None and not self._job_context.batch:
                self._running.move_to(replace(self._job_context, batch=Batch(self._query.id, id)))
            return cause
        return self._running.add(failure_of_stream(error, self._job_context))

    def _isolate(self, failed: FailedAction, error: Exception) -> None:
        if failed.job_context.kind is Kind.READ:
            super()._isolate(failed, error)

    def _explain_to_caller(self, error: Exception | None) -> Exception | None:
        """On the thread of whoever waited for the query's end, or asked for its error."""
        if error is None:  # the run is about to be asked for the last batch's counts
            self._captured.wait(_SECONDS_FOR_COUNTS)
            return None
        self._captured.wait(_SECONDS_TO_CAPTURE)
        session = self._session
        with session.lock:
            raised = session.failures.raised
            if raised and raised[1].job is self._job and not self._replacement:
                self._running.blame(raised[1], error, self._call)
        brief = self._running.brief or errors.describe(error).message
        errors.clean(error, session.decoder.masker.text, lambda: session.decoder.masker.text(brief))
        return self._replacement
