"""What is said of a fix: its diffs, its trial, and how a resume ended."""

from typing import NamedTuple

from spa_jupyter.model.failures import GroupData
from spa_jupyter.model.fixing import Change, FixData, Outcome, TrialData, Tried
from spa_jupyter.model.quantities import counted
from spa_jupyter.model.runs import RunData
from spa_jupyter.model.values import Preview, Raised
from spa_jupyter.views.content.failures import position
from spa_jupyter.views.content.view import View
from spa_jupyter.views.phrases import clip, error_line, one_line

_MOST_CHANGES = 30
_MOST_TRIED = 20
_LONGEST_VALUE = 300
_LONGEST_LINE = 500
_KINDS = {"+": "added", "-": "removed", "@": "gap"}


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
