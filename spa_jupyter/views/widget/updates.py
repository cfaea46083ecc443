"""Remembers what the front end has, so that it is neither built nor sent again."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import zip_longest
from typing import TypeVar

from spa_jupyter.model.failures import GroupData
from spa_jupyter.model.runs import ReplayData, RunData, Status
from spa_jupyter.model.stepping import StepperData
from spa_jupyter.model.values import Preview
from spa_jupyter.views.content.failures import GroupView, MemberView
from spa_jupyter.views.content.replays import EntryView, GridView, ResultView, StepperView, StopView
from spa_jupyter.views.content.runs import ActivityView
from spa_jupyter.views.content.source import PlaceView, listing
from spa_jupyter.views.content.values import named
from spa_jupyter.views.content.view import Json, View, to_json
from spa_jupyter.views.phrases import one_line, printable

_Source = TypeVar("_Source")

_MOST_GROUPS_AHEAD = 20
_MOST_BYTES_AHEAD = 500_000
_REPLAY_PARTS = ("replay", "stop", "listing", "scope", "printed", "entries", "grid")
_MOST_ENTRIES = 50
_MOST_PRINTED = 10_000
# Past this many characters, changed locals go into a new `scope` instead of with every stop.
_MOST_OVERLAID = 2000


class SentAhead:
    """Groups and members that are sent before the user asks for them.

    A kernel answers no click while a cell runs, and that is when hits arrive.
    """

    def __init__(self) -> None:
        self._groups: tuple[GroupData, ...] = ()
        self._members: dict[str, Json] = {}
        self._bytes = 0

    def changes(self, run: RunData) -> Json:
        groups = run.all_groups[:_MOST_GROUPS_AHEAD] if run.status is Status.RUNNING else ()
        if groups == self._groups:
            return {}
        self._groups = groups
        if not groups:
            self._members, self._bytes = {}, 0
        # Every group's first member, then every group's second, so that each can be opened.
        for rank, members in enumerate(zip_longest(*(group.members for group in groups))):
            for group, member in zip(groups, members, strict=True):
                room = rank == 0 or self._bytes < _MOST_BYTES_AHEAD
                if member and room and member.id not in self._members:
                    view = self._members[member.id] = MemberView(group, member).json()
                    self._bytes += len(json.dumps(view))
        return {
            "spare_groups": [GroupView(group).json() for group in groups],
            "spare_members": list(self._members.values()),
        }


class ReplayUpdates:
    """A step sends only `stop`, which is small. `labextension/src/replay.ts` has the types.

    It is drawn over two parts that seldom change: `listing`, the source of the chosen frame, and
    `scope`, that frame's locals at some earlier stop.
    """

    def __init__(self) -> None:
        self._replay: ReplayData | None = None
        self._sources: dict[str, object] = {}
        self._scope: Mapping[str, Preview] = {}
        self._depth: int | None = None

    def changes(self, replay: ReplayData | None) -> Json:
        if _moment(replay) != _moment(self._replay):
            self._depth = None
        self._replay = replay
        head = replay and _ReplayView(replay).json()
        if replay is None or replay.stepper is None:
            self._sources, self._scope = {}, {}
            return {**dict.fromkeys(_REPLAY_PARTS), "replay": head}
        data = replay.stepper
        printed = "".join(stop.printed for stop in data.recording[: data.position + 1])
        entries = data.console[-_MOST_ENTRIES:]
        return {
            "replay": head,
            **self._frame(data),
            **self._part("printed", printed[-_MOST_PRINTED:], printable),
            **self._part("entries", entries, lambda entries: list(map(EntryView, entries))),
            **self._part("grid", replay.grid, lambda grid: grid and GridView(grid)),
        }

    def choose_frame(self, depth: int) -> Json:
        self._depth = max(0, depth)
        return self.changes(self._replay)

    def _part(self, name: str, source: _Source, view: Callable[[_Source], object]) -> Json:
        if name in self._sources and self._sources[name] == source:
            return {}
        self._sources[name] = source
        return {name: to_json(view(source))}

    def _frame(self, data: StepperData) -> Json:
        stop = data.stop
        innermost = len(stop.frames) - 1
        depth = innermost if self._depth is None else min(self._depth, innermost)
        frame = stop.frames[depth] if stop.frames else None
        values = frame.locals if frame else {"value": stop.given} if stop.given else {}
        overlaid = {name: value for name, value in values.items() if self._scope.get(name) != value}
        # A small scope is renewed for each new name, or that local would go with every stop.
        has_grown = values.keys() - self._scope.keys() and _is_light(values)
        if has_grown or not _is_light(overlaid):
            self._scope, overlaid = values, {}
        drawn = {
            **StopView(data, stop).json(),
            "canGoBack": data.position > 0,
            "stack": [PlaceView(each.place).json() for each in stop.frames],
            "depth": depth,
            "lines": to_json(PlaceView(frame.place).marked_lines()) if frame else [],
            "names": [one_line(name, 200) for name in values],
            "overlaid": to_json(named(overlaid)),
            "changed": sorted(one_line(name, 200) for name in frame.changed) if frame else [],
        }
        unmarked = frame and replace(frame.place, line=0, span=None)
        return {
            "stop": drawn,
            **self._part("listing", unmarked, lambda place: listing(place) if place else []),
            **self._part("scope", self._scope, named),
        }


class _ReplayView(View):
    def __init__(self, replay: ReplayData) -> None:
        data = replay.stepper
        self.checkpoint, self.grid_is_stale = replay.checkpoint, replay.grid_is_stale
        self.activity = ActivityView(replay.activity) if replay.activity else None
        self.divergence = data and StepperView(data).divergence
        self.current_code = bool(data and data.current_code)
        self.result = ResultView(data.result) if data and data.result else None


def _moment(replay: ReplayData | None) -> object:
    """The same for as long as the replay stands still, whatever the console does."""
    if replay is None or (data := replay.stepper) is None:
        return None
    return replay.checkpoint, data.stop.index, data.stop.step, data.forgotten + data.position


def _is_light(values: Mapping[str, Preview]) -> bool:
    return sum(map(_weight, values.values())) <= _MOST_OVERLAID


def _weight(value: Preview) -> int:
    return 40 + len(value.text) + sum(_weight(child) for _, child in value.children)
