"""Model data as plain text for a terminal."""

import unicodedata
from collections.abc import Container, Iterator, Sequence

from spa_jupyter.model.failures import CheckpointData, GroupData, GroupKind, Place
from spa_jupyter.model.fixing import Change
from spa_jupyter.model.ignoring import IgnoredData
from spa_jupyter.model.privacy import gated
from spa_jupyter.model.quantities import counted
from spa_jupyter.model.runs import RunData, Status
from spa_jupyter.model.stepping import StepperData
from spa_jupyter.model.values import Value
from spa_jupyter.views import phrases
from spa_jupyter.views.diffs import diff_lines
from spa_jupyter.views.distinctions import distinctions
from spa_jupyter.views.highlighting import excerpt
from spa_jupyter.views.phrases import clip, one_line
from spa_jupyter.views.windows import window_table

_WIDTH = 120
_MOST_LISTED = 10
_MOST_LOCALS = 20
_MOST_RECORDS = 21
_MOST_DIFF_LINES = 60


@gated()
def headline(run: RunData) -> str:
    """One sentence: what failed, where, and on which record."""
    sentence = str(phrases.run_headline(run))
    if (run.groups or run.hits) and run.status is Status.RUNNING:
        return f"{sentence} (Spark is still running)"
    return sentence


@gated()
def run_text(run: RunData) -> str:
    """The headline, every group in a line, and the first checkpoint in full."""
    sections = [headline(run)]
    if phrases.is_resolved(run):
        sections += _diffs("Applied to", run.outcomes[-1].changes)
        sections += [_group_list("Before the resume", run.groups)] if run.groups else []
    elif run.groups:
        sections.append(_group_list(phrases.run_count(run), run.groups))
        sections += _first_checkpoint(run.groups[0])
    sections += _fix_sections(run)
    if run.hits:
        sections.append(_group_list(phrases.capitalised(phrases.hit_count(run.hits)), run.hits))
        sections += [] if run.groups else _details(run.hits[0])
    if run.ignored.losses or run.ignored.groups:
        sections.append(_losses_and_causes(run.ignored))
    if run.findings:
        found = [
            f"  {one_line(finding.message, 300)}"
            + (f" ({one_line(finding.where, _WIDTH)})" if finding.where else "")
            for finding in run.findings[:_MOST_LISTED]
        ]
        found += _more(len(run.findings) - _MOST_LISTED, "more finding")
        sections.append("\n".join(["Findings:", *found]))
    return "\n\n".join(sections)


@gated()
def group_text(group: GroupData) -> str:
    return "\n\n".join([_group_line(group), *_details(group)])


@gated()
def ignored_text(ignored: IgnoredData) -> str:
    """How many records were dropped, what each action dropped, and why."""
    count = phrases.capitalised(phrases.ignored_count(ignored))
    return "\n\n".join(filter(None, [count, _losses_and_causes(ignored)]))


@gated()
def stepper_text(data: StepperData) -> str:
    """Where a replay stands. A star marks the locals that the step changed."""
    stop = data.stop
    lines = [phrases.pause(data), *_stack([frame.place for frame in stop.frames])]
    if stop.error:
        lines.append(_error(stop.error.error_type, stop.error.message))
    elif stop.returned:
        value = one_line(stop.returned.value.text, _WIDTH)
        lines.append(f"{one_line(stop.returned.function, 60)} returned {value}")
    if stop.frames and (frame := stop.frames[-1]).locals:
        lines.append(f"Locals of {one_line(frame.place.function, 60)}:")
        lines += _values(
            [(name, Value(value)) for name, value in frame.locals.items()], frame.changed
        )
    elif stop.given:
        lines += _values([("value", Value(stop.given))])
    if stop.printed:
        lines.append(f"Printed:\n{clip(stop.printed.rstrip(), 2000)}")
    lines += [clip(note, 1000) for note in (stop.note, data.divergence) if note]
    return "\n".join(lines)


@gated()
def checkpoint_text(group: GroupData, member: CheckpointData) -> str:
    sentence = str(phrases.checkpoint_headline(group, member))
    return "\n\n".join([sentence, *_checkpoint_sections(group, member)])


def _fix_sections(run: RunData) -> Iterator[str]:
    """The resumes that the headline does not speak of, and what the next one would apply."""
    earlier = run.outcomes[:-1] if phrases.is_resolved(run) else run.outcomes
    for outcome in earlier[-_MOST_LISTED:]:
        yield f"Earlier: {clip(outcome.sentence, 1000)}"
        yield from _diffs("Applied to", outcome.changes)
    if fix := run.fix:
        yield from _diffs("A resume would change", fix.changes)
        yield from (clip(note, 1000) for note in fix.notes)
        if fix.trial:
            yield f"Tried: {clip(fix.trial.sentence, 1000)}"


def _diffs(title: str, changes: Sequence[Change]) -> Iterator[str]:
    for change in changes[:_MOST_LISTED]:
        lines = [f"  {line.text}" for line in diff_lines(change)]
        shown = [*lines[:_MOST_DIFF_LINES], *_more(len(lines) - _MOST_DIFF_LINES, "more line")]
        yield "\n".join([f"{title} {one_line(change.name, _WIDTH)}:", *shown])
    yield from _more(len(changes) - _MOST_LISTED, "more change")


def _losses_and_causes(ignored: IgnoredData) -> str:
    causes = [_group_list("Ignored, by cause", ignored.groups)] if ignored.groups else []
    return "\n".join([*phrases.loss_sentences(ignored), *causes])


def _group_list(title: str, groups: Sequence[GroupData]) -> str:
    apart = distinctions(groups[:_MOST_LISTED])
    listed = [f"  {_group_line(group, apart.get(group.id))}" for group in groups[:_MOST_LISTED]]
    return "\n".join([f"{title}:", *listed, *_more(len(groups) - _MOST_LISTED, "more group")])


def _group_line(group: GroupData, distinction: str | None = None) -> str:
    where = f" in {one_line(group.where, _WIDTH)}" if group.where else ""
    where += f" ({distinction})" if distinction else ""
    what = phrases.error_line(group.error_type, group.message, _WIDTH)
    if phrases.is_hit(group):
        what = f"{one_line(group.error_type, 80)} {phrases.condition(group)}".rstrip()
    return f"{phrases.group_count(group)}{where}: {what}"


def _details(group: GroupData) -> list[str]:
    if group.kind is not GroupKind.WATCHPOINT:
        return _first_checkpoint(group)
    lines = [
        f"  {phrases.position(member)}  {_value(member.record)}"
        for member in group.members[:_MOST_RECORDS]
        if member.record
    ]
    return ["\n".join(["Records:", *lines, *_more(group.count - len(lines), "more record")])]


def _first_checkpoint(group: GroupData) -> list[str]:
    return _checkpoint_sections(group, group.members[0]) if group.members else []


def _checkpoint_sections(group: GroupData, member: CheckpointData) -> list[str]:
    frames = group.frames_of(member)
    error = list(_stack([frame.place for frame in frames]))
    if not phrases.is_hit(group):
        error.append(_error(group.error_type, member.message))
    for linked in member.chain[:3]:
        line = phrases.error_line(linked.error_type, linked.message, _WIDTH)
        error.append(f"  {linked.relation.capitalize()}: {line}")
    if group.hint:
        error.append(f"Hint: {clip(group.hint, 600)}")
    sections = [error]
    if group.focus is not None and (frame := frames[group.focus]).locals:
        named = list(frame.locals.items())
        sections.append([f"Locals of {one_line(frame.place.function, 60)}:", *_values(named)])
    elif member.arguments:
        numbered = [(str(number), value) for number, value in enumerate(member.arguments)]
        sections.append(["Arguments:", *_values(numbered)])
    if member.index is not None:
        sections.append(list(_window(member)))
    return ["\n".join(lines) for lines in sections if lines]


def _error(error_type: str, message: str) -> str:
    return one_line(error_type, 80) + (f": {clip(message, 1000)}" if message else "")


def _stack(places: Sequence[Place]) -> Iterator[str]:
    # A deep stack keeps its innermost frames, and the user's before any library's.
    ranked = sorted(range(len(places)), key=lambda depth: (places[depth].library, -depth))
    previous = -1
    for depth in sorted(ranked[:_MOST_LISTED]):
        yield from _more(depth - previous - 1, "frame")
        place, previous = places[depth], depth
        yield f"  {one_line(place.function, 60)}, {one_line(place.where, _WIDTH)}"
        if not place.library:
            yield from _source(place)
    yield from _more(len(places) - previous - 1, "frame")


def _source(place: Place) -> Iterator[str]:
    last = min(place.span.end_line, place.line + 2) if place.span else place.line
    for line in excerpt(place, 2, _WIDTH):
        if place.line <= line.number <= last:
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


def _values(named: Sequence[tuple[str, Value]], starred: Container[str] = ()) -> Iterator[str]:
    for name, value in named[:_MOST_LOCALS]:
        yield f"{'*' if name in starred else ' '} {one_line(name, 40)} = {_value(value)}"
    yield from _more(len(named) - _MOST_LOCALS, "more value")


def _value(value: Value) -> str:
    note = f"  ({one_line(value.missing, 60)})" if value.missing else ""
    return one_line(value.preview.text, _WIDTH) + note


def _window(member: CheckpointData) -> Iterator[str]:
    found = f" ({phrases.location(member.location)})" if member.location else ""
    yield f"Window around {phrases.position(member)}{found}:"
    rows = window_table(member, _MOST_RECORDS).rows
    for row in rows:
        index = str(row.index).rjust(len(str(rows[-1].index)))
        yield f"{'>' if row.failing else ' '} {index}  {_value(row.value)}"
    yield from _more(len(member.window) - len(rows), "more record")


def _more(count: int, noun: str) -> list[str]:
    return [f"  … {counted(count, noun)}"] if count > 0 else []
