"""The view as HTML, in the bundles that a saved notebook keeps.

An untrusted notebook loses the style sheet, so the meaning is all in the markup: `details`,
`mark`, `pre` and `table`.
"""

from dataclasses import dataclass

from spa_jupyter.model.failures import CheckpointData, GroupData
from spa_jupyter.model.ignoring import IgnoredData
from spa_jupyter.model.privacy import gated
from spa_jupyter.model.runs import RunData
from spa_jupyter.model.stepping import StepperData
from spa_jupyter.views import text
from spa_jupyter.views.content.failures import GroupSummary, MemberView
from spa_jupyter.views.content.replays import StepperView
from spa_jupyter.views.content.runs import IgnoredView, RunView, member_headline
from spa_jupyter.views.saved import as_text, saved_view, size_of
from spa_jupyter.views.templating import template

MIME_TYPE = "application/vnd.spa.run+json"
"""The extension draws it. The view inside carries the version."""


@dataclass(frozen=True)
class _Limits:
    groups: int
    frames: int
    items: int
    width: int


# Escaping can make text several times longer, so the size is measured, not predicted.
_MOST_BYTES = 60_000
_MOST_BYTES_OF_RUN = 180_000
_MOST_BYTES_OF_VIEW, _FEWEST_BYTES_OF_VIEW = 100_000, 20_000
_ROOMY_TO_TIGHT = (_Limits(5, 8, 21, 240), _Limits(2, 4, 11, 120), _Limits(1, 2, 5, 60))


@gated(shaped=["request"])
def static_bundle(run: RunData, request: str | None = None) -> dict[str, object]:
    """With `request`, it is the copy right after a panel, which it hides once the kernel is gone.

    That is the id of the message that ran the cell, by which a reloaded page finds that cell.
    """
    is_copy, view = request is not None, RunView(run)
    html = _render("copy.html" if is_copy else "run.html", run=view)
    plain = text.run_text(run)
    if len(encoded := plain.encode(errors="replace")) > _MOST_BYTES:
        plain = encoded[:_MOST_BYTES].decode(errors="ignore") + "…"
    bundle: dict[str, object] = {"text/html": html, "text/plain": plain}
    if run.all_groups or run.findings or run.outcomes:
        # A notebook holds text as a list of indented lines.
        room = _MOST_BYTES_OF_RUN - sum(
            size_of(part) + 12 * str(part).count("\n") for part in bundle.values()
        )
        saved = saved_view(run, max(min(room, _MOST_BYTES_OF_VIEW), _FEWEST_BYTES_OF_VIEW))
        bundle[MIME_TYPE] = {
            "copy": is_copy,
            "marker": view.marker,
            "request": request,
            "tone": view.headline.tone,
            "view": as_text(saved),
        }
    return bundle


@gated(shaped=["line"])
def line_bundle(line: str) -> dict[str, object]:
    return {"text/html": _render("line.html", line=line), "text/plain": line}


@gated()
def group_bundle(group: GroupData) -> dict[str, object]:
    html = _render("group.html", group=GroupSummary(group))
    return {"text/html": html, "text/plain": text.group_text(group)}


@gated()
def checkpoint_bundle(group: GroupData, member: CheckpointData) -> dict[str, object]:
    headline = member_headline(group, member)
    html = _render("checkpoint.html", headline=headline, member=MemberView(group, member))
    return {"text/html": html, "text/plain": text.checkpoint_text(group, member)}


@gated()
def ignored_bundle(ignored: IgnoredData) -> dict[str, object]:
    html = _render("ignored.html", ignored=IgnoredView(ignored))
    return {"text/html": html, "text/plain": text.ignored_text(ignored)}


@gated()
def stepper_bundle(data: StepperData) -> dict[str, object]:
    html = _render("stepper.html", stepper=StepperView(data))
    return {"text/html": html, "text/plain": text.stepper_text(data)}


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
