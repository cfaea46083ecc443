"""Model data as plain text for a terminal."""

import unicodedata
from collections.abc import Iterator, Sequence

from spa_jupyter.model.failures import CheckpointData, FrameData, GroupData, Place
from spa_jupyter.model.runs import RunData, Status
from spa_jupyter.model.values import Value
from spa_jupyter.views import phrases
from spa_jupyter.views.highlighting import excerpt
from spa_jupyter.views.phrases import clip, counted, one_line
from spa_jupyter.views.windows import window_table

_WIDTH = 120
_MOST_LISTED = 10
_MOST_LOCALS = 20
_MOST_RECORDS = 21


def headline(run: RunData) -> str:
    """One sentence: what failed, where, and on which record."""
    sentence = "".join(phrases.headline_parts(run))
    if run.groups and run.status is Status.RUNNING:
        return f"{sentence} (Spark is still running)"
    return sentence


def run_text(run: RunData) -> str:
    """The headline, every group in a line, and the first checkpoint in full."""
    sections = [headline(run)]
    if run.groups:
        listed = [f"  {_group_line(group)}" for group in run.groups[:_MOST_LISTED]]
        listed += _more(len(run.groups) - _MOST_LISTED, "more group")
        sections.append("\n".join([f"{phrases.run_count(run)}:", *listed]))
        sections += _first_checkpoint(run.groups[0])
    if run.findings:
        found = [
            f"  {one_line(finding.message, 300)}"
            + (f" ({one_line(finding.where, _WIDTH)})" if finding.where else "")
            for finding in run.findings[:_MOST_LISTED]
        ]
        found += _more(len(run.findings) - _MOST_LISTED, "more finding")
        sections.append("\n".join(["Findings:", *found]))
    return "\n\n".join(sections)


def group_text(group: GroupData) -> str:
    return "\n\n".join([_group_line(group), *_first_checkpoint(group)])


def checkpoint_text(group: GroupData, member: CheckpointData) -> str:
    sentence = "".join(phrases.failure_parts(group, member))
    return "\n\n".join([sentence, *_checkpoint_sections(group, member)])


def _group_line(group: GroupData) -> str:
    where = f" in {one_line(group.where, _WIDTH)}" if group.where else ""
    error = phrases.error_line(group.error_type, group.message, _WIDTH)
    return f"{phrases.group_count(group)}{where}: {error}"


def _first_checkpoint(group: GroupData) -> list[str]:
    return _checkpoint_sections(group, group.members[0]) if group.members else []


def _checkpoint_sections(group: GroupData, member: CheckpointData) -> list[str]:
    frames = group.frames_of(member)
    error = [*_stack(frames), _error(group.error_type, member.message)]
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
    return ["\n".join(lines) for lines in sections]


def _error(error_type: str, message: str) -> str:
    return one_line(error_type, 80) + (f": {clip(message, 1000)}" if message else "")


def _stack(frames: Sequence[FrameData]) -> Iterator[str]:
    # A deep stack keeps its innermost frames, and the user's before any library's.
    ranked = sorted(range(len(frames)), key=lambda depth: (frames[depth].place.library, -depth))
    previous = -1
    for depth in sorted(ranked[:_MOST_LISTED]):
        yield from _more(depth - previous - 1, "frame")
        place, previous = frames[depth].place, depth
        yield f"  {one_line(place.function, 60)}, {one_line(place.where, _WIDTH)}"
        if not place.library:
            yield from _source(place)
    yield from _more(len(frames) - previous - 1, "frame")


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


def _values(named: Sequence[tuple[str, Value]]) -> Iterator[str]:
    for name, value in named[:_MOST_LOCALS]:
        yield f"  {one_line(name, 40)} = {_value(value)}"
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
