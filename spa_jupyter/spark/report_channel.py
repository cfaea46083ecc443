"""Receives the reports of finished tasks, over PySpark's accumulator socket."""

import io
import pickle
import zlib
from collections.abc import Callable
from itertools import count
from typing import Any

from pyspark import accumulators

from spa_jupyter.executor.wire import report_of_rows
from spa_jupyter.model.errors import contained
from spa_jupyter.spark.compat.probes import tell_of_worker

_ids = count(-1000, -1)  # the user's accumulators count up from 0, and PySpark's down from -1


def _registry() -> dict[int, Any]:
    """Spark adds each update to the entry that has the update's id."""
    return accumulators._accumulatorRegistry


class Channel:
    def __init__(self, receive: Callable[[Any], None]) -> None:
        self.id = next(_ids)
        self.lost_a_report = False
        self._receive: Callable[[Any], None] | None = receive
        _registry()[self.id] = self

    def __iadd__(self, update: bytes) -> Any:
        # Spark's scheduler waits for this, and an error here would end the socket for good.
        received = False
        with contained("read a task's report"):
            if self._receive:
                report: Any = pickle.loads(zlib.decompress(update))
                if isinstance(report, tuple) and isinstance(report[0], bytes):  # from the JVM
                    report = report_of_rows(*report)
                (tell_of_worker if isinstance(report, str) else self._receive)(report)
            received = True
        self.lost_a_report |= not received
        return self

    def close(self) -> None:
        # It stays registered: a killed task may yet report, and PySpark 3.5 raises at a strange id.
        self._receive, _registry()[self.id] = None, _CLOSED

    def forget(self) -> None:
        """After `close`, if no task was told of it. Every action reads through the registry."""
        _registry().pop(self.id, None)


class _Closed:
    def __iadd__(self, update: bytes) -> "_Closed":
        return self


_CLOSED = _Closed()


class _PlainData(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> object:
        raise pickle.UnpicklingError


def plain_data_in(pickled: bytes | bytearray) -> Any:
    """Raises `UnpicklingError` rather than import or run anything."""
    return _PlainData(io.BytesIO(pickled)).load()


def deliver(id: int, update: bytes) -> None:
    """As PySpark's accumulator socket would, where there is none."""
    channel = _registry().get(id)
    if isinstance(channel, Channel):
        channel += update
