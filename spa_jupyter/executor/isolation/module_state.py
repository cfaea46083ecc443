"""Takes back what a scan, or an attempt that was given up, left in the user's modules.

Workers outlive a job. A module that remembers the records it has seen would otherwise take them all
for duplicates when they come again.
"""

from typing import NamedTuple

from ..wire import TaskConfig
from .snapshots import CannotRestore, Snapshot, users_modules


class _Before(NamedTuple):
    action: str
    job: tuple[int, bool]
    snapshot: Snapshot


_before: _Before | None = None
"""As the modules were when this worker first met the latest job that may have to be undone."""


def undo_earlier_job(config: TaskConfig) -> None:
    global _before
    before = _before
    if before is None or before.job == _job(config):
        return
    _before = None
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
