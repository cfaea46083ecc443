"""Connect's client, and what comes back with its results: tasks' reports and operators' figures.

Its modules need grpc, so they are imported only once the user has a Connect session.
"""

import pickle
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any, NamedTuple, TypeAlias

from spa_jupyter.model.errors import Refused
from spa_jupyter.spark.monkeypatches import Monkeypatches
from spa_jupyter.spark.report_channel import deliver, plain_data_in
from spa_jupyter.spark.session import session_behind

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


class Operator(NamedTuple):
    name: str
    is_source: bool
    figures: dict[str, float]
    """By Spark's name, such as "numOutputRows". Times are in seconds."""


class _Here(threading.local):
    heard: list[Operator] | None = None


_here = _Here()
_patches = Monkeypatches()


@contextmanager
def operators_of(dataset: Any) -> Iterator[list[Operator]]:
    """Fills with those of this thread's queries. `dataset` is a DataFrame or a writer."""
    if not _patches:
        # `executionInfo` is public, but `count`, `show` and others set it on a new DataFrame.
        _patches.wrap(type(session_behind(dataset).client), "_build_metrics", _overheard)
    heard: list[Operator] = []
    _here.heard = heard
    try:
        yield heard
    finally:
        _here.heard = None


def _overheard(stock: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def decode(client: Any, metrics: Any) -> Any:
        if _here.heard is None:
            return stock(client, metrics)
        plans = list(stock(client, metrics))
        parents = {plan.parent_plan_id for plan in plans if plan.parent_plan_id != plan.plan_id}
        _here.heard += [
            Operator(plan.name, plan.plan_id not in parents, dict(map(_figure, plan.metrics)))
            for plan in plans
        ]
        return iter(plans)

    return decode


def _figure(metric: Any) -> tuple[str, float]:
    per_second = {"timing": 1e3, "nsTiming": 1e9}.get(metric.metric_type, 1)
    return metric.name, max(metric.value, 0) / per_second
