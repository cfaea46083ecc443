"""Where a write goes, so that a failed one is made again only where that does no harm.

A new kind of sink goes in two places. `classic/writes.py` and `connect/writes.py` describe its
write as a `commits.Write`, and `commits.py` says whether that leaves anything behind when it fails.
"""

from abc import ABC, abstractmethod

from spa_jupyter.model.errors import Refused


class Destination(ABC):
    """Make it before the write starts. Each back end's is also the `Catalog` of its session."""

    blocked = False
    """Whether the path exists, and the write's mode therefore runs no job."""

    def __init__(self) -> None:
        self._started = False
        self._risk: str | None = None
        self._created: str | None = None
        """The folder of files, if nothing was there before the write."""

    def starting(self) -> None:
        self._started, self._risk = True, "Spa could not tell what it had committed"

    def stopped(self, committed: bool) -> None:
        """Judge it now, by the settings that it ran with."""
        if self._started:
            self._risk = "it has committed already" if committed else self._why_unsafe()

    def check(self) -> None:
        if self._risk:
            raise unsafe_write(self._risk)
        if self._started and self._created and (stranger := self._stranger(self._created)):
            raise Refused(
                f"Resuming this write could duplicate rows, as its folder holds {stranger}. That "
                "may not be the failed write's, so Spa leaves it. Move it away, and resume again.",
                slug="write-may-repeat",
            )

    def clear(self) -> None:
        """See to it that the folder which the failed attempt made does not block the next."""
        self.check()
        if self._started and self._created:
            self._clear(self._created)

    @abstractmethod
    def _why_unsafe(self) -> str | None: ...

    @abstractmethod
    def _stranger(self, folder: str) -> str | None:
        """A file, other than Spark's scratch, in the folder that the write made."""

    @abstractmethod
    def _clear(self, folder: str) -> None: ...


def unsafe_write(reason: str) -> Refused:
    return Refused(
        f"Resuming this write could duplicate rows or lose them, as {reason}. "
        "Remove what it wrote, and run the cell again.",
        slug="write-may-repeat",
    )
