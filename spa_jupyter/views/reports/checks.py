"""What the checks give: an alignment as a funnel over its stages, and a list of findings."""

from collections.abc import Sequence

from spa_jupyter.model.alignment import (
    AlignmentData,
    Difference,
    StageData,
    estimate,
    largest_missed,
    likely_range,
)
from spa_jupyter.model.failures import Finding
from spa_jupyter.model.privacy import gated
from spa_jupyter.model.quantities import counted, first_few
from spa_jupyter.views.content.parts import Json
from spa_jupyter.views.content.tables import RecordTable, first_page
from spa_jupyter.views.phrases import one_line
from spa_jupyter.views.reports.bundles import report_bundle
from spa_jupyter.views.templating import template

_MOST_NAMES = 12
_MOST_DETAILED = 8
_TEXT_BAR = 24
_WIDTH = 100
_MOST_SHOWN = 30
_MOST_CELLS = 600


class _StageView:
    def __init__(self, stage: StageData, share: float, widest: int) -> None:
        self.data, self.verdict, self.remarks = stage, _verdict(stage), _remarks(stage)
        whole = f" of about {estimate(stage.ids, share):,}" if share < 1 else ""
        self.size = counted(stage.ids, "id") + whole
        self.differences = [(_count(each, share), each) for each in stage.differences]
        counts = {kind: stage.count(kind) for kind in ("changed", "duplicated", "extra")}
        counts = {"same": stage.ids - sum(counts.values()), **counts}
        counts["missing"] = stage.count("missing")
        self.percents = {kind: 100 * count / widest for kind, count in counts.items() if count > 0}


class _FunnelView:
    def __init__(self, data: AlignmentData) -> None:
        self.headline, self.scope = _funnel_headline(data), _scope(data)
        self.first = data.first_divergence
        widest = max(stage.ids + stage.count("missing") for stage in data.stages) or 1
        self.stages = [_StageView(stage, data.share, widest) for stage in data.stages]
        diverging = [stage for stage in self.stages if stage.differences][:_MOST_DETAILED]
        self.detailed = [each for each in self.stages if each in diverging or each.data.uncompared]


@gated(shaped=["data"])
def funnel_bundle(data: AlignmentData, marker: str = "") -> dict[str, object]:
    html = template("alignment.html").render(vars(_FunnelView(data)), marker=marker)
    return report_bundle(funnel_report(data), html, funnel_text(data), marker)


@gated(shaped=["data"])
def funnel_report(data: AlignmentData) -> Json:
    view = _FunnelView(data)
    stages = [
        {
            "name": one_line(stage.data.name, 60),
            "size": stage.size,
            "verdict": stage.verdict,
            "shares": [list(each) for each in stage.percents.items()],
            "reference": one_line(stage.data.reference or "", 100)
            if stage in view.detailed
            else None,
            "isFirst": stage.data is view.first,
            "remarks": [one_line(remark, 400) for remark in stage.remarks],
            "differences": [
                {
                    "kind": each.kind,
                    "sentence": sentence,
                    "source": each.source,
                    "table": RecordTable(first_page(each.table, _MOST_CELLS)).json(),
                }
                for sentence, each in stage.differences
                if each.table and stage in view.detailed
            ],
        }
        for stage in view.stages
    ]
    return {"kind": "alignment", "headline": view.headline, "scope": view.scope, "stages": stages}


@gated(shaped=["data"])
def funnel_text(data: AlignmentData) -> str:
    view = _FunnelView(data)
    names = [one_line(stage.name, 30) for stage in data.stages]
    widest = max(stage.ids for stage in data.stages) or 1
    size_width = max(len(row.size) for row in view.stages)
    lines = [view.headline, view.scope, ""]
    for name, row in zip(names, view.stages, strict=True):
        bar = "█" * round(_TEXT_BAR * row.data.ids / widest)
        cells = name.ljust(max(map(len, names))), bar.ljust(_TEXT_BAR), row.size.rjust(size_width)
        lines.append("  ".join(("", *cells, row.verdict)).rstrip())
    for stage in view.detailed:
        lines += ["", f"{one_line(stage.data.name, 60)}, against {stage.data.reference}:"]
        lines += [f"  {one_line(remark, 4 * _WIDTH)}" for remark in stage.remarks]
        for sentence, difference in stage.differences:
            lines.append(f"  {sentence}")
            for each in difference.examples:
                sides = (one_line(text, _WIDTH) for text in (each.before, each.after) if text)
                label = one_line(f"{each.id} {each.note}".rstrip(), _WIDTH)
                lines.append(f"    {label}: {' -> '.join(sides)}")
    return "\n".join(lines)


def _funnel_headline(data: AlignmentData) -> str:
    if stage := data.first_divergence:
        return f"The data stops lining up at {one_line(stage.name, 60)!r}: {_verdict(stage)}."
    if not any(stage.reference for stage in data.stages):
        return "There is one stage, and nothing to compare it with."
    if not any(stage.ids for stage in data.stages):
        return "Nothing was compared: the sample holds no id."
    return f"{'Every' if data.share == 1 else 'In the sample, every'} id lines up."


def _scope(data: AlignmentData) -> str:
    if data.share == 1:
        return "This is the whole data."
    scope = f"The sample is {data.share * 100:g}% of the ids."
    if data.first_divergence:
        return f"{scope} Ranges hold 95 times in 100."
    missed = largest_missed(data.share)
    whole = estimate(max(stage.ids for stage in data.stages), data.share)
    part = f" ({100 * missed / whole:.2g}% of about {whole:,})" if whole > missed else ""
    return (
        f"{scope} A fault in up to {counted(missed, 'id')}{part} could have been missed; a larger "
        "one shows at least 95 times in 100. Raise the percent to see smaller ones."
    )


def _verdict(stage: StageData) -> str:
    found = ", ".join(f"{each.count:,} {each.kind}" for each in stage.differences)
    return found or ("lines up" if stage.reference else "")


def _count(difference: Difference, share: float) -> str:
    count = f"{counted(difference.count, 'id')} {difference.kind}"
    if share == 1:
        return count
    low, high = likely_range(difference.count, share)
    whole = estimate(difference.count, share)
    return f"{count}: about {whole:,} in the whole data ({low:,} to {high:,})"


def _remarks(stage: StageData) -> list[str]:
    remarks = [
        f"Of the missing and extra ones, {counted(count, 'id')} differ{'s' * (count == 1)} only in "
        f"{each.note}, such as {one_line(each.before, 60)} and {one_line(each.after, 60)}."
        for count, each in stage.lookalikes
    ]
    if stage.columns:
        changed = [f"{name} ({counted(count, 'id')})" for name, count in stage.columns]
        remarks.append(f"Columns that changed: {first_few(changed, _MOST_NAMES)}.")
    if stage.uncompared:
        names = first_few(stage.uncompared, _MOST_NAMES)
        remarks.append(f"Not compared, as only one side has them: {names}.")
    return remarks


@gated(shaped=["findings", "notes"])
def findings_bundle(findings: Sequence[Finding], notes: Sequence[str]) -> dict[str, object]:
    html = template("findings.html").render(
        headline=_findings_headline(findings),
        count=len(findings),
        findings=findings[:_MOST_SHOWN],
        notes=notes[:_MOST_SHOWN],
    )
    return {"text/html": html, "text/plain": findings_text(findings, notes)}


@gated(shaped=["findings", "notes"])
def findings_text(findings: Sequence[Finding], notes: Sequence[str]) -> str:
    """In a message, the indented lines are a record and its results."""
    sections = [_findings_headline(findings)]
    for finding in findings[:_MOST_SHOWN]:
        lines = (f"  {one_line(line, 600)}" for line in finding.message.split("\n"))
        sections.append("\n".join((f"{finding.kind}, {one_line(finding.where, 120)}", *lines)))
    if (rest := len(findings) - _MOST_SHOWN) > 0:
        sections.append(f"… and {counted(rest, 'more finding')}")
    sections.append("\n".join(one_line(note, 300) for note in notes[:_MOST_SHOWN]))
    return "\n\n".join(filter(None, sections))


def _findings_headline(findings: Sequence[Finding]) -> str:
    return counted(len(findings), "finding") if findings else "No findings"
