"""Sums up one attempt at a stage, task by task, without keeping the tasks."""

import heapq
import re
from collections import defaultdict
from math import inf

from spa_jupyter.spark.events import StageStart, TaskEnd

# Spark counts the bytes that it spills, but does not time them. This covers writing and reading.
_SPILLED_BYTES_PER_SECOND = 50e6
_SAMPLED_TASKS = 32
_PYTHON = re.compile(r"Python|Pandas|InArrow")
_COUNTED = TaskEnd._fields[TaskEnd._fields.index("input_records") : -2]

_WORK = (
    *("computing", "fetch_wait", "shuffle_write", "scanning", "committing", "gc", "spilling"),
    *("deserializing", "scheduler_delay", "retrying"),
)
"""Every second of a task falls under exactly one of these."""
SUMMED = (
    *_WORK,
    *_COUNTED,
    *("task_time", "cpu_time", "python_time", "tasks", "failed_tasks", "input_rows"),
)


class StageMeter:
    def __init__(self, start: StageStart, key: str, action: int) -> None:
        self.start, self.key, self.action = start, key, action
        self.metrics: dict[str, float] = defaultdict(float)
        self.launched, self.finished = inf, -inf
        self.slowest: TaskEnd | None = None
        self._sample: list[TaskEnd] = []
        self._stride = 1
        self.partitions = range(0)
        self._last_launch = -inf
        self._running: list[float] = []
        """When the tasks end that were running at the latest launch."""
        self._has_python = any(map(_PYTHON.search, start.operations))
        # Spark counts a cache's batches as its records.
        self._reads_cache = any(each.startswith("InMemoryTable") for each in start.operations)

    @property
    def seconds(self) -> float:
        return max(self.finished - self.launched, 0.0)

    @property
    def reads_shuffle(self) -> bool:
        return self.metrics["shuffle_read_records"] > 0

    @property
    def sample(self) -> list[TaskEnd]:
        """The slowest task first."""
        others = [task for task in self._sample if task is not self.slowest]
        return [self.slowest, *others] if self.slowest else others

    def add(self, task: TaskEnd) -> None:
        metrics, seconds = self.metrics, max(task.finished - task.launched, 0.0)
        metrics["failed_tasks"] += task.outcome != "Success"
        if task.outcome == "Resubmitted":
            wasted = min(seconds, metrics["computing"])
            metrics["computing"] -= wasted
            metrics["retrying"] += wasted
            return
        self._follow_slots(task)
        if metrics["tasks"] % self._stride == 0:
            self._sample.append(task)
            if len(self._sample) > _SAMPLED_TASKS:
                self._sample, self._stride = self._sample[::2], self._stride * 2
        if not self.slowest or seconds > metrics["longest_task"]:
            self.slowest, metrics["longest_task"] = task, seconds
        self.partitions = range(max(len(self.partitions), task.partition + 1))
        metrics["tasks"] += 1
        metrics["task_time"] += seconds
        metrics["cpu_time"] += task.cpu
        metrics["peak_memory"] = max(metrics["peak_memory"], task.peak_memory)
        # A later attempt at a stage only makes again what was lost.
        if task.outcome != "Success" or task.attempt:
            metrics["retrying"] += seconds
            return
        for name in _COUNTED:
            metrics[name] += getattr(task, name)
        metrics["input_rows"] += self._source_rows(task)
        self._split(task, seconds)

    def rows_of(self, task: TaskEnd) -> int:
        return self._source_rows(task) + task.shuffle_read_records

    def close(self) -> None:
        """From the last launch on, a slot that comes free stays empty: that is the skew."""
        tail = [end - self._last_launch for end in self._running]
        if tail:
            self.metrics["straggling"] = max(tail) - sum(tail) / self.metrics["most_at_once"]
        self.metrics["queuing"] = max(self.launched - self.start.at, 0) if self.start.at else 0

    def _source_rows(self, task: TaskEnd) -> int:
        if self._reads_cache or not (task.input_records or task.shuffle_read_records):
            return task.operator_rows or task.input_records
        return task.input_records

    def _follow_slots(self, task: TaskEnd) -> None:
        self.launched = min(self.launched, task.launched)
        self.finished = max(self.finished, task.finished)
        self._last_launch = max(self._last_launch, task.launched)
        # Its slot has gone to another task before the driver notes that it has finished.
        busy = task.deserializing + task.running + task.sending_result
        heapq.heappush(self._running, min(task.launched + (busy or inf), task.finished))
        while self._running and self._running[0] <= self._last_launch:
            heapq.heappop(self._running)
        self.metrics["most_at_once"] = max(self.metrics["most_at_once"], len(self._running), 1)

    def _split(self, task: TaskEnd, left: float) -> None:
        """Spark's timers overlap, so each gets no more than those before it have left."""
        spilling = min(task.disk_spilled_bytes / _SPILLED_BYTES_PER_SECOND, task.running / 2)
        for name, seconds in (
            ("deserializing", task.deserializing),
            ("scheduler_delay", left - task.deserializing - task.running - task.sending_result),
            ("gc", task.gc),
            ("fetch_wait", task.fetch_wait),
            ("shuffle_write", task.shuffle_write),
            ("committing", task.committing),
            ("scanning", task.scanning),
            ("spilling", spilling),
        ):
            taken = min(max(seconds, 0.0), left)
            self.metrics[name] += taken
            left -= taken
        self.metrics["computing"] += left
        if self._has_python:
            self.metrics["python_time"] += max(left - task.cpu, 0.0)
