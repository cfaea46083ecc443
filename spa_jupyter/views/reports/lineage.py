"""A trace as a graph in HTML, and as text."""

from dataclasses import dataclass
from itertools import groupby

from spa_jupyter.model.lineage import Minimal, StepRecords, TraceData, TraceStep
from spa_jupyter.model.privacy import gated
from spa_jupyter.model.quantities import counted
from spa_jupyter.model.tables import TableData, TableRow
from spa_jupyter.model.values import Value
from spa_jupyter.views import phrases
from spa_jupyter.views.content.parts import Json
from spa_jupyter.views.content.tables import RecordTable, first_page
from spa_jupyter.views.reports.bundles import report_bundle
from spa_jupyter.views.templating import template

_WIDTH = 100
_MOST_CELLS = 500
_OPEN_AT_EACH_END = 4
_FEWEST_FOLDED = 4


@dataclass(frozen=True)
class _Chain:
    """Steps that follow one another, drawn below the chains that the first of them reads."""

    feeding: tuple["_Chain", ...]
    runs: list[tuple[bool, list[TraceStep]]]
    """Each with whether it is folded."""
    drawn_already: TraceStep | None
    """The step that the first one reads, if another chain holds it."""


def _chain(data: TraceData, last: int, drawn: set[int], folded: set[int]) -> _Chain:
    def runs() -> list[tuple[bool, list[TraceStep]]]:
        return [(key, list(run)) for key, run in groupby(steps, lambda e: e.number in folded)]

    steps: list[TraceStep] = []
    parents: tuple[int, ...] = (last,)
    while len(parents) == 1:
        step = data.steps[parents[0]]
        if step.number in drawn:
            return _Chain((), runs(), step)
        drawn.add(step.number)
        steps.insert(0, step)
        parents = step.parents
    return _Chain(tuple(_chain(data, parent, drawn, folded) for parent in parents), runs(), None)


def _headline(data: TraceData, found: dict[int, StepRecords]) -> str:
    step = next(step for step in data.steps if step.current)
    place = f"at step {step.number}, {step.name}"
    if step.number not in found:
        return f"Trace {place}"
    headline = f"Trace of {counted(found[step.number].count, 'record')} {place}"
    return headline if data.notes else f"{headline} (exact)"


def _folded(data: TraceData) -> set[int]:
    """Of a long pipeline, each run of steps in the middle that no branch starts or ends in."""
    steps = data.steps
    forks = {parent for step in steps if step.parents[1:] for parent in step.parents}

    def is_plain(step: TraceStep) -> bool:
        is_inner = _OPEN_AT_EACH_END <= step.number < len(steps) - _OPEN_AT_EACH_END
        stands_out = step.current or step.note or step.number in forks
        return is_inner and step.parents == (step.number - 1,) and not stands_out

    runs = (list(run) for plain, run in groupby(steps, is_plain) if plain)
    return {step.number for run in runs if len(run) >= _FEWEST_FOLDED for step in run}


def _table(records: StepRecords) -> RecordTable:
    places = records.places or ("",) * len(records.records)
    pairs = enumerate(zip(records.records, places, strict=True))
    rows = tuple(TableRow(at, Value(value), str(at + 1), place) for at, (value, place) in pairs)
    table = TableData(rows, records.count, types=records.types)
    return RecordTable(first_page(table, _MOST_CELLS))


def _verdict(minimal: Minimal) -> str:
    count = sum(table.total or 0 for table in minimal.tables)
    inputs = counted(count, "input")
    if not minimal.is_finished:
        return f"The time ran out at {inputs}, and fewer may do"
    if count == 1:
        return "This one input alone gives a wrong result"
    return f"It takes {inputs} to give a wrong result"


def _reads(step: TraceStep) -> str:
    is_plain = step.parents in ((), (step.number - 1,))
    return "" if is_plain else "reads " + " and ".join(map(str, step.parents))


@gated()
def trace_report(data: TraceData) -> Json:
    found, folded, minimal = {each.step: each for each in data.found}, _folded(data), data.minimal
    steps = [
        {
            "number": step.number,
            "name": phrases.one_line(step.name, 60),
            "detail": phrases.one_line(_detail(step, 100), 300),
            "where": phrases.one_line(step.where, 120),
            "reads": _reads(step),
            "note": step.note and phrases.one_line(step.note, 400),
            "current": step.current,
            "folded": step.number in folded,
            "count": counted(records.count, "record") if records else "not counted",
            "table": _table(records).json() if records else None,
        }
        for step, records in ((step, found.get(step.number)) for step in data.steps)
    ]
    return {
        "kind": "trace",
        "headline": phrases.one_line(_headline(data, found), 300),
        "notes": [phrases.clip(note, 1000) for note in data.notes],
        "steps": steps,
        "narrowed": [phrases.one_line(each, 300) for each in data.narrowed],
        "minimal": minimal
        and {
            "sentence": _verdict(minimal),
            "tables": [RecordTable(e).json() for e in minimal.tables],
        },
    }


def _detail(step: TraceStep, width: int) -> str:
    """A path is told by its end."""
    is_long_path = not step.parents and len(step.detail) > width and "/" in step.detail
    return "…/" + step.detail.rstrip("/").rpartition("/")[2] if is_long_path else step.detail


@gated()
def trace_bundle(data: TraceData, marker: str = "") -> dict[str, object]:
    found = {each.step: each for each in data.found}
    html = template("trace.html").render(
        headline=_headline(data, found),
        notes=data.notes,
        narrowed=data.narrowed,
        minimal=data.minimal and (_verdict(data.minimal), map(RecordTable, data.minimal.tables)),
        graph=_chain(data, len(data.steps) - 1, set(), _folded(data)),
        found=found,
        table_of=_table,
        marker=marker,
    )
    return report_bundle(trace_report(data), html, trace_text(data), marker)


@gated()
def trace_text(data: TraceData) -> str:
    found = {each.step: each for each in data.found}
    lines = [_headline(data, found)]
    for step in data.steps:
        records = found.get(step.number)
        facts = [_reads(step), step.where, counted(records.count, "record") if records else ""]
        title = f"{step.name}({phrases.clip(step.detail, 50)})" if step.detail else step.name
        mark = ">" if step.current else " "
        lines.append(f"{mark} {step.number:>2}  " + ", ".join(filter(None, [title, *facts])))
        if records and (step.current or records.places):
            for number, record in enumerate(records.records[:5]):
                place = f"{records.places[number]}: " if records.places else ""
                lines.append(f"        {place}{phrases.clip(record.text, _WIDTH)}")
    return "\n".join([*lines, *data.notes])
