"""The figures of each operator that a Connect server sends after a query."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from spa_jupyter.spark.session import session_behind

# `executionInfo` is public, but `count`, `show` and others set it on a DataFrame of their own.
_DECODER = "_build_metrics"


class Operator(NamedTuple):
    name: str
    is_source: bool
    figures: dict[str, float]
    """By Spark's name, such as "numOutputRows". Times are in seconds."""


class _Here(threading.local):
    heard: list[Operator] | None = None


_here = _Here()
_lock = threading.Lock()
_listening: list[Any] = []


@contextmanager
def operators_of(dataset: Any) -> Iterator[list[Operator]]:
    """Fills with those of this thread's queries. `dataset` is a DataFrame or a writer."""
    client = session_behind(dataset).client
    with _lock:
        _listening.append(client)
        vars(client)[_DECODER] = lambda metrics: _overhear(client, metrics)
    heard: list[Operator] = []
    _here.heard = heard
    try:
        yield heard
    finally:
        _here.heard = None
        with _lock:
            _listening.remove(client)
            if client not in _listening:
                del vars(client)[_DECODER]


def _overhear(client: Any, metrics: Any) -> Iterator[Any]:
    plans = list(getattr(type(client), _DECODER)(client, metrics))
    if _here.heard is not None:
        parents = {plan.parent_plan_id for plan in plans if plan.parent_plan_id != plan.plan_id}
        _here.heard += [
            Operator(plan.name, plan.plan_id not in parents, dict(map(_figure, plan.metrics)))
            for plan in plans
        ]
    return iter(plans)


def _figure(metric: Any) -> tuple[str, float]:
    per_second = {"timing": 1e3, "nsTiming": 1e9}.get(metric.metric_type, 1)
    return metric.name, max(metric.value, 0) / per_second
