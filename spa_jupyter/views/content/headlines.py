"""The sentence that opens a run or a checkpoint."""

from dataclasses import dataclass
from typing import Literal

from spa_jupyter.model.failures import CheckpointData, GroupData
from spa_jupyter.model.quantities import counted
from spa_jupyter.model.runs import RunData, Status
from spa_jupyter.views.content.failures import count_of
from spa_jupyter.views.content.ignoring import IgnoredView, verdict
from spa_jupyter.views.content.values import brief
from spa_jupyter.views.content.view import View
from spa_jupyter.views.phrases import clip, duration, one_line


@dataclass(frozen=True)
class Headline(View):
    """In three parts, for the drawings that style them."""

    subject: str
    middle: str
    record: str = ""
    tone: Literal["failure", "hit", "success", "plain"] = "plain"

    def __str__(self) -> str:
        return self.subject + self.middle + self.record


def run_headline(run: RunData) -> Headline:
    if run.is_resolved:
        verb, space, rest = clip(run.outcomes[-1].sentence, 1000).partition(" ")
        return Headline(verb, space + rest, tone="success")
    if run.groups and run.status in (Status.FAILED, Status.RUNNING):
        return member_headline(run.groups[0], next(iter(run.groups[0].members), None))
    if loss := run.exceeded:
        figures = f"{loss.figures} failed in {loss.action} ({loss.share}), {verdict(loss)}"
        return Headline("IgnoreLimitExceeded", f": {one_line(figures, 300)}", tone="failure")
    if run.hits and not run.groups and run.status in (Status.RUNNING, Status.SUCCEEDED):
        group = run.hits[0]
        verb = f" hit {count_of([group], 'time')}"
        return member_headline(group, next(iter(group.members), None), verb, "first on record")
    return Headline("", f"Spa: {_standing(run)}")


def member_headline(
    group: GroupData, member: CheckpointData | None, verb: str = "", joint: str = "on record"
) -> Headline:
    middle = verb + (f" in {one_line(group.where, 120)}" if group.where else "")
    record = member.record if member else None
    return Headline(
        one_line(group.error_type, 80),
        f"{middle}, {joint} " if record else f"{middle}, not tied to a record",
        one_line(brief(record.preview), 100) if record else "",
        "hit" if group.is_hit else "failure",
    )


def _standing(run: RunData) -> str:
    action = one_line(run.action or "", 60)
    if run.status is Status.RUNNING:
        return f"running {action}".rstrip()
    if run.status is Status.INTERRUPTED:
        return f"{action} interrupted after {duration(run.seconds)}".lstrip()
    if run.status is Status.FAILED:
        return f"{action or 'the code'} failed, with no Python error in a task"
    handled = counted(sum(group.count for group in run.groups), "handled failure")
    failures = [handled] if run.groups else []
    failures += [IgnoredView(run.ignored).count] if run.ignored.count else []
    parts = [counted(run.actions, "action"), *(failures or ["no failures"])]
    parts += [count_of(run.hits, "hit")] if run.hits else []
    parts += [counted(len(run.findings), "finding")] if run.findings else []
    return ", ".join([*parts, duration(run.seconds)])
