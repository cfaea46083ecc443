"""Checkpoints, and the groups that they form."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from spa_jupyter.model.values import Preview, Value

Locals = Mapping[str, Value]


@dataclass(frozen=True)
class Span:
    """A sub-expression. Lines count from 1 within the file, columns in characters from 0."""

    line: int
    column: int
    end_line: int
    end_column: int


@dataclass(frozen=True)
class Place:
    """Where a frame stands in the code."""

    function: str
    file: str
    label: str
    """The file as people name it: "cell 4", "pricing.py"."""
    line: int
    span: Span | None = None
    source: str = ""
    """The whole lines of the enclosing function, masked; empty if the driver does not have them."""
    source_line: int = 1
    """The line of the file on which `source` starts."""
    library: bool = False

    @property
    def where(self) -> str:
        return f"{self.label} line {self.line}"


@dataclass(frozen=True)
class FrameData:
    place: Place
    locals: Locals


@dataclass(frozen=True)
class LinkedError:
    """Another exception of the same chain."""

    relation: Literal["raised from it", "was being handled"]
    error_type: str
    message: str
    frames: tuple[FrameData, ...]


@dataclass(frozen=True)
class InputRecord:
    """A record where it entered the job."""

    value: object = field(repr=False)
    source: str
    """The path that was read, or "collection"."""
    position: int
    """From 0, within the file or collection."""
    file: str | None = None
    line: int | None = None
    offset: int | None = None


@dataclass(frozen=True)
class CheckpointData:
    id: str
    """Unique within a run, and the same when a later scan meets the record again."""
    message: str
    partition: int | None
    index: int | None
    """None when no record is at fault; `window` and `arguments` are then empty."""
    window: tuple[Value, ...] = ()
    window_start: int = 0
    arguments: tuple[Value, ...] = ()
    changed_locals: tuple[Mapping[str, Value | None], ...] = ()
    """For each frame, what differs from the group's stack. None marks an unset name."""
    chain: tuple[LinkedError, ...] = ()
    locatable: bool = False
    """Whether looking for the record's file and line can succeed."""
    location: InputRecord | None = None
    incomplete: bool = False
    """Whether a fetch would bring more of the window."""
    replayable: bool = False
    row: Value | None = None
    """A DataFrame's whole row or an aggregate's key, once Find all has fetched it."""
    traceable: bool = False

    @property
    def record(self) -> Value | None:
        return None if self.index is None else self.window[self.index - self.window_start]

    @property
    def is_alone(self) -> bool:
        """Whether it is the row of an error inside the JVM, with no partition or neighbours."""
        return self.partition is None and len(self.window) == 1


class GroupKind(StrEnum):
    FAILURE = "failure"
    IGNORED = "ignored"
    BREAKPOINT = "breakpoint"
    """Its `error_type` is "Breakpoint", and its message the condition, if any."""
    WATCHPOINT = "watchpoint"
    """As a breakpoint's, with "Watchpoint", and no frames."""


@dataclass(frozen=True)
class GroupData:
    """Failures of one type at one place in one stack. It holds that stack once."""

    id: str
    error_type: str
    message: str
    count: int
    exact: bool
    stack: tuple[FrameData, ...]
    """The first member's frames, outermost first."""
    members: tuple[CheckpointData, ...]
    transformation: str | None = None
    """Such as "map", "mapValues" or "udf"."""
    function: str | None = None
    """The name of the function that was given to the transformation."""
    defined_at: str | None = None
    """Where the transformation was applied, such as "cell 3 line 2"."""
    hint: str | None = None
    kind: GroupKind = GroupKind.FAILURE
    expression: str | None = None
    """For an error inside the JVM, the SQL expression that failed."""

    @property
    def is_hit(self) -> bool:
        return self.kind in (GroupKind.BREAKPOINT, GroupKind.WATCHPOINT)

    def frames_of(self, member: CheckpointData) -> tuple[FrameData, ...]:
        frames = []
        for frame, changes in zip(self.stack, member.changed_locals, strict=True):
            merged = {**frame.locals, **changes}
            names = {name: value for name, value in merged.items() if value is not None}
            frames.append(FrameData(frame.place, names))
        return tuple(frames)

    def varying_locals(self, depth: int) -> frozenset[str]:
        """The names in one frame whose values are not the same in all members."""
        return frozenset(name for member in self.members for name in member.changed_locals[depth])

    @property
    def focus(self) -> int | None:
        """The depth of the frame to look at first: the innermost of the user's own."""
        own = [depth for depth, frame in enumerate(self.stack) if not frame.place.library]
        return max(own or range(len(self.stack)), default=None)

    @property
    def where(self) -> str:
        """Such as "parse, cell 4 line 7"; empty if nothing is known."""
        place = None if self.focus is None else self.stack[self.focus].place
        if place and not (place.library and self.defined_at):
            return f"{place.function}, {place.where}"
        call = self.transformation and f"{self.transformation}({self.function or ''})"
        return ", ".join(part for part in (call, self.defined_at) if part)


@dataclass(frozen=True)
class Finding:
    """Trouble that failed no action."""

    kind: str
    message: str
    where: str
    records: list[object] = field(default_factory=list, repr=False)
    previews: tuple[Preview, ...] = field(default=(), repr=False, compare=False)
    """The first few of `records`, masked."""
