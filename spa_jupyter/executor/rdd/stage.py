"""Puts guards into the function of an RDD stage."""

import hashlib
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from ..task import Task
from ..wire import TaskConfig, WireSite
from .chaining import Chain, runs_of
from .late_faults import SORTS, place_of_sort, with_checks
from .partition_steps import MERGES_PARTIALS, can_isolate, partition_function_name
from .pipeline import Step, function_name, take_apart, watch_of
from .shortcuts import quicker_reader
from .window import PickledInput


def guard_stage(task: Task, function: str, source: str, command: tuple[Any, ...]) -> Any:
    stage, profiler, deserializer, serializer = command
    steps = take_apart(stage)
    config = task.config
    task.functions.append(function)
    task.source = source
    task.has_user_code = any(step.from_user for step in steps)
    sites = _sites(steps, function, source)
    # Spark's retry runs the records again anyway, which spares the whole action doing so.
    isolates = (config.isolating or task.is_retry) and function in config.dropping
    if isolates:
        steps, sites = with_checks(steps, sites, serializer, config.witness)
    if function == config.probe:
        steps = steps[: _needed_by_probe(steps, config)]
    pickled = None
    if steps and steps[0].per_record:
        pickled = PickledInput.of(deserializer, config.window // 2)
    if config.hits:
        steps = [_watching(task, step, site) for step, site in zip(steps, sites, strict=False)]
    if config.hunting:
        from ..isolation.crash_trials import sandboxed_step

        steps = [sandboxed_step(step, task) for step in steps]
    chain_up = Chain(task, runs_of(steps, sites), pickled, isolates).output

    def guarded(split: int, records: Iterable[Any]) -> Iterable[Any]:
        task.partition = split  # under a union, not the task's own partition id
        raw = iter(records) if function in config.draining else ()
        output = chain_up(raw or records)
        if function == config.probe:
            return _probe(task, output)
        return chain(output, _exhausting(raw)) if raw else output

    reader = pickled.deserializer if pickled else quicker_reader(deserializer)
    if isolates and steps and "merges_partials" in sites[0]:
        from .partial_results import reading_row_counts

        reader = reading_row_counts(reader, task.rows_of_partials)
    return guarded, profiler, reader, serializer


def _watching(task: Task, step: Step, site: WireSite) -> Step:
    watch = watch_of(step.function)
    return replace(step, function=task.hits.watcher(watch, site)) if watch else step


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
            function_name=name if step.per_record else partition_function_name(step),
            defined_at=step.defined_at,
            from_user=step.from_user,
            keywords=(),
        )
        if step.name in SORTS and not step.per_record:
            site["place"] = place_of_sort(site)
        if position == 0 and step.closure.endswith(MERGES_PARTIALS):
            site["merges_partials"] = True
        sites.append(site)
    return sites


def _needed_by_probe(steps: list[Step], config: TaskConfig) -> int:
    """Spa's own job needs no step that only finishes the user's action, unless that can fail."""
    if config.wanted:
        return config.wanted[1]
    needed = (step.per_record or (config.isolating and can_isolate(step, config)) for step in steps)
    return max((count for count, is_needed in enumerate(needed, 1) if is_needed), default=0)


def _probe(task: Task, records: Iterable[Any]) -> Iterable[Any]:
    wanted = task.config.wanted
    if wanted is None:
        deque(records, maxlen=0)
    elif wanted[2] is None:
        task.fetched = (sum(1 for _ in records), [])
    else:
        from ..capture.packing import fetched_window

        half = task.config.window // 2
        start = max(0, wanted[2] - half)
        window = islice(records, start, wanted[2] + half + 1)
        task.fetched = fetched_window(window, start, wanted[2], task.config.window)
    return ()


def _exhausting(records: Iterable[Any]) -> Iterator[Any]:
    deque(records, maxlen=0)
    yield from ()
