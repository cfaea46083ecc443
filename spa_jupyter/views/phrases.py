"""The wording that the terminal, the saved notebook and the panel share."""

import re

from spa_jupyter.model.failures import CheckpointData, GroupData, InputRecord
from spa_jupyter.model.runs import RunData, Status

# Controls drive a terminal, direction marks reorder what is read, and JSON rejects surrogates.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Escape all control characters but newline and tab."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def clip(text: str, width: int) -> str:
    """Printable text of at most `width` characters."""
    shown = printable(text[: width + 1])
    return shown if len(shown) <= width else shown[: width - 1] + "…"


def one_line(text: str, width: int) -> str:
    return clip(text[: width + 1].replace("\n", r"\n").replace("\t", r"\t"), width)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s"


def group_count(group: GroupData) -> str:
    return _tally((group,))


def _tally(groups: tuple[GroupData, ...]) -> str:
    on_records = all(group.members and group.members[0].index is not None for group in groups)
    count = counted(sum(group.count for group in groups), "record" if on_records else "failure")
    return count if all(group.exact for group in groups) else f"at least {count}"


def run_count(run: RunData) -> str:
    """Such as "34 records of 200 failed (17%), in 2 groups"; empty if nothing failed."""
    if not run.groups:
        return ""
    total = sum(group.count for group in run.groups)
    tally = _tally(run.groups)
    if run.scanned and all(group.exact for group in run.groups):
        tally = f"{total:,} of {counted(run.scanned, 'record')} failed"
        if total <= run.scanned:
            share = 100 * total / run.scanned
            tally += f" ({share:.3g}%)" if share >= 0.01 else " (under 0.01%)"
    elif "record" in tally:
        tally += " failed"
    if len(run.groups) > 1:
        tally += f", in {counted(len(run.groups), 'group')}"
    return tally[0].upper() + tally[1:]


def position(member: CheckpointData) -> str:
    """Such as "partition 1, record 17"."""
    parts = (("partition", member.partition), ("record", member.index))
    return ", ".join(f"{noun} {number}" for noun, number in parts if number is not None)


def location(record: InputRecord) -> str:
    if record.line is not None:
        return f"{one_line(record.file or record.source, 300)}, line {record.line}"
    return f"{one_line(record.file or record.source, 300)}, position {record.position}"


def error_line(error_type: str, message: str, width: int) -> str:
    first_line = message.strip().partition("\n")[0]
    return one_line(error_type, 80) + (f": {one_line(first_line, width)}" if first_line else "")


def failure_parts(group: GroupData, member: CheckpointData | None) -> tuple[str, str, str]:
    """The error's type, the middle of the sentence and the record, for views that style them."""
    middle = f" in {one_line(group.where, 120)}" if group.where else ""
    record = member.record if member else None
    if record is None:
        return one_line(group.error_type, 80), f"{middle}, not tied to a record", ""
    return (
        one_line(group.error_type, 80),
        f"{middle}, on record ",
        one_line(record.preview.text, 100),
    )


def headline_parts(run: RunData) -> tuple[str, str, str]:
    if run.groups and run.status in (Status.FAILED, Status.RUNNING):
        group = run.groups[0]
        return failure_parts(group, group.members[0] if group.members else None)
    action = one_line(run.action or "", 60)
    if run.status is Status.RUNNING:
        sentence = f"running {action}".rstrip()
    elif run.status is Status.INTERRUPTED:
        sentence = f"{action} interrupted after {duration(run.seconds)}".lstrip()
    elif run.status is Status.FAILED:
        sentence = f"{action or 'the code'} failed, with no Python error in a task"
    else:
        handled = counted(sum(group.count for group in run.groups), "handled failure")
        parts = [counted(run.actions, "action"), handled if run.groups else "no failures"]
        parts += [counted(len(run.findings), "finding")] if run.findings else []
        sentence = ", ".join([*parts, duration(run.seconds)])
    return "", f"Spa: {sentence}", ""
