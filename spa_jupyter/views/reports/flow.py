"""A flow, or the answer to a `why_not` or a `why_null`, in HTML and as text."""

import textwrap
from collections.abc import Iterator

from spa_jupyter.model.flow import FlowData
from spa_jupyter.model.privacy import gated
from spa_jupyter.views.content.flows import FlowFindingView, FlowStepView, FlowView, RowsView
from spa_jupyter.views.content.parts import Json
from spa_jupyter.views.phrases import clip
from spa_jupyter.views.reports.bundles import report_bundle
from spa_jupyter.views.templating import template

_WIDTH = 100
_BAR = 12
_MOST_ROWS = 5
_LONGEST_CELL = 24


@gated()
def flow_bundle(data: FlowData, marker: str = "") -> dict[str, object]:
    view = FlowView(data)
    html = template("flow.html").render(flow=view, marker=marker)
    return report_bundle(flow_report(data), html, flow_text(data), marker)


@gated()
def flow_report(data: FlowData) -> Json:
    return {"kind": "flow", "flow": FlowView(data).json()}


@gated()
def flow_text(data: FlowData) -> str:
    return "\n\n".join(flow_sections(FlowView(data)))


def flow_sections(view: FlowView) -> Iterator[str]:
    yield view.headline
    if view.steps:
        width = max(len(each.count) for each in view.steps)
        yield "\n".join(line for each in view.steps for line in _step(each, width))
    yield from ("\n".join(_finding(each)) for each in view.findings)
    if view.notes:
        yield "\n".join(view.notes)


def _step(step: FlowStepView, width: int) -> Iterator[str]:
    bar = "█" * round(_BAR * step.band) or "▏" * (step.band > 0)
    lead = f"{'!' if step.flagged else ' '}{step.number:>2} {bar:<{_BAR}} {step.count:>{width}}  "
    lead += "  " * step.depth
    where = f", {step.where}" * bool(step.where)
    room = max(_WIDTH - len(lead + step.name + where) - 3, 20)
    is_path = step.name.startswith("read") and len(step.detail) > room
    detail = "…" + step.detail[-room:] if is_path else clip(step.detail, room)
    yield f"{lead}{step.name}{f'({detail})' * bool(detail)}{where}"
    for fact in filter(None, [*(each.text for each in step.inputs), step.facts]):
        indent = " " * (len(lead) + 2)
        yield from textwrap.wrap(fact, _WIDTH, initial_indent=indent, subsequent_indent=indent)


def _finding(finding: FlowFindingView) -> Iterator[str]:
    step = "" if finding.step is None else f"step {finding.step}"
    yield ", ".join(filter(None, [finding.kind, step, finding.where]))
    yield from textwrap.wrap(finding.message, _WIDTH, initial_indent="  ", subsequent_indent="  ")
    if finding.table:
        yield from (clip(f"    {line}".rstrip(), _WIDTH) for line in _table(finding.table))


def _table(table: RowsView) -> Iterator[str]:
    if not table.columns:
        yield from (row[0] for row in table.rows[:_MOST_ROWS])
        return
    rows = [
        [clip(e, _LONGEST_CELL) for e in row] for row in (table.columns, *table.rows[:_MOST_ROWS])
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=False)]
    for row in rows:
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=False))
