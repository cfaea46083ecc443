"""What the user has done to cure a failed action: changes of code, and records to skip."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from spa_jupyter.executor.wire import Override
from spa_jupyter.model.fixing import Change, TrialData
from spa_jupyter.model.values import Preview
from spa_jupyter.patching.patcher import Reach


@dataclass(eq=False)
class Fix:
    """What the user has done since a failure. The first four fields outlast a failed resume."""

    applied: tuple[Change, ...] = ()
    old_code: frozenset[str] = frozenset()
    """The functions in which a resume kept the work of the code before it."""
    new_values: tuple[str, ...] = ()
    """The variables whose new values were applied."""
    unconfirmed: tuple[Change, ...] = ()
    """Unseen values that a resume took for the fix, and that cured nothing."""
    changes: tuple[Change, ...] = ()
    notes: tuple[str, ...] = ()
    trial: TrialData | None = None
    seen: set[Change] = field(default_factory=set)
    """The changes that the user has been shown."""
    rdd_code_changed: bool = False
    """Whether a resume has changed an RDD's function, and so perhaps an inferred schema."""
    has_stale_schema: bool = False
    """That is found only once the job holds the new code, so no later change can mend it."""

    def after_failing_again(self, same_cause: bool) -> "Fix":
        unconfirmed = self.unconfirmed if same_cause else ()
        return Fix(self.applied, self.old_code, self.new_values, unconfirmed)

    def found(self, changes: tuple[Change, ...], notes: tuple[str, ...]) -> bool:
        """Returns whether they are news, which makes the last trial void."""
        if is_news := (changes, notes) != (self.changes, self.notes):
            self.changes, self.notes, self.trial = changes, notes, None
        return is_news

    def tried(self, trial: TrialData) -> None:
        self.trial = trial

    def mark_seen(self) -> None:
        self.seen.update(self.changes)

    def asked_about(self, doubted: Iterable[Change]) -> None:
        self.seen.update(doubted)
        self.unconfirmed = ()

    def apply(
        self,
        changes: tuple[Change, ...],
        reach: Reach,
        unconfirmed: tuple[Change, ...],
        old_code: frozenset[str],
    ) -> None:
        self.applied += changes
        self.new_values += reach.variables
        self.rdd_code_changed |= any(not id.startswith("udf-") for id in reach.functions)
        self.unconfirmed, self.old_code = unconfirmed, old_code

    def spoiled_schema(self) -> None:
        self.has_stale_schema = True


class Overridden(NamedTuple):
    override: Override
    replacement: Preview | None
    """None if the record is skipped."""
    failed_job: str | None
    """The tag of the job that it failed, in which no finished task can have got past it."""


class Overrides:
    """The records that a run skips or substitutes, by checkpoint. Change them under its lock."""

    def __init__(self) -> None:
        self.by_checkpoint: dict[str, Overridden] = {}

    def for_tasks(self) -> list[Override]:
        return [each.override for each in self.by_checkpoint.values()]

    @property
    def substituted(self) -> dict[str, Preview]:
        return {id: each.replacement for id, each in self.by_checkpoint.items() if each.replacement}

    @property
    def skipped(self) -> frozenset[str]:
        return frozenset(self.by_checkpoint.keys() - self.substituted.keys())

    def add(self, checkpoint: str, overridden: Overridden) -> None:
        self.by_checkpoint[checkpoint] = overridden

    def remove(self, checkpoint: str) -> None:
        self.by_checkpoint.pop(checkpoint, None)

    def follow_functions(self, renamed: Mapping[str, str]) -> None:
        """A UDF's id is a digest of its code."""
        for id, each in self.by_checkpoint.items():
            place = renamed.get(each.override.place, each.override.place)
            self.by_checkpoint[id] = each._replace(override=each.override._replace(place=place))
