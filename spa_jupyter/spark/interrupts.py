"""Lets an interrupt stop a job without tearing Spa's bookkeeping, or py4j, apart.

A KeyboardInterrupt inside a py4j call makes the JVM close every thread's connection, at a moment of
its own choosing, which loses job groups and any call that is cleaning up. So while Spa works, the
interrupt waits: for the end of a `held` block or, in an `interruptible` one, for the py4j call to
return, which cancelling the job brings about. It never waits for long.
"""

import logging
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from importlib import import_module
from itertools import islice
from traceback import walk_stack
from types import FrameType
from typing import Any

from spa_jupyter.spark.monkeypatches import Monkeypatches

# `signal` wraps these, and raises and catches an error for each handler that is a function.
_signal = import_module("_signal")
_SECONDS_OF_PATIENCE = 3.0
_SECONDS_BETWEEN_TRIES = 0.05
_FRAMES_ABOVE_PY4J = 8


class _Handler:
    def __init__(self, stock: Any) -> None:
        self._stock = stock
        self._asked_at: float | None = None
        self._is_due = False
        self._cancel: Callable[[], None] | None = None
        """Set within `interruptible`."""
        self._canceller: threading.Thread | None = None

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if self._asked_at is None:
            self._asked_at, self._is_due = time.monotonic(), True
        if self._cancel and not self._canceller:
            self._canceller = threading.Thread(target=self._insist, name="spa-cancel", daemon=True)
            self._canceller.start()
        if time.monotonic() - self._asked_at > _SECONDS_OF_PATIENCE:
            self._asked_at, self._is_due = time.monotonic(), True
            self.deliver()
        elif self._cancel and not _is_in_py4j(frame):
            self.deliver()

    def deliver(self) -> None:
        if self._is_due:
            self._is_due = False
            try:
                self._stock(signal.SIGINT, None)
            except KeyboardInterrupt as interrupt:
                raise interrupt from None  # Spark's word that the job was cancelled is no news

    @contextmanager
    def switched(self, cancel: Callable[[], None] | None) -> Iterator[None]:
        outer = self._cancel
        try:
            self._switch(cancel)
            yield
        finally:
            self._switch(outer)

    def _switch(self, cancel: Callable[[], None] | None) -> None:
        before, self._cancel = self._cancel, None
        if self._canceller:
            self._canceller.join(_SECONDS_OF_PATIENCE)
            self._canceller = None
        self._cancel = cancel
        if before or cancel:
            self.deliver()

    def _insist(self) -> None:
        """Again and again, since Spark may be planning a job that it has yet to start."""
        while cancel := self._cancel:
            with suppress(Exception):  # as when Spark has stopped
                cancel()
            time.sleep(_SECONDS_BETWEEN_TRIES)
            if self._is_due and self._cancel is cancel:
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


@contextmanager
def held() -> Iterator[None]:
    """An interrupt is raised at the block's end, or at the start of an `interruptible` in it."""
    stock = _signal.getsignal(signal.SIGINT)
    if not (_is_on_main_thread() and _only_interrupts(stock) and hasattr(signal, "pthread_kill")):
        with interruptible(None):
            yield
        return
    handler = _Handler(stock)
    _signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        if _signal.getsignal(signal.SIGINT) is handler:
            _signal.signal(signal.SIGINT, stock)
        handler.deliver()


def interruptible(cancel: Callable[[], None] | None) -> AbstractContextManager[None]:
    """The slow part of a `held` block. An interrupt calls any `cancel`, from another thread."""
    handler = _signal.getsignal(signal.SIGINT)
    if isinstance(handler, _Handler) and _is_on_main_thread():
        return handler.switched(cancel)
    return nullcontext()


def _is_on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _only_interrupts(handler: object) -> bool:
    """A handler of the user's may mean to let the job finish. PySpark's cancels it, and raises."""
    is_pysparks = str(getattr(handler, "__module__", "")).startswith("pyspark.")
    return is_pysparks or handler is signal.default_int_handler


def _is_in_py4j(frame: FrameType | None, depth: int | None = _FRAMES_ABOVE_PY4J) -> bool:
    frames = islice(walk_stack(frame), depth) if frame else ()
    return any(each.f_globals.get("__name__", "").startswith("py4j.") for each, _ in frames)


def is_called_by_jvm() -> bool:
    """As a stream's batches are, at any time, and whichever cell is running."""
    return not _is_on_main_thread() and _is_in_py4j(sys._getframe(), depth=None)


def quiet_logs() -> Callable[[], None]:
    """py4j logs an interrupt, and then each connection that it loses by it, with tracebacks.

    They are left out until what is returned is called.
    """
    interrupted = False

    def is_news(record: logging.LogRecord) -> bool:
        nonlocal interrupted
        interrupted |= record.msg == "KeyboardInterrupt while sending command."
        from_py4j = "py4j" in record.pathname
        return not (from_py4j and (interrupted or record.threadName == "spa-progress"))

    patches = Monkeypatches()
    for name in ("", "py4j.java_gateway", "py4j.clientserver"):
        patches.prepend(logging.getLogger(name).filters, is_news)
    return patches.undo
