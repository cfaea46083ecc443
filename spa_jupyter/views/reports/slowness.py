"""An explanation as a line, as text, and as HTML that needs no script, style sheet or kernel."""

import textwrap
from collections.abc import Sequence
from datetime import datetime
from itertools import accumulate, pairwise
from math import ceil
from typing import NamedTuple

from spa_jupyter.model.masking import Masker
from spa_jupyter.model.privacy import gated
from spa_jupyter.model.quantities import amount, counted, quantity, span
from spa_jupyter.model.slowness import Cause, ExplanationData, PastRun, RunTime, StageTime
from spa_jupyter.views.phrases import one_line, printable
from spa_jupyter.views.templating import template

_WIDTH = 100
_NOTABLE_DELAY = 0.1
# Causes below either share are shown as one.
_LEAST_OF_BASELINE = 0.01
_LEAST_OF_LARGEST = 0.03
_MOST_RUNS = 30
_MOST_STAGES = 12
_MOST_LANES = 12
_NARROWEST_BAR = 0.25
_MOST_LABELLED = 10
_LABELS = {"io": "Files", "gc": "Garbage collection"}


@gated(shaped=["data"])
def alarm(data: ExplanationData, *, named: bool) -> str:
    cause = max(data.causes, key=lambda cause: cause.seconds)
    call = f"spa.explain({one_line(data.run.name, 80)!r})" if named else "spa.last_run().explain()"
    return _shown(
        f"Slower than usual: {span(data.run.seconds)} against {span(data.baseline)}. Mostly "
        f"{cause.name}: {one_line(cause.evidence.partition('; ')[0], 200)}. See {call}"
    )


def headline(data: ExplanationData) -> str:
    took = f"{one_line(data.run.name, 120)} took {span(data.run.seconds)}"
    if not data.compared:
        return f"{took}. There is no earlier run, so this is where all of that time went."
    took += (
        f", {span(abs(data.delay))} {'more' if data.delay >= 0 else 'less'} than its baseline of "
        f"{span(data.baseline)} from {counted(data.compared, 'earlier run')}."
    )
    verdicts = {
        True: "That is unusually slow.",
        False: "That is not unusually slow." if data.delay > 0 else "",
        None: "There are too few like it to say whether that is unusual.",
    }
    return f"{took} {verdicts[data.anomalous]}".strip()


@gated(shaped=["data"])
def text(data: ExplanationData) -> str:
    lines = [*_wrapped(headline(data), 0), ""]
    for cause in _summed_up(data):
        lines += _wrapped(cause.evidence, 26, f"{_signed(cause.seconds):>10}  {cause.name:<14}")
        if cause.source and _leads(cause, data):
            lines.append(f"{'':26}{cause.where}:  {cause.source}")
        if _leads(cause, data):
            lines += _wrapped(f"Try: {cause.advice}", 26)
    for note in data.notes:
        lines += ["", *_wrapped(note, 0)]
    return _shown("\n".join(lines))


@gated(shaped=["data"])
def html(data: ExplanationData) -> str:
    causes = _summed_up(data)
    return template("slowness.html").render(
        data=data,
        headline=headline(data),
        steps=waterfall(data, causes),
        columns=history(data),
        rows=timeline(data.run),
        advised=[cause for cause in causes if _leads(cause, data)],
        shown=_shown,
        signed=_signed,
        span=span,
        quantity=quantity,
    )


def _summed_up(data: ExplanationData) -> list[Cause]:
    largest = max((abs(cause.seconds) for cause in data.causes), default=0)
    least = max(_LEAST_OF_LARGEST * largest, _LEAST_OF_BASELINE * data.baseline)
    small = [cause for cause in data.causes if abs(cause.seconds) < least]
    large = [cause for cause in data.causes if cause not in small]
    names = ", ".join(cause.name for cause in small)
    return [*large, Cause("the rest", sum(c.seconds for c in small), names)] if small else large


def _leads(cause: Cause, data: ExplanationData) -> bool:
    """Whether it is worth acting on."""
    matters = data.delay > _NOTABLE_DELAY * data.baseline
    most = max(each.seconds for each in data.causes)
    return matters and bool(cause.advice) and cause.seconds >= most / 4


def _signed(seconds: float) -> str:
    return f"{'+' if seconds >= 0 else '-'}{span(abs(seconds))}"


def _wrapped(words: str, indent: int, lead: str = "") -> list[str]:
    return textwrap.wrap(
        _shown(words),
        _WIDTH,
        initial_indent=lead.ljust(indent),
        subsequent_indent=" " * indent,
        break_on_hyphens=False,
    )


def _shown(words: object) -> str:
    """A rule for masking may be newer than the history."""
    return printable(Masker().source(str(words)))


class Bar(NamedTuple):
    """Of one of the three charts, in percent of the room that the chart has."""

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

    baseline = Step("Baseline", data.baseline, bar(0, data.baseline, "plain"))
    steps = [baseline] if data.compared else []
    for cause, (start, end) in zip(causes, pairwise(levels), strict=True):
        tone = "more" if cause.seconds > 0 else "less"
        label = _LABELS.get(cause.name) or cause.name.replace("_", " ").capitalize()
        steps.append(Step(label, cause.seconds, bar(start, end, tone), cause))
    return [*steps, Step("This run", data.run.seconds, bar(0, data.run.seconds, "own"))]


def history(data: ExplanationData) -> list[Bar]:
    """This run comes last."""
    runs = [*data.history[-_MOST_RUNS:], PastRun(data.run.started, data.run.seconds, False)]
    scale = 100 / (max(run.seconds for run in runs) or 1)
    tones = [*("plain" if run.in_baseline else "faint" for run in runs[:-1]), "own"]
    bars = []
    # Counted from this run, so that it has a label. Those of neighbours would overlap.
    every = ceil(len(runs) / _MOST_LABELLED)
    for age, run, tone in zip(reversed(range(len(runs))), runs, tones, strict=True):
        title = f"{datetime.fromtimestamp(run.started):%Y-%m-%d %H:%M:%S}: {span(run.seconds)}"
        label = "" if age % every else f"{run.seconds:.{1 if run.seconds < 100 else 0}f}"
        bars.append(Bar(100 - run.seconds * scale, run.seconds * scale, tone, title, label))
    return bars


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
