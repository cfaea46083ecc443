"""A run at one moment: all that a view needs."""

from dataclasses import dataclass, field, replace
from enum import StrEnum

from spa_jupyter.model.failures import CheckpointData, Finding, GroupData, Place
from spa_jupyter.model.fixing import FixData, Outcome
from spa_jupyter.model.flow import FlowData
from spa_jupyter.model.ignoring import IgnoredData, Loss
from spa_jupyter.model.options import FailureMode, GutterBreakpoint
from spa_jupyter.model.row_counts import RowTotals
from spa_jupyter.model.stepping import GridData, StepperData
from spa_jupyter.model.streams import StreamData
from spa_jupyter.model.tables import ColumnTypes
from spa_jupyter.model.values import Preview


class Status(StrEnum):
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class StageProgress:
    id: int
    name: str
    """Such as "reduceByKey at cell 3 line 2"."""
    tasks: int
    done: int
    running: int
    failed: int
    skipped: bool = False


@dataclass(frozen=True)
class Activity:
    """What a command from the panel is doing, or how it ended."""

    text: str
    busy: bool = False
    failed: bool = False


@dataclass(frozen=True)
class PanelEdit:
    """A function that was edited in the panel. Its unmasked source is kept elsewhere."""

    place: Place
    in_cell: bool = False
    written: bool = False
    """Whether its cell holds the latest version."""
    in_kernel: bool = True
    """Whether a resume, or a later run, would use it."""


@dataclass(frozen=True)
class FixWork:
    """What a panel has done towards a fix, which the run itself does not record."""

    activity: Activity | None = None
    resuming: bool = False
    edits: tuple[PanelEdit, ...] = ()
    result: tuple[str, Preview] | None = None
    """The variable that holds a resumed action's value, if no cell waited for it."""


@dataclass(frozen=True)
class ReplayData:
    """A replay of one checkpoint."""

    checkpoint: str
    stepper: StepperData | None = None
    """None while it is loading, and if that failed."""
    grid: GridData | None = None
    grid_is_stale: bool = False
    """Whether the code was loaded again since the grid was made."""
    activity: Activity | None = None


@dataclass(frozen=True)
class TracedInput:
    where: str
    """Such as "prices.txt, line 7"."""
    value: Preview
    source: int = 0
    """The number of its table, since each source has its own columns."""


@dataclass(frozen=True)
class TracedSource:
    count: int
    types: ColumnTypes = ()


@dataclass(frozen=True)
class TracedInputs:
    """The input records that one checkpoint's record came from."""

    checkpoint: str
    inputs: tuple[TracedInput, ...]
    cut: bool = False
    """Whether there are more."""
    notes: tuple[str, ...] = ()
    """Where the trace is a superset, stops, or may differ from the job."""
    sources: tuple[TracedSource, ...] = ()
    """`inputs` has only the first few of each."""


@dataclass(frozen=True)
class RunData:
    id: str
    status: Status
    name: str | None = None
    action: str | None = None
    """The running action, or else the latest failed one, such as "collect"."""
    actions: int = 0
    seconds: float = 0.0
    groups: tuple[GroupData, ...] = ()
    """Largest first. While the status is RUNNING, a retry may still cure them."""
    scanned: int | None = None
    """How many records Find all read, once it has."""
    can_find_all: bool = False
    repeats_side_effects: bool = False
    """Whether Find all would call a `foreach` function again, and so needs the user's consent."""
    stages: tuple[StageProgress, ...] = ()
    findings: tuple[Finding, ...] = ()
    hits: tuple[GroupData, ...] = ()
    """One group for each breakpoint or watchpoint and stack. It is not exact once capped."""
    ignored: IgnoredData = field(default_factory=IgnoredData)
    gutter: tuple[GutterBreakpoint, ...] = ()
    next_mode: FailureMode | None = None
    """What a rerun of the cell would use. None where the code fixes it, and a panel cannot."""
    fix: FixData | None = None
    outcomes: tuple[Outcome, ...] = ()
    """One for each action that was resumed to its end, oldest first."""
    recordings: tuple[ReplayData, ...] = ()
    """The replays that were run, oldest first. A restart begins a new one."""
    traces: tuple[TracedInputs, ...] = ()
    has_query: bool = False
    """Whether it has had an action on a DataFrame, which `flow` can be asked of."""
    flow: FlowData | None = None
    rows: RowTotals | None = None
    streams: tuple[StreamData, ...] = ()
    opened: tuple[CheckpointData, ...] = ()
    """Records beyond their groups' members, which the user has opened from a table."""

    @property
    def all_groups(self) -> tuple[GroupData, ...]:
        return (*self.groups, *self.hits, *self.ignored.groups)

    def led_by(self, checkpoint: str) -> "RunData":
        """Several tasks may have failed. A report opens on the record that the error names."""
        for group in self.groups:
            if any(member.id == checkpoint for member in group.members):
                members = sorted(group.members, key=lambda member: member.id != checkpoint)
                others = (other for other in self.groups if other is not group)
                return replace(self, groups=(replace(group, members=tuple(members)), *others))
        return self

    @property
    def exceeded(self) -> Loss | None:
        """The loss that failed the run, if one did."""
        over = [loss for loss in self.ignored.losses if loss.over]
        return over[-1] if over and self.status is Status.FAILED else None

    @property
    def is_resolved(self) -> bool:
        """Whether a resume has put the run's failures behind it."""
        going_well = self.status in (Status.RUNNING, Status.SUCCEEDED)
        return bool(self.outcomes) and self.fix is None and going_well
