"""A fix on its way to a failed action: what changed, how it did on trial, and how it ended."""

from dataclasses import dataclass, field
from enum import StrEnum

from spa_jupyter.model.quantities import counted
from spa_jupyter.model.values import Preview, Raised


class Scope(StrEnum):
    FAILED = "failed"
    """The failed and unstarted partitions."""
    PERSISTED = "persisted"
    """All that follows the last persisted dataset."""
    ALL = "all"


@dataclass(frozen=True)
class Change:
    """One function, class, constant or module that differs from what the job ran."""

    name: str
    diff: str
    """A unified diff, with secrets masked."""


@dataclass(frozen=True)
class Tried:
    """One record under the old code and the new."""

    partition: int
    index: int
    record: Preview
    before: Preview | Raised
    after: Preview | Raised
    value: object = field(default=None, repr=False, compare=False)
    """The record itself. Not masked, so never displayed or saved."""


@dataclass(frozen=True)
class TrialData:
    cured: tuple[Tried, ...] = ()
    still_failing: tuple[Tried, ...] = ()
    changed: tuple[Tried, ...] = ()
    """Records that did not fail before, and now give another result or fail."""
    unchanged: int = 0
    notes: tuple[str, ...] = ()
    """What could not be tried, and why."""

    @property
    def sentence(self) -> str:
        good = len(self.changed) + self.unchanged
        parts = [
            f"{len(self.cured):,} cured, {len(self.still_failing):,} still failing; "
            f"{len(self.changed):,} of {good:,} good records changed."
        ]
        if self.changed:
            parts.append(
                "Finished partitions hold the old code's results: to have none of those, "
                'resume with scope "all".'
            )
        return " ".join([*parts, *self.notes])


@dataclass(frozen=True)
class Outcome:
    """How a resume ended, if the action finished."""

    action: str
    scope: Scope
    kept_tasks: int
    changes: tuple[Change, ...] = ()
    notes: tuple[str, ...] = ()
    """Such as what had to run again and why, or that the rest of the cell did not run."""

    @property
    def sentence(self) -> str:
        tasks = counted(self.kept_tasks, "finished task")
        return " ".join([f"Resumed {self.action}, keeping {tasks}.", *self.notes])


@dataclass(frozen=True)
class FixData:
    """Present while a run has an action that can be resumed."""

    paused: bool = False
    """Whether a cell waits for the action's value."""
    changes: tuple[Change, ...] = ()
    """As they stood when they were last looked for."""
    notes: tuple[str, ...] = ()
    """Such as that a dataset was redefined, which needs the cell run again."""
    trial: TrialData | None = None
    skipped: frozenset[str] = frozenset()
    """Ids of checkpoints."""
    substituted: tuple[tuple[str, Preview], ...] = ()
    """A checkpoint's id, and the record that takes its place."""
