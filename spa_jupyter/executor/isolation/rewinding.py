"""Takes state back: a function's to before its latest call, and modules' to before a job.

Workers outlive a job. After a scan, or an attempt that was given up, a module that remembers the
records it has seen would otherwise take them all for duplicates when they come again.
"""

from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple

from ..wire import TaskConfig
from .snapshots import CannotRestore, Snapshot, users_modules

_ALWAYS_AFFORDABLE = 100
_SIZE_PER_ROW_IF_CHANGING = 10
_MOST_ROWS_TO_REPLAY = 500_000


class Rewind:
    """A snapshot is taken before each call, unless it is large for the rows that calls are given.

    It is then taken now and then, and the calls since are made again if they changed anything.
    """

    def __init__(self, roots: list[Any], largest: int | None = None) -> None:
        """State of over `largest` is left alone."""
        self._roots, self._largest = roots, largest
        self._snapshot: Snapshot | None = None
        self._trouble: Exception | None = None
        self._changes = False
        self._rows = 0
        self._calls: list[Callable[[], object]] = []
        """Each makes a call again, from the snapshot on. The last is the latest call."""

    def before_call(self, rows: int = 0, again: Callable[[], object] = lambda: None) -> None:
        self._rows += rows
        if self._trouble is None and (self._snapshot is None or self._is_due(self._snapshot)):
            self._changes = bool(self._snapshot and self._snapshot.has_changed())
            if self._changes or self._snapshot is None:
                self._take()
            self._rows, self._calls = 0, []
        if self._snapshot:
            self._calls.append(again)

    @property
    def is_costly(self) -> bool:
        return self._snapshot is not None and self._snapshot.size > 10 * _ALWAYS_AFFORDABLE

    def has_changed(self) -> bool:
        return self._snapshot is None or self._snapshot.has_changed()

    def runs_code(self) -> bool:
        """Whether going back would make earlier calls, or imports, again."""
        if self._snapshot is None:
            return False
        return bool(self._snapshot.new_modules()) or (len(self._calls) > 1 and self.has_changed())

    def go_back(self) -> None:
        """Raises `CannotRestore`. The call that is undone is forgotten."""
        if self._snapshot is None:
            raise CannotRestore(f"Spa could not read the function's state ({self._trouble!r})")
        earlier = self._calls[:-1] if self.runs_code() else []
        for module in (forgotten := self._snapshot.restore()):
            with suppress(ImportError):  # once, since a search goes back thousands of times
                import_module(module)
        for call in earlier:
            call()
        if earlier or forgotten:
            self._take()
        self._rows, self._calls = 0, []

    def go_back_if_possible(self) -> None:
        with suppress(CannotRestore):
            self.go_back()

    def _is_due(self, snapshot: Snapshot) -> bool:
        earned = self._rows * (_SIZE_PER_ROW_IF_CHANGING if self._changes else 1)
        return snapshot.size <= _ALWAYS_AFFORDABLE + earned or self._rows > _MOST_ROWS_TO_REPLAY

    def _take(self) -> None:
        self._snapshot = None
        try:
            self._snapshot = Snapshot(self._roots, self._largest)
        except Exception as error:  # which matters only if a call fails
            self._trouble = error.with_traceback(None)


class _Before(NamedTuple):
    action: str
    job: tuple[int, bool]
    snapshot: Snapshot


_before: _Before | None = None
"""As the modules were when this worker first met the latest job that may have to be undone."""


def undo_earlier_job(config: TaskConfig) -> None:
    global _before
    if _before is None or _before.job == _job(config):
        return
    before, _before = _before, None
    if before.action in (config.action, *config.undoes):
        try:
            before.snapshot.restore()
        except CannotRestore as error:
            if not config.scanning:
                raise CannotRestore(
                    f"Spa has to run this action again, and cannot reset your modules: {error}. "
                    "Filter out the records that fail, or keep that state in the function."
                ) from None


def note_modules(config: TaskConfig) -> None:
    global _before
    if _before is None and not config.confined:
        _before = _Before(config.action, _job(config), Snapshot(users_modules()))


def _job(config: TaskConfig) -> tuple[int, bool]:
    """The same in all the tasks of one attempt, or of one scan."""
    return config.channel, config.scanning
