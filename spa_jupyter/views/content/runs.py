"""What is said of a run as a whole: its headline, the records that it dropped, and its fix."""

import re
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from spa_jupyter.model.failures import CheckpointData, Finding, GroupData
from spa_jupyter.model.fixing import Change, FixData, Outcome, TrialData, Tried
from spa_jupyter.model.ignoring import IgnoredData, Loss
from spa_jupyter.model.options import NO_LIMIT, GutterBreakpoint
from spa_jupyter.model.quantities import counted
from spa_jupyter.model.runs import Activity, FixWork, PanelEdit, RunData, Status, TracedInputs
from spa_jupyter.model.values import Preview, Raised
from spa_jupyter.views.content.failures import GroupList, count_of, failure_noun, position
from spa_jupyter.views.content.parts import Json, ValueView, View, brief, numbered, to_json
from spa_jupyter.views.content.replays import StepperView
from spa_jupyter.views.phrases import capitalised, clip, duration, error_line, one_line, printable

_MOST_GROUPS = 200
_MOST_FINDINGS = 50
_MOST_OUTCOMES = 10
_MOST_BARS = 5
_MOST_SENTENCES = 1000
# On a scale of 100%, a limit of 1% could not be seen, so a bar ends a little past its limit.
_HEADROOM = 1.25
_MOST_CHANGES = 30
_MOST_TRIED = 20
_LONGEST_VALUE = 300
_LONGEST_LINE = 500
_KINDS = {"+": "added", "-": "removed", "@": "gap"}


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

    def earlier_resumes(self, most: int) -> list["OutcomeView"]:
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


class IgnoredView:
    def __init__(self, ignored: IgnoredData) -> None:
        self._losses = ignored.losses
        self.groups = GroupList("ignored", ignored.groups)
        self.count = "no records ignored"
        if ignored.count:
            count = f"{ignored.count:,} of {counted(ignored.total, 'record')} ignored"
            self.count = count if ignored.exact else f"about {count}"
        self.headline = capitalised(self.count)

    def __bool__(self) -> bool:
        return bool(self._losses or self.groups)

    @property
    def sentences(self) -> list[str]:
        """What each action dropped, those over their limit first. A loop's repeats are counted."""
        said = list(Counter(sorted(self._losses, key=lambda loss: not loss.over)).items())
        sentences = []
        for loss, times in said[:_MOST_SENTENCES]:
            notes = (one_line(loss.where, 120), f"{times:,} times" if times > 1 else "")
            label = ", ".join(filter(None, notes))
            sentence = one_line(loss.sentence, 600)
            sentence += f" That is {verdict(loss)}." if loss.over else ""
            sentences.append(f"{label}: {sentence}" if label else sentence)
        if rest := said[_MOST_SENTENCES:]:
            actions = counted(sum(times for _, times in rest), "more action")
            records = counted(sum(loss.count * times for loss, times in rest), "record")
            sentences.append(f"{actions} ignored {records} between them.")
        return sentences

    @property
    def bars(self) -> list["LossBar"]:
        """One for each place that called an action; those over their limit first."""
        places: dict[tuple[str, str, float], list[Loss]] = defaultdict(list)
        for loss in self._losses:
            places[loss.action, loss.where, loss.threshold].append(loss)
        return sorted(map(LossBar, places.values()), key=lambda bar: not bar.over)


class LossBar(View):
    """Where a loop called the action, the figures are those of the worst call."""

    def __init__(self, calls: list[Loss]) -> None:
        worst = max(calls, key=lambda loss: loss.percent)
        self.action, self.where = one_line(worst.action, 60), one_line(worst.where, 120)
        self.calls, self.over, self.exact = len(calls), worst.over, worst.exact
        self.figures = one_line(f"{worst.figures} ({worst.share})", 200)
        self.verdict = verdict(worst)
        scale = min(NO_LIMIT, _HEADROOM * max(worst.percent, worst.threshold)) or NO_LIMIT
        self.filled = min(1.0, worst.percent / scale)
        """From 0 to 1, as is `limit`."""
        self.limit = worst.threshold / scale if worst.threshold < NO_LIMIT else None


def verdict(loss: Loss) -> str:
    if loss.threshold >= NO_LIMIT:
        return "no limit"
    return f"{'over' if loss.over else 'within'} the limit of {loss.threshold:.12g}%"


class DiffLine(NamedTuple):
    kind: str
    text: str
    """With its sign, so that colour is not all that tells lines apart."""


class ChangeView(View):
    def __init__(self, change: Change) -> None:
        self.name = one_line(change.name, 120)
        lines = change.diff.split("\n")
        # A change is shown under its name, so it needs no header.
        if lines[0].startswith("--- "):
            del lines[:2]
        if len(lines) > 1 and lines[0].startswith("@@"):
            del lines[0]
        self.lines = [DiffLine(_KINDS.get(x[:1], "same"), clip(x, _LONGEST_LINE)) for x in lines]


class _Changes(View):
    def __init__(self, changes: tuple[Change, ...]) -> None:
        self.changes = list(map(ChangeView, changes[:_MOST_CHANGES]))
        self.unlisted_changes = len(changes) - len(self.changes)


class OutcomeView(_Changes):
    unsent = ("unlisted_changes",)

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.changes)
        self.sentence = clip(outcome.sentence, 1000)


class FixView(_Changes):
    def __init__(self, run: RunData, fix: FixData) -> None:
        super().__init__(fix.changes)
        action = one_line(run.action or "the action", 60)
        self.standing = (
            f"The cell is paused at {action}, and goes on from there after a resume."
            if fix.paused
            else f"A resume finishes {action} and gives its value. "
            "The rest of the cell will not run."
        )
        self.paused = fix.paused
        self.ignorable = not (run.groups and all(map(_is_jvms, run.groups)))
        self.notes = [clip(note, 1000) for note in fix.notes]
        self.trial = TrialView(fix.trial) if fix.trial else None
        overridden = {**dict.fromkeys(sorted(fix.skipped)), **dict(fix.substituted)}
        groups = run.all_groups if overridden else ()
        positions = {member.id: position(member) for group in groups for member in group.members}
        self.overrides = [
            Override(id, positions.get(id), preview) for id, preview in overridden.items()
        ]


class Override(View):
    """A record that a resume skips or replaces."""

    def __init__(self, checkpoint: str, position: str | None, replacement: Preview | None) -> None:
        self.checkpoint = checkpoint
        self.position = "the record of an earlier failure" if position is None else position
        self.replacement = replacement and one_line(replacement.text, _LONGEST_VALUE)


class TrialView(View):
    unsent = ("report",)

    def __init__(self, trial: TrialData) -> None:
        good = counted(len(trial.changed) + trial.unchanged, "good record")
        self.sentence = (
            f"{len(trial.cured):,} cured, {len(trial.still_failing):,} still failing; "
            f"{len(trial.changed):,} of {good} changed."
        )
        self.offer = trial.offer
        self.notes = [clip(note, 1000) for note in trial.notes]
        self.report = clip(trial.sentence, 1000)
        """The three above in one, for where there is no button to press."""
        self.cured, self.changed = TriedList(trial.cured), TriedList(trial.changed)
        self.still_failing = TriedList(trial.still_failing)


class TriedList(View):
    def __init__(self, records: tuple[Tried, ...]) -> None:
        self.count, self.rows = len(records), list(map(TriedRow, records[:_MOST_TRIED]))


class TriedRow(View):
    def __init__(self, tried: Tried) -> None:
        self.position = f"partition {tried.partition}, record {tried.index}"
        self.record, self.before, self.after = map(_line, (tried.record, tried.before, tried.after))
        self.fails = isinstance(tried.after, Raised)


def _line(result: Preview | Raised) -> str:
    if isinstance(result, Raised):
        return error_line(result.error_type, result.message, _LONGEST_VALUE)
    return one_line(result.text, _LONGEST_VALUE)


def _is_jvms(group: GroupData) -> bool:
    return bool(group.expression) or any(member.is_alone for member in group.members)
