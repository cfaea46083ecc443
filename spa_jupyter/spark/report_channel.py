"""Receives the reports of finished tasks, over PySpark's accumulator socket."""

import pickle
import zlib
from collections.abc import Callable
from itertools import count
from typing import Any

# Spark adds each update to the entry that has the update's id.
from pyspark.accumulators import _accumulatorRegistry

from spa_jupyter.model.faults import contained

_ids = count(-1000, -1)  # the user's accumulators count up from 0, and PySpark's down from -1


class Channel:
    def __init__(self, receive: Callable[[Any], None]) -> None:
        self.id = next(_ids)
        self.lost_a_report = False
        self._receive: Callable[[Any], None] | None = receive
        registry: dict[int, Any] = _accumulatorRegistry
        registry[self.id] = self

    def __iadd__(self, update: bytes) -> Any:
        # Spark's scheduler waits for this, and an error here would end the socket for good.
        received = False
        with contained("read a task's report"):
            if self._receive:
                self._receive(pickle.loads(zlib.decompress(update)))
            received = True
        self.lost_a_report |= not received
        return self

    def close(self) -> None:
        # It stays registered: a killed task may yet report, and PySpark 3.5 raises at a strange id.
        registry: dict[int, Any] = _accumulatorRegistry
        self._receive, registry[self.id] = None, _CLOSED


class _Closed:
    def __iadd__(self, update: bytes) -> "_Closed":
        return self


_CLOSED = _Closed()


def deliver(id: int, update: bytes) -> None:
    """As PySpark's accumulator socket would, where there is none."""
    channel: Any = _accumulatorRegistry.get(id)
    if isinstance(channel, Channel):
        channel += update
