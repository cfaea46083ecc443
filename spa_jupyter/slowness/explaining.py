"""Explains one run against those before it: each cause's share, and the evidence for it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

from spa_jupyter.model.quantities import amount, quantity
from spa_jupyter.model.slowness import (
    Cause,
    ExplanationData,
    FunctionTime,
    PastRun,
    RunTime,
    StageTime,
)
from spa_jupyter.slowness import baseline
from spa_jupyter.slowness.causal_graph import FACTORS, ROOT, evaluated, scores
from spa_jupyter.slowness.event_logs import bad_log, read_event_log

_NO_SHARE = 1e-9
_COLD = (
    "This run had its Spark session's first job, and so also waited for workers to start and code "
    "to be compiled. The earlier runs did not."
)

KeysOf = Callable[[int], str]
"""Given a stage's id, the heaviest keys of its slowest partition, in words, if they can be had."""

# What to call each cause's seconds, and the metrics that hold them, in a run and in a stage.
_TIMED = {
    "idle": ("time with no job running", "idle"),
    "queuing": ("time that jobs waited with no task running", "queuing"),
    "compilation": ("time spent planning queries", "compilation"),
    "starting": (
        "time spent starting executors and tasks",
        *("awaiting_executors", "deserializing", "scheduler_delay"),
    ),
    "shuffle": ("tasks' time writing and fetching shuffles", "shuffle_write", "fetch_wait"),
    "spill": ("tasks' time spilling (an estimate)", "spilling"),
    "io": ("tasks' time scanning and committing files", "scanning", "committing"),
    "gc": ("tasks' time in garbage collection", "gc"),
    "retries": ("time in tasks that failed or ran again", "retrying"),
    "time_per_row": ("time in the job's own code", "computing"),
}
_CORROBORATING = {
    "starting": {"tasks": "tasks"},
    "compilation": {"queries": "queries"},
    "queuing": {"jobs": "jobs"},
    "shuffle": {"shuffle_write_bytes": "data shuffled"},
    "spill": {"disk_spilled_bytes": "data spilled to disk"},
    "io": {"output_bytes": "data written"},
    "gc": {"peak_memory": "a task's peak memory"},
    "retries": {"failed_tasks": "failed tasks", "executors_lost": "executors lost"},
    "cores": {"executors": "executors", "executor_cores": "executors' cores"},
    "time_per_row": {"shuffle_write_bytes": "data shuffled"},
}
_NOTICEABLE = 0.1
_HEAVY = 2
"""How many times the median partition's rows make a heavy one."""


def explained(
    run: RunTime, earlier: Sequence[RunTime], keys_of: KeysOf = lambda stage: ""
) -> ExplanationData:
    """`earlier` is oldest first."""
    usual = baseline.chosen(earlier, run.cold)
    graph, before, after = baseline.compared([each.metrics for each in usual], run.metrics)
    score = scores(graph, before, after)
    shares = {name: sum(score[leaf] for leaf in factor.leaves) for name, factor in FACTORS.items()}
    moved = max(shares["time_per_row"], 0) * _newly_in_heavy_partitions(run, usual)
    shares["time_per_row"], shares["skew"] = shares["time_per_row"] - moved, shares["skew"] + moved
    evidence = _Evidence(run, usual, keys_of)
    ranked = sorted(shares.items(), key=lambda each: -abs(each[1]))
    causes = [evidence.cause(name, share) for name, share in ranked if abs(share) > _NO_SHARE]
    anomalous, notes = baseline.is_slow(run.seconds, earlier, run.cold), run.notes
    if run.cold and sum(each.cold for each in usual) < len(usual) / 2:
        notes += (_COLD,)
        warming = sum(share for name, share in shares.items() if FACTORS[name].warms_up)
        if anomalous and not baseline.is_slow(run.seconds - warming, earlier, run.cold):
            anomalous = None
    counted = {id(each) for each in usual}
    return ExplanationData(
        run,
        evaluated(graph, before)[ROOT],
        anomalous,
        tuple(causes),
        tuple(PastRun(each.started, each.seconds, id(each) in counted) for each in earlier),
        {
            name: median(each.metrics.get(name, 0) for each in usual)
            for name in run.metrics
            if usual
        },
        notes,
    )


def _newly_in_heavy_partitions(run: RunTime, usual: Sequence[RunTime]) -> float:
    """From 0 to 1: how much of the work has moved into them. A heavy key also makes more work."""
    before = median([_in_heavy_partitions(each) for each in usual] or [0])
    return max(_in_heavy_partitions(run) - before, 0) / (1 - before) if before < 1 else 0


def _in_heavy_partitions(run: RunTime) -> float:
    """The share of all tasks' time that those with far more rows took beyond their peers'."""
    excess = 0.0
    for stage in run.stages:
        if others := [task for task in stage.tasks[1:] if task.succeeded]:
            rows, seconds = median(t.rows for t in others), median(t.seconds for t in others)
            heavy = (task for task in stage.tasks if task.rows > _HEAVY * rows)
            excess += sum(max(task.seconds - seconds, 0) for task in heavy)
    return min(excess / total, 1) if (total := run.metrics.get("task_time")) else 0


def explained_logs(paths: Sequence[Path]) -> ExplanationData:
    """The last against the others. The notes are those of all."""
    if not paths:
        raise bad_log("Give at least one event log. The last is explained against the others.")
    *earlier, run = map(read_event_log, paths)
    data = explained(run, earlier)
    notes = (*(note for each in earlier for note in each.notes), *data.notes)
    return replace(data, notes=tuple(dict.fromkeys(notes)))


class _Evidence:
    """Puts each cause into words: what changed, by how much, and where."""

    def __init__(self, run: RunTime, usual: Sequence[RunTime], keys_of: KeysOf) -> None:
        self._run, self._usual, self._keys_of = run, usual, keys_of
        self._usual_stages = [{stage.key: stage for stage in each.stages} for each in usual]

    def cause(self, name: str, seconds: float) -> Cause:
        stage = self._stage(name, rose=seconds > 0)
        site = stage.site if stage else None
        match name:
            case "input_rows":
                facts = [self._change("rows read", "input_rows")]
            case "cores":
                facts = [self._change("tasks running at once", "cores"), *self._tasks(stage)]
            case "skew":
                facts = self._skew(stage, seconds)
            case "time_per_row":
                function = self._function(stage, rose=seconds > 0) if stage else None
                facts = [self._per_row(), *self._code(stage, function)]
                site = (function.busiest or function.site) if function else site
            case _:
                facts = [self._change(*_TIMED[name])]
        facts += [
            self._change(words, metric)
            for metric, words in _CORROBORATING.get(name, {}).items()
            if _differ(*self._figures(metric))
        ]
        if name == "idle":
            facts += self._gap(stage, rose=seconds > 0)
        elif stage and name != "skew":
            facts.append(f"{'mostly in' if len(self._run.stages) > 1 else 'in'} {stage}")
        advice = self._advice(name, stage) if seconds > 0 else ""
        place = (str(site), site.source) if site else ("", "")
        return Cause(name, seconds, "; ".join(facts), stage.id if stage else None, *place, advice)

    def _advice(self, cause: str, stage: StageTime | None) -> str:
        factor, run = FACTORS[cause], self._run
        stages = [stage] if stage else run.stages
        has_python = any(each.functions or each.metrics.get("python_time") for each in stages)
        is_plain_query = bool(run.operators) and not has_python
        return factor.query_advice if factor.query_advice and is_plain_query else factor.advice

    def _figures(self, *metrics: str) -> tuple[float | None, float]:
        *before, now = (
            sum(run.metrics.get(metric, 0) for metric in metrics)
            for run in (*self._usual, self._run)
        )
        return median(before) if before else None, now

    def _change(self, words: str, *metrics: str) -> str:
        return _changed(words, metrics[0], *self._figures(*metrics))

    def _stage(self, cause: str, *, rose: bool) -> StageTime | None:
        """The one whose own figure moved furthest in the cause's direction."""

        def measure(stage: StageTime) -> float:
            metrics = stage.metrics
            if cause == "cores":
                even = stage.seconds - metrics.get("straggling", 0)
                return even / (metrics.get("task_time") or 1) * weights[stage.key]
            names = {"skew": ("straggling",), "input_rows": (cause,)}.get(cause)
            return sum(metrics.get(name, 0) for name in names or _TIMED[cause][1:])

        def moved(stage: StageTime) -> float:
            twins = [measure(twin) for twin in self._twins_of(stage)]
            return (measure(stage) - median(twins or [0])) * (1 if rose else -1)

        weights = {stage.key: stage.metrics.get("task_time", 0) for stage in self._run.stages}
        stage = max(self._run.stages, key=moved, default=None)
        if stage is None or moved(stage) <= 0:
            return None
        return None if cause == "idle" and moved(stage) < self._idle_at_end(rose) else stage

    def _twins_of(self, stage: StageTime) -> list[StageTime]:
        return [stages[stage.key] for stages in self._usual_stages if stage.key in stages]

    def _idle_at_end(self, rose: bool) -> float:
        before, now = self._figures("idle_at_end")
        return (now - (before or 0)) * (1 if rose else -1)

    def _gap(self, stage: StageTime | None, *, rose: bool) -> list[str]:
        if stage:
            return [f"{quantity('idle', stage.metrics.get('idle', 0))} of it came before {stage}"]
        if self._idle_at_end(rose) > 0:
            return [self._change("the part after the last job", "idle_at_end")]
        return []

    def _tasks(self, stage: StageTime | None) -> list[str]:
        if not (stage and (twins := self._twins_of(stage))):
            return []
        *usual, now = (each.metrics.get("tasks", 0) for each in (*twins, stage))
        before = median(usual)
        return [_changed("the stage's tasks", "tasks", before, now)] if before != now else []

    def _skew(self, stage: StageTime | None, seconds: float) -> list[str]:
        facts = [self._change("time over that of an even spread", "skew")]
        if not (stage and len(stage.tasks) > 1):
            return facts
        slowest, *others = stage.tasks
        typical = median(task.seconds for task in others)
        fact = f"partition {slowest.partition} of {stage} took {quantity('idle', slowest.seconds)}"
        fact += f", against a median of {quantity('idle', typical)}"
        if slowest.rows > _HEAVY * (rows := median(task.rows for task in others)):
            fact += f", and read {amount(slowest.rows)} rows against {amount(rows)}"
        if seconds > 0 and stage.id is not None and (keys := self._keys_of(stage.id)):
            return [fact, f"its heaviest keys are {keys}", *facts]
        return [fact, *facts]

    def _per_row(self) -> str:
        runs = (*self._usual, self._run)
        if not all(run.metrics.get("input_rows") for run in runs):
            return self._change(*_TIMED["time_per_row"])
        *before, now = (run.metrics.get("computing", 0) / run.metrics["input_rows"] for run in runs)
        return _changed("time per row", "computing", median(before) if before else None, now)

    def _function(self, stage: StageTime, *, rose: bool) -> FunctionTime | None:
        def moved(function: FunctionTime) -> tuple[float, bool]:
            seconds, changed = self._as_before(stage, function)
            return (function.seconds - (seconds or 0)) * (1 if rose else -1), changed

        function = max(stage.functions, key=moved, default=None)
        # The time may have gone to Spark's own operators.
        before = median([twin.metrics.get("computing", 0) for twin in self._twins_of(stage)] or [0])
        enough = _NOTICEABLE * abs(stage.metrics.get("computing", 0) - before)
        return function if function and moved(function)[0] >= enough else None

    def _as_before(self, stage: StageTime, function: FunctionTime) -> tuple[float | None, bool]:
        """The function's usual seconds, and whether its code is new."""

        def namesakes(stage: StageTime) -> list[FunctionTime]:
            name = function.transformation, function.function
            alike = [
                each for each in stage.functions if (each.transformation, each.function) == name
            ]
            return [each for each in alike if each.checksum == function.checksum] or [
                each for each in alike if each.checksum not in present
            ]

        present = {each.checksum for each in stage.functions}
        before = [found[0] for twin in self._twins_of(stage) if (found := namesakes(twin))]
        if not before:
            return None, False
        same = sum(each.checksum == function.checksum for each in before)
        return median(each.seconds for each in before), same <= len(before) / 2

    def _code(self, stage: StageTime | None, function: FunctionTime | None) -> list[str]:
        facts = []
        if stage and function:
            before, changed = self._as_before(stage, function)
            words = f"time in {function.transformation}({function.function}) at {function.site}"
            facts.append(_changed(words, "computing", before, function.seconds))
            facts += ["its code has changed"] if changed else []
        elif _differ(*self._figures("python_time")):
            facts.append(self._change("time in Python", "python_time"))
        if not (function and changed) and self._is_new(lambda run: run.code):
            facts.append("the job's Python code has changed")
        if self._is_new(lambda run: run.plan):
            new, old = set(self._run.operators), set(self._usual[-1].operators)
            moves = (("gained", new - old), ("lost", old - new))
            how = " and ".join(
                f"{verb} {', '.join(sorted(names)[:5])}" for verb, names in moves if names
            )
            facts.append(f"the plan has changed{f': it {how}' if how else ''}")
        return facts

    def _is_new(self, fingerprint: Callable[[RunTime], str]) -> bool:
        same = sum(fingerprint(run) == fingerprint(self._run) for run in self._usual)
        return bool(self._usual) and same <= len(self._usual) / 2


def _differ(before: float | None, now: float) -> bool:
    return abs(now - (before or 0)) > _NOTICEABLE * max(before or 0, now)


def _changed(words: str, metric: str, before: float | None, now: float) -> str:
    new = quantity(metric, now)
    if before is None:
        return f"{words}: {new}"
    if (old := quantity(metric, before)) == new:
        return f"{words} stayed near {new}"
    return f"{words} {'rose' if now > before else 'fell'} from {old} to {new}"
