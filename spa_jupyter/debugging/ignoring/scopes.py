"""Decides in which of an action's functions records are dropped, and under which limit."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from spa_jupyter.spark.graph import Graph

RUN = 0
"""The scope of all that no `ignore_exceptions` covers."""


@dataclass(frozen=True)
class Limit:
    scope: int
    threshold: float
    functions: frozenset[str]
    keep_rows: bool
    """Whether a row on which a UDF fails stays, with a null."""


class Scopes:
    """Every `spa.ignore_exceptions` so far."""

    def __init__(self) -> None:
        self._thresholds: dict[int, float] = {}
        self._keeping_rows: set[int] = set()
        self._marks: WeakKeyDictionary[Any, dict[int, int]] = WeakKeyDictionary()

    def __bool__(self) -> bool:
        return bool(self._thresholds)

    def new(self, threshold: float, keep_rows: bool) -> int:
        scope = len(self._thresholds) + 1
        self._thresholds[scope] = threshold
        if keep_rows:
            self._keeping_rows.add(scope)
        return scope

    def mark(self, context: Any, rdds: list[int], scope: int) -> None:
        self._marks.setdefault(context, {}).update(dict.fromkeys(rdds, scope))

    def limits(
        self,
        context: Any,
        graph: Graph,
        roots: list[int],
        run_threshold: float | None,
        keep_rows: bool,
    ) -> list[Limit]:
        """`run_threshold` is None if the run itself ignores nothing."""
        thresholds = {**self._thresholds, RUN: -1.0 if run_threshold is None else run_threshold}
        functions: dict[int, set[str]] = defaultdict(set)
        for function, scopes in self._reaching(context, graph, roots).items():
            # One computation can serve both a guarded and an unguarded reader: the strictest wins.
            functions[min(scopes, key=thresholds.__getitem__)].add(function)
        keeping = self._keeping_rows | ({RUN} if keep_rows else set())
        return [
            Limit(scope, thresholds[scope], frozenset(found), scope in keeping)
            for scope, found in functions.items()
            if thresholds[scope] >= 0
        ]

    def _reaching(self, context: Any, graph: Graph, roots: list[int]) -> dict[str, set[int]]:
        marks = self._marks.get(context, {})
        reaching: dict[str, set[int]] = defaultdict(set)
        waiting, seen = [(root, RUN) for root in roots], set()
        while waiting:
            number, scope = waiting.pop()
            vertex = graph.vertices[number]
            scope = scope if vertex.rdd is None else marks.get(vertex.rdd, scope)
            if (number, scope) in seen:
                continue
            seen.add((number, scope))
            for function in vertex.functions:
                reaching[function].add(int(function.partition("@")[2] or scope))
            waiting += [(parent, scope) for parent, _ in vertex.edges]
        return reaching
