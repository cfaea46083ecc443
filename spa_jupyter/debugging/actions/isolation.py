"""When user code may run again to find the record at fault, with which guards, and how long."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from spa_jupyter.debugging.failures.captured import Captured
from spa_jupyter.executor.capture.blame import WorkerCrashed
from spa_jupyter.executor.rdd.early_checks import MergeCheck
from spa_jupyter.executor.wire import TaskConfig
from spa_jupyter.model.errors import Refused, contained
from spa_jupyter.spark.backend import Job
from spa_jupyter.spark.calls import Kind
from spa_jupyter.spark.driver_errors import merge_check_for
from spa_jupyter.spark.interrupts import interruptible
from spa_jupyter.spark.session import is_stopping

ASKED_SECONDS = 120.0
"""Seconds for each task."""
UNASKED_SECONDS = 10.0
"""Seconds for all that follows a failure unasked."""
_IN_FAILING_TASK = 2.0
MOST_UNCONFINED_RUNS = 2
"""Of an action that ignores records, so that no side effect happens more often."""
_UNTRIED = "a call that reaches outside its process cannot be tried for a crash first"

DOUBLES_EFFECTS = "surviving a crash would call foreach's function twice for each record"
_SECONDS_THE_ERROR_WAITS = 1.0
_SECONDS_BETWEEN_CANCELS = 0.1


def isolation_seconds(kind: Kind, ignoring: bool) -> float:
    """To ignore records is to ask for it."""
    if ignoring:
        return ASKED_SECONDS
    return 0.0 if kind is Kind.FOREACH else _IN_FAILING_TASK


@dataclass(frozen=True)
class IsolationLevel:
    """The costly guards, which an action gets only once a failure has shown the need."""

    isolating: bool = False
    trying_in_fork: bool = False
    merge_check: MergeCheck | None = None
    may_repeat_effects: bool = False
    reads_unused: bool = True
    """Whether a file's columns that the query does not use are read, for the rejects."""
    has_failed_in_jvm: bool = False
    """Whether a row has failed there, so that to ignore or skip it takes another plan."""

    def applied_to(self, config: TaskConfig) -> TaskConfig:
        return config._replace(
            isolating=self.isolating,
            trying_in_fork=self.trying_in_fork,
            merge_check=self.merge_check,
            may_repeat_effects=self.may_repeat_effects,
        )

    def after(self, cause: Captured, error: BaseException) -> "IsolationLevel":
        """If a crash got past the guards, this notes why in the cause."""
        if cause.record is not None or "outside" in cause.wire or "irreversible" in cause.wire:
            return self
        if cause.wire["error_type"] == WorkerCrashed.__name__:
            config = cause.job_context.config
            if config.trying_in_fork and not config.may_repeat_effects:
                cause.search_stopped(_UNTRIED)
            return replace(self, isolating=True, trying_in_fork=True)
        if "suspects" in cause.wire:
            check = self.merge_check or merge_check_for(error)
            return replace(self, isolating=True, merge_check=check)
        return self


class AutomaticSearch:
    """Keeps a search that nobody asked for within its time, and out of the user's error's way."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._is_over, self._has_ended = threading.Event(), threading.Event()
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()
        self._error_went_on = self._precedes_error = False

    @property
    def has_ended(self) -> bool:
        return self._thread is not None and self._has_ended.is_set() and not self._thread.is_alive()

    def run(self, search: Callable[[], None]) -> None:
        """On this thread."""
        alarm = threading.Thread(target=self._cancel_when_over, name="spa-alarm", daemon=True)
        alarm.start()
        try:
            with suppress(Refused, KeyboardInterrupt):
                search()
        finally:
            self._has_ended.set()
            self._is_over.set()
            alarm.join()  # or its last cancel could end a later search

    def run_beside(self, search: Callable[[], None], waits: bool = True) -> None:
        """On a thread of its own, since Spark cannot be interrupted while it plans a query.

        This returns within a second, or at once unless it `waits`. A longer search goes on.
        """

        def run() -> None:
            with contained("isolate the record"):
                try:
                    self.run(search)
                except Exception:
                    if self._job.is_live and not is_stopping(self._job.context):
                        raise

        self._thread = threading.Thread(target=run, name="spa-search", daemon=True)
        self._thread.start()
        with suppress(KeyboardInterrupt), interruptible(self._is_over.set):
            self._thread.join(_SECONDS_THE_ERROR_WAITS if waits else 0)
        with self._lock:
            self._error_went_on = True
        if self._precedes_error:
            self.stop()

    def end_before_the_error(self) -> None:
        """For a search that the user's next action must not meet. Call it before any job."""
        with self._lock:
            if self._error_went_on:
                self._is_over.set()
            self._precedes_error = True
        self.check_time()

    def check_time(self) -> None:
        if self._is_over.is_set():
            raise Refused("The search ran out of time.", slug="rows-not-found")

    def wait(self) -> None:
        if self._thread and self._thread is not threading.current_thread():
            self._thread.join()

    def end(self) -> None:
        self._is_over.set()

    def stop(self) -> None:
        self.end()
        self.wait()

    def _cancel_when_over(self) -> None:
        """Again and again, since the time may run out between two of a search's Spark jobs."""
        self._is_over.wait(UNASKED_SECONDS)
        self._is_over.set()
        while not self._has_ended.is_set():
            with suppress(Exception):  # as when Spark has stopped
                self._job.cancel()
            self._has_ended.wait(_SECONDS_BETWEEN_CANCELS)
