"""`RowDrops` on classic Spark: steps in the plan drop rows, and report as their tasks end."""

import datetime
import json
import pickle
from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from typing import Any
from weakref import WeakSet

from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql.types import DataType, StructType, TimestampNTZType

from spa_jupyter.executor.capture.packing import UNLIMITED
from spa_jupyter.executor.wire import TaskConfig
from spa_jupyter.model.errors import Refused
from spa_jupyter.spark.calls import Submission
from spa_jupyter.spark.classic.bridge import shared_instance
from spa_jupyter.spark.classic.job_graph import JobGraph
from spa_jupyter.spark.classic.plan.row_filters import columns_read, with_rewritten_plans
from spa_jupyter.spark.expression_sites import Clue
from spa_jupyter.spark.jvm_values import row_from_internal, schema_from_json, unpickled
from spa_jupyter.spark.rejected_rows import (
    ERROR_COLUMNS,
    LINE_COLUMN,
    Dropped,
    DropRules,
    RejectedRow,
    StepCount,
)
from spa_jupyter.spark.rejects_frame import type_of

_FIRST_BATCH, _LARGEST_BATCH = 1, 4096
_HOLDING: WeakSet[Any] = WeakSet()
"""The contexts that have stand-ins for caches. No other action need ask the JVM."""


def with_steps(
    context: Any,
    holder: Any,
    rules: DropRules,
    scope: int | None = None,
    columns: str | None = None,
    counts: bool = False,
) -> Any:
    """A Dataset or writer like this one, or None if nothing in it can fail.

    Its steps drop the skipped rows, and others only for an action that has been allowed to.
    """
    skipped = pickle.dumps([_internal_values(each) for each in rules.skipped], protocol=3)
    flags = rules.ignores, rules.keep_rows, rules.reads_unused
    caches = rules.bypasses_caches, rules.holds_caches
    suffix = "" if scope is None else f"@{scope}"
    return _java(context).rewritten(holder, columns, counts, suffix, *flags, *caches, skipped)


def past_failures(dataframe: DataFrame, action: str, keep_rows: bool) -> DataFrame:
    session = dataframe.sparkSession
    context, rules = session.sparkContext, DropRules(True, keep_rows, reads_unused=False)
    if (java := with_steps(context, dataframe._jdf, rules)) is None:
        return dataframe
    job = JobGraph.of(context, java)
    steps = [each for each in job.graph.guarded if each.startswith("jvm-")]
    _java(context).allow(job.java, action, steps, False)
    return DataFrame(java, session)


def _internal_values(record: Row | str) -> dict[str, list[object]]:
    """By name, all that each may be in the JVM. Nothing says which kind a timestamp was of."""
    if isinstance(record, str):
        return {LINE_COLUMN: [record]}
    found: dict[str, list[object]] = {}
    for name, value in zip(record.__fields__, record, strict=True):
        kinds: list[DataType] = [type_of(value)]
        kinds += [TimestampNTZType()] * isinstance(value, datetime.datetime)
        for kind in kinds:
            if _is_plain(internal := kind.toInternal(value)):
                found.setdefault(name, []).append(_as_tuples(internal))
    return found


def _is_plain(value: object) -> bool:
    if isinstance(value, (list, tuple)):
        return all(map(_is_plain, value))
    return type(value).__module__ in ("builtins", "decimal") and not isinstance(value, dict)


def _as_tuples(value: object) -> object:
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(map(_as_tuples, value))
    return value


def _java(context: Any) -> Any:
    return shared_instance(context, "RowDrops")


class ClassicRowDrops:
    def __init__(self, job: JobGraph, on_own_query: Callable[[Submission], Submission]) -> None:
        self._job, self._on_own_query = job, on_own_query
        self._rejected: dict[tuple[str, int], ClassicRejected] = {}
        self._is_allowed = False

    def may_fail(self) -> bool:
        return self._job.reads_dataframe and bool(_java(self._job.context).mayFail(self._job.root))

    def rewrite(self, submission: Submission, rules: DropRules) -> Submission:
        context, counts = self._job.context, submission.method == "count"
        columns = columns_read(context, submission)
        rewritten = partial(with_steps, context, rules=rules, columns=columns, counts=counts)
        return self._on_own_query(with_rewritten_plans(self._job, submission, rewritten))

    def as_written(self) -> Any:
        """The job's Dataset, with filters in place of any steps that only skip rows."""
        job = self._job
        has_steps = any(vertex.row_drops for vertex in job.graph.vertices)
        return _java(job.context).asWritten(job.root) if has_steps else job.root

    def reads_held_cache(self, rules: DropRules) -> bool:
        context = self._job.context
        if not (rules.holds_caches and context in _HOLDING):
            return False
        return bool(_java(context).readsHeldCache(self._job.root, rules.keep_rows))

    def held_caches(self) -> Callable[[], None] | None:
        context = self._job.context

        def release() -> None:
            _HOLDING.discard(context)
            if context._jsc:
                _java(context).releaseCaches()

        if not _java(context).holdsCaches():
            return None
        _HOLDING.add(context)
        return release

    def allow(self, config: TaskConfig) -> None:
        """It holds for the job's later scans too."""
        if steps := sorted(each for each in config.dropping if each.startswith("jvm-")):
            job, self._is_allowed = self._job, True
            _java(job.context).allow(job.java, job.tag, steps, config.rejects == UNLIMITED)

    def counts(self) -> list[StepCount]:
        job = self._job
        steps = json.loads(_java(job.context).counts(job.java, job.tag)) if self._is_allowed else []
        if any(step["lost"] for step in steps):
            raise Refused(
                "Spa lost count of the ignored rows, so it withholds the result.",
                slug="counts-lost",
            )
        first = _first_steps({step["id"]: step for step in steps})
        return [
            StepCount(
                step["id"],
                partition,
                step["data"],
                read,
                tuple(self._dropped(step, *figures) for figures in dropped),
                step["id"] in first,
            )
            for step in steps
            for partition, read, dropped in step["tasks"]
        ]

    def next_batch(self) -> None:
        if self._is_allowed:
            _java(self._job.context).restart(self._job.java, self._job.tag)
        self._rejected = {}

    def _dropped(self, step: dict[str, Any], part: int, count: int, kept: int) -> Dropped:
        job, key = self._job, (step["id"], part)
        sql, identity, is_line, context, function = step["parts"][str(part)]
        if key not in self._rejected:
            java = _java(job.context).rejects(job.java, job.tag, *key)
            self._rejected[key] = ClassicRejected(java, sql, identity, is_line)
        clue = None if is_line else Clue.of(context, sql, function)
        return Dropped(self._rejected[key], count, kept, clue)


def _first_steps(steps: dict[str, dict[str, Any]]) -> set[str]:
    """Those whose input is the action's. After a join, only one side may have met a step."""
    reads = {id: sum(task[1] for task in step["tasks"]) for id, step in steps.items()}
    below = {id: [each for each in step["below"] if each in steps] for id, step in steps.items()}

    @cache
    def firsts(id: str) -> set[str]:
        lower = set[str]().union(*map(firsts, below[id]))
        is_counted = steps[id]["is_covered"] or sum(map(reads.__getitem__, lower)) >= reads[id]
        return lower if lower and is_counted else {id}

    inner = {each for found in below.values() for each in found}
    for id in sorted(steps, key=lambda id: int(id[4:].partition("@")[0])):  # to keep the stack low
        firsts(id)
    return set[str]().union(*map(firsts, steps.keys() - inner))


class ClassicRejected:
    def __init__(self, java: Any, expression: str, identity: str, is_line: bool) -> None:
        self.expression, self.identity = expression, identity
        self._java, self._is_line = java, is_line

    @cached_property
    def _schema(self) -> StructType:
        return schema_from_json(self._java.schema())

    def rows(self, partition: int) -> Iterator[RejectedRow]:
        start, most = 0, _FIRST_BATCH
        while True:
            batch = unpickled(self._java.pickled(partition, start, most))
            for index, error_class, message, values in batch:
                yield RejectedRow(index, self._record(values), error_class, message)
            if len(batch) < most:
                return
            start, most = start + most, min(max(1000, most * 4), _LARGEST_BATCH)

    def _record(self, values: Any) -> Row | str:
        if self._is_line:
            return str(values[-1])
        return row_from_internal(self._schema.fields, values)

    def kept(self, partitions: list[int]) -> DataFrame:
        return self._frame(self._java.kept(partitions)).toDF(*self._schema.names, *ERROR_COLUMNS)

    def query(self) -> DataFrame:
        return self._frame(self._java.query())

    def _frame(self, java: Any) -> DataFrame:
        return DataFrame(java, SparkSession.builder.getOrCreate())
