"""What the user has done to cure a failed action: changes of code, and records to skip."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from pyspark.sql import Column

from spa_jupyter.executor.wire import Override
from spa_jupyter.model.fixing import Change, TrialData
from spa_jupyter.model.values import Preview
from spa_jupyter.patching.patcher import Reach
from spa_jupyter.spark.call_sites import CallSite
from spa_jupyter.spark.calls import Call, Kind
from spa_jupyter.spark.plan.edits import ExpressionEdit

_GIVE_ROWS = ("collect", "show", "take", "head", "first", "tail", "count", "toLocalIterator")


@dataclass(frozen=True, eq=False)
class MendedExpression:
    edits: tuple[ExpressionEdit, ...]
    """One for each place where the group's expression stands."""
    sql: str | None
    """None if it was given as a Column. It is not masked."""
    change: Change
    site: CallSite | None
    """Where the old expression seems to be written."""
    column: str | None
    """The name that its column must be given, to keep the one that it had."""
    is_old: Callable[[str | Column], bool] | None
    """Whether this, written there, would be that expression. None if it has several places."""


def takes_new_type(call: Call) -> bool:
    """Not where a table, a sink or PySpark's conversion goes by the schema that it had before."""
    return call.name != "sql" and (call.kind is Kind.WRITE or call.name in _GIVE_ROWS)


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

    failing_share: float | None = None
    """In percent, of the stage where it is highest, once Find all has counted it."""
    expressions: dict[str, MendedExpression] = field(default_factory=dict)
    """By their groups' signatures, until a resume applies them."""

    @property
    def edits(self) -> tuple[ExpressionEdit, ...]:
        return tuple(edit for each in self.expressions.values() for edit in each.edits)

    def mend(self, group: str, mended: MendedExpression | None) -> None:
        """None takes the edit back."""
        others = {key: each for key, each in self.expressions.items() if key != group}
        self.expressions, self.trial = others | {group: mended} if mended else others, None

    def after_failing_again(self, same_cause: bool) -> "Fix":
        unconfirmed = self.unconfirmed if same_cause else ()
        return Fix(self.applied, self.old_code, self.new_values, unconfirmed)

    def found(self, changes: tuple[Change, ...], notes: tuple[str, ...]) -> bool:
        """Returns whether they are news, which makes the last trial void."""
        if is_news := (changes, notes) != (self.changes, self.notes):
            self.changes, self.notes, self.trial = changes, notes, None
        return is_news

    def counted(self, failed_of_read: Iterable[tuple[int, int]]) -> None:
        self.failing_share = max(100 * failed / max(read, 1) for failed, read in failed_of_read)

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
        self.expressions = {}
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
        self.edits: tuple[tuple[ExpressionEdit, ...], ...] = ()
        """The expressions that each resume mended. They too hold for the rest of the run."""
        self.mended: dict[str, MendedExpression] = {}
        """The latest edit of each group, applied or not, which the user may want in their code."""

    def note_mended(self, group: str, mended: MendedExpression) -> None:
        self.mended = {**self.mended, group: mended}

    def edits_for(self, call: Call) -> list[list[ExpressionEdit]]:
        fits = takes_new_type(call)
        return [[each for each in edits if fits or not each.types] for edits in self.edits]

    def add_edits(self, edits: tuple[ExpressionEdit, ...]) -> None:
        self.edits += (edits,) if edits else ()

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

    def forget_records(self) -> None:
        self.by_checkpoint = {}

    def follow_functions(self, renamed: Mapping[str, str]) -> None:
        """A UDF's id is a digest of its code."""
        for id, each in self.by_checkpoint.items():
            place = renamed.get(each.override.place, each.override.place)
            self.by_checkpoint[id] = each._replace(override=each.override._replace(place=place))
