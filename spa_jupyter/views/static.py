"""Model data as the HTML and text that a saved notebook keeps.

An untrusted notebook loses the style sheet, so the meaning is all in the markup: `details`,
`mark`, `pre` and `table`.
"""

from dataclasses import dataclass

from spa_jupyter.model.failures import CheckpointData, GroupData
from spa_jupyter.model.ignoring import IgnoredData
from spa_jupyter.model.runs import RunData
from spa_jupyter.model.stepping import StepperData
from spa_jupyter.views import text
from spa_jupyter.views.templating import template
from spa_jupyter.views.view_model import run_marker


@dataclass(frozen=True)
class _Limits:
    groups: int
    frames: int
    items: int
    width: int


# Escaping can make text several times longer, so the size is measured, not predicted.
_MOST_BYTES = 100_000
_ROOMY_TO_TIGHT = (_Limits(5, 8, 21, 240), _Limits(2, 4, 11, 120), _Limits(1, 2, 5, 60))


def static_bundle(run: RunData) -> dict[str, object]:
    html = _render("run.html", run=run, marker=run_marker(run))
    return {"text/html": html, "text/plain": text.run_text(run)}


def copy_bundle(run: RunData) -> dict[str, object]:
    """For the output right after a panel. It hides that panel once its kernel is gone."""
    html = _render("copy.html", run=run, marker=run_marker(run))
    return {"text/html": html, "text/plain": text.run_text(run)}


def line_bundle(line: str) -> dict[str, object]:
    return {"text/html": _render("line.html", line=line), "text/plain": line}


def group_bundle(group: GroupData) -> dict[str, object]:
    return {"text/html": _render("group.html", group=group), "text/plain": text.group_text(group)}


def checkpoint_bundle(group: GroupData, member: CheckpointData) -> dict[str, object]:
    html = _render("checkpoint.html", group=group, member=member)
    return {"text/html": html, "text/plain": text.checkpoint_text(group, member)}


def ignored_bundle(ignored: IgnoredData) -> dict[str, object]:
    html = _render("ignored.html", ignored=ignored)
    return {"text/html": html, "text/plain": text.ignored_text(ignored)}


def stepper_bundle(data: StepperData) -> dict[str, object]:
    return {"text/html": _render("stepper.html", data=data), "text/plain": text.stepper_text(data)}


def load_templates() -> None:
    """Compile those that a first failure needs."""
    for name in ("copy.html", "run.html", "parts.html", "fixes.html", "line.html"):
        template(name)


def _render(name: str, **data: object) -> str:
    for limits in _ROOMY_TO_TIGHT:
        html = template(name).render(limits=limits, **data)
        if len(html.encode()) <= _MOST_BYTES:
            break
    return html
