"""The wording that the terminal, the saved notebook and the panel share."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Literal, NamedTuple

from spa_jupyter.model.errors import SpaError
from spa_jupyter.model.failures import CheckpointData, GroupData, GroupKind, InputRecord
from spa_jupyter.model.fixing import FixData, TrialData
from spa_jupyter.model.ignoring import IgnoredData, Loss
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.options import NO_LIMIT
from spa_jupyter.model.privacy import gated
from spa_jupyter.model.quantities import counted
from spa_jupyter.model.runs import RunData, Status, TracedInputs
from spa_jupyter.model.stepping import ActionResult, StepperData, StopData, StopKind, Transformation
from spa_jupyter.model.values import Preview, Raised
from spa_jupyter.views.tables import brief

# Controls drive a terminal, direction marks reorder what is read, and JSON rejects surrogates.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MOST_LOSS_SENTENCES = 1000

PLAIN_IGNORE = (
    "Ignore mode keeps only the record. Ignore-and-debug mode also keeps its locals and its "
    "neighbours, and lets you step through it."
)


class Headline(NamedTuple):
    """A sentence in three parts, for views that style them."""

    subject: str
    middle: str
    record: str = ""
    tone: Literal["failure", "hit", "success", "plain"] = "plain"

    def __str__(self) -> str:
        return self.subject + self.middle + self.record


def printable(text: str) -> str:
    """Escape all control characters but newline and tab."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def clip(text: str, width: int) -> str:
    """Printable text of at most `width` characters."""
    shown = printable(text[: width + 1])
    return shown if len(shown) <= width else shown[: width - 1] + "…"


def one_line(text: str, width: int) -> str:
    return clip(text[: width + 1].replace("\n", r"\n").replace("\t", r"\t"), width)


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s"


def is_hit(group: GroupData) -> bool:
    return group.kind in (GroupKind.BREAKPOINT, GroupKind.WATCHPOINT)


def holds_only_record(group: GroupData, member: CheckpointData) -> bool:
    """Whether plain ignore mode kept this member."""
    bare = not member.replayable and not any(frame.locals for frame in group.stack)
    return group.kind is GroupKind.IGNORED and bare and len(member.window) <= 1


def row_name(group: GroupData, member: CheckpointData) -> str | None:
    """What to call the member's row. None if there is none, or it is shown as the record."""
    if member.row is None or member.row == member.record:
        return None
    return "key" if group.transformation == "agg" else "row"


def group_count(group: GroupData) -> str:
    if group.kind is GroupKind.IGNORED:
        # An inexact count is one of calls, which is no lower bound on the records.
        return ("" if group.exact else "about ") + counted(group.count, "record")
    return hit_count((group,)) if is_hit(group) else _tally((group,))


def hit_count(hits: tuple[GroupData, ...], noun: str = "hit") -> str:
    count = counted(sum(group.count for group in hits), noun)
    return count if all(group.exact for group in hits) else f"at least {count}"


def condition(group: GroupData) -> str:
    """Such as "when price < 0"; empty for a hit that had none."""
    return f"when {one_line(group.message, 300)}" if group.message else ""


def ignored_count(ignored: IgnoredData) -> str:
    """Such as "18 of 3,201 records ignored"."""
    if not ignored.count:
        return "no records ignored"
    count = f"{ignored.count:,} of {counted(ignored.total, 'record')} ignored"
    return count if ignored.exact else f"about {count}"


def limit(loss: Loss) -> str:
    if loss.threshold >= NO_LIMIT:
        return "no limit"
    return f"{'over' if loss.over else 'within'} the limit of {loss.threshold:.12g}%"


def loss_sentences(ignored: IgnoredData) -> list[str]:
    """What each action dropped, those over their limit first. A loop's repeats are counted."""
    said = Counter(sorted(ignored.losses, key=lambda loss: not loss.over))
    sentences = []
    for loss, times in list(said.items())[:_MOST_LOSS_SENTENCES]:
        notes = (one_line(loss.where, 120), f"{times:,} times" if times > 1 else "")
        label = ", ".join(filter(None, notes))
        sentence = one_line(loss.sentence, 600)
        sentence += f" That is {limit(loss)}." if loss.over else ""
        sentences.append(f"{label}: {sentence}" if label else sentence)
    if rest := list(said.items())[_MOST_LOSS_SENTENCES:]:
        actions = counted(sum(times for _, times in rest), "more action")
        records = counted(sum(loss.count * times for loss, times in rest), "record")
        sentences.append(f"{actions} ignored {records} between them.")
    return sentences


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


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
    return capitalised(tally)


def position(member: CheckpointData) -> str:
    """Such as "partition 1, record 17"."""
    if member.partition is None and member.index is not None:
        return f"offending row {member.index + 1}"  # of a JVM error, which has no partition
    parts = (("partition", member.partition), ("record", member.index))
    return ", ".join(f"{noun} {number}" for noun, number in parts if number is not None)


def location(record: InputRecord) -> str:
    if record.line is not None:
        return f"{one_line(record.file or record.source, 300)}, line {record.line}"
    return f"{one_line(record.file or record.source, 300)}, position {record.position}"


def trace_count(trace: TracedInputs) -> str:
    count = counted(len(trace.inputs), "input record")
    return f"the first {count}" if trace.cut else count


def error_line(error_type: str, message: str, width: int) -> str:
    first_line = message.strip().partition("\n")[0]
    return one_line(error_type, 80) + (f": {one_line(first_line, width)}" if first_line else "")


@gated()
def checkpoint_headline(group: GroupData, member: CheckpointData | None) -> Headline:
    return _on_record(group, member, "", "on record")


def _on_record(group: GroupData, member: CheckpointData | None, verb: str, joint: str) -> Headline:
    middle = verb + (f" in {one_line(group.where, 120)}" if group.where else "")
    record = member.record if member else None
    return Headline(
        one_line(group.error_type, 80),
        f"{middle}, {joint} " if record else f"{middle}, not tied to a record",
        one_line(brief(record.preview), 100) if record else "",
        "hit" if is_hit(group) else "failure",
    )


def exceeded(run: RunData) -> Loss | None:
    """The loss that failed the run, if one did."""
    over = [loss for loss in run.ignored.losses if loss.over]
    return over[-1] if over and run.status is Status.FAILED else None


def is_resolved(run: RunData) -> bool:
    """Whether a resume has put the run's failures behind it."""
    going_well = run.status in (Status.RUNNING, Status.SUCCEEDED)
    return bool(run.outcomes) and run.fix is None and going_well


def run_headline(run: RunData) -> Headline:
    if is_resolved(run):
        verb, space, rest = clip(run.outcomes[-1].sentence, 1000).partition(" ")
        return Headline(verb, space + rest, tone="success")
    if run.groups and run.status in (Status.FAILED, Status.RUNNING):
        return checkpoint_headline(run.groups[0], next(iter(run.groups[0].members), None))
    if loss := exceeded(run):
        figures = f"{loss.figures} failed in {loss.action} ({loss.share}), {limit(loss)}"
        return Headline("IgnoreLimitExceeded", f": {one_line(figures, 300)}", tone="failure")
    if run.hits and not run.groups and run.status in (Status.RUNNING, Status.SUCCEEDED):
        group = run.hits[0]
        verb = f" hit {hit_count((group,), 'time')}"
        return _on_record(group, next(iter(group.members), None), verb, "first on record")
    return Headline("", f"Spa: {_standing(run)}")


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
    failures += [ignored_count(run.ignored)] if run.ignored.count else []
    parts = [counted(run.actions, "action"), *(failures or ["no failures"])]
    parts += [hit_count(run.hits)] if run.hits else []
    parts += [counted(len(run.findings), "finding")] if run.findings else []
    return ", ".join([*parts, duration(run.seconds)])


def fix_standing(action: str | None, fix: FixData) -> str:
    name = one_line(action or "the action", 60)
    if fix.paused:
        return f"The cell is paused at {name}, and goes on from there after a resume."
    return f"A resume finishes {name} and gives its value. The rest of the cell will not run."


def trial_count(trial: TrialData) -> str:
    good = counted(len(trial.changed) + trial.unchanged, "good record")
    return (
        f"{len(trial.cured):,} cured, {len(trial.still_failing):,} still failing; "
        f"{len(trial.changed):,} of {good} changed."
    )


def result_line(result: Preview | Raised, width: int) -> str:
    if isinstance(result, Raised):
        return error_line(result.error_type, result.message, width)
    return one_line(result.text, width)


def failure_of_command(error: Exception, masker: Masker) -> str:
    message = masker.text(str(error))
    if isinstance(error, SpaError):
        return message
    return f"That failed. {error_line(type(error).__name__, message, 300)}"


def call(transformation: Transformation) -> str:
    """Such as "map(parse)"."""
    name, function = one_line(transformation.name, 60), one_line(transformation.function, 60)
    return f"{name}({function})" if function else name


def pause(data: StepperData, stop: StopData | None = None) -> str:
    """Such as "Record 17 in map(parse): before line 7". By default, of the current stop."""
    stop = stop or data.stop
    if stop.kind is StopKind.END:
        return "At the end of the window"
    line = f" line {stop.frames[-1].place.line}" if stop.frames else ""
    moment = {
        StopKind.LINE: f"before{line}",
        StopKind.EXPRESSION: f"before the marked part of{line}",
        StopKind.CALL: "before the call",
        StopKind.RETURN: "returning",
        StopKind.EXCEPTION: f"raised at{line}" if line else "raised",
        StopKind.BUSY: "still running",
    }[stop.kind]
    return f"Record {stop.index} in {call(data.transformations[stop.step])}: {moment}"


def recording_title(data: StepperData) -> str:
    """Such as "Record 17 in map(parse), 12 steps"."""
    first = data.recording[0]
    code = ", with changed code" if data.current_code else ""
    steps = counted(len(data.recording), "step")
    return f"Record {first.index} in {call(data.transformations[first.step])}{code}, {steps}"


def left_out(counts: Mapping[str, int], shortened: bool) -> str | None:
    """What a saved view lacks. `counts` is by noun."""
    lacking = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    parts = ["long values were shortened"] if shortened else []
    parts += [f"the details of {lacking} were left out"] if lacking else []
    return f"To keep it small, {', and '.join(parts)}." if parts else None


def result_name(result: ActionResult) -> str:
    return f"{one_line(result.action, 60)}()" if result.action else "stage output"


def result_scope(result: ActionResult) -> str:
    left_out = f", leaving out {counted(result.left_out, 'value')} that failed"
    return "of this window alone" + (left_out if result.left_out else "")
