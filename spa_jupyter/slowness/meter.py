"""Turns the scheduler's events into the figures of one run, in bounded memory."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Mapping
from math import inf

from spa_jupyter.model.slowness import Origin, RunTime, Site, StageTime, TaskTime
from spa_jupyter.slowness.clock import Clock
from spa_jupyter.slowness.fingerprints import PlanShape, operator_name
from spa_jupyter.slowness.sites import call_site
from spa_jupyter.slowness.stages import SUMMED, StageMeter
from spa_jupyter.spark import events

MOST_STAGES = 40
_WAITS = ("idle", "compilation", "queuing")


class Meter:
    """It is all that an event log needs. A live run knows more, and overrides the last methods."""

    def __init__(self, started: float = 0.0) -> None:
        self.started = started
        self.plan = PlanShape()
        self.first_job = self.last_active = 0.0
        self._clock = Clock()
        self._totals: dict[str, float] = defaultdict(float)
        self._jobs: dict[int, events.JobStart] = {}
        self._open: dict[tuple[int, int], StageMeter] = {}
        self._kept: list[StageMeter] = []
        self._seen: Counter[int] = Counter()
        self._cores: dict[str, int] = {}
        self._first_executor = inf
        self._waits: dict[str, float] = {}
        """What came before the next stage."""

    @property
    def stages(self) -> list[StageMeter]:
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
                if meter := self._open.get((stage, attempt)):
                    meter.add(event)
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
        names = (*SUMMED, "jobs", "queries", "stages", "repeated_stages", "idle_at_end")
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
        names = sorted({*map(operator_name, start.operations)})
        if job.planned_from is None:
            self.plan.add((name, "") for name in names)
        shape = zlib.crc32(ascii(names).encode())
        self._seen[shape] += 1
        meter = StageMeter(start, f"{shape:08x}-{self._seen[shape]}", job.action)
        meter.metrics.update(self._waits)
        self._open[start.stage, start.attempt], self._waits = meter, {}

    def _stage_ends(self, stage: int, attempt: int) -> None:
        meter, totals = self._open.pop((stage, attempt), None), self._totals
        if not (meter and meter.slowest):
            return
        meter.close()
        metrics = meter.metrics
        metrics["shuffled_rows"] = metrics["shuffle_read_records"]
        if counted := sum(self.counted_rows(meter).values()):
            rows = "shuffled_rows" if meter.reads_shuffle else "input_rows"
            metrics[rows] = max(metrics[rows], counted)
        for name in (*SUMMED, "straggling", "shuffled_rows"):
            totals[name] += metrics[name]
        peaks = {"executors": len(self._cores), "executor_cores": sum(self._cores.values())}
        for name in (*peaks, "longest_task", "peak_memory"):
            totals[name] = max(totals[name], peaks.get(name) or metrics.get(name, 0))
        totals["stages"] += 1
        totals["repeated_stages"] += attempt > 0
        totals["stage_time"] += meter.seconds
        self._clock.add("execution", meter.launched, meter.finished)
        self._kept.append(meter)
        if len(self._kept) > 2 * MOST_STAGES:
            self._kept = self.stages

    def stage_time(self, meter: StageMeter) -> StageTime:
        counted = self.counted_rows(meter)
        tasks = (
            TaskTime(
                task.partition,
                round(task.launched - self.started, 3),
                round(task.finished - task.launched, 3),
                task.outcome == "Success",
                counted.get(task.partition, meter.rows_of(task)),
            )
            for task in meter.sample
        )
        operation, file, line = call_site(meter.start.name)
        site = Site(file.rpartition("/")[2], line) if line else None
        start, seconds = round(meter.launched - self.started, 3), round(meter.seconds, 3)
        metrics = {name: round(value, 4) for name, value in meter.metrics.items() if value}
        return StageTime(
            meter.start.stage, meter.key, operation, site, start, seconds, metrics, tuple(tasks)
        )

    def counted_rows(self, stage: StageMeter) -> Mapping[int, int]:
        """By partition, where something knows better than Spark."""
        return {}
