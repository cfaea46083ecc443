"""A fix on its way to a failed action: what changed, how it did on trial, and how it ended."""

from dataclasses import dataclass, field
from enum import StrEnum

from spa_jupyter.model.quantities import counted, span
from spa_jupyter.model.values import Preview, Raised


class Scope(StrEnum):
    """What a resume runs again. With none, it is all that changed code or input has a part in."""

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

    partition: int | None
    """None for a row of an expression, which has only a number."""
    index: int
    record: Preview
    before: Preview | Raised
    after: Preview | Raised
    value: object = field(default=None, repr=False, compare=False)
    """The record itself. Not masked, so never displayed or saved."""


@dataclass(frozen=True)
class OldWork:
    """What Spark holds of a failed action that code which has changed since had a part in."""

    tasks: int = 0
    cached_partitions: int = 0
    seconds: float = 0.0
    """About how long it would take to compute again."""

    def __bool__(self) -> bool:
        return bool(self.tasks or self.cached_partitions)

    @property
    def phrase(self) -> str:
        parts = ((self.tasks, "finished task"), (self.cached_partitions, "cached partition"))
        return " and ".join(counted(count, noun) for count, noun in parts if count)


@dataclass(frozen=True)
class TrialData:
    cured: tuple[Tried, ...] = ()
    still_failing: tuple[Tried, ...] = ()
    changed: tuple[Tried, ...] = ()
    """Records that did not fail before, and now give another result or fail."""
    unchanged: int = 0
    notes: tuple[str, ...] = ()
    """What could not be tried, and why."""
    old_work: OldWork = OldWork()

    def joined(self, other: "TrialData") -> "TrialData":
        return TrialData(
            self.cured + other.cured,
            self.still_failing + other.still_failing,
            self.changed + other.changed,
            self.unchanged + other.unchanged,
            self.notes + other.notes,
        )

    @property
    def offer(self) -> str | None:
        """What is to be said for and against keeping the old code's work."""
        if not self.old_work:
            return None
        again = f"A resume runs the old code's {self.old_work.phrase} again."
        if self.changed:
            return f"{again} Keeping that work would mix old and new results."
        good = counted(self.unchanged, "good record")
        found = f"{good} {'was' if self.unchanged == 1 else 'were'} found unchanged"
        found = (
            f"{found}, and no others were tried" if self.unchanged else "no good record was tried"
        )
        return f"{again} Keeping that work saves about {span(self.old_work.seconds)}: {found}."

    @property
    def sentence(self) -> str:
        good = len(self.changed) + self.unchanged
        parts = [
            f"{len(self.cured):,} cured, {len(self.still_failing):,} still failing; "
            f"{len(self.changed):,} of {good:,} good records changed."
        ]
        if self.offer:
            parts.append(
                self.offer if self.changed else f'{self.offer} To keep it, give scope="failed".'
            )
        return " ".join([*parts, *self.notes])


@dataclass(frozen=True)
class Outcome:
    """How a resume ended, if the action finished."""

    action: str
    scope: Scope | None
    kept_tasks: int
    changes: tuple[Change, ...] = ()
    notes: tuple[str, ...] = ()
    """Such as what had to run again and why, or that the rest of the cell did not run."""

    is_stream: bool = False

    @property
    def sentence(self) -> str:
        said = f"Resumed {self.action}, keeping {counted(self.kept_tasks, 'finished task')}."
        said = "Restarted the query from its checkpoint location." if self.is_stream else said
        return " ".join([said, *self.notes])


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
    failing_share: float | None = None
    """In percent, of the stage where it is highest, once Find all has counted it."""
    can_drop_in_jvm: bool = False
    can_edit_in_jvm: bool = True
