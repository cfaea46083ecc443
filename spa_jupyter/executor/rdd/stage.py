"""Connects the steps of an RDD stage again, each under the guard that suits it."""

import hashlib
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from ..task import Task
from ..wire import TaskConfig, WireSite, site_of
from . import pipeline
from .early_checks import SORTS, place_of_sort, with_checks
from .pipeline import MERGES, MERGES_PARTIALS, Run, Step, can_isolate, may_catch
from .segment import GroupSizes, Segment, Size, size_after
from .shortcuts import quicker, quicker_reader
from .windows import Counted, Input, InputWindow, PickledInput, RangeInput, Window

if TYPE_CHECKING:
    from .partition_guard import PartitionGuard

Records = Iterable[Any]


def runs_of(steps: list[Step], sites: list[WireSite]) -> list[Run]:
    """Per-record steps in runs, and each other operation alone.

    Spark's own steps at the head of a run, such as a join's, form a run of their own: the user's
    record is what comes out of them.
    """
    runs: list[Run] = []
    for step, site in zip(steps, sites, strict=False):
        if not (runs and runs[-1].takes(step)):
            runs.append(Run([], []))
        runs[-1].steps.append(step)
        runs[-1].sites.append(site)
    start = 0
    for number, run in enumerate(runs):
        # The record behind a combiner's value is the one that entered the steps before it.
        fed = not run.per_record and number > 0 and runs[number - 1].per_record
        for site in run.sites:
            site["first_step"] = runs[number - 1].sites[0]["first_step"] if fed else start
        if not (run.per_record or pipeline.runs_users_code(run.steps[0])):
            run.sites[0]["has_no_code"] = not fed
            run.sites[0]["step"] -= fed
        start += len(run.steps)
    return runs


class Chain:
    def __init__(self, task: Task, runs: list[Run], pickled: PickledInput | None, isolates: bool):
        """If it `isolates`, whole-partition steps drop records too."""
        self._task, self._runs, self._pickled, self._isolates = task, runs, pickled, isolates

    def output(self, records: Records) -> Records:
        runs, task = self._runs, self._task
        # After a shuffle the stage's records are the merged ones, not the parts that each map sent.
        merges = bool(runs) and runs[0].steps[0].closure.endswith(MERGES)
        guards = [self._partition_guard(number) for number in range(len(runs))]
        reached_user_code = fed = False
        count: Callable[[], int]
        input: Input | None = self._pickled
        for number, run in enumerate(runs):
            first, guard = run.steps[0], guards[number]
            counts = not reached_user_code and not (merges and number == 0)
            if run.per_record and type(records) is range and not records[sys.maxsize :]:
                input = RangeInput(records)
                records = input.records
            if (run.per_record or guard) and not reached_user_code:
                records = self._counting_rows_of_groups(number, records)
            if run.per_record:
                feeds = guards[number + 1] if number + 1 < len(runs) else None
                records = feeds.noting(records) if feeds else records
                records, count = self._segment(number, records, input)
                reached_user_code = reached_user_code or first.from_user
            elif not fed and (guard or self._overrides(number)):
                counted = Counted(guard.noting(records) if guard else records)
                count = counted.count
                records = self._overridden(number, counted.records, count)
            elif type(records) is range:
                count = records.__len__
            else:
                # Only Spark's own input: a user's function must get the object it would unarmed.
                counts = counts and not fed and (number == 0 or not first.from_user)
                if counts or (task.config.record_timeout and not fed):
                    counted = Counted(records)
                    records, count = counted.records, counted.count
                    task.progress.append(count)
            if guard:
                records = guard.output(records, count)
            elif not run.per_record:
                records = self._apply([quicker(step) for step in run.steps], records)
            if counts:
                task.counters.append(count)
            fed, input = run.per_record, None
        if merges and not reached_user_code:  # groups on their way into a cache
            records = self._counting_rows_of_groups(0, records)
        return records

    def _counting_rows_of_groups(self, number: int, records: Records) -> Records:
        if self._runs[number].sites[0]["function"] not in self._task.config.dropping:
            return records
        sizes = GroupSizes(records)
        self._task.counters.append(lambda: sizes.rows)
        return sizes.records

    def _segment(
        self, number: int, records: Records, input: Input | None
    ) -> tuple[Records, Callable[[], int]]:
        follows = any(step.from_user for run in self._runs[:number] for step in run.steps)
        half = self._task.config.window // 2
        window = InputWindow(records, half, input) if input else Window(records, half)
        segment = Segment(self._task, self._runs[number], window, follows, self._size(number))
        may_read_on = any(map(may_catch, [run.steps[0] for run in self._runs[number + 1 :]][:1]))
        records = self._overridden(number, window.records, window.count)
        return segment.output(records, may_read_on), window.count

    def _size(self, number: int) -> Size:
        """For this run's records, which enter the run before if that one feeds it."""
        start = self._runs[number].sites[0]["first_step"]
        steps = [step for run in self._runs for step in run.steps]
        return size_after(steps[start - 1].closure if start else "")

    def _overrides(self, number: int) -> list[Any]:
        """Those for the records that enter this run."""
        config, start = self._task.config, self._runs[number].sites[0]["first_step"]
        if not config.overrides:
            return []
        sites = (site for run in self._runs for site in run.sites if site["first_step"] == start)
        overrides = config.overrides_at({site["place"] for site in sites})
        return [each for each in overrides if each.partition == self._task.partition]

    def _overridden(self, number: int, records: Any, count: Callable[[], int]) -> Any:
        if here := self._overrides(number):
            from ..overrides import overridden

            return overridden(records, count, here)
        return records

    def _apply(self, steps: list[Step], records: Records) -> Records:
        split = self._task.partition
        return reduce(lambda values, step: step.function(split, values), steps, records)

    def _partition_guard(self, number: int) -> "PartitionGuard | None":
        run = self._runs[number]
        if not (self._isolates and can_isolate(run.steps[0], self._task.config)):
            return None
        from .partition_guard import PartitionGuard

        return PartitionGuard(self._task, run, partial(self._apply, run.steps), self._size(number))


def guard_stage(task: Task, function: str, source: str, command: tuple[Any, ...]) -> object:
    stage, profiler, deserializer, serializer = command
    steps = pipeline.take_apart(stage)
    config = task.config
    task.functions.append(function)
    task.source = source
    task.has_user_code = any(step.from_user for step in steps)
    sites = _sites(steps, function, source)
    # Spark's retry runs the records again anyway, which spares the whole action doing so.
    isolates = (config.isolating or task.is_retry) and function in config.dropping
    if isolates:
        steps, sites = with_checks(steps, sites, serializer, config.merge_check)
    if function == config.probe:
        steps = steps[: _needed_by_probe(steps, config)]
    pickled = None
    if steps and steps[0].per_record:
        pickled = PickledInput.of(deserializer, config.window // 2)
    if config.hits:
        steps = [_watching(task, step, site) for step, site in zip(steps, sites, strict=False)]
    if config.trying_in_fork:
        from ..isolation.crash_trials import tried_first

        steps = [
            replace(step, function=tried_first(step.function, task))
            if step.per_record and step.from_user and step.name != "watch"
            else step
            for step in steps
        ]
    runs = runs_of(steps, sites)

    def guarded(split: int, records: Iterable[object]) -> Iterable[object]:
        task.partition = split  # under a union, not the task's own partition id
        raw = iter(records) if function in config.draining else ()
        # A worker that reads ahead in a thread hands on other records than the deserializer's.
        own = pickled if pickled and records is pickled.records else None
        output = Chain(task, runs, own, isolates).output(raw or records)
        if function == config.probe:
            return _probe(task, output)
        return chain(output, _exhausting(raw)) if raw else output

    reader = pickled or quicker_reader(deserializer)
    if isolates and steps and "merges_partials" in sites[0]:
        from .partition_guard import reading_row_counts

        reader = reading_row_counts(reader, task.rows_of_partials)
    return guarded, profiler, reader, serializer


def _watching(task: Task, step: Step, site: WireSite) -> Step:
    watch = pipeline.watch_of(step.function)
    return replace(step, function=task.hits.watcher(watch, site)) if watch else step


def _sites(steps: list[Step], function: str, source: str) -> list[WireSite]:
    sites = []
    lineage = hashlib.sha256()
    for position, step in enumerate(steps):
        code = getattr(step.function, "__code__", None)
        name = pipeline.function_name(step.function)
        lineage.update(repr((name, code and (code.co_filename, code.co_firstlineno))).encode())
        shown = name if step.per_record else pipeline.partition_function_name(step)
        site = site_of(function, step.name, shown)
        # The same in every action that runs this transformation, so its drops count once.
        site["place"] = f"{source}/{step.serial or lineage.hexdigest()[:12]}"
        site["first_step"] = site["step"] = position
        site["defined_at"], site["from_user"] = step.defined_at, step.from_user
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


def _probe(task: Task, records: Iterable[object]) -> Iterable[object]:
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


def _exhausting(records: Iterable[object]) -> Iterator[object]:
    deque(records, maxlen=0)
    yield from ()
