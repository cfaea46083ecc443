"""`metrics.QueryMetrics` on classic Spark. See `Metrics.java`."""

import json
from functools import cached_property
from typing import Any, Self

from spa_jupyter.model.row_counts import SourceColumns
from spa_jupyter.spark.call_sites import Step, steps_to
from spa_jupyter.spark.classic.bridge import shared_instance
from spa_jupyter.spark.classic.job_graph import JobGraph
from spa_jupyter.spark.files import as_typed
from spa_jupyter.spark.metrics import CrossedUnion, JoinOnKeys, PhysicalNode, crossed_columns

_JOINING = ("join", "filter", "where", "sql")
_UNITING = ("union", "unionAll", "sql")


class ClassicMetrics:
    def __init__(self, job: JobGraph, described: str, last: Step | None) -> None:
        self._job, self._last = job, last
        nodes, self._may_unite = json.loads(described)
        self.nodes = [PhysicalNode(*each) for each in nodes]

    @classmethod
    def of(cls, job: JobGraph, last: Step | None) -> Self | None:
        """None if the job ran no query."""
        described = shared_instance(job.context, "Metrics").read(job.java)
        return cls(job, described, last) if described else None

    @cached_property
    def _java(self) -> Any:
        return shared_instance(self._job.context, "Metrics").of(self._job.java)

    def _calls(self, names: tuple[str, ...]) -> list[Step]:
        return [step for step in steps_to(self._last) if step.name in names and step.plan]

    def join(self, number: int) -> JoinOnKeys:
        sites = (step.site for step in self._calls(_JOINING) if self._java.joins(step.plan, number))
        keys = self.nodes[number].columns
        return JoinOnKeys(self._java.joinType(number), keys, next(sites, None))

    def crossed_unions(self) -> list[CrossedUnion]:
        if not (self._may_unite and (crossed := self._crossed(None))):
            return []
        found: dict[object, CrossedUnion] = {}
        for step in self._calls(_UNITING):
            for sides in self._crossed(step.plan):
                found.setdefault(sides, CrossedUnion(*sides, step.site))
        return [found.get(sides) or CrossedUnion(*sides, None) for sides in crossed]

    def _crossed(self, dataset: Any) -> list[tuple[tuple[str, ...], tuple[str, ...]]]:
        unions = json.loads(self._java.unions(dataset))
        pairs = ((tuple(first), tuple(other)) for first, *others in unions for other in others)
        return [pair for pair in dict.fromkeys(pairs) if crossed_columns(*pair)]

    def sources(self) -> list[SourceColumns]:
        return [
            SourceColumns(as_typed(name), tuple(map(tuple, columns)))
            for name, columns in json.loads(self._java.sources()).items()
        ]
