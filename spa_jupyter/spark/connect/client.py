"""Connect's client, and the tasks' reports that come back with its results.

Its modules need grpc, so they are imported only once the user has a Connect session.
"""

import pickle
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from typing import Any, TypeAlias

from spa_jupyter.model.errors import Refused
from spa_jupyter.spark.report_channel import deliver, plain_data_in

Message: TypeAlias = Any
"""Any of protobuf's, whose fields depend on its kind."""

_ACCUMULATORS = "__python_accumulator__"
_SECONDS_FOR_OTHER_QUERIES = 10.0

_open_requests: dict[threading.Event, tuple[Any, threading.Thread]] = {}


def part(module: str, name: str) -> Any:
    return getattr(import_module(f"pyspark.sql.connect.{module}"), name)


def with_reports(client: Any, responses: Iterator[Any]) -> Iterator[Any]:
    """The server sends its workers' accumulators as a metric, which the client passes over."""
    ended = threading.Event()
    _open_requests[ended] = client, threading.current_thread()
    try:
        for response in responses:
            if getattr(response, "name", None) == _ACCUMULATORS:
                for metric in response.metrics:
                    with suppress(pickle.UnpicklingError):  # a profiler's
                        deliver(*plain_data_in(metric.binary))
            yield response
    finally:
        del _open_requests[ended]
        ended.set()


def await_reports(client: Any) -> None:
    """A session has one accumulator, whose updates go to whichever query ends first."""
    until = time.monotonic() + _SECONDS_FOR_OTHER_QUERIES
    for ended, (owner, thread) in _open_requests.copy().items():
        is_other = owner is client and thread is not threading.current_thread()
        if is_other and not ended.wait(until - time.monotonic()):
            raise Refused(
                "Another thread's query in this session may have received this action's counts, so "
                "Spa withholds the result. Ignore records while the session runs nothing else.",
                slug="counts-lost",
            )
