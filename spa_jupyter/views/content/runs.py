"""What is said of a run as a whole."""

import re
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Literal

from spa_jupyter.model.failures import CheckpointData, Finding, GroupData
from spa_jupyter.model.options import GutterBreakpoint
from spa_jupyter.model.quantities import counted
from spa_jupyter.model.runs import Activity, FixWork, PanelEdit, RunData, Status, TracedInputs
from spa_jupyter.views.content.failures import GroupList, count_of, failure_noun
from spa_jupyter.views.content.fixes import FixView, OutcomeView
from spa_jupyter.views.content.ignoring import IgnoredView, verdict
from spa_jupyter.views.content.replays import StepperView
from spa_jupyter.views.content.values import ValueView, brief, numbered
from spa_jupyter.views.content.view import Json, View, to_json
from spa_jupyter.views.phrases import capitalised, clip, duration, one_line, printable

_MOST_GROUPS = 200
_MOST_FINDINGS = 50
_MOST_OUTCOMES = 10
_MOST_BARS = 5


class RunView(View):
    unsent = ("failures", "hits", "ignored", "resumed", "is_scanned", "finding_count", "fix")

    def __init__(
        self, run: RunData, activity: Activity | None = None, most_groups: int = _MOST_GROUPS
    ) -> None:
        self._run, self._most_groups = run, most_groups
        self.marker = "spa-run-" + re.sub(r"[^A-Za-z0-9-]", "_", run.id[:64])
        """The class by which a live panel finds, and hides, the saved copy of its run."""
        self.status, self.headline = run.status, run_headline(run)
        self.failures, self.tally = GroupList("failures", run.groups), _failure_count(run)
        self.hits, self.hit_tally = GroupList("hits", run.hits), count_of(run.hits, "hit")
        self.ignored = IgnoredView(run.ignored)
        self.ignored_tally, bars = self.ignored.count, self.ignored.bars
        self.losses = bars[:_MOST_BARS]
        self.unlisted_losses = sum(bar.calls for bar in bars[_MOST_BARS:])
        self._lists = (self.failures, self.hits, self.ignored.groups)
        self.unlisted_groups = {each.name: max(0, len(each) - most_groups) for each in self._lists}
        self.resumed = OutcomeView(run.outcomes[-1]) if run.is_resolved else None
        """The resume that the headline speaks of."""
        self.fix = FixView(run, run.fix) if run.fix else None
        self.is_scanned, self.finding_count = bool(run.scanned), len(run.findings)
        self.can_find_all, self.repeats_side_effects = run.can_find_all, run.repeats_side_effects
        self.gutter = list(map(GutterView, run.gutter))
        mode = run.next_mode
        self.next_mode = mode and {"mode": mode.mode.value, "threshold": mode.threshold}
        self.stages = [{**asdict(each), "name": one_line(each.name, 120)} for each in run.stages]
        self.activity = ActivityView(activity) if activity else None

    @cached_property
    def findings(self) -> list["FindingView"]:
        listed = self._run.findings[:_MOST_FINDINGS]
        if more := self.finding_count - len(listed):
            listed += (Finding("", f"{counted(more, 'more finding')}: see run.findings.", ""),)
        return list(map(FindingView, listed))

    @property
    def has_details(self) -> bool:
        """Whether there is more to say than the headline."""
        return bool(any(self._lists) or self.ignored or self._run.outcomes or self.finding_count)

    def earlier_resumes(self, most: int) -> list[OutcomeView]:
        outcomes = self._run.outcomes[:-1] if self.resumed else self._run.outcomes
        return list(map(OutcomeView, outcomes[-most:]))

    def first_traces(self, most: int) -> list["TraceView"]:
        return list(map(TraceView, self._run.traces[:most]))

    def latest_replays(self, most: int) -> list[StepperView]:
        return [StepperView(each.stepper) for each in self._run.recordings[-most:] if each.stepper]

    def parts(self, work: FixWork) -> Json:
        """The front end takes these apart, so that a tick of progress sends only `run` again."""
        groups = [group for each in self._lists for group in each.first(self._most_groups)]
        return {
            "run": self.json(),
            "groups": to_json(groups),
            "fix": to_json(self.fix),
            "outcomes": [OutcomeView(each).json() for each in self._run.outcomes[-_MOST_OUTCOMES:]],
            "work": WorkView(work).json(),
        }


class ActivityView(View):
    def __init__(self, activity: Activity) -> None:
        self.text = clip(activity.text, 1000)
        self.busy, self.failed = activity.busy, activity.failed


class GutterView(View):
    def __init__(self, point: GutterBreakpoint) -> None:
        self.file, self.line = printable(point.file), point.line
        self.where = f"{one_line(point.label, 120)} line {point.line}"
        self.when = point.when and printable(point.when)


class FindingView(View):
    def __init__(self, finding: Finding) -> None:
        self.message, self.where = clip(finding.message, 1000), one_line(finding.where, 120)
        self.records = numbered(finding.previews)


class TraceView(View):
    def __init__(self, trace: TracedInputs) -> None:
        self.checkpoint = trace.checkpoint
        count = counted(len(trace.inputs), "input record")
        self.note = f"the first {count}" if trace.cut else count
        self.notes = [clip(note, 1000) for note in trace.notes]
        self.inputs = [ValueView(each.where, each.value) for each in trace.inputs]


class WorkView(View):
    def __init__(self, work: FixWork) -> None:
        self.activity = ActivityView(work.activity) if work.activity else None
        self.resuming, self.edits = work.resuming, list(map(EditView, work.edits))
        self.result = ValueView(*work.result) if work.result else None


class EditView(View):
    def __init__(self, edit: PanelEdit) -> None:
        self.function = one_line(edit.place.function, 60)
        self.home = one_line(edit.place.label, 120)
        self.in_cell, self.written = edit.in_cell, edit.written


def _failure_count(run: RunData) -> str:
    """Such as "34 of 200 records failed (17%), in 2 groups"; empty if nothing failed."""
    if not run.groups:
        return ""
    total, noun = sum(group.count for group in run.groups), failure_noun(run.groups)
    count = count_of(run.groups, noun)
    if run.scanned and all(group.exact for group in run.groups):
        count = f"{total:,} of {counted(run.scanned, 'record')} failed"
        if total <= run.scanned:
            share = 100 * total / run.scanned
            count += f" ({share:.3g}%)" if share >= 0.01 else " (under 0.01%)"
    elif noun == "record":
        count += " failed"
    if len(run.groups) > 1:
        count += f", in {counted(len(run.groups), 'group')}"
    return capitalised(count)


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
