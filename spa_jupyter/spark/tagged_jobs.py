"""Lets another thread stop a series of Spa's own queries."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from spa_jupyter.spark.errors import SPARK_ERRORS
from spa_jupyter.spark.session import is_connect

_SECONDS_BETWEEN_TRIES = 0.05


class TaggedJobs:
    def __init__(self, context: Any) -> None:
        """A SparkContext or, if there is none, a session."""
        self._tag = f"spa-{uuid.uuid4().hex}"
        self._add, self._remove, self._cancel = (
            (context.addTag, context.removeTag, context.interruptTag)
            if is_connect(context)
            else (context.addJobTag, context.removeJobTag, context.cancelJobsWithTag)
        )
        self._is_stopped, self._ended = False, threading.Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        """This thread's jobs. Once they are stopped, the block raises `KeyboardInterrupt`."""
        self._add(self._tag)
        try:
            yield
        except KeyboardInterrupt:
            with suppress(*SPARK_ERRORS):
                self._cancel(self._tag)
            raise
        except Exception:
            if not self._is_stopped:
                raise
        finally:
            self._ended.set()
            with suppress(*SPARK_ERRORS):
                self._remove(self._tag)
        if self._is_stopped:
            raise KeyboardInterrupt

    def stop(self) -> None:
        self._is_stopped = True
        threading.Thread(target=self._cancel_until_ended, name="spa-stop", daemon=True).start()

    def _cancel_until_ended(self) -> None:
        """Spark cancels only the jobs that have started."""
        with suppress(*SPARK_ERRORS):
            self._cancel(self._tag)
            while not self._ended.wait(_SECONDS_BETWEEN_TRIES):
                self._cancel(self._tag)
