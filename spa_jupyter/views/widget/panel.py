"""The live panel: a widget that draws a run and passes the user's commands on."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from spa_jupyter.model.failures import CheckpointData, GroupData
from spa_jupyter.model.faults import contained
from spa_jupyter.model.privacy import gated, shareable
from spa_jupyter.model.runs import Activity, FixWork, ReplayData, RunData
from spa_jupyter.views.content.failures import GroupView, MemberView
from spa_jupyter.views.content.runs import RunView, TraceView
from spa_jupyter.views.text import headline
from spa_jupyter.views.widget.updates import ReplayUpdates, SentAhead

_ASSETS = Path(__file__).parent.with_name("assets")
_NO_WORK = FixWork()
_MOST_TRACES = 10

Arguments = Mapping[str, Any]
"""JSON, to or from the front end."""
Reply = Arguments | Future[Arguments]


class Panel(anywidget.AnyWidget):
    # Given paths, anywidget would start a thread to watch them in an editable install.
    _esm = (_ASSETS / "widget.js").read_text(encoding="utf-8")
    _css = (_ASSETS / "widget.css").read_text(encoding="utf-8")

    # A trait travels only when its value changes.
    run = traitlets.Any().tag(sync=True)
    groups = traitlets.Any().tag(sync=True)
    group = traitlets.Any().tag(sync=True)
    member = traitlets.Any().tag(sync=True)
    spare_groups = traitlets.Any().tag(sync=True)
    spare_members = traitlets.Any().tag(sync=True)
    replay = traitlets.Any().tag(sync=True)
    stop = traitlets.Any().tag(sync=True)
    listing = traitlets.Any().tag(sync=True)
    scope = traitlets.Any().tag(sync=True)
    printed = traitlets.Any().tag(sync=True)
    entries = traitlets.Any().tag(sync=True)
    grid = traitlets.Any().tag(sync=True)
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
        """An answer to a question goes in a message, which no notebook saves as it does traits."""
        self._on_command, self._on_question = on_command, on_question
        self._drawing = threading.RLock()
        self._data = run
        self._group: GroupData | None = None
        self._member: CheckpointData | None = None
        self._chosen: tuple[object, object] | None = None
        self._replay_updates, self._sent_ahead = ReplayUpdates(), SentAhead()
        super().__init__(**self._state(run, None, _NO_WORK))
        self.on_msg(self._receive)

    @gated(shaped=["activity", "work"])
    def show(
        self, run: RunData, activity: Activity | None = None, work: FixWork = _NO_WORK
    ) -> None:
        """Draw a newer state of the run. Any thread may call this."""
        with self._drawing:
            self._data = run
            self._publish(self._state(run, activity, work))

    @gated(shaped=["replay"])
    def show_replay(self, replay: ReplayData | None) -> None:
        """Draw a newer state of the replay, or with None remove it. Any thread may call this."""
        if replay:  # Spa's own account of a command is not data
            replay = replace(shareable(replace(replay, activity=None)), activity=replay.activity)
        with self._drawing:
            if replay and self._group and self._member and self._member.id == replay.checkpoint:
                # Groups that arrive later must not take away the one being stepped through.
                self._chosen = (self._group.id, self._member.id)
            self._publish(self._replay_updates.changes(replay))

    def forget_choice(self) -> None:
        """Before showing another run, whose groups may have the same ids."""
        with self._drawing:
            self._chosen, self._sent_ahead = None, SentAhead()
            self._publish({"spare_groups": [], "spare_members": []})

    def bundle(self) -> tuple[dict[str, object], dict[str, object]]:
        """The data and metadata of its output, where a static copy follows and speaks for it."""
        data, metadata = self._repr_mimebundle_() or ({}, {})
        return {**data, "text/plain": "Spa debugger", "text/html": "<span></span>"}, metadata

    def __repr__(self) -> str:
        # This is the output's text/plain; ipywidgets would write out every trait.
        return headline(self._data)

    def _receive(self, _widget: object, message: Mapping[str, object], _buffers: object) -> None:
        command, arguments = message.get("command"), message.get("arguments")
        if not isinstance(command, str) or not isinstance(arguments, dict):
            return
        with contained("answer the panel"):
            if "ticket" in message:
                self._send_reply(self._reply(command, arguments), message["ticket"])
            elif command == "select":
                with self._drawing:
                    self._chosen = (arguments.get("group"), arguments.get("checkpoint"))
                    self._publish(self._selection())
            elif command == "select_frame":
                with self._drawing:
                    self._publish(self._replay_updates.choose_frame(arguments["depth"]))
            else:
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
        return group, next((member for member in group.members if member.id == member_id), first)
