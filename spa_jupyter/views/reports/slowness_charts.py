"""Lays out an explanation's three charts as bars, in percent of the room that each has."""

from collections.abc import Sequence
from datetime import datetime
from itertools import accumulate
from typing import NamedTuple

from spa_jupyter.model.quantities import amount, span
from spa_jupyter.model.slowness import Cause, ExplanationData, PastRun, RunTime, StageTime

_MOST_RUNS = 30
_MOST_STAGES = 12
_MOST_LANES = 12
_NARROWEST_BAR = 0.25


class Bar(NamedTuple):
    gap: float
    """From the end of the bar before it, or from the edge."""
    length: float
    tone: str
    title: str = ""
    label: str = ""


class Step(NamedTuple):
    label: str
    seconds: float
    bar: Bar
    cause: Cause | None = None


class Row(NamedTuple):
    stage: StageTime
    bar: Bar
    lanes: list[list[Bar]]


def waterfall(data: ExplanationData, causes: Sequence[Cause]) -> list[Step]:
    levels = list(accumulate((cause.seconds for cause in causes), initial=data.baseline))
    low = min(0, *levels)
    scale = 100 / ((max(levels) - low) or 1)

    def bar(start: float, end: float, tone: str) -> Bar:
        return Bar((min(start, end) - low) * scale, abs(end - start) * scale, tone)

    steps = [
        Step(
            cause.name,
            cause.seconds,
            bar(start, end, "more" if cause.seconds > 0 else "less"),
            cause,
        )
        for cause, start, end in zip(causes, levels, levels[1:], strict=False)
    ]
    first = (
        [Step("Baseline", data.baseline, bar(0, data.baseline, "plain"))] if data.compared else []
    )
    return [*first, *steps, Step("This run", data.run.seconds, bar(0, data.run.seconds, "own"))]


def history(data: ExplanationData) -> list[Bar]:
    """This run comes last."""
    runs = [*data.history[-_MOST_RUNS:], PastRun(data.run.started, data.run.seconds, False)]
    scale = 100 / (max(run.seconds for run in runs) or 1)
    tones = [*("plain" if run.in_baseline else "faint" for run in runs[:-1]), "own"]
    return [
        Bar(100 - run.seconds * scale, run.seconds * scale, tone, *_words(run))
        for run, tone in zip(runs, tones, strict=True)
    ]


def _words(run: PastRun) -> tuple[str, str]:
    title = f"{datetime.fromtimestamp(run.started):%Y-%m-%d %H:%M:%S}: {span(run.seconds)}"
    return title, f"{run.seconds:.{1 if run.seconds < 100 else 0}f}"


def timeline(run: RunTime) -> list[Row]:
    scale = 100 / (run.seconds or 1)
    longest = sorted(run.stages, key=lambda stage: -stage.seconds)[:_MOST_STAGES]
    return [
        Row(stage, Bar(stage.start * scale, stage.seconds * scale, "faint"), _lanes(stage, scale))
        for stage in sorted(longest, key=lambda stage: stage.start)
    ]


def _lanes(stage: StageTime, scale: float) -> list[list[Bar]]:
    """Tasks that overlap are on separate lanes."""
    lanes: list[list[Bar]] = []
    ends: list[float] = []
    for task in sorted(stage.tasks, key=lambda task: task.start):
        slowest = task is stage.tasks[0] and len(stage.tasks) > 1
        # The driver notes a task's end a moment after it has launched the next.
        slack = [min(task.seconds, bars[-1].length / scale) / 10 for bars in lanes]
        free = (n for n, end in enumerate(ends) if end <= task.start + slack[n])
        lane = next(free, len(lanes))
        if lane == len(lanes):
            if lane >= _MOST_LANES and not slowest:
                continue
            lanes.append([])
            ends.append(0.0)
        start = max(task.start, ends[lane])
        end = max(task.start + task.seconds, start + _NARROWEST_BAR / scale)
        title = f"partition {task.partition}: {span(task.seconds)}"
        title += f", {amount(task.rows)} rows" if task.rows else ""
        title += "" if task.succeeded else ", failed"
        tone = "more" if not task.succeeded else "own" if slowest else "plain"
        lanes[lane].append(Bar((start - ends[lane]) * scale, (end - start) * scale, tone, title))
        ends[lane] = end
    return lanes
