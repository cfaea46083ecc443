"""An explanation as a line, as text, and as HTML that needs no script, style sheet or kernel."""

import textwrap

from spa_jupyter.model.masking import Masker
from spa_jupyter.model.privacy import gated
from spa_jupyter.model.quantities import counted, quantity, span
from spa_jupyter.model.slowness import Cause, ExplanationData
from spa_jupyter.views.phrases import one_line, printable
from spa_jupyter.views.reports import slowness_charts
from spa_jupyter.views.templating import template

_WIDTH = 100
_NOTABLE_DELAY = 0.1
# Causes below either share are shown as one.
_LEAST_OF_BASELINE = 0.01
_LEAST_OF_LARGEST = 0.03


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
        steps=slowness_charts.waterfall(data, causes),
        columns=slowness_charts.history(data),
        rows=slowness_charts.timeline(data.run),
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
