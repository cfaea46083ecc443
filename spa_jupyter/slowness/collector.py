"""Turns the scheduler's events into the figures of one run, in bounded memory."""

import hashlib
import heapq
import linecache
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise
from math import inf

from spa_jupyter.model.masking import Masker
from spa_jupyter.model.slowness import Origin, RunTime, Site, StageTime, TaskTime
from spa_jupyter.model.source import label_of
from spa_jupyter.spark import events
from spa_jupyter.spark.events import StageStart, TaskEnd

MOST_HELD_BACK = 20_000
_ACTIVITIES = ("execution", "awaiting_executors", "queuing", "compilation")
_MOST_SPANS = 20_000
_CALL_SITE = re.compile(r"(\S+) at (.+):(\d+)")
_LONGEST_LINE = 160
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
_SUMMED = (
    *_WORK,
    *_COUNTED,
    *("task_time", "cpu_time", "python_time", "tasks", "failed_tasks", "input_rows"),
)
MOST_STAGES = 40
_WAITS = ("idle", "compilation", "queuing")

# Ids of columns, plans and objects differ each time that the same query is written.
_INCIDENTAL = re.compile(r"#\d+L?|\b(plan_)?id=#?\d+|@[0-9a-f]+|_\d+|Lambda\S*| \(\d+\)$")
_PLUMBING = re.compile(r"WholeStageCodegen|InputAdapter|AdaptiveSparkPlan|QueryStage|AQE|PythonRDD")
# Their descriptions hold the path, which a recurring job changes each day.
_WRITES = re.compile(r"Execute |Write|Append|Overwrite")
_MOST_PARTS = 2000


class Clock:
    """Gives each moment of a run to the first of the `_ACTIVITIES` that was going on."""

    def __init__(self) -> None:
        self._spans: list[tuple[float, float, str]] = []
        self._seconds = dict.fromkeys(_ACTIVITIES, 0.0)
        self._settled = 0.0

    def add(self, activity: str, start: float, end: float) -> None:
        if end > start:
            self._spans.append((start, end, activity))

    def rest(self, start: float, now: float) -> None:
        """Nothing is going on. An endless application must not fill the memory."""
        if len(self._spans) > _MOST_SPANS:
            self.split(start, now)

    def split(self, start: float, end: float) -> dict[str, float]:
        """Seconds for each activity and for "idle", which add up to the whole."""
        self._settled = max(self._settled, start)
        self._settle(end)
        return {**self._seconds, "idle": max(end - start - sum(self._seconds.values()), 0.0)}

    def _settle(self, until: float) -> None:
        edges = sorted(
            (min(max(at, self._settled), until), step, activity)
            for start, end, activity in self._spans
            for at, step in ((start, 1), (end, -1))
        )
        going: Counter[str] = Counter()
        for (at, step, activity), (following, _, _) in pairwise(edges):
            going[activity] += step
            if first := next((each for each in _ACTIVITIES if going[each] > 0), None):
                self._seconds[first] += following - at
        self._spans, self._settled = [], until


class Fingerprint:
    """Of a set, so that a loop may take more turns, and stages may start in any order."""

    def __init__(self) -> None:
        self._parts: set[bytes] = set()

    def add(self, part: object) -> None:
        if len(self._parts) < _MOST_PARTS:
            self._parts.add(hashlib.sha256(ascii(part).encode()).digest())

    def __str__(self) -> str:
        return hashlib.sha256(b"".join(sorted(self._parts))).hexdigest()[:12] if self._parts else ""


class PlanShape:
    """Tells whether two runs had the same plan."""

    def __init__(self) -> None:
        self.fingerprint = Fingerprint()
        self._names: set[str] = set()

    @property
    def operators(self) -> tuple[str, ...]:
        return tuple(sorted(self._names))

    def add(self, operators: Iterable[tuple[str, str]]) -> None:
        """Each has a name and a description. That may hold literals, so it is only hashed."""
        shape = [
            (_operator_name(name), "" if _WRITES.match(name) else _INCIDENTAL.sub("", description))
            for name, description in operators
            if not _PLUMBING.search(name)
        ]
        if shape:
            self.fingerprint.add(shape)
            self._names.update(name for name, _ in shape)


def _operator_name(name: str) -> str:
    """Without the path, the table or the number that may follow."""
    return " ".join(re.findall(r"(?<!\S)[A-Za-z]+(?!\S)", name.partition("\n")[0])[:2])


def site_of(file: str, line: int) -> Site:
    """A place that still means something when the kernel has gone."""
    source = Masker().source(linecache.getline(file, line)).strip()
    return Site(label_of(file), line, source[:_LONGEST_LINE])


def call_site(stage_name: str) -> tuple[str, str, int]:
    """The operation, file and line in a stage's name. The line is 0 if it is none of the user's."""
    if not (site := _CALL_SITE.fullmatch(stage_name)):
        return Masker().text(stage_name)[:_LONGEST_LINE], "", 0
    operation, file, line = site.groups()
    is_sparks = operation.startswith("$") or file.endswith((".java", "PythonRDD.scala"))
    return "query" if operation.startswith("$") else operation, file, 0 if is_sparks else int(line)


class StageCollector:
    """Sums up one attempt at a stage, task by task, without keeping the tasks."""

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


class RunCollector:
    """It is all that an event log needs. A live run knows more, and overrides the last methods."""

    def __init__(self, started: float = 0.0) -> None:
        self.started = started
        self.plan = PlanShape()
        self.first_job = self.last_active = 0.0
        self._clock = Clock()
        self._totals: dict[str, float] = defaultdict(float)
        self._jobs: dict[int, events.JobStart] = {}
        self._open: dict[tuple[int, int], StageCollector] = {}
        self._kept: list[StageCollector] = []
        self._seen: Counter[int] = Counter()
        self._cores: dict[str, int] = {}
        self._first_executor = inf
        self._waits: dict[str, float] = {}
        """What came before the next stage."""

    @property
    def stages(self) -> list[StageCollector]:
        """Those that held the run up longest."""
        self._kept.sort(key=lambda s: -s.seconds - sum(s.metrics[wait] for wait in _WAITS))
        del self._kept[MOST_STAGES:]
        return self._kept

    @property
    def running_jobs(self) -> int:
        return len(self._jobs)

    def take(self, event: events.Event) -> None:
        match event:
            case events.TaskEnd(stage, attempt):
                if collector := self._open.get((stage, attempt)):
                    collector.add(event)
                    self.last_active = max(self.last_active, event.finished)
            case events.JobStart():
                self._job_starts(event)
            case events.JobEnd(job, at):
                self._job_ends(job, at)
            case events.StageStart():
                self._stage_starts(event)
            case events.StageEnd(stage, attempt):
                self._stage_ends(stage, attempt)
            case events.Plan(operators):
                self._totals["queries"] += 1
                self.plan.add(operators)
            case events.ExecutorChange(executor, at, cores) if cores:
                self._cores[executor] = cores
                if self._first_executor == inf:
                    self._first_executor = at
                    # Under dynamic allocation, it is the first job that asks for executors.
                    self._clock.add("awaiting_executors", self.first_job, at)
            case events.ExecutorChange(executor):
                self._totals["executors_lost"] += bool(self._cores.pop(executor, 0) and self._jobs)

    def finish(self, name: str, origin: Origin, end: float) -> RunTime:
        for stage in list(self._open):
            self._stage_ends(*stage)
        self._totals["idle_at_end"] = 0 if self._jobs else max(end - self._latest, 0)
        for job in list(self._jobs):
            self._job_ends(job, end)
        clock = self._clock.split(self.started, end)
        stages = sorted(self.stages, key=lambda stage: stage.launched)
        return RunTime(
            name,
            origin,
            self.started,
            sum(clock.values()),
            {**self._figures(clock["execution"]), **clock},
            tuple(map(self.stage_time, stages)),
            str(self.plan.fingerprint),
            operators=self.plan.operators,
        )

    def _figures(self, execution: float) -> dict[str, float]:
        totals = self._totals
        names = (*_SUMMED, "jobs", "queries", "stages", "repeated_stages", "idle_at_end")
        names += ("executors", "executor_cores", "executors_lost")
        figures = {name: totals[name] for name in (*names, "longest_task", "peak_memory")}
        # A run that takes up finished shuffles reads no source.
        figures["input_rows"] = totals["input_rows"] or totals["shuffled_rows"]
        even = 1 - totals["straggling"] / totals["stage_time"] if totals["stage_time"] else 1
        cores = totals["task_time"] / (execution * even) if execution else 1
        return {**figures, "cores": cores, "skew": 1 / even}

    @property
    def _latest(self) -> float:
        return max(self.last_active, self.started)

    def _job_starts(self, job: events.JobStart) -> None:
        planned = job.planned_from or job.at
        if not self._jobs:
            busy = max(planned, self._latest)
            ready = max(self._latest, self._first_executor if self._first_executor < busy else 0)
            self._waits = {"idle": busy - ready, "compilation": max(job.at - busy, 0)}
        self._clock.add("compilation", planned, job.at)
        self._jobs[job.job] = job
        self._totals["jobs"] += 1
        self.first_job = self.first_job or job.at
        self.last_active = max(self.last_active, job.at)

    def _job_ends(self, job: int, at: float) -> None:
        if started := self._jobs.pop(job, None):
            self._clock.add("queuing", started.at, at)
            self.last_active = max(self.last_active, at)
        if not (self._jobs or self._open):
            self._clock.rest(self.started, at)

    def _stage_starts(self, start: events.StageStart) -> None:
        job = next((job for job in self._jobs.values() if start.stage in job.stages), None)
        if job is None:
            return
        names = sorted({*map(_operator_name, start.operations)})
        if job.planned_from is None:
            self.plan.add((name, "") for name in names)
        shape = zlib.crc32(ascii(names).encode())
        self._seen[shape] += 1
        collector = StageCollector(start, f"{shape:08x}-{self._seen[shape]}", job.action)
        collector.metrics.update(self._waits)
        self._open[start.stage, start.attempt], self._waits = collector, {}

    def _stage_ends(self, stage: int, attempt: int) -> None:
        collector, totals = self._open.pop((stage, attempt), None), self._totals
        if not (collector and collector.slowest):
            return
        collector.close()
        metrics = collector.metrics
        metrics["shuffled_rows"] = metrics["shuffle_read_records"]
        if counted := sum(self.counted_rows(collector).values()):
            rows = "shuffled_rows" if collector.reads_shuffle else "input_rows"
            metrics[rows] = max(metrics[rows], counted)
        for name in (*_SUMMED, "straggling", "shuffled_rows"):
            totals[name] += metrics[name]
        peaks = {"executors": len(self._cores), "executor_cores": sum(self._cores.values())}
        for name in (*peaks, "longest_task", "peak_memory"):
            totals[name] = max(totals[name], peaks.get(name) or metrics.get(name, 0))
        totals["stages"] += 1
        totals["repeated_stages"] += attempt > 0
        totals["stage_time"] += collector.seconds
        self._clock.add("execution", collector.launched, collector.finished)
        self._kept.append(collector)
        if len(self._kept) > 2 * MOST_STAGES:
            self._kept = self.stages

    def stage_time(self, collector: StageCollector) -> StageTime:
        counted = self.counted_rows(collector)
        tasks = (
            TaskTime(
                task.partition,
                round(task.launched - self.started, 3),
                round(task.finished - task.launched, 3),
                task.outcome == "Success",
                counted.get(task.partition, collector.rows_of(task)),
            )
            for task in collector.sample
        )
        operation, file, line = call_site(collector.start.name)
        site = Site(file.rpartition("/")[2], line) if line else None
        start, seconds = round(collector.launched - self.started, 3), round(collector.seconds, 3)
        metrics = {name: round(value, 4) for name, value in collector.metrics.items() if value}
        return StageTime(
            collector.start.stage,
            collector.key,
            operation,
            site,
            start,
            seconds,
            metrics,
            tuple(tasks),
        )

    def counted_rows(self, stage: StageCollector) -> Mapping[int, int]:
        """By partition, where something knows better than Spark."""
        return {}
