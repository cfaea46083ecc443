"""Gets work onto the main thread, the only one on which a waiting cell can go on."""

import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from spa_jupyter.model.errors import contained


class MainThread:
    def __init__(self, shell: Any, is_busy: Callable[[], bool]) -> None:
        self._kernel: Any = getattr(shell, "kernel", None)
        self._is_busy = is_busy
        self._due: deque[Callable[[], None]] = deque()

    @property
    def has_loop(self) -> bool:
        return getattr(self._kernel, "io_loop", None) is not None

    def call(self, work: Callable[[], None]) -> None:
        """At once on the main thread; else when the kernel is next free, or at `catch_up`."""
        if threading.current_thread() is threading.main_thread():
            work()
            return
        self._due.append(work)
        if self.has_loop:
            self._kernel.io_loop.add_callback(self._on_loop)

    def catch_up(self) -> None:
        while self._due:
            with contained("go on with the cell"):
                self._due.popleft()()

    def _on_loop(self) -> None:
        # An interrupt that reached the loop would end the kernel.
        with self._announced(), suppress(KeyboardInterrupt), _interruptible():
            self.catch_up()

    @contextmanager
    def _announced(self) -> Iterator[None]:
        """Show the kernel as busy, unless a cell that awaits something already does."""
        if self._is_busy():
            yield
            return
        self._publish("busy")
        try:
            yield
        finally:
            self._publish("idle")

    def _publish(self, state: str) -> None:
        self._kernel.session.send(self._kernel.iopub_socket, "status", {"execution_state": state})


@contextmanager
def _interruptible() -> Iterator[None]:
    """Between requests, a kernel ignores interrupts."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
