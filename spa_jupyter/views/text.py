"""The view as plain text, for a terminal and for `repr`."""

import unicodedata
from collections.abc import Container, Iterator, Sequence

from spa_jupyter.model.failures import CheckpointData, GroupData
from spa_jupyter.model.ignoring import IgnoredData
from spa_jupyter.model.privacy import gated
from spa_jupyter.model.quantities import counted
from spa_jupyter.model.row_counts import RowTotals
from spa_jupyter.model.runs import RunData, Status
from spa_jupyter.model.stepping import StepperData
from spa_jupyter.views.content.dataframe_steps import RowAtStepView
from spa_jupyter.views.content.failures import GroupList, GroupSummary, GroupView, MemberView
from spa_jupyter.views.content.headlines import member_headline
from spa_jupyter.views.content.parts import ErrorView, FrameView, PlaceView, ValueView
from spa_jupyter.views.content.replays import StepperView
from spa_jupyter.views.content.runs import (
    FixView,
    IgnoredView,
    OutcomeView,
    RunView,
    rows_said,
    run_headline,
)
from spa_jupyter.views.phrases import capitalised, clip, duration, one_line
from spa_jupyter.views.reports.flow import flow_sections

_WIDTH = 120
_MOST_LISTED = 10
_MOST_LOCALS = 20
_MOST_RECORDS = 21
_MOST_DIFF_LINES = 60


@gated()
def headline(run: RunData) -> str:
    """One sentence: what failed, where, and on which record."""
    sentence = str(run_headline(run))
    if (run.groups or run.hits) and run.status is Status.RUNNING:
        return f"{sentence} (Spark is still running)"
    return sentence


@gated()
def run_text(run: RunData) -> str:
    """The headline, every group in a line, and the first checkpoint in full."""
    return "\n\n".join([headline(run), *_run(RunView(run))])


@gated()
def group_text(group: GroupData) -> str:
    return "\n\n".join([_group_line(GroupSummary(group)), *_details(GroupView(group))])


@gated()
def checkpoint_headline(group: GroupData, member: CheckpointData) -> str:
    return str(member_headline(group, member))


@gated()
def checkpoint_text(group: GroupData, member: CheckpointData) -> str:
    return "\n\n".join([checkpoint_headline(group, member), *_member(MemberView(group, member))])


@gated()
def ignored_text(ignored: IgnoredData) -> str:
    """How many records were dropped, what each action dropped, and why."""
    view = IgnoredView(ignored)
    return "\n\n".join([view.headline, *_losses(view)])


@gated()
def stepper_text(data: StepperData) -> str:
    """Where a replay stands. A star marks the locals that the step changed."""
    view = StepperView(data)
    stop, frames = view.stop, view.stop.frames
    lines = [stop.sentence, *_stack(frames)]
    if stop.dataframe and stop.dataframe.place:
        lines += _source(stop.dataframe.place)
    if stop.error:
        lines.append(_error(stop.error))
    elif stop.returned:
        lines.append(f"{stop.returning} returned {_value(stop.returned)}")
    if stop.dataframe:
        lines += _row_at_step(stop.dataframe)
    elif frames and frames[-1].locals:
        lines += _locals(frames[-1], starred=frames[-1].varying)
    elif stop.given:
        lines += _values([stop.given])
    if stop.printed:
        lines.append(f"Printed:\n{clip(stop.printed.rstrip(), 2000)}")
    return "\n".join([*lines, *filter(None, (stop.note, view.divergence))])


def _row_at_step(step: RowAtStepView) -> Iterator[str]:
    for part in step.parts[:_MOST_DIFF_LINES]:
        outcome = part.outcome and f" -> {one_line(part.outcome, _WIDTH // 2)}"
        yield f"  {'| ' * part.depth}{one_line(part.expression, _WIDTH)}{outcome}"
    yield from _more(len(step.parts) + step.omitted_parts - _MOST_DIFF_LINES, "more part")
    yield f"{step.title}:"
    yield from _values(step.columns, step.changed)
    if step.company:
        yield f"{step.company}, {step.others_count}:"
        yield from _values(step.others)


class RunTotals:
    """The one line that stands for the runs of a cell that have no panel."""

    def __init__(self) -> None:
        self._runs = self._actions = self._failed = self._ignored = self._hits = self._findings = 0
        self._seconds = 0.0
        self._latest = ""
        self._rows: RowTotals | None = None

    @gated()
    def add(self, run: RunData) -> None:
        self._runs += 1
        self._actions += run.actions
        self._failed += bool(run.groups) or any(loss.over for loss in run.ignored.losses)
        self._ignored += run.ignored.count
        self._hits += sum(group.count for group in run.hits)
        self._findings += len(run.findings)
        self._seconds += run.seconds
        self._latest = headline(run)
        self._rows = self._rows + run.rows if self._rows and run.rows else self._rows or run.rows

    def __len__(self) -> int:
        return self._runs

    def __str__(self) -> str:
        news = [
            self._failed and f"{self._failed:,} with failures",
            self._ignored and f"{counted(self._ignored, 'record')} ignored",
            self._hits and counted(self._hits, "hit"),
            self._findings and counted(self._findings, "finding"),
        ]
        if said := ", ".join(part for part in news if part):
            return f"Spa: {counted(self._runs, 'more run')} without a panel: {said}"
        if self._runs == 1:
            return self._latest
        parts = [counted(self._runs, "run"), counted(self._actions, "action")]
        figures = ", ".join(parts + rows_said(self._rows))
        return f"Spa: {figures}, no failures, {duration(self._seconds)}"


def _run(run: RunView) -> Iterator[str]:
    for stream in run.streams[:_MOST_LISTED]:
        yield f"Stream {stream.name}, {stream.standing}. {stream.on_restart}".rstrip()
    if run.resumed:
        yield from _diffs("Applied to", run.resumed)
        yield from [_groups("Before the resume", run.failures)] if run.failures else []
    elif run.failures:
        # A lone group's line would say again what stands above and below it.
        yield _groups(run.tally, run.failures) if len(run.failures) > 1 else f"{run.tally}."
        yield from _member(run.failures.first(1)[0].details.first)
    for outcome in run.earlier_resumes(_MOST_LISTED):
        yield f"Earlier: {outcome.sentence}"
        yield from _diffs("Applied to", outcome)
    if run.fix:
        yield from _diffs("A resume would change", run.fix)
        yield from run.fix.notes
        yield from [f"Tried: {run.fix.trial.report}"] if run.fix.trial else []
    if run.hits:
        yield _groups(capitalised(run.hit_tally), run.hits)
        yield from [] if run.failures else _details(run.hits.first(1)[0].details)
    yield from _losses(run.ignored)
    if run.findings:
        found = [
            f"  {one_line(each.message, 300)}" + (f" ({each.where})" if each.where else "")
            for each in run.findings[:_MOST_LISTED]
        ]
        more = _more(run.finding_count - _MOST_LISTED, "more finding")
        yield "\n".join(["Findings:", *found, *more])
    if run.flow:
        yield from flow_sections(run.flow)


def _diffs(title: str, fix: FixView | OutcomeView) -> Iterator[str]:
    for change in fix.changes[:_MOST_LISTED]:
        lines = [f"  {line.text}" for line in change.lines[:_MOST_DIFF_LINES]]
        more = _more(len(change.lines) - len(lines), "more line")
        yield "\n".join([f"{title} {change.name}:", *lines, *more])
    yield from _more(len(fix.changes) + fix.unlisted_changes - _MOST_LISTED, "more change")


def _losses(ignored: IgnoredView) -> list[str]:
    causes = [_groups("Ignored, by cause", ignored.groups)] if ignored.groups else []
    return ["\n".join([*ignored.sentences, *causes])] if ignored else []


def _groups(title: str, groups: GroupList) -> str:
    listed = [f"  {_group_line(group)}" for group in groups.first(_MOST_LISTED)]
    return "\n".join([f"{title}:", *listed, *_more(len(groups) - _MOST_LISTED, "more group")])


def _group_line(group: GroupSummary) -> str:
    where = f" in {group.where}" if group.where else ""
    where += f" ({group.distinction})" if group.distinction else ""
    return f"{group.count}{where}: {group.cause(_WIDTH)}"


def _details(group: GroupView) -> list[str]:
    if not (table := group.watched(_MOST_RECORDS)):
        return _member(group.first)
    lines = [f"  {row.label}  {_value(row.value)}" for row in table.rows]
    return ["\n".join(["Records:", *lines, *_more(group.count - len(lines), "more record")])]


def _member(member: MemberView | None) -> list[str]:
    if member is None:
        return []
    group, frames = member.shared, member.frames
    error = [*_stack(frames), *([_error(member.error)] if member.error else [])]
    error += [f"  {each.relation.capitalize()}: {each.line(_WIDTH)}" for each in member.chain[:3]]
    error += [f"{fact.label}: {clip(fact.text, 600)}" for fact in group.facts if fact.in_text]
    sections = [error]
    if group.focus is not None and frames[group.focus].locals:
        sections.append(_locals(frames[group.focus]))
    elif member.arguments:
        sections.append(["Arguments:", *_values(member.arguments)])
    if member.record:
        sections.append(list(_window(member)))
    return ["\n".join(lines) for lines in sections if lines]


def _error(error: ErrorView) -> str:
    return error.error_type + (f": {clip(error.message, 1000)}" if error.message else "")


def _stack(frames: Sequence[FrameView]) -> Iterator[str]:
    # A deep stack keeps its innermost frames, and the user's before any library's.
    ranked = sorted(range(len(frames)), key=lambda depth: (frames[depth].library, -depth))
    previous = -1
    for depth in sorted(ranked[:_MOST_LISTED]):
        yield from _more(depth - previous - 1, "frame")
        frame, previous = frames[depth], depth
        yield f"  {one_line(frame.function, 60)}, {frame.where}"
        if not frame.library:
            yield from _source(frame)
    yield from _more(len(frames) - previous - 1, "frame")


def _source(frame: PlaceView) -> Iterator[str]:
    for line in frame.marked_lines(3, _WIDTH):
        texts = [piece.text.replace("\t", "    ") for piece in line.pieces]
        yield f"  {line.number:>5} | {''.join(texts)}"
        carets = "".join(
            ("^" if piece.marked else " ") * _cells(text)
            for piece, text in zip(line.pieces, texts, strict=True)
        )
        if carets.strip():
            yield f"        | {carets.rstrip()}"


def _cells(text: str) -> int:
    """How many terminal columns the text takes."""
    visible = (character for character in text if not unicodedata.combining(character))
    return sum(2 if unicodedata.east_asian_width(shown) in "WF" else 1 for shown in visible)


def _locals(frame: FrameView, starred: Container[str] = ()) -> list[str]:
    return [f"Locals of {one_line(frame.function, 60)}:", *_values(frame.locals, starred)]


def _values(values: Sequence[ValueView], starred: Container[str] = ()) -> Iterator[str]:
    for each in values[:_MOST_LOCALS]:
        yield f"{'*' if each.name in starred else ' '} {one_line(each.name, 40)} = {_value(each)}"
    yield from _more(len(values) - _MOST_LOCALS, "more value")


def _value(value: ValueView) -> str:
    note = f"  ({one_line(value.missing, 60)})" if value.missing else ""
    return one_line(value.text, _WIDTH) + note


def _window(member: MemberView) -> Iterator[str]:
    found = f" ({member.location})" if member.location else ""
    yield f"Window around {member.position}{found}:"
    rows = member.window(_MOST_RECORDS).rows
    for row in rows:
        index = str(row.index).rjust(len(str(rows[-1].index)))
        yield f"{'>' if row.failing else ' '} {index}  {_value(row.value)}"
    yield from _more(member.window_size - len(rows), "more record")


def _more(count: int, noun: str) -> list[str]:
    return [f"  … {counted(count, noun)}"] if count > 0 else []
