"""The figures of each operator that a Connect server sends after a query."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from spa_jupyter.spark.monkeypatches import Monkeypatches
from spa_jupyter.spark.session import session_behind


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
