"""What is said of a group of failures, hits or ignored records, and of each checkpoint in it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from spa_jupyter.model.failures import CheckpointData, GroupData, GroupKind, LinkedError, Place
from spa_jupyter.model.masking import MASK
from spa_jupyter.model.quantities import counted
from spa_jupyter.model.tables import TableData, TableRow, place_of, position_of
from spa_jupyter.model.values import Value
from spa_jupyter.views.content.headlines import member_headline
from spa_jupyter.views.content.parts import (
    ErrorView,
    FrameView,
    ValueView,
    View,
    brief,
    named,
    numbered,
)
from spa_jupyter.views.content.tables import LONGEST_CELL, RecordTable, first_page
from spa_jupyter.views.phrases import clip, error_line, location, one_line, printable

_LONGEST_MESSAGE = 5000
_LISTED_VALUES = 3
_ROWS_OF_FIRST_PAGE, _CELLS_OF_FIRST_PAGE = 30, 4000
_PLAIN_IGNORE = (
    "Ignore mode keeps only the record. Ignore-and-debug mode also keeps its locals and its "
    "neighbours, and lets you step through it."
)


class Fact(NamedTuple):
    """A labelled line under a failure's error."""

    label: str
    text: str
    is_code: bool = False
    in_text: bool = True
    """Whether plain text has it, as well as HTML."""


class GroupSummary(View):
    """A group's line in a list."""

    unsent = ("is_hit", "is_ignored", "condition")

    def __init__(self, group: GroupData, listed_in: str = "", distinction: str | None = None):
        self._group = group
        self.id, self.list = group.id, listed_in
        self.is_hit, self.is_ignored = group.is_hit, group.kind is GroupKind.IGNORED
        self.error_type = one_line(group.error_type, 80)
        has_condition = group.is_hit and group.message
        self.condition = f"when {one_line(group.message, 300)}" if has_condition else ""
        self.message = one_line(self.condition or group.message, 160)
        self.where = one_line(group.where, 120)
        self.distinction = bad_values(group, _LISTED_VALUES) or distinction
        """What sets it apart from a group with the same error at the same line."""
        if self.is_ignored:
            # An inexact count is one of calls, which is no lower bound on the records.
            self.count = ("" if group.exact else "about ") + counted(group.count, "record")
        else:
            self.count = count_of([group], "hit" if group.is_hit else failure_noun([group]))

    def cause(self, width: int) -> str:
        if self.is_hit:
            return f"{self.error_type} {self.condition}".rstrip()
        return error_line(self.error_type, self._group.message, width)

    @property
    def details(self) -> "GroupView":
        return GroupView(self._group)


class GroupList:
    """A run may have thousands of groups, so each drawing takes as many as it has room for."""

    def __init__(self, name: str, groups: Sequence[GroupData]) -> None:
        self.name, self._groups = name, groups

    def __len__(self) -> int:
        return len(self._groups)

    def first(self, most: int) -> list[GroupSummary]:
        groups = self._groups[:most]
        apart = _distinctions(groups)
        return [GroupSummary(group, self.name, apart.get(group.id)) for group in groups]


class GroupView(View):
    """What all members of a group share."""

    def __init__(self, group: GroupData) -> None:
        self._group = group
        self.id, self.kind, self.count, self.focus = group.id, group.kind, group.count, group.focus
        self.error_type = one_line(group.error_type, 80)
        self.hint = group.hint and clip(group.hint, _LONGEST_MESSAGE)
        self.expression = group.expression and clip(group.expression, _LONGEST_MESSAGE)
        self.values = bad_values(group, len(group.values))
        self.replacement = group.replacement and one_line(group.replacement, 80)
        self.lacks_types = group.has_whole_rows and not group.types

    @property
    def facts(self) -> list[Fact]:
        facts = (
            Fact("Failing expression", self.expression or "", is_code=True, in_text=False),
            Fact("Bad values", self.values or "", is_code=True),
            Fact("Hint", self.hint or ""),
        )
        return [fact for fact in facts if fact.text]

    @cached_property
    def stack(self) -> list[FrameView]:
        return self.frames_of(None)

    @cached_property
    def members(self) -> list["MemberSummary"]:
        return list(map(MemberSummary, self._group.members))

    @cached_property
    def table(self) -> RecordTable | None:
        return self.records(_ROWS_OF_FIRST_PAGE, _CELLS_OF_FIRST_PAGE, LONGEST_CELL)

    @property
    def first(self) -> "MemberView | None":
        return MemberView(self._group, self._group.members[0]) if self._group.members else None

    def frames_of(self, member: CheckpointData | None) -> list[FrameView]:
        group = self._group
        return [
            FrameView(frame.place, frame.locals, group.varying_locals(depth))
            for depth, frame in enumerate(group.frames_of(member) if member else group.stack)
        ]

    def records(self, most: int, most_cells: int, longest: int) -> RecordTable | None:
        """The first page of them."""
        data = first_page(self._records(most), most_cells)
        return RecordTable(data, longest) if data.rows else None

    def watched(self, most: int) -> RecordTable | None:
        return RecordTable(self._records(most)) if self.kind is GroupKind.WATCHPOINT else None

    def _records(self, most: int) -> TableData:
        group, has_rows = self._group, self._group.has_whole_rows
        rows = tuple(
            TableRow(
                at,
                value,
                position(member),
                place_of(member.location) if member.location else "",
                "" if group.is_hit else member.message,
                member.id,
            )
            for at, member in enumerate(group.members[:most])
            if member.record and (value := member.row if has_rows else member.record)
        )
        if not has_rows:
            return TableData(rows, group.count)
        return TableData(rows, group.count, group.columns_at_fault, types=group.types)


class MemberSummary(View):
    def __init__(self, member: CheckpointData) -> None:
        self._member = member
        self.id, self.position = member.id, position(member)
        self.record = self.line(60) if member.record else None

    def line(self, width: int) -> str:
        """Its record, or else its message."""
        record, place = self._member.record, self._member.location
        if self._member.is_file and place and place.file:
            return one_line(place.file.rpartition("/")[2], width)
        return one_line(brief(record.preview) if record else self._member.message, width)


class MemberView(View):
    """One checkpoint in full."""

    unsent = ("shared", "error", "record", "in_partition", "window_size")

    def __init__(self, group: GroupData, member: CheckpointData) -> None:
        self._group, self._member = group, member
        self.id, self.group, self.shared = member.id, group.id, GroupView(group)
        verb = " hit" if group.is_hit else " ignored" if group.kind is GroupKind.IGNORED else ""
        self.headline = member_headline(group, member, verb)
        self.message = clip(member.message, _LONGEST_MESSAGE)
        self.error = None if group.is_hit else ErrorView(group.error_type, member.message)
        self.chain = list(map(LinkedErrorView, member.chain))
        self.arguments = numbered(member.arguments)
        self.record = ValueView("record", member.record) if member.record else None
        self.verbatim = bool(member.record and _is_verbatim(member.record))
        row = None if member.row == member.record else member.row
        row_name = "key" if group.transformation == "agg" else "row"
        self.row = ValueView(row_name, row) if row else None
        self.position = position(member)
        place = None if member.is_file else member.location
        self.location = place and location(place)
        self.in_partition = member.partition is not None
        self.alone = member.is_alone or bool(group.expression and len(member.window) == 1)
        self.window_size, self.incomplete = len(member.window), member.incomplete
        self.locatable, self.traceable = member.locatable, member.traceable
        self.replayable = member.replayable
        self.remark = _PLAIN_IGNORE if _holds_only_record(group, member) else None

    @property
    def frames(self) -> list[FrameView]:
        return self.shared.frames_of(self._member)

    @cached_property
    def locals(self) -> list[list[ValueView]]:
        """For each frame of the group's stack."""
        return [named(frame.locals) for frame in self._group.frames_of(self._member)]

    def json(self) -> dict[str, object]:
        table = self.window(self.window_size).json()
        layout = {key: table[key] for key in ("columns", "types", "omittedColumns")}
        return {**super().json(), **layout, "window": table["rows"]}

    def window(self, most: int) -> RecordTable:
        """As many of the window's records as are nearest to the failing one."""
        member, first = self._member, 0
        if member.index is not None:
            centred = member.index - member.window_start - most // 2
            first = max(0, min(centred, len(member.window) - most))
        records = enumerate(member.window[first : first + most], member.window_start + first)
        rows = tuple(TableRow(at, value, failing=at == member.index) for at, value in records)
        return RecordTable(TableData(rows))


class LinkedErrorView(ErrorView):
    def __init__(self, linked: LinkedError) -> None:
        super().__init__(linked.error_type, linked.message, _LONGEST_MESSAGE)
        self.relation = linked.relation
        self.stack = [FrameView(frame.place, frame.locals) for frame in linked.frames]

    @cached_property
    def locals(self) -> list[list[ValueView]]:
        return [frame.locals for frame in self.stack]


def bad_values(group: GroupData, most: int) -> str | None:
    """The column, then its commonest bad values, each with its count."""
    shown = []
    for each in group.values[:most]:
        fields = each.fields.children
        value = fields[0][1] if group.column and fields else each.fields
        shown.append(f"{one_line(brief(value), 60)} \N{MULTIPLICATION SIGN} {each.count:,}")
    if not shown:
        return None
    shown += ["…"] * (group.distinct_values > len(shown))
    return (f"{one_line(group.column, 60)}: " if group.column else "") + ", ".join(shown)


def position(member: CheckpointData) -> str:
    """Such as "partition 1, record 17"."""
    if member.is_file:
        return f"file {(member.index or 0) + 1}"
    return position_of(member.batch, member.partition, member.index)


def count_of(groups: Sequence[GroupData], noun: str) -> str:
    count = counted(sum(group.count for group in groups), noun)
    return count if all(group.exact for group in groups) else f"at least {count}"


def failure_noun(groups: Sequence[GroupData]) -> str:
    if groups and all(group.members and group.members[0].is_file for group in groups):
        return "file"
    on_records = all(group.members and group.members[0].index is not None for group in groups)
    # One row may be in the groups of several expressions.
    may_overlap = sum(group.expression is not None for group in groups) > 1
    return "record" if on_records and not may_overlap else "failure"


def _holds_only_record(group: GroupData, member: CheckpointData) -> bool:
    """Whether plain ignore mode kept this member."""
    bare = not member.replayable and not any(frame.locals for frame in group.stack)
    return group.kind is GroupKind.IGNORED and bare and len(member.window) <= 1


def _is_verbatim(record: Value) -> bool:
    """Whether its text can start a substitute, which must not inherit a mask or a cut."""
    text = record.preview.text
    return not (record.missing or MASK in text or "…" in text) and printable(text) == text


def _distinctions(groups: Sequence[GroupData]) -> dict[str, str]:
    """By id, such as "via raw_decode, decoder.py line 353". Groups that need none are left out."""
    alike = defaultdict(list)
    for group in groups:
        alike[group.error_type, group.where].append(group)
    found = {}
    for twins in (twins for twins in alike.values() if len(twins) > 1):
        marks = [_marks(group) for group in twins]
        shared_by = Counter(mark for own in marks for mark in set(own))
        for group, own in zip(twins, marks, strict=True):
            rarest = min(own, key=shared_by.__getitem__, default=None)
            if rarest and shared_by[rarest] < len(twins):
                found[group.id] = one_line(rarest, 120)
    return found


def _marks(group: GroupData) -> list[str]:
    """All that could set a group apart, the most telling first."""
    places = [frame.place for frame in reversed(group.stack)]
    return [
        *map(_via, places),
        *([f"applied at {group.defined_at}"] if group.defined_at else []),
        *(f"{_via(place)} column {place.span.column + 1}" for place in places if place.span),
    ]


def _via(place: Place) -> str:
    return f"via {place.function}, {place.where}"
