"""A trace as a graph in HTML, and as text."""

from dataclasses import dataclass

from spa_jupyter.model.lineage import StepRecords, TraceData, TraceStep
from spa_jupyter.model.privacy import gated
from spa_jupyter.model.quantities import counted
from spa_jupyter.views import phrases
from spa_jupyter.views.templating import template

_WIDTH = 100


@dataclass(frozen=True)
class _Chain:
    """Steps that follow one another, drawn below the chains that the first of them reads."""

    feeding: tuple["_Chain", ...]
    steps: tuple[TraceStep, ...]
    drawn_already: TraceStep | None
    """The step that the first one reads, if another chain holds it."""


def _chain(data: TraceData, last: int, drawn: set[int]) -> _Chain:
    steps: list[TraceStep] = []
    parents: tuple[int, ...] = (last,)
    while len(parents) == 1:
        step = data.steps[parents[0]]
        if step.number in drawn:
            return _Chain((), tuple(steps), step)
        drawn.add(step.number)
        steps.insert(0, step)
        parents = step.parents
    return _Chain(tuple(_chain(data, parent, drawn) for parent in parents), tuple(steps), None)


def _headline(data: TraceData, found: dict[int, StepRecords]) -> str:
    step = next(step for step in data.steps if step.current)
    place = f"at step {step.number}, {step.name}"
    if step.number not in found:
        return f"Trace {place}"
    headline = f"Trace of {counted(found[step.number].count, 'record')} {place}"
    return headline if data.notes else f"{headline} (exact)"


@gated()
def trace_bundle(data: TraceData) -> dict[str, object]:
    found = {each.step: each for each in data.found}
    html = template("trace.html").render(
        headline=_headline(data, found),
        notes=data.notes,
        graph=_chain(data, len(data.steps) - 1, set()),
        found=found,
    )
    return {"text/html": html, "text/plain": trace_text(data)}


@gated()
def trace_text(data: TraceData) -> str:
    found = {each.step: each for each in data.found}
    lines = [_headline(data, found)]
    for step in data.steps:
        records = found.get(step.number)
        facts = [step.where, counted(records.count, "record") if records else ""]
        if step.parents and step.parents != (step.number - 1,):
            facts.insert(0, "reads " + " and ".join(map(str, step.parents)))
        title = f"{step.name}({phrases.clip(step.detail, 50)})" if step.detail else step.name
        mark = ">" if step.current else " "
        lines.append(f"{mark} {step.number:>2}  " + ", ".join(filter(None, [title, *facts])))
        if records and (step.current or records.places):
            for number, record in enumerate(records.records[:5]):
                place = f"{records.places[number]}: " if records.places else ""
                lines.append(f"        {place}{phrases.clip(record.text, _WIDTH)}")
    return "\n".join([*lines, *data.notes])
