"""Smaller versions of model data, for a saved view that has to fit a size."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate, islice

from spa_jupyter.model.failures import CheckpointData, FrameData, GroupData, Place
from spa_jupyter.model.stepping import StopData
from spa_jupyter.model.values import Preview, Value
from spa_jupyter.views.content.values import is_table

_BYTES_AROUND_A_VALUE = 30


@dataclass(frozen=True)
class Detail:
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
        )

    def _frame(self, frame: FrameData) -> FrameData:
        values = islice(frame.locals.items(), self.items)
        return FrameData(self.place(frame.place), {name: self.value(v) for name, v in values})

    def _previews(self, values: Mapping[str, Preview]) -> dict[str, Preview]:
        return {name: self.preview(value) for name, value in islice(values.items(), self.items)}


ROOMY_TO_TIGHT = (
    Detail(width=5000, items=200, depth=8, neighbours=500, frames=200),
    Detail(width=400, items=30, depth=2, neighbours=10, frames=30),
    Detail(width=160, items=15, depth=1, neighbours=10, frames=10),
    Detail(width=100, items=8, depth=0, neighbours=3, frames=4),
    Detail(width=60, items=4, depth=0, neighbours=1, frames=2),
)
