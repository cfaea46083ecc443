"""The view as HTML, in the bundles that a saved notebook keeps.

An untrusted notebook loses the style sheet, so the meaning is all in the markup: `details`,
`mark`, `pre` and `table`.
"""

from dataclasses import dataclass

from spa_jupyter.model.failures import CheckpointData, GroupData
from spa_jupyter.model.fixing import Change
from spa_jupyter.model.ignoring import IgnoredData
from spa_jupyter.model.privacy import gated
from spa_jupyter.model.runs import RunData
from spa_jupyter.model.stepping import StepperData
from spa_jupyter.views import text
from spa_jupyter.views.content.failures import GroupSummary, MemberView
from spa_jupyter.views.content.headlines import member_headline
from spa_jupyter.views.content.replays import StepperView
from spa_jupyter.views.content.runs import ChangesView, IgnoredView, RunView
from spa_jupyter.views.phrases import printable
from spa_jupyter.views.saved import as_text, saved_view, size_of
from spa_jupyter.views.templating import template

MIME_TYPE = "application/vnd.spa.run+json"
"""The extension draws it. The view inside carries the version."""
LINE_TYPE = "application/vnd.spa.line+json"
"""The extension draws the output's plain text, which is quicker than JupyterLab's HTML renderer."""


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
    if is_copy and view.has_details:
        plain += f"\n\n{view.python_calls_title}:\n{view.python_calls}"
    if len(encoded := plain.encode(errors="replace")) > _MOST_BYTES:
        plain = encoded[:_MOST_BYTES].decode(errors="ignore") + "…"
    bundle: dict[str, object] = {"text/html": html, "text/plain": plain}
    if run.all_groups or run.findings or run.outcomes or run.flow:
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


@gated(shaped=["line", "flow_of"])
def line_bundle(line: str, flow_of: str | None = None) -> dict[str, object]:
    """The line that sums up runs. `flow_of` is the id of a run whose flow the kernel can count."""
    return {"text/plain": line, LINE_TYPE: {"flowOf": flow_of}}


@gated(shaped=["line"])
def remark_bundle(line: str) -> dict[str, object]:
    """It stands for no run, so the sidebar does not list it."""
    return {"text/html": _render("line.html", line=line), "text/plain": line}


@gated(shaped=["sentence", "source"])
def lost_edit_bundle(sentence: str, source: str) -> dict[str, object]:
    html = _render("lost_edit.html", sentence=sentence, source=source)
    return {"text/html": html, "text/plain": f"{sentence}\n{source}"}


@gated()
def changes_bundle(changes: tuple[Change, ...]) -> dict[str, object]:
    if not changes:
        return {"text/plain": "No code has changed since the failure."}
    plain = "\n".join(printable(each.diff.rstrip("\n")) for each in changes)
    return {"text/html": _render("changes.html", pending=ChangesView(changes)), "text/plain": plain}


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
    for name in (
        "copy.html",
        "run.html",
        "parts.html",
        "fixes.html",
        "flow_parts.html",
        "line.html",
    ):
        template(name)


def _render(name: str, **data: object) -> str:
    for limits in _ROOMY_TO_TIGHT:
        html = template(name).render(limits=limits, **data)
        if len(html.encode()) <= _MOST_BYTES:
            break
    return html
