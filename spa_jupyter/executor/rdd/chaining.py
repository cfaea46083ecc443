"""Connects a stage's steps again, each under the guard that suits it."""

from collections.abc import Callable, Iterable
from functools import partial, reduce
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from ..task import Task
from ..wire import WireSite
from .group_sizes import GroupSizes, Size, size_after
from .late_faults import merge_checked
from .partition_steps import (
    MERGED_ON_DRIVER,
    MERGES,
    can_isolate,
    continues,
    runs_users_code,
    shuffles_partials,
)
from .pipeline import Step
from .segment import Segment
from .shortcuts import quicker_combiner
from .window import Counted, PickledInput

if TYPE_CHECKING:
    from .partition_guard import Whole

Records = Iterable[Any]


class Run(NamedTuple):
    steps: list[Step]
    sites: list[WireSite]

    @property
    def per_record(self) -> bool:
        return self.steps[0].per_record


def runs_of(steps: list[Step], sites: list[WireSite]) -> list[Run]:
    """Per-record steps in runs, and each other operation alone.

    Spark's own steps at the head of a run, such as a join's, form a run of their own: the user's
    record is what comes out of them.
    """
    labels, label, in_user_code = [], 0, False
    for position, step in enumerate(steps):
        before = steps[position - 1] if position else None
        if not step.per_record:
            starts = not (before and continues(step, before))
        else:
            starts = not (before and before.per_record) or (step.from_user and not in_user_code)
        if starts:
            label += 1
            in_user_code = step.per_record and step.from_user
        labels.append(label)
    runs: list[Run] = []
    for _, group in groupby(range(len(steps)), labels.__getitem__):
        positions = list(group)
        run = Run([steps[p] for p in positions], [sites[p] for p in positions])
        # The record behind a combiner's value is the one that entered the steps before it.
        fed = not run.per_record and runs and runs[-1].per_record
        first_step = runs[-1].sites[0]["first_step"] if fed else positions[0]
        for site in run.sites:
            site["first_step"] = first_step
        if not (run.per_record or runs_users_code(run.steps[0])):
            run.sites[0]["has_no_code"] = not fed
            run.sites[0]["step"] -= bool(fed)
        runs.append(run)
    return runs


class Chain:
    def __init__(
        self,
        task: Task,
        runs: list[Run],
        pickled: PickledInput | None,
        isolates: bool,
    ) -> None:
        """If it `isolates`, whole-partition steps drop records too."""
        self._task, self._runs, self._pickled, self._isolates = task, runs, pickled, isolates

    def output(self, records: Records) -> Records:
        runs, task = self._runs, self._task
        # After a shuffle the stage's records are the merged ones, not the parts that each map sent.
        merges = bool(runs) and runs[0].steps[0].closure.endswith(MERGES)
        wholes = [self._whole(number) for number in range(len(runs))]
        reached_user_code = fed = False
        count: Callable[[], int]
        for number, run in enumerate(runs):
            first, whole = run.steps[0], wholes[number]
            counts = not reached_user_code and not (merges and number == 0)
            if (run.per_record or whole) and not reached_user_code:
                records = self._counting_rows_of_groups(number, records)
            if run.per_record:
                feeds = wholes[number + 1] if number + 1 < len(runs) else None
                records, count = self._segment(number, feeds.noting(records) if feeds else records)
                reached_user_code = reached_user_code or first.from_user
            elif not fed and (whole or self._overrides(number)):
                counted = Counted(whole.noting(records) if whole else records)
                records, count = (
                    self._overridden(number, counted.records, counted.count),
                    counted.count,
                )
            elif type(records) is range:
                count = records.__len__
            else:
                # Only Spark's own input: a user's function must get the object it would unarmed.
                counts = counts and not fed and (number == 0 or not first.from_user)
                if counts or (task.config.record_timeout and not fed):
                    counted = Counted(records)
                    records, count = counted.records, counted.count
                    task.progress.append(count)
            if whole:
                records = whole.output(records, count)
            elif not run.per_record:
                records = self._apply([quicker_combiner(step) for step in run.steps], records)
            if counts:
                task.counters.append(count)
            fed = run.per_record
        if merges and not reached_user_code:  # groups on their way into a cache
            records = self._counting_rows_of_groups(0, records)
        return records

    def _counting_rows_of_groups(self, number: int, records: Records) -> Records:
        if self._runs[number].sites[0]["function"] not in self._task.config.dropping:
            return records
        sizes = GroupSizes(records)
        self._task.counters.append(lambda: sizes.rows)
        return sizes.records

    def _segment(self, number: int, records: Records) -> tuple[Records, Callable[[], int]]:
        steps, sites = self._runs[number]
        pickled = None if number else self._pickled
        follows = any(step.from_user for run in self._runs[:number] for step in run.steps)
        segment = Segment(self._task, steps, sites, records, pickled, follows, self._size(number))
        window = segment.window
        return segment.output(self._overridden(number, window.records, window.count)), window.count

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

    def _whole(self, number: int) -> "Whole | None":
        (steps, sites), config = self._runs[number], self._task.config
        if not (self._isolates and can_isolate(steps[0], config)):
            return None
        from .partial_results import with_row_counts
        from .partition_guard import Whole

        witness = config.witness if steps[-1].closure in MERGED_ON_DRIVER else None

        def apply(values: Records) -> Records:
            if shuffles_partials(steps):
                return with_row_counts(partial(self._apply, steps), values)
            outputs = self._apply(steps, values)
            return merge_checked(outputs, witness) if witness else outputs

        return Whole(self._task, steps, sites[0], apply, self._size(number))
