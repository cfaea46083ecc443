"""Checkpoints, and the groups that they form."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import Literal

from spa_jupyter.model.values import Preview, Value

Locals = Mapping[str, Value]

_IN_SQL = re.compile(r"'(?:[^'\\]|\\.)*'|\bAS \w+|`([^`]*)`|(\w++)(?!\()")
"""A literal or a type, to pass over, or else a name."""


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
    _shown: Callable[[object], str] | None = field(default=None, repr=False, compare=False)
    """Writes the value with its secrets masked. Without it, the value is never printed."""

    def __repr__(self) -> str:
        parts = [f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr]
        value = [f"value={self._shown(self.value)}"] if self._shown else []
        return f"InputRecord({', '.join([*value, *parts])})"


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
    batch: int | None = None
    """In a stream, the micro-batch's id."""
    given_columns: tuple[str, ...] = ()
    """The columns that a UDF was called on."""

    @property
    def record(self) -> Value | None:
        return None if self.index is None else self.window[self.index - self.window_start]

    @property
    def is_file(self) -> bool:
        """Whether its record is a whole file, which cannot be read."""
        record = self.record if self.partition is None else None
        return record is not None and record.preview.type == InputRecord.__name__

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
class BadValue:
    fields: Preview
    """A row of the columns at fault, since a later rule may say that a name is a secret's."""
    count: int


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
    column: str | None = None
    """The one that holds the bad values."""
    values: tuple[BadValue, ...] = ()
    """The most frequent few."""
    distinct_values: int = 0
    replacement: str | None = None
    """SQL text for the place of `expression`, which cured the captured rows when it was tried."""
    types: tuple[tuple[str, str], ...] = ()
    """Spark's, for the columns of its members' rows, once a table has asked for them."""

    @property
    def is_hit(self) -> bool:
        return self.kind in (GroupKind.BREAKPOINT, GroupKind.WATCHPOINT)

    @property
    def has_whole_rows(self) -> bool:
        """Whether each member's row is known, and not only what a UDF was given of it."""
        rows = [member.row for member in self.members if member.record]
        return bool(rows) and all(rows) and self.transformation != "agg"

    @property
    def columns_at_fault(self) -> tuple[str, ...]:
        """Those that the failing expression or UDF reads."""
        if self.values:
            return tuple(name for name, _ in self.values[0].fields.children)
        if self.is_hit or not self.members:
            return ()
        if self.expression and (row := self.members[0].row):
            read = {each[1] or each[2] for each in _IN_SQL.finditer(self.expression)}
            cells = [(name, cell) for name, cell in row.preview.children if name in read]
            said = self.members[0].message
            quoted = [name for name, cell in cells if cell.type == "str" and cell.text in said]
            return tuple(quoted or (name for name, _ in cells))
        return self.members[0].given_columns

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
    count: int = 0
    """The number of rows concerned, of which `records` holds the first; 0 if none were counted."""
