"""Tells which of the threads that a run starts do its work, and which merely run beside it."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock, Thread, current_thread


class Threads:
    """A thread works for the run, as a pool's does while the run waits for it, unless it ever has
    an action under way at the same time as the run's own thread."""

    def __init__(self, own: Thread) -> None:
        self.own = own
        self._lock = Lock()
        self._acting: list[Thread] = []
        self._helping: set[Thread] = set()
        self._concurrent: set[Thread] = set()

    @property
    def in_doubt(self) -> bool:
        """Whether a thread that counts so far may yet turn out to be concurrent."""
        with self._lock:
            return any(thread.is_alive() for thread in self._helping)

    def counts(self, thread: Thread) -> bool:
        return thread not in self._concurrent

    @contextmanager
    def acting(self) -> Iterator[None]:
        thread = current_thread()
        with self._lock:
            self._acting.append(thread)
            if self.own in self._acting:
                self._concurrent |= {*self._acting} - {self.own}
            helping = {each for each in (*self._helping, thread) if each.is_alive()}
            self._helping = helping - self._concurrent - {self.own}
        try:
            yield
        finally:
            with self._lock:
                self._acting.remove(thread)
