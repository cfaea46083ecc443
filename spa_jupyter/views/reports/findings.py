"""What a check found. In a message, the indented lines are a record and its results."""

from collections.abc import Sequence

from spa_jupyter.model.failures import Finding
from spa_jupyter.model.privacy import gated
from spa_jupyter.model.quantities import counted
from spa_jupyter.views.phrases import one_line
from spa_jupyter.views.templating import template

_MOST_SHOWN = 30


@gated(shaped=["findings", "notes"])
def findings_bundle(findings: Sequence[Finding], notes: Sequence[str]) -> dict[str, object]:
    html = template("findings.html").render(
        headline=_headline(findings),
        count=len(findings),
        findings=findings[:_MOST_SHOWN],
        notes=notes[:_MOST_SHOWN],
    )
    return {"text/html": html, "text/plain": findings_text(findings, notes)}


@gated(shaped=["findings", "notes"])
def findings_text(findings: Sequence[Finding], notes: Sequence[str]) -> str:
    sections = [_headline(findings)]
    for finding in findings[:_MOST_SHOWN]:
        lines = (f"  {one_line(line, 600)}" for line in finding.message.split("\n"))
        sections.append("\n".join((f"{finding.kind}, {one_line(finding.where, 120)}", *lines)))
    if (rest := len(findings) - _MOST_SHOWN) > 0:
        sections.append(f"… and {counted(rest, 'more finding')}")
    sections.append("\n".join(one_line(note, 300) for note in notes[:_MOST_SHOWN]))
    return "\n\n".join(filter(None, sections))


def _headline(findings: Sequence[Finding]) -> str:
    return counted(len(findings), "finding") if findings else "No findings"
