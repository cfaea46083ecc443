"""`metrics.QueryMetrics` on Spark Connect, which sends each operator's name and metrics."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from spa_jupyter.model.row_counts import SourceColumns
from spa_jupyter.spark.call_sites import CallSite, Step, steps_to
from spa_jupyter.spark.connect.plan.nodes import Relation
from spa_jupyter.spark.connect.plan.requests import Request
from spa_jupyter.spark.metrics import (
    JOINS_ON_KEYS,
    CrossedUnion,
    JoinOnKeys,
    PhysicalNode,
    crossed_columns,
)

_REREADING = ("Exchange", "CartesianProduct", "BroadcastNestedLoopJoin")
"""The client is not told which exchanges sort, or which joins are inner."""
_JOIN = re.compile(JOINS_ON_KEYS.pattern + r"\S* (\[.*\]), (Inner|Cross|\w+Outer|Left\w+|Exist\w+)")
_COLUMN = re.compile(r"([^\[(,#]+)#\d+")


class ConnectMetrics:
    def __init__(self, operators: Sequence[Any], request: Request, last: Step | None) -> None:
        """`operators` are PySpark's `PlanMetrics`, each before its children."""
        self._request, self._last = request, last
        self.nodes: list[PhysicalNode] = []
        self._joins: list[int] = []
        """In the order of `explain`."""
        children = defaultdict(list)
        for each in operators[1:]:
            children[each.parent_plan_id].append(each)
        if operators:
            self._add(operators[0], children)

    def _add(self, operator: Any, children: dict[int, list[Any]]) -> int:
        name, place = re.split(r"\W", operator.name)[0], len(self._joins)
        below = [self._add(each, children) for each in children.pop(operator.plan_id, ())]
        figures = {each.name: each.value for each in operator.metrics}
        rows = figures.get("numOutputRows")
        stored = rows if name == "BroadcastExchange" else figures.get("shuffleRecordsWritten")
        stored = stored if name.endswith("Exchange") else None
        self.nodes.append(PhysicalNode(name, below, rows, stored, name in _REREADING))
        if JOINS_ON_KEYS.fullmatch(name):
            self._joins.insert(place, len(self.nodes) - 1)
        return len(self.nodes) - 1

    @cached_property
    def _planned_joins(self) -> list[tuple[str, str]]:
        """The keys and type of each, as planned before any stage had run."""
        return _JOIN.findall(self._request.query.physical_plan())

    def join(self, number: int) -> JoinOnKeys | None:
        planned = self._planned_joins
        if len(planned) != len(self._joins):
            # Adaptive execution took some out, or the plan holds a subquery's too.
            inner = {kind for _, kind in planned} == {"Inner"}
            return JoinOnKeys("Inner", "", None) if inner else None
        keys, kind = planned[self._joins.index(number)]
        names = sorted({name.strip() for name in _COLUMN.findall(keys)})
        return JoinOnKeys(kind, ", ".join(names), self._site_of_join(names))

    def _site_of_join(self, keys: list[str]) -> CallSite | None:
        calls = [step for step in steps_to(self._last) if step.name in ("join", "sql")]
        naming = [step for step in calls if all(key in _words_of(step) for key in keys)]
        found = calls if len(calls) == 1 else naming
        return found[0].site if len(found) == 1 else None

    def crossed_unions(self) -> list[CrossedUnion]:
        found = []
        for relation in self._relations("set_op"):
            body = relation.body
            if body.set_op_type == body.SET_OP_TYPE_UNION and not body.by_name:
                first, other = (side.frame.columns for side in relation.inputs)
                if crossed_columns(first, other):
                    steps = (e for e in steps_to(self._last) if e.plan._plan_id == relation.id)
                    found.append(CrossedUnion(first, other, next((e.site for e in steps), None)))
        return found

    def sources(self) -> list[SourceColumns]:
        found = {}
        for relation in self._relations("read"):
            table, files = relation.body.named_table, relation.body.data_source
            if name := table.unparsed_identifier or next(iter(files.paths), None):
                found[name] = SourceColumns(name, tuple(relation.frame.dtypes))
        return list(found.values())

    def _relations(self, kind: str) -> list[Relation]:
        relations = (node.relation for node in self._request.nodes)
        return list({each.id: each for each in relations if each.kind == kind}.values())


def _words_of(step: Step) -> str:
    return " ".join([*step.texts, *(text for call in step.column_calls() for text in call[3])])
