"""The live panel: a widget that draws a run and passes the user's commands on.

It remembers what the front end has, so that that is neither built nor sent again.
"""

import json
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypeVar

import anywidget
import traitlets

from spa_jupyter.model.errors import contained
from spa_jupyter.model.failures import CheckpointData, GroupData
from spa_jupyter.model.privacy import gated, shareable
from spa_jupyter.model.runs import Activity, FixWork, ReplayData, RunData, Status
from spa_jupyter.model.stepping import StepperData
from spa_jupyter.model.values import Preview
from spa_jupyter.views.content.failures import GroupView, MemberView
from spa_jupyter.views.content.parts import Json, PlaceView, View, listing, named, to_json
from spa_jupyter.views.content.replays import EntryView, GridView, ResultView, StepperView, StopView
from spa_jupyter.views.content.runs import ActivityView, RunView, TraceView
from spa_jupyter.views.phrases import one_line, printable
from spa_jupyter.views.text import headline

_ASSETS = Path(__file__).with_name("assets")
_NO_WORK = FixWork()
_MOST_TRACES = 10

Arguments = Mapping[str, Any]
"""JSON, to or from the front end."""
Reply = Arguments | Future[Arguments]
_Source = TypeVar("_Source")

_MOST_GROUPS_AHEAD = 20
_MOST_BYTES_AHEAD = 500_000
_REPLAY_PARTS = ("replay", "stop", "listing", "scope", "printed", "entries", "grid")
_MOST_ENTRIES = 50
_MOST_PRINTED = 10_000
# Past this many characters, changed locals go into a new `scope` instead of with every stop.
_MOST_OVERLAID = 2000


class Interactive(anywidget.AnyWidget):
    """What a run's panel and a report share: their code, the user's messages, and a replay."""

    # Given paths, anywidget would start a thread to watch them in an editable install.
    _esm = (_ASSETS / "widget.js").read_text(encoding="utf-8")
    _css = (_ASSETS / "widget.css").read_text(encoding="utf-8")

    # A trait travels only when its value changes.
    replay = traitlets.Any().tag(sync=True)
    stop = traitlets.Any().tag(sync=True)
    listing = traitlets.Any().tag(sync=True)
    scope = traitlets.Any().tag(sync=True)
    printed = traitlets.Any().tag(sync=True)
    entries = traitlets.Any().tag(sync=True)
    grid = traitlets.Any().tag(sync=True)

    def __init__(
        self,
        on_command: Callable[[str, Arguments], None],
        on_question: Callable[[str, Arguments], Reply] | None,
        state: Mapping[str, object],
    ) -> None:
        """An answer to a question goes in a message, which no notebook saves as it does traits."""
        self._on_command, self._on_question = on_command, on_question
        self._drawing, self._replay_updates = threading.RLock(), _ReplayUpdates()
        super().__init__(**state)
        self.on_msg(self._receive)

    @gated(shaped=["replay"])
    def show_replay(self, replay: ReplayData | None) -> None:
        """Draw a newer state of the replay, or with None remove it. Any thread may call this."""
        if replay:  # Spa's own account of a command is not data
            replay = replace(shareable(replace(replay, activity=None)), activity=replay.activity)
        with self._drawing:
            if replay:
                self._stay_on(replay.checkpoint)
            self._publish(self._replay_updates.changes(replay))

    def _stay_on(self, checkpoint: str) -> None:
        """It is being stepped through."""

    def bundle(self) -> tuple[dict[str, object], dict[str, object]]:
        """The data and metadata of its output, where a static copy follows and speaks for it."""
        data, metadata = self._repr_mimebundle_() or ({}, {})
        return {**data, "text/plain": "Spa debugger", "text/html": "<span></span>"}, metadata

    def _receive(self, _widget: object, message: Mapping[str, object], _buffers: object) -> None:
        command, arguments = message.get("command"), message.get("arguments")
        if not isinstance(command, str) or not isinstance(arguments, dict):
            return
        with contained("answer the panel"):
            if "ticket" in message:
                self._send_reply(self._reply(command, arguments), message["ticket"])
            elif command == "select_frame":
                with self._drawing:
                    self._publish(self._replay_updates.choose_frame(arguments["depth"]))
            else:
                self._obey(command, arguments)

    def _obey(self, command: str, arguments: Arguments) -> None:
        self._on_command(command, arguments)

    def _send_reply(self, reply: Reply, ticket: object) -> None:
        if isinstance(reply, Future):
            reply.add_done_callback(lambda done: self._send_reply(done.result(), ticket))
        else:
            self.send({**reply, "ticket": ticket})

    def _reply(self, question: str, arguments: Arguments) -> Reply:
        if question == "editor_code":
            # Several times the size of the panel, which travels, and is saved, with every widget.
            return {"code": (_ASSETS / "editor.js").read_text(encoding="utf-8")}
        if self._on_question is None:
            return {"refusal": "This panel has no run behind it."}
        return self._on_question(question, arguments)

    def _publish(self, state: Mapping[str, object]) -> None:
        with self.hold_sync():
            for name, value in state.items():
                setattr(self, name, value)


class ReportPanel(Interactive):
    """A trace, a flow or an alignment."""

    marker = traitlets.Unicode().tag(sync=True)
    report = traitlets.Any().tag(sync=True)

    def __init__(
        self,
        marker: str,
        on_command: Callable[[str, Arguments], None],
        on_question: Callable[[str, Arguments], Reply],
    ) -> None:
        super().__init__(on_command, on_question, {"marker": marker})

    def __repr__(self) -> str:
        return "Spa report"


class Panel(Interactive):
    run = traitlets.Any().tag(sync=True)
    groups = traitlets.Any().tag(sync=True)
    group = traitlets.Any().tag(sync=True)
    member = traitlets.Any().tag(sync=True)
    spare_groups = traitlets.Any().tag(sync=True)
    spare_members = traitlets.Any().tag(sync=True)
    traces = traitlets.Any().tag(sync=True)
    fix = traitlets.Any().tag(sync=True)
    outcomes = traitlets.Any().tag(sync=True)
    work = traitlets.Any().tag(sync=True)

    @gated()
    def __init__(
        self,
        run: RunData,
        on_command: Callable[[str, Arguments], None],
        on_question: Callable[[str, Arguments], Reply] | None = None,
    ) -> None:
        self._data = run
        self._group: GroupData | None = None
        self._member: CheckpointData | None = None
        self._chosen: tuple[object, object] | None = None
        self._sent_ahead = _SentAhead()
        super().__init__(on_command, on_question, self._state(run, None, _NO_WORK))

    @gated(shaped=["activity", "work"])
    def show(
        self, run: RunData, activity: Activity | None = None, work: FixWork = _NO_WORK
    ) -> None:
        """Draw a newer state of the run. Any thread may call this."""
        with self._drawing:
            self._data = run
            self._publish(self._state(run, activity, work))

    def choose(self, group: object, checkpoint: object) -> None:
        with self._drawing:
            self._chosen = (group, checkpoint)
            self._publish(self._selection())

    def forget_choice(self) -> None:
        """Before showing another run, whose groups may have the same ids."""
        with self._drawing:
            self._chosen, self._sent_ahead = None, _SentAhead()
            self._publish({"spare_groups": [], "spare_members": []})

    def __repr__(self) -> str:
        # This is the output's text/plain; ipywidgets would write out every trait.
        return headline(self._data)

    def _stay_on(self, checkpoint: str) -> None:
        if self._group and self._member and self._member.id == checkpoint:
            # Groups that arrive later must not take away the one being stepped through.
            self._chosen = (self._group.id, self._member.id)

    def _obey(self, command: str, arguments: Arguments) -> None:
        if command == "select":
            self.choose(arguments.get("group"), arguments.get("checkpoint"))
        else:
            self._on_command(command, arguments)

    def _state(self, run: RunData, activity: Activity | None, work: FixWork) -> dict[str, object]:
        if activity and self._group and self._member:
            # A command's result must not take away the record that the user was looking at.
            self._chosen = (self._group.id, self._member.id)
        return {
            **RunView(run, activity).parts(work),
            "traces": [TraceView(trace).json() for trace in run.traces[-_MOST_TRACES:]],
            **self._selection(),
            **self._sent_ahead.changes(run),
        }

    def _selection(self) -> dict[str, object]:
        """The parts of the chosen group and member that differ from those last drawn."""
        group, member = self._choose()
        changes: dict[str, object] = {}
        if group is not self._group:
            changes["group"] = group and GroupView(group).json()
        if changes or member is not self._member:
            changes["member"] = group and member and MemberView(group, member).json()
        self._group, self._member = group, member
        return changes

    def _choose(self) -> tuple[GroupData | None, CheckpointData | None]:
        """What the user chose, while it exists; or else what the headline speaks of."""
        run = self._data
        group_id, member_id = self._chosen or (None, None)
        # Records that were ignored within the limit are no news, so they open only when asked.
        spoken_of = run.groups or (run.ignored.groups if run.exceeded else run.hits)
        group = next((group for group in run.all_groups if group.id == group_id), None)
        group = group or next(iter(spoken_of), None)
        if group is None:
            return None, None
        first = group.members[0] if group.members else None
        members = (*group.members, *(run.opened if group.id == group_id else ()))
        return group, next((member for member in members if member.id == member_id), first)


class _SentAhead:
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


class _ReplayUpdates:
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
            "canGoBack": data.position > 0 or data.has_earlier,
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
