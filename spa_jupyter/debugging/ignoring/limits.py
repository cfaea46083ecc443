"""Decides which limit each function of an action is under, and checks its drops against that."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

from spa_jupyter.debugging.failures.captured import JobContext
from spa_jupyter.debugging.failures.groups import Groups
from spa_jupyter.debugging.ignoring.counts import Counts
from spa_jupyter.debugging.ignoring.ignored_records import gather
from spa_jupyter.executor.wire import WireGroup
from spa_jupyter.model.errors import IgnoreLimitExceeded
from spa_jupyter.model.failures import GroupKind
from spa_jupyter.model.ignoring import Loss
from spa_jupyter.model.options import NO_LIMIT
from spa_jupyter.model.quantities import counted
from spa_jupyter.model.source import where
from spa_jupyter.spark.backend import Job
from spa_jupyter.spark.calls import Call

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

    def limits(self, job: Job, run_threshold: float | None, keep_rows: bool) -> list[Limit]:
        """`run_threshold` is None if the run itself ignores nothing."""
        thresholds = {**self._thresholds, RUN: -1.0 if run_threshold is None else run_threshold}
        functions: dict[int, set[str]] = defaultdict(set)
        for function, scopes in self._reaching(job).items():
            # One computation can serve both a guarded and an unguarded reader: the strictest wins.
            functions[min(scopes, key=thresholds.__getitem__)].add(function)
        keeping = self._keeping_rows | ({RUN} if keep_rows else set())
        return [
            Limit(scope, thresholds[scope], frozenset(found), scope in keeping)
            for scope, found in functions.items()
            if thresholds[scope] >= 0
        ]

    def _reaching(self, job: Job) -> dict[str, set[int]]:
        marks = self._marks.get(job.context, {})
        reaching: dict[str, set[int]] = defaultdict(set)
        waiting, seen = [(root, RUN) for root in job.roots], set()
        while waiting:
            number, scope = waiting.pop()
            vertex = job.graph.vertices[number]
            scope = scope if vertex.rdd is None else marks.get(vertex.rdd, scope)
            if (number, scope) in seen:
                continue
            seen.add((number, scope))
            for function in (*vertex.functions, *vertex.row_drops):
                reaching[function].add(int(function.partition("@")[2] or scope))
            waiting += [(parent, scope) for parent, _ in vertex.edges]
        return reaching


def loss_under(limit: Limit, counts: Counts, call: Call, job_context: JobContext) -> Loss | None:
    entries = [each for each in counts.entries.values() if each.count_in(limit.functions)]
    if not entries:
        return None
    causes = Groups()
    for entry in entries:
        gather(causes, entry, job_context, GroupKind.IGNORED)
    commonest = causes.ranked()[0].summary()
    named = commonest.where or commonest.expression
    place = f" in {named}" if named else ""
    records = counted(commonest.count, "record")

    def loss(count: int, total: int, stage: str | None = None) -> Loss:
        cause = f"{commonest.error_type}{place} ({records})"
        at = where(call.file, call.line)
        batch = job_context.batch.id if job_context.batch else None
        return Loss(call.name, at, count, total, limit.threshold, counts.exact, stage, cause, batch)

    graph, within = job_context.job.graph, None
    if limit.scope != RUN:
        holders = graph.holding(limit.functions)
        reached = holders | graph.upstream(holders)
        within = {place for place, found in graph.guarded.items() if reached.intersection(found)}
    count = sum(entry.count_in(limit.functions) for entry in entries)
    whole = loss(count, sum(counts.inputs(within).values()))
    if limit.threshold >= NO_LIMIT:
        return whole
    stages = counts.later_stages(limit.functions)
    later = [loss(dropped, read, _stage(sample)) for dropped, read, sample in stages]
    if whole.over:
        return replace(whole, worst_stage=max((each.percent for each in later), default=0.0))
    return max((each for each in later if each.over), key=lambda e: e.percent, default=whole)


def raise_if_over(losses: list[Loss], written: bool) -> None:
    if error := limit_error(losses, written):
        raise error


def limit_error(losses: list[Loss], written: bool = False) -> IgnoreLimitExceeded | None:
    if (loss := next((each for each in losses if each.over), None)) is None:
        return None
    enough = min(100, math.ceil(max(loss.percent, loss.worst_stage)))
    lines = [
        f"{loss.figures} failed ({loss.share}), over the limit of {loss.threshold:g}%.",
        f"Most common: {loss.commonest}.",
        f"Fix the function, or raise the limit: --ignore {enough}, or threshold={enough}.",
    ]
    if written:
        lines.append("The output was written: fewer had failed when they were first counted.")
    return IgnoreLimitExceeded("\n".join(lines))


def _stage(sample: WireGroup) -> str:
    site = sample["outline"]["site"]
    if site is None:
        return "a later step"
    if site["defined_at"]:
        return f"the stage of {site['transformation']} at {where(*site['defined_at'])}"
    return f"{site['transformation']}({site['function_name']})"
