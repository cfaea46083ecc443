"""Puts guards into the function of an RDD stage."""

import hashlib
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby, islice
from typing import Any

from .pipeline import Step, function_name, take_apart, watch_of
from .segment import Segment
from .task import Task
from .window import Counted, PickledInput
from .wire import WireSite

_MERGES = ("._mergeCombiners", ".groupByKey")


def guard_stage(task: Task, function: str, source: str, command: tuple[Any, ...]) -> Any:
    stage, profiler, deserializer, serializer = command
    steps = take_apart(stage)
    orders = task.orders
    task.functions.append(function)
    task.source = source
    task.has_user_code = any(step.from_user for step in steps)
    if function == orders.probe:
        steps = _probed(steps, task)
    pickled = None
    if steps and steps[0].per_record:
        pickled = PickledInput.of(deserializer, orders.window // 2)
    sites = _sites(steps, function, source)
    if orders.hits:
        steps = [_watching(task, step, site) for step, site in zip(steps, sites, strict=True)]
    runs = _runs(steps, sites)

    def guarded(split: int, records: Iterable[Any]) -> Iterable[Any]:
        task.partition = split  # under a union, not the task's own partition id
        raw = iter(records) if function in orders.draining else ()
        output = _chain_up(task, runs, split, raw or records, pickled)
        if function == orders.probe:
            return _probe(task, output)
        return chain(output, _exhausting(raw)) if raw else output

    return guarded, profiler, pickled.deserializer if pickled else deserializer, serializer


def _watching(task: Task, step: Step, site: WireSite) -> Step:
    watch = watch_of(step.function)
    return replace(step, function=task.hits.watcher(watch, site)) if watch else step


Run = tuple[list[Step], list[WireSite]]


def _runs(steps: list[Step], sites: list[WireSite]) -> list[Run]:
    """Per-record steps in runs, and each other step alone.

    Spark's own steps at the head of a run, such as a join's, form a run of their own: the user's
    record is what comes out of them.
    """
    labels, label, in_user_code = [], 0, False
    for position, step in enumerate(steps):
        after_partition_step = position > 0 and not steps[position - 1].per_record
        if not step.per_record or after_partition_step or (step.from_user and not in_user_code):
            label += 1
            in_user_code = step.per_record and step.from_user
        labels.append(label)
    runs = []
    for _, group in groupby(range(len(steps)), labels.__getitem__):
        positions = list(group)
        for position in positions:
            sites[position]["first_step"] = positions[0]
        runs.append(([steps[p] for p in positions], [sites[p] for p in positions]))
    return runs


def _sites(steps: list[Step], function: str, source: str) -> list[WireSite]:
    sites = []
    lineage = hashlib.sha256()
    for position, step in enumerate(steps):
        code = getattr(step.function, "__code__", None)
        name = function_name(step.function)
        lineage.update(repr((name, code and (code.co_filename, code.co_firstlineno))).encode())
        site = WireSite(
            function=function,
            # The same in every action that runs this transformation, so its drops count once.
            place=f"{source}/{step.serial or lineage.hexdigest()[:12]}",
            first_step=position,
            step=position,
            transformation=step.name,
            function_name=name,
            defined_at=step.defined_at,
            from_user=step.from_user,
            keywords=(),
        )
        sites.append(site)
    return sites


def _chain_up(
    task: Task, runs: list[Run], split: int, records: Iterable[Any], pickled: PickledInput | None
) -> Iterable[Any]:
    # After a shuffle the stage's records are the merged ones, not the parts that each map sent.
    merges = bool(runs) and runs[0][0][0].closure.endswith(_MERGES)
    reached_user_code = False
    for number, (steps, sites) in enumerate(runs):
        first = steps[0]
        counts = not reached_user_code and not (merges and number == 0)
        if first.per_record:
            segment = Segment(task, steps, sites, records, None if number else pickled)
            records, count = segment.output(), segment.window.count
            reached_user_code = reached_user_code or first.from_user
        elif type(records) is range:
            count = records.__len__
            records = first.function(split, records)
        else:
            # Only Spark's own input: a user's function must get the very object it would unarmed.
            counts = counts and (number == 0 or not first.from_user)
            if counts:
                counted = Counted(records)
                records, count = counted.records, counted.count
            records = first.function(split, records)
        if counts:
            task.counters.append(count)
    return records


def _probed(steps: list[Step], task: Task) -> list[Step]:
    """The steps that Spa's own job needs: none that only finishes the user's action."""
    if task.orders.wanted:
        return steps[: task.orders.wanted[1]]
    last = max((position for position, step in enumerate(steps) if step.per_record), default=-1)
    return steps[: last + 1]


def _probe(task: Task, records: Iterable[Any]) -> Iterable[Any]:
    wanted = task.orders.wanted
    if wanted is None:
        deque(records, maxlen=0)
    elif wanted[2] is None:
        task.fetched = (sum(1 for _ in records), [])
    else:
        from .packing import UNLIMITED, Packer

        half = task.orders.window // 2
        start = max(0, wanted[2] - half)
        packer = Packer(task.orders.window, UNLIMITED)
        window = islice(records, start, wanted[2] + half + 1)
        task.fetched = (start, [packer.record(record) for record in window])
    return ()


def _exhausting(records: Iterable[Any]) -> Iterator[Any]:
    deque(records, maxlen=0)
    yield from ()
