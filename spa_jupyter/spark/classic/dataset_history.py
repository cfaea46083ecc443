"""Which actions have computed each dataset, and which have read its cache.

This runs at every action, armed or not, so it asks the JVM nothing.
"""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from spa_jupyter.spark.classic.dataset_origins import Line, Origin, ancestors

MOST_ACTIONS = 20

_PEEKS = frozenset(("take", "first", "head", "tail", "show", "isEmpty", "lookup", "runJob"))
_RUN_WHEN_DEFINED = frozenset(("sortBy", "sortByKey", "zipWithIndex"))
_NOT_FUSED = frozenset(("union", "__add__", "coalesce", "zip", "cartesian"))
SHUFFLES = frozenset(
    [
        "reduceByKey",
        "foldByKey",
        "aggregateByKey",
        "combineByKey",
        "groupByKey",
        "groupBy",
        "partitionBy",
        "distinct",
        "sortBy",
        "sortByKey",
        "repartition",
        "repartitionAndSortWithinPartitions",
        "join",
        "leftOuterJoin",
        "cogroup",
        "rightOuterJoin",
        "fullOuterJoin",
        "groupWith",
        "intersection",
        "subtract",
        "subtractByKey",
    ]
)


@dataclass(frozen=True, eq=False)
class Action:
    name: str
    at: Line


@dataclass(eq=False)
class Cache:
    java: Any
    """None once it has been unpersisted."""
    at: Line
    reads: int = 0
    """The first one fills it."""
    bypassed_by: tuple[str, Line] | None = None
    unpersisted: Line | None = None


@dataclass(eq=False)
class Past:
    computed_by: tuple[Action, ...] = ()
    """The latest that computed all of it, with no cache."""
    cache: Cache | None = None
    first_cached: float = 0
    second_level: tuple[str, str, Line] | None = None
    """The level that it had, the one that was asked for, and where."""
    shuffled: bool = False
    """Whether Spark has the shuffle files that it reads."""
    handed_over: bool = False

    @property
    def is_cached(self) -> bool:
        return self.cache is not None and self.cache.unpersisted is None


@dataclass(eq=False)
class Period:
    """What one run did."""

    actions: set[Action] = field(default_factory=set)
    computed: dict[Origin, None] = field(default_factory=dict)
    recached: dict[Origin, None] = field(default_factory=dict)
    """Those whose cache it set, dropped or went round."""

    @property
    def may_hold_mistakes(self) -> bool:
        return bool(self.recached) or len(self.actions) > 1


class History:
    def __init__(self) -> None:
        self._pasts: WeakKeyDictionary[Origin, Past] = WeakKeyDictionary()
        self._periods: dict[Period, int] = {}

    def of(self, origin: Origin) -> Past:
        return self._pasts.get(origin) or self._pasts.setdefault(origin, Past())

    @contextmanager
    def period(self) -> Iterator[Period]:
        """It hears of this thread's caching, and of the actions that it is passed with."""
        period = Period()
        self._periods[period] = threading.get_ident()
        try:
            yield period
        finally:
            del self._periods[period]

    def acted(self, origin: Origin, action: str, at: Line, period: Period | None = None) -> None:
        if action in _RUN_WHEN_DEFINED or action == "zip":
            return
        done, period = Action(action, at), period or Period()
        period.actions.add(done)
        visits: Counter[Origin] = Counter()
        waiting: list[tuple[Origin | None, Origin, bool]] = [(None, origin, action not in _PEEKS)]
        while waiting:
            child, each, whole = waiting.pop()
            past = self.of(each)
            if past.cache and past.is_cached:
                if child and self.bypasses(child, each):
                    past.cache.bypassed_by = child.operation, child.defined
                    period.recached[each] = None
                    continue
                filled = past.cache.reads > 0
                past.cache.reads += 2 if child and child.operation in _RUN_WHEN_DEFINED else 1
                if filled:
                    continue
            elif whole and not visits[each] and not each.checkpointed:
                past.computed_by = (*past.computed_by[1 - MOST_ACTIONS :], done)
                period.computed[each] = None
            # Twice is enough to see that a self-join reuses the cache behind it.
            if visits[each] == 2 or past.shuffled:
                continue
            visits[each] += 1
            past.shuffled = each.java is None and (each.checkpointed or each.operation in SHUFFLES)
            waiting += [(each, p, whole and each.operation != "limit") for p in each.parents]

    def bypasses(self, child: Origin, parent: Origin) -> bool:
        """PySpark joined the two into one function before the parent was cached."""
        fused = parent.fuses and child.java is None and child.operation not in _NOT_FUSED
        return fused and child.time < self.of(parent).first_cached

    def persisted(self, origin: Origin, java: Any, level: str, had: str | None, at: Line) -> None:
        past = self.of(origin)
        if had is None:
            past.cache, past.second_level, past.computed_by = Cache(java, at), None, ()
            past.first_cached = past.first_cached or time.time()
        elif had != level:
            past.second_level = had, level, at
            self._recached(origin)

    def unpersisted(self, origin: Origin, at: Line) -> None:
        past = self.of(origin)
        if past.cache and past.is_cached:
            past.cache.java, past.cache.unpersisted = None, at
            self._recached(origin)

    def handed_over(self, origin: Origin) -> None:
        for each in ancestors(origin):
            self.of(each).handed_over = True

    def _recached(self, origin: Origin) -> None:
        for period, thread in list(self._periods.items()):
            if thread == threading.get_ident():
                period.recached[origin] = None


HISTORY = History()
