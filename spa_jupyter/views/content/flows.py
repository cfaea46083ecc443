"""What is said of a query's flow: its steps as bands, what each lost, and its findings."""

from collections.abc import Sequence

from spa_jupyter.model.flow import FindingData, FlowData, InputData, StepData
from spa_jupyter.model.quantities import counted
from spa_jupyter.model.tables import TableData, TableRow
from spa_jupyter.model.values import Value
from spa_jupyter.views.content.parts import Json, View
from spa_jupyter.views.content.tables import RecordTable
from spa_jupyter.views.phrases import one_line

_MOST_STEPS = 200
_MOST_FINDINGS = 30
_MOST_COLUMNS = 24
_MOST_NULLS = 6
_LONGEST_CELL = 80
_DEEPEST = 4


class FlowView(View):
    def __init__(self, flow: FlowData) -> None:
        steps, found = flow.steps, counted(len(flow.findings), "finding")
        self.headline = found if flow.findings else "No findings"
        if steps:
            made = "" if steps[-1].rows is None else f" to {counted(steps[-1].rows, 'row')}"
            self.headline = f"{counted(len(steps), 'step')}{made}: {self.headline.lower()}"
        self.findings = list(map(FlowFindingView, flow.findings[:_MOST_FINDINGS]))
        depths, first = _depths(steps), max(len(steps) - _MOST_STEPS, 0)
        self.steps = [FlowStepView(flow, n, depths[n]) for n in range(first, len(steps))]
        self.notes = [one_line(each, 400) for each in flow.prose]
        if first:
            self.notes.append(f"The first {first:,} steps are not drawn: see flow.steps.")
        if (more := len(flow.findings) - _MOST_FINDINGS) > 0:
            self.notes.append(f"There are {counted(more, 'more finding')}.")


class RowsView(View):
    """A table's first rows, which may not have been fetched yet. A line of text takes one cell."""

    def __init__(self, part: StepData | InputData | FindingData, total: int | None) -> None:
        previews, self._source = part.previews, part.table
        rows = tuple(TableRow(at, Value(each), str(at + 1)) for at, each in enumerate(previews))
        self._table = table = RecordTable(TableData(rows, total, types=part.types))
        self.columns = [one_line(name, 60) for name in table.columns[:_MOST_COLUMNS]]
        self.rows = [
            [_cell(cell, len(row.cells)) for cell in row.cells[:_MOST_COLUMNS]]
            for row in table.rows
        ]
        """As HTML and text draw them, which cannot scroll."""
        self.caption = f"{len(previews):,} of {counted(total, 'row')}" if total else ""

    def __bool__(self) -> bool:
        return bool(self.rows)

    def json(self) -> Json:
        return {**self._table.json(), "source": self._source}


def _rows(part: StepData | InputData | FindingData, total: int | None) -> RowsView | None:
    return RowsView(part, total) if part.previews or (part.table and total != 0) else None


class FlowFindingView(View):
    def __init__(self, finding: FindingData) -> None:
        self.kind, self.where = one_line(finding.kind, 40), one_line(finding.where, 120)
        self.source, self.step = one_line(finding.source, 160), finding.step
        self.message = one_line(finding.message, 1500)
        self.table = _rows(finding, finding.count)


class FlowInputView(View):
    """Its band's two parts are shares of the widest step's rows."""

    def __init__(self, flow: FlowData, reader: StepData, side: int, widest: int) -> None:
        given = reader.inputs[side]
        rows = flow.steps[given.step].rows if given.step < len(flow.steps) else None
        self.passed = _share((rows or 0) - given.lost, widest)
        self.lost, self.is_kept = _share(given.lost, widest), given.is_kept
        origin = f"{'subquery' if given.is_subquery else 'from'} {given.step}"
        self.text = ": ".join(filter(None, [origin, _loss(reader, given)]))
        self.table = _rows(given, given.lost)


class FlowStepView(View):
    def __init__(self, flow: FlowData, number: int, depth: int) -> None:
        step, widest = flow.steps[number], max(each.rows or 0 for each in flow.steps)
        self.number, self.depth = number, min(depth, _DEEPEST)
        self.name, self.detail = one_line(step.name, 40), one_line(step.expression, 300)
        self.where, self.source = one_line(step.where, 120), one_line(step.source, 160)
        if step.expression and sum(each.source == step.source for each in flow.steps) > 1:
            self.source = ""  # a chain of calls on one line would look the same at every step
        self.count = "not counted" if step.rows is None else counted(step.rows, "row")
        self.band = _share(step.rows or 0, widest)
        self.flagged = any(each.step == number for each in flow.findings)
        is_plain = [(e.step, e.lost) for e in step.inputs] == [(number - 1, 0)]
        sides = range(0 if is_plain else len(step.inputs))
        self.inputs = [FlowInputView(flow, step, side, widest) for side in sides]
        nulls = sorted((each for each in step.nulls if each.count), key=lambda each: -each.count)
        named = [f"{one_line(e.expression, 40)} {e.count:,}" for e in nulls[:_MOST_NULLS]]
        named += [f"{len(nulls) - _MOST_NULLS:,} more columns"] * (len(nulls) > _MOST_NULLS)
        facts = ["" if step.matched is None else counted(step.matched, "pair")]
        facts += [f"nulls: {', '.join(named)}" * bool(named), one_line(step.prose, 300)]
        self.facts = "; ".join(filter(None, facts))
        self.table = _rows(step, step.rows)


def _cell(text: str, width: int) -> str:
    return "null" if text == "None" else one_line(text, _LONGEST_CELL * (1 if width > 1 else 4))


def _share(rows: int, widest: int) -> float:
    return min(max(rows / widest, 0), 1) if widest > 0 else 0


def _loss(reader: StepData, given: InputData) -> str:
    if not given.lost:
        return "all have a partner" * (reader.matched is not None and not given.is_subquery)
    if reader.matched is not None:
        return f"{given.lost:,} with no partner, {'kept' if given.is_kept else 'dropped'}"
    nulls = f", {given.undecided:,} of them as the condition was null" * bool(given.undecided)
    return f"{given.lost:,} dropped{nulls}"


def _depths(steps: Sequence[StepData]) -> list[int]:
    """The branch that a join or a subquery brings in is set in from the one that it meets."""
    depths = [0] * len(steps)
    for number in reversed(range(len(steps))):
        for side, each in reversed(list(enumerate(steps[number].inputs))):
            if 0 <= each.step < number:
                depths[each.step] = depths[number] + (side > 0)
    return depths
