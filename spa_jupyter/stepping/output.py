"""Keeps what replayed code prints, and its `breakpoint()` calls, away from the notebook."""

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

_MOST_CHARACTERS = 10_000


class Printed:
    """The start of what was printed since it was last taken."""

    def __init__(self) -> None:
        self._text = ""

    def write(self, text: str) -> int:
        if len(self._text) <= _MOST_CHARACTERS:
            self._text += text[: _MOST_CHARACTERS + 1]
        return len(text)

    def take(self) -> str:
        text, self._text = self._text, ""
        return text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "…\n"


_sinks: dict[int, Printed] = {}
_lock = threading.RLock()


class _Router:
    """Stands in for a stream, or for the breakpoint hook, in all threads."""

    original: Any = None

    def write(self, text: str) -> int:
        written: int = _sinks.get(threading.get_ident(), self.original).write(text)
        return written

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def flush(self) -> None:
        if threading.get_ident() not in _sinks:
            self.original.flush()

    def __call__(self, *args: object, **kwargs: object) -> object:
        return None if threading.get_ident() in _sinks else self.original(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.original, name)


# They live for good, because `print` borrows `sys.stdout` without holding a reference to it.
_routers = {name: _Router() for name in ("stdout", "stderr", "breakpointhook")}


@contextmanager
def printing_to(sink: Printed) -> Iterator[None]:
    """Send this thread's output to `sink`. Other threads print as before."""
    thread = threading.get_ident()
    with _lock:
        for name, router in _routers.items():
            if getattr(sys, name) is not router:
                router.original = getattr(sys, name)
                setattr(sys, name, router)
        _sinks[thread] = sink
    try:
        yield
    finally:
        with _lock:
            del _sinks[thread]
            for name, router in _routers.items():
                if not _sinks and getattr(sys, name) is router:
                    setattr(sys, name, router.original)
