"""A run as the versioned JSON that the read-only panel draws, and as one page that holds both.

`labextension/src/saved/format.ts` reads it. What does not fit the budget is first shown in less
detail and then left out, and the view says so.
"""

import base64
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, islice, zip_longest
from pathlib import Path

from spa_jupyter.model.failures import CheckpointData, FrameData, GroupData, Place
from spa_jupyter.model.privacy import gated
from spa_jupyter.model.quantities import counted
from spa_jupyter.model.runs import FixWork, ReplayData, RunData, TracedInputs
from spa_jupyter.model.stepping import RowAtStep, StepperData, StopData
from spa_jupyter.model.values import Preview, Value
from spa_jupyter.views.content.failures import GroupView, MemberView
from spa_jupyter.views.content.parts import Json, PlaceView, ValueView, is_table, listing, to_json
from spa_jupyter.views.content.replays import EntryView, GridView, ResultView, StepperView, StopView
from spa_jupyter.views.content.runs import RunView, TraceView
from spa_jupyter.views.phrases import clip, printable
from spa_jupyter.views.templating import template

VERSION = 2

_ASSETS = Path(__file__).with_name("assets")
_FILE_BUDGET = 4_000_000
# Once this many groups have not fitted, the rest are not tried.
_MOST_MISFITS = 3
_MOST_STOPS = (2000, 1000, 500, 250, 120, 60, 20)
# The members after each group's first are much alike, so they stop at this share of the budget.
_SHARE_OF_LATER_MEMBERS = 0.4
_BYTES_AROUND_A_VALUE = 30
# The most rows and cells of a group's table, and the characters of each cell.
_TABLES = ((100, 4000, 300), (30, 1500, 100), (20, 500, 60), (5, 100, 40))
_POOLED = ("moments", "places", "listings", "values")


@gated()
def saved_view(run: RunData, budget: int | None = None) -> Json:
    """`budget` is in bytes, as `size_of` counts them. By default it suits a file of its own."""
    return _Packer(run, budget or _FILE_BUDGET).view()


def saved_page(view: Json) -> str:
    """It needs no network, and its policy lets it reach none."""
    script = (_ASSETS / "page.js").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    style = "".join((_ASSETS / name).read_text("utf-8") for name in ("widget.css", "page.css"))
    return template("page.html").render(view=view, script=script, digest=digest, style=style)


def as_text(view: object) -> str:
    return json.dumps(view, ensure_ascii=False, separators=(",", ":"))


def size_of(view: object) -> int:
    """In a notebook, which holds the view as one string: indented, it would be twice the size."""
    return len(json.dumps(as_text(view), ensure_ascii=False).encode(errors="replace"))


@dataclass(frozen=True)
class Detail:
    """Makes smaller versions of model data."""

    width: int
    """Characters of a text."""
    items: int
    """Locals of a frame, parts of a value, and lines on each side of the current one."""
    depth: int
    neighbours: int
    """On each side of a record."""
    frames: int

    def text(self, text: str) -> str:
        return text if len(text) <= self.width else text[: self.width] + "…"

    def preview(self, value: Preview, level: int = 0) -> Preview:
        if is_table(value) and level <= self.depth:
            level = min(level, self.depth - 2)  # its cells are two levels down
        kept = value.children[: self.items] if level < self.depth else ()
        children = tuple((self.text(name), self.preview(part, level + 1)) for name, part in kept)
        return Preview(value.type, self.text(value.text), children, value.size)

    def value(self, value: Value) -> Value:
        return Value(self.preview(value.preview), missing=value.missing)

    def place(self, place: Place) -> Place:
        first = max(0, place.line - place.source_line - self.items)
        lines = place.source.split("\n")[first : first + 2 * self.items + 1]
        source = "\n".join(map(self.text, lines))
        return replace(place, source=source, source_line=place.source_line + first)

    def member(self, group: GroupData, member: CheckpointData) -> GroupData:
        """The group as it would be with this one member."""
        end = max(self.frames, len(group.stack) if group.focus is None else group.focus + 1)
        stack = tuple(map(self._frame, group.frames_of(member)[end - self.frames : end]))
        at = 0 if member.index is None else member.index - member.window_start
        first = max(0, at - self.neighbours)
        chain = [
            replace(
                linked,
                message=self.text(linked.message),
                frames=tuple(map(self._frame, linked.frames[-self.frames :])),
            )
            for linked in member.chain[: self.frames]
        ]
        smaller = replace(
            member,
            message=self.text(member.message),
            window=tuple(map(self.value, member.window[first : at + self.neighbours + 1])),
            window_start=member.window_start + first,
            arguments=tuple(map(self.value, member.arguments[: self.items])),
            changed_locals=({},) * len(stack),
            chain=tuple(chain),
            row=member.row and self.value(member.row),
        )
        return replace(group, stack=stack, members=(smaller,))

    def outgrows(self, group: GroupData, room: float) -> bool:
        """Whether its first member's locals alone take more. Far quicker than trying."""
        chain = group.members[0].chain[: self.frames] if group.members else ()
        stacks = (group.stack, *(linked.frames for linked in chain))
        frames = (frame for stack in stacks for frame in stack[-self.frames :])
        values = (value for frame in frames for value in islice(frame.locals.values(), self.items))
        sizes = (size for value in values for size in self._sizes(value.preview, 0))
        return any(total > room for total in accumulate(sizes))

    def _sizes(self, value: Preview, level: int) -> Iterator[int]:
        yield _BYTES_AROUND_A_VALUE + min(len(value.text), self.width)
        for _, part in value.children[: self.items] if level < self.depth else ():
            yield from self._sizes(part, level + 1)

    def stop(self, stop: StopData) -> StopData:
        frames = tuple(
            replace(frame, place=self.place(frame.place), locals=self._previews(frame.locals))
            for frame in stop.frames[-self.frames :]
        )
        returned = stop.returned
        return replace(
            stop,
            frames=frames,
            omitted_frames=stop.omitted_frames + len(stop.frames) - len(frames),
            given=stop.given and self.preview(stop.given),
            returned=returned and replace(returned, value=self.preview(returned.value)),
            printed=self.text(stop.printed),
            dataframe=stop.dataframe and self._row_at_step(stop.dataframe),
        )

    def _row_at_step(self, step: RowAtStep) -> RowAtStep:
        parts = tuple(
            replace(
                part,
                expression=self.text(part.expression),
                value=part.value and self.preview(part.value),
            )
            for part in step.parts[: 2 * self.items]
        )
        return replace(
            step,
            row=self.preview(step.row, min(0, self.depth - 1)),
            place=step.place and self.place(step.place),
            parts=parts,
            omitted_parts=step.omitted_parts + len(step.parts) - len(parts),
            others=tuple(map(self.preview, step.others[: self.items])),
        )

    def _frame(self, frame: FrameData) -> FrameData:
        values = islice(frame.locals.items(), self.items)
        return FrameData(self.place(frame.place), {name: self.value(v) for name, v in values})

    def _previews(self, values: Mapping[str, Preview]) -> dict[str, Preview]:
        return {name: self.preview(value) for name, value in islice(values.items(), self.items)}


_ROOMY_TO_TIGHT = (
    Detail(width=5000, items=200, depth=8, neighbours=500, frames=200),
    Detail(width=400, items=30, depth=2, neighbours=10, frames=30),
    Detail(width=160, items=15, depth=1, neighbours=10, frames=10),
    Detail(width=100, items=8, depth=0, neighbours=3, frames=4),
    Detail(width=60, items=4, depth=0, neighbours=1, frames=2),
)


class _Packer:
    def __init__(self, run: RunData, budget: int) -> None:
        self._run, self._budget = run, budget
        self._left = budget - 1000  # for the keys and the remark
        self._shortened = False

    def view(self) -> Json:
        run = self._run
        summary = self._fit(map(self._summary, _ROOMY_TO_TIGHT), 0.3) or _bare(run)
        listed = {group["id"] for group in summary["groups"]}  # type: ignore[attr-defined]
        groups = [g for g in run.all_groups if g.id in listed]
        packed = [self._group(group, 0.45) for group in groups[:1]]
        # The latest replay is the likeliest to be the one that the author means to show.
        replays = [replay for replay in reversed(run.recordings) if replay.stepper]
        share = 0.7 if len(replays) == 1 else 0.4
        recordings = [self._fit(_recordings(replay), share) for replay in replays]
        traces = [self._fit(_traces(trace), 0.25) for trace in run.traces]
        for number, group in enumerate(groups[1:], 1):
            if packed.count(None) < _MOST_MISFITS:
                packed.append(self._group(group, 1 / min(4, len(groups) - number)))
        kept = [each for each in packed if each]
        for number, each in enumerate(kept):
            tables = (GroupView(each.group).records(*size) for size in _TABLES)
            share = 0.4 / min(3, len(kept) - number)
            each.table = self._fit((table.json() for table in tables if table), share)
        self._add_later_members(kept)
        left_out = {
            "group": len(groups) - len(kept),
            "replay": recordings.count(None),
            "trace": traces.count(None),
        }
        return {
            "format": "spa-view",
            "version": VERSION,
            **summary,
            "details": [each.view for each in kept],
            "members": [member for each in kept for member in each.members],
            "recordings": [each for each in reversed(recordings) if each],
            "traces": [each for each in traces if each],
            "remark": self._remark(left_out),
        }

    def _remark(self, left_out: dict[str, int]) -> str | None:
        lacking = " and ".join(counted(count, noun) for noun, count in left_out.items() if count)
        parts = ["long values were shortened"] if self._shortened else []
        parts += [f"the details of {lacking} were left out"] if lacking else []
        return f"To keep it small, {', and '.join(parts)}." if parts else None

    def _fit(self, candidates: Iterable[Json], share: float) -> Json | None:
        """The first that takes no more than this share of the room that is left."""
        for number, candidate in enumerate(candidates):
            if (size := size_of(candidate)) <= share * self._left:
                self._left -= size
                self._shortened |= number > 0
                return candidate
        return None

    def _summary(self, detail: Detail) -> Json:
        run = replace(self._run, gutter=(), next_mode=None, stages=(), can_find_all=False)
        parts = RunView(run, most_groups=detail.items).parts(FixWork())
        if detail is _ROOMY_TO_TIGHT[0]:
            return parts
        return {key: part if key == "groups" else _cut(part, detail) for key, part in parts.items()}

    def _group(self, group: GroupData, share: float) -> "_Packed | None":
        for detail in _ROOMY_TO_TIGHT:
            if self._left >= 1000 and not detail.outgrows(group, share * self._left):
                packed = _Packed(group, detail)
                if self._fit([{"view": packed.view, "members": packed.members}], share):
                    self._shortened |= detail is not _ROOMY_TO_TIGHT[0]
                    return packed
        return None

    def _add_later_members(self, groups: Sequence["_Packed"]) -> None:
        """Every group's second member, then every group's third, and so on."""
        floor = (1 - _SHARE_OF_LATER_MEMBERS) * self._budget
        neighbours = 500 if self._budget >= _FILE_BUDGET else 2
        for members in zip_longest(*(each.group.members[1:] for each in groups)):
            for packed, member in zip(groups, members, strict=True):
                if member and self._left > floor:
                    self._left -= packed.add(member, neighbours, self._left)
            if self._left <= floor:
                break
        for packed in groups:
            packed.finish()


class _Packed:
    """A group, and those of its members that are saved."""

    def __init__(self, group: GroupData, detail: Detail) -> None:
        self.group, self._detail = group, detail
        self._kept: list[GroupData] = []
        self.members: list[Json] = []
        self.table: Json | None = None
        """The first page of its records, also of those members that are not saved."""
        if group.members:
            self.add(group.members[0], detail.neighbours, None)
        self.finish()

    def add(self, member: CheckpointData, neighbours: int, room: int | None) -> int:
        """Returns the bytes that it takes; none if there is no room."""
        detail = replace(self._detail, neighbours=min(neighbours, self._detail.neighbours))
        alone = detail.member(self.group, member)
        view = MemberView(alone, alone.members[0]).json()
        listing = GroupView(alone)
        size = size_of(to_json([view, listing.members]))
        if room is not None and size > room:
            return 0
        self._kept.append(alone)
        self.members.append(view)
        return size

    def finish(self) -> None:
        if not self._kept:
            self.view = GroupView(replace(self.group, stack=(), members=())).json()
            return
        first = self._kept[0]
        members = tuple(_against(first, each) for each in self._kept)
        self.view = {**GroupView(replace(first, members=members)).json(), "table": self.table}


def _against(first: GroupData, other: GroupData) -> CheckpointData:
    """The other's one member, with the locals in which it differs from the first's."""
    changes = tuple(
        {name: value for name, value in frame.locals.items() if base.locals.get(name) != value}
        for base, frame in zip(first.stack, other.stack, strict=True)
    )
    return replace(other.members[0], changed_locals=changes)


def _bare(run: RunData) -> Json:
    view = RunView(replace(run, findings=(), flow=None, gutter=(), stages=()), most_groups=1)
    return {**view.parts(FixWork()), "fix": None, "outcomes": []}


def _cut(part: object, detail: Detail) -> object:
    if isinstance(part, dict):
        return {key: _cut(value, detail) for key, value in part.items()}
    if isinstance(part, list):
        return [_cut(item, detail) for item in part[: 4 * detail.items]]
    return clip(part, 2 * detail.width) if isinstance(part, str) else part


def _recordings(replay: ReplayData) -> Iterator[Json]:
    """Steps count for more than the detail of each, up to a point."""
    assert replay.stepper is not None
    count = len(replay.stepper.recording)
    for detail in _ROOMY_TO_TIGHT[: 3 if count <= _MOST_STOPS[3] else 1]:
        yield _recording(replay, detail, count)
    for most in dict.fromkeys(min(most, count) for most in _MOST_STOPS):
        yield _recording(replay, _ROOMY_TO_TIGHT[3], most)
    yield _recording(replay, _ROOMY_TO_TIGHT[-1], _MOST_STOPS[-1])


def _traces(trace: TracedInputs) -> Iterator[Json]:
    for detail in _ROOMY_TO_TIGHT:
        by_source = groupby(trace.inputs, lambda each: each.source)
        kept = [each for _, own in by_source for each in islice(own, 4 * detail.items)]
        inputs = tuple(replace(each, value=detail.preview(each.value)) for each in kept)
        cut = trace.cut or (not trace.sources and len(kept) < len(trace.inputs))
        yield TraceView(replace(trace, inputs=inputs, cut=cut)).json()


class _Pool:
    """Most of a stop is as at the stop before, so its parts are stored once, and numbered."""

    def __init__(self, detail: Detail) -> None:
        self._detail = detail
        self.parts: dict[str, list[object]] = {kind: [] for kind in _POOLED}
        self._numbers: dict[tuple[str, str], int] = {}
        self._known_places: dict[Place, int] = {}

    def stop(self, data: StepperData, stop: StopData) -> list[object]:
        """Its moment, then for each frame the place, the locals and those of them that changed."""
        stop = self._detail.stop(stop)
        view = StopView(data, stop)
        given = None if stop.frames else to_json(view.given)
        moment = {**view.json(), "printed": printable(view.printed), "given": given}
        frames = []
        for frame in stop.frames:
            values = {k: self._number("values", ValueView(k, v)) for k, v in frame.locals.items()}
            changed = [number for name, number in values.items() if name in frame.changed]
            frames.append([self._place(frame.place), list(values.values()), changed])
        present = {key: part for key, part in moment.items() if part not in (None, "")}
        return [self._number("moments", present), frames]

    def _place(self, place: Place) -> int:
        if place not in self._known_places:
            view = PlaceView(place)
            unmarked = self._number("listings", listing(replace(place, line=0, span=None)))
            lines = {"listing": unmarked, "lines": to_json(view.marked_lines())}
            self._known_places[place] = self._number("places", {**view.json(), **lines})
        return self._known_places[place]

    def _number(self, kind: str, view: object) -> int:
        item, items = to_json(view), self.parts[kind]
        number = self._numbers.setdefault((kind, json.dumps(item)), len(items))
        if number == len(items):
            items.append(item)
        return number


def _recording(replay: ReplayData, detail: Detail, most_stops: int) -> Json:
    """Of a longer recording, the middle is left out."""
    data = replay.stepper
    assert data is not None
    view, pool, stops = StepperView(data), _Pool(detail), data.recording
    if (left_out := len(stops) - most_stops) > 0:
        half = most_stops // 2
        note = f"{counted(left_out, 'step')} before this one did not fit here."
        after = replace(stops[half + left_out], note=note)
        stops = (*stops[:half], after, *stops[half + left_out + 1 :])
    entries = tuple(
        replace(
            entry,
            source=detail.text(entry.source),
            result=entry.result and detail.preview(entry.result),
            printed=detail.text(entry.printed),
        )
        for entry in data.console[-detail.items :]
    )
    result = data.result and replace(
        data.result,
        value=detail.preview(data.result.value),
        printed=detail.text(data.result.printed),
    )
    grid = replay.grid
    grid_fits = grid and len(grid.rows) <= 2 * detail.neighbours + 1
    return {
        "checkpoint": replay.checkpoint,
        "title": view.title,
        "start": next(
            (at for at, stop in enumerate(stops) if stop is data.recording[data.start]), 0
        ),
        "divergence": view.divergence,
        "stops": [pool.stop(data, stop) for stop in stops],
        **pool.parts,
        "entries": [EntryView(entry).json() for entry in entries],
        "result": result and ResultView(result).json(),
        "grid": GridView(grid).json() if grid and grid_fits else None,
    }
