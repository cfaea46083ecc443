"""The streaming queries that a run has started, and how far each has got."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import replace

from spa_jupyter.model.streams import Batch, BatchProgress, StreamData, StreamState

_LATEST = 10
_MOST_ENDED = 20


class Streams:
    def __init__(self, lock: threading.RLock) -> None:
        self._lock = lock
        self._by_id: dict[str, StreamData] = {}
        self._stoppers: dict[str, Callable[[], None]] = {}
        self._ignored: dict[str, dict[int, int]] = {}
        """By query, for the batches that have not been shown yet."""

    @property
    def data(self) -> tuple[StreamData, ...]:
        with self._lock:
            return tuple(self._by_id.values())

    @property
    def has_failed(self) -> bool:
        return any(each.state is StreamState.FAILED for each in self.data)

    def started(self, id: str, name: str, stop: Callable[[], None]) -> None:
        """A restart goes on with the figures of the same query."""
        with self._lock:
            known = self._by_id.get(id) or StreamData(id, name)
            running = replace(known, state=StreamState.RUNNING, failed_batch=None, on_restart="")
            self._by_id[id], self._stoppers[id] = running, stop
            ended = [each for each in self._by_id if each not in self._stoppers]
            for each in ended[:-_MOST_ENDED]:
                del self._by_id[each]

    def ignored(self, batch: Batch, rows: int) -> None:
        with self._lock:
            self._ignored.setdefault(batch.query, {})[batch.id] = rows

    def progressed(self, id: str, batches: Iterable[BatchProgress]) -> None:
        with self._lock:
            known, ignored = self._by_id[id], self._ignored.get(id, {})
            new = [replace(each, ignored=ignored.pop(each.id, 0)) for each in batches]
            self._by_id[id] = replace(
                known,
                batches=known.batches + len(new),
                read=known.read + sum(each.read for each in new),
                ignored=known.ignored + sum(each.ignored for each in new),
                latest=(*known.latest, *new)[-_LATEST:],
            )

    def stopped(self, id: str) -> None:
        with self._lock:
            self._stoppers.pop(id, None)
            self._by_id[id] = replace(self._by_id[id], state=StreamState.STOPPED)

    def failed(self, id: str, batch: Batch | None, on_restart: str) -> None:
        with self._lock:
            self._stoppers.pop(id, None)
            self._by_id[id] = replace(
                self._by_id[id], state=StreamState.FAILED, failed_batch=batch, on_restart=on_restart
            )

    def stop(self, id: str) -> None:
        if stop := self._stoppers.get(id):
            stop()
