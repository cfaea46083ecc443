"""What is said of a run as a whole: its headline, the records that it dropped, and its fix."""

import math
import re
from collections import Counter, defaultdict
from dataclasses import asdict
from functools import cached_property
from typing import NamedTuple

from spa_jupyter.model.failures import Finding, GroupData
from spa_jupyter.model.fixing import Change, FixData, Outcome, TrialData, Tried
from spa_jupyter.model.ignoring import IgnoredData, Loss
from spa_jupyter.model.options import NO_LIMIT, GutterBreakpoint
from spa_jupyter.model.quantities import counted
from spa_jupyter.model.row_counts import RowTotals
from spa_jupyter.model.runs import (
    Activity,
    FixWork,
    PanelEdit,
    RunData,
    Status,
    TracedInputs,
    TracedSource,
)
from spa_jupyter.model.streams import StreamState
from spa_jupyter.model.tables import TableData, TableRow
from spa_jupyter.model.values import Preview, Raised, Value
from spa_jupyter.views.content.failures import GroupList, count_of, failure_noun, position
from spa_jupyter.views.content.flows import FlowView
from spa_jupyter.views.content.headlines import Headline, member_headline
from spa_jupyter.views.content.parts import Json, ValueView, View, numbered, to_json
from spa_jupyter.views.content.python_calls import as_script, python_calls
from spa_jupyter.views.content.replays import StepperView
from spa_jupyter.views.content.streams import StreamView
from spa_jupyter.views.content.tables import RecordTable, first_page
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
_MOST_CELLS_OF_INPUTS = 2000
_LONGEST_VALUE = 300
_LONGEST_LINE = 500
_KINDS = {"+": "added", "-": "removed", "@": "gap"}


class RunView(View):
    unsent = ("failures", "hits", "ignored", "resumed", "is_scanned", "finding_count", "fix")
    python_calls_title = "While the kernel runs, these calls do what the panel's buttons do"

    def __init__(
        self, run: RunData, activity: Activity | None = None, most_groups: int = _MOST_GROUPS
    ) -> None:
        self._run, self._most_groups = run, most_groups
        self.marker = "spa-run-" + re.sub(r"[^A-Za-z0-9-]", "_", run.id[:64])
        """The class by which a live panel finds, and hides, the saved copy of its run."""
        self.status, self.headline = run.status, run_headline(run)
        lead = _leading_group(run)
        self.headline_of = lead.members[0].id if lead and lead.members else None
        """The checkpoint that it speaks of. In a panel it makes way for another that is chosen."""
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
        self.streams = list(map(StreamView, run.streams))
        self.activity = ActivityView(activity) if activity else None
        self.has_query, self.flow = run.has_query, FlowView(run.flow) if run.flow else None

    @cached_property
    def findings(self) -> list["FindingView"]:
        listed = self._run.findings[:_MOST_FINDINGS]
        if more := self.finding_count - len(listed):
            listed += (Finding("", f"{counted(more, 'more finding')}: see run.findings.", ""),)
        return list(map(FindingView, listed))

    @property
    def has_details(self) -> bool:
        """Whether there is more to say than the headline."""
        return bool(self.streams or self.flow) or bool(
            any(self._lists) or self.ignored or self._run.outcomes or self.finding_count
        )

    @property
    def python_calls(self) -> str:
        return as_script(python_calls(self._run))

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
        self.is_of_flow = finding.kind in ("join_fanout", "union_by_position", "ratio_changed")


class TraceView(View):
    unsent = ("inputs", "count")

    def __init__(self, trace: TracedInputs) -> None:
        self.checkpoint, sources = trace.checkpoint, trace.sources
        sources = sources or (TracedSource(len(trace.inputs)),)
        self.count = sum(each.count for each in sources)
        count = counted(self.count, "input record")
        self.note = f"the first {count}" if trace.cut else count
        self.notes = [clip(note, 1000) for note in trace.notes]
        self.inputs = [ValueView(each.where, each.value) for each in trace.inputs]
        self.tables = []
        for number, source in enumerate(sources):
            own = enumerate(each for each in trace.inputs if each.source == number)
            rows = tuple(TableRow(at, Value(e.value), str(at + 1), e.where) for at, e in own)
            table = TableData(rows, source.count, types=source.types)
            self.tables.append(RecordTable(first_page(table, _MOST_CELLS_OF_INPUTS)))


class WorkView(View):
    def __init__(self, work: FixWork) -> None:
        self.activity = ActivityView(work.activity) if work.activity else None
        self.resuming, self.edits = work.resuming, list(map(EditView, work.edits))
        self.result = ValueView(*work.result) if work.result else None


class EditView(View):
    def __init__(self, edit: PanelEdit) -> None:
        self.function = one_line(edit.place.function, 60)
        self.home = one_line(edit.place.label, 120)
        self.in_cell, self.written, self.in_kernel = edit.in_cell, edit.written, edit.in_kernel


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


def run_headline(run: RunData) -> Headline:
    if run.is_resolved:
        verb, space, rest = clip(run.outcomes[-1].sentence, 1000).partition(" ")
        return Headline(verb, space + rest, tone="success")
    group = _leading_group(run)
    if group and not group.is_hit:
        return member_headline(group, next(iter(group.members), None))
    if loss := run.exceeded:
        figures = f"{loss.figures} failed in {loss.action} ({loss.share}), {verdict(loss)}"
        return Headline("IgnoreLimitExceeded", f": {one_line(figures, 300)}", tone="failure")
    if group:
        verb = f" hit {count_of([group], 'time')}"
        return member_headline(group, next(iter(group.members), None), verb, "first on record")
    return Headline("", f"Spa: {_standing(run)}")


def _leading_group(run: RunData) -> GroupData | None:
    if run.is_resolved:
        return None
    if run.groups:
        return run.groups[0] if run.status in (Status.FAILED, Status.RUNNING) else None
    return run.hits[0] if run.hits and run.status in (Status.RUNNING, Status.SUCCEEDED) else None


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
    parts = [counted(run.actions, "action"), *rows_said(run.rows), *(failures or ["no failures"])]
    parts += [count_of(run.hits, "hit")] if run.hits else []
    parts += [counted(len(run.findings), "finding")] if run.findings else []
    return ", ".join([*parts, duration(run.seconds)])


def rows_said(rows: RowTotals | None) -> list[str]:
    """Such as "1,200 rows in" and "12 out", as far as they are known."""
    figures = [(rows.rows_in, "in"), (rows.rows_out, "out")] if rows else []
    known = [(count, way) for count, way in figures if count is not None]
    return [
        f"{count:,} {way}" if number else f"{counted(count, 'row')} {way}"
        for number, (count, way) in enumerate(known)
    ]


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


class ChangesView(View):
    def __init__(self, changes: tuple[Change, ...]) -> None:
        self.changes = list(map(ChangeView, changes[:_MOST_CHANGES]))
        self.unlisted_changes = len(changes) - len(self.changes)


class OutcomeView(ChangesView):
    unsent = ("unlisted_changes",)

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.changes)
        self.sentence = clip(outcome.sentence, 1000)


class FixView(ChangesView):
    def __init__(self, run: RunData, fix: FixData) -> None:
        super().__init__(fix.changes)
        action = one_line(run.action or "the action", 60)
        self.standing = (
            f"The cell is paused at {action}, and goes on from there after a resume."
            if fix.paused
            else f"A resume finishes {action} and gives its value. "
            "The rest of the cell will not run."
        )
        if stream := next((e for e in run.streams if e.state is StreamState.FAILED), None):
            restart = "A resume starts the query again from its checkpoint location."
            self.standing = f"{restart} {clip(stream.on_restart, 400)}".strip()
        self.paused, self.skips_rows = fix.paused, fix.can_drop_in_jvm
        self.edits_expressions = fix.can_edit_in_jvm
        drops_rows = fix.can_drop_in_jvm and any(group.expression for group in run.groups)
        self.ignorable = drops_rows or not (run.groups and all(map(_is_jvms, run.groups)))
        share = max(loss.percent, loss.worst_stage) if (loss := run.exceeded) else fix.failing_share
        self.needed_limit = None if share is None else min(100, max(1, math.ceil(share)))
        """The percentage to ignore with which a resume passes, if the failures are counted."""
        self.notes = [clip(note, 1000) for note in fix.notes]
        self.trial = TrialView(fix.trial) if fix.trial else None
        overridden = {**dict.fromkeys(sorted(fix.skipped)), **dict(fix.substituted)}
        groups = run.all_groups if overridden else ()
        members = (*run.opened, *(member for group in groups for member in group.members))
        positions = {member.id: position(member) for member in members}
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
        if tried.partition is None:
            self.position = f"row {tried.index + 1}"
        self.record, self.before, self.after = map(_line, (tried.record, tried.before, tried.after))
        self.fails = isinstance(tried.after, Raised)


def _line(result: Preview | Raised) -> str:
    if isinstance(result, Raised):
        return error_line(result.error_type, result.message, _LONGEST_VALUE)
    return one_line(result.text, _LONGEST_VALUE)


def _is_jvms(group: GroupData) -> bool:
    return bool(group.expression) or any(member.is_alone for member in group.members)
