"""Keeps a search that nobody asked for within its time, and out of the way of the user's error."""

import threading
from collections.abc import Callable
from contextlib import suppress

from spa_jupyter.debugging.actions.isolation import BY_ITSELF
from spa_jupyter.model.errors import Refused, contained
from spa_jupyter.spark.backend import Job
from spa_jupyter.spark.interrupts import interruptible
from spa_jupyter.spark.session import is_stopping

_SECONDS_THE_ERROR_WAITS = 1.0
_SECONDS_BETWEEN_CANCELS = 0.1


class AutomaticSearch:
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

    def run_beside(self, search: Callable[[], None]) -> None:
        """On a thread of its own, since Spark cannot be interrupted while it plans a query.

        This returns within a second, and a search that takes longer goes on.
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
            self._thread.join(_SECONDS_THE_ERROR_WAITS)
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

    def stop(self) -> None:
        self._is_over.set()
        self.wait()

    def _cancel_when_over(self) -> None:
        """Again and again, since the time may run out between two of a search's Spark jobs."""
        self._is_over.wait(BY_ITSELF)
        self._is_over.set()
        while not self._has_ended.is_set():
            with suppress(Exception):  # as when Spark has stopped
                self._job.cancel()
            self._has_ended.wait(_SECONDS_BETWEEN_CANCELS)
