"""A panel joined to a run: it draws the run as it changes, and carries out the user's commands."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from spa_jupyter.debugging import replays
from spa_jupyter.debugging.debugger import DEBUGGER
from spa_jupyter.debugging.saved_replays import Recorder
from spa_jupyter.debugging.scans import fetch_and_locate, finding_all
from spa_jupyter.debugging.session import Session
from spa_jupyter.model.errors import BadOption
from spa_jupyter.model.faults import contained
from spa_jupyter.model.options import FailureMode, checked_mode, checked_threshold
from spa_jupyter.model.privacy import shareable
from spa_jupyter.model.runs import Activity, RunData, Status
from spa_jupyter.notebook.kernel_idle import KernelIdle
from spa_jupyter.notebook.output_slots import Slot
from spa_jupyter.notebook.panel import sharing_commands
from spa_jupyter.notebook.panel.fixing_commands import FixingCommands
from spa_jupyter.notebook.panel.stepping_commands import SteppingCommands
from spa_jupyter.notebook.panel.traced_inputs import trace_to_inputs
from spa_jupyter.notebook.saved_copy import SavedCopy
from spa_jupyter.spark.session import require_running
from spa_jupyter.stepping.replayable import Replayable
from spa_jupyter.views import phrases
from spa_jupyter.views.widget.panel import Panel, Reply

_SECONDS_BETWEEN_DRAWINGS = 0.2
_WHILE_BUSY = {
    "find_all": "Scanning the whole input…",
    "locate": "Looking for the record in the input…",
    "fetch": "Fetching the records…",
    "trace": "Tracing the record to its inputs…",
}
_NOT_LOCATED = "Spa cannot tell where in the input this record came from."


@dataclass(frozen=True)
class Subject:
    """What a panel shows."""

    session: Session
    snapshot: Callable[[], RunData]


class LivePanel:
    def __init__(self, subject: Subject, settings_changed: Callable[[], None]) -> None:
        self._subject, self._settings_changed = subject, settings_changed
        self._lock = threading.RLock()
        self._activity: Activity | None = None
        self._copy: SavedCopy | None = None
        self._drawn_at = time.monotonic()
        self._due = self._stopped = self._closed = False
        self._data = self._snapshot()
        self._panel = Panel(self._data, self._answer, self._reply)
        self._stepping = SteppingCommands(self._panel, self._replayable, self._recorder)
        self._fixing = FixingCommands(subject.session, self.draw_now, self._move_on)
        self._kernel_idle = KernelIdle(lambda: self._fixing.look_again())
        subject.session.saved_replays.listeners.append(self._stepped)

    def display(self, slot: Slot, copy: Slot | None = None) -> None:
        """`copy` takes the static version, which is all that a saved notebook can show."""
        with self._lock:
            slot.show(*self._panel.bundle())
            if self._copy:
                self._copy.close()
            self._copy = SavedCopy(copy, self._snapshot) if copy else None
            if self._copy:
                self._copy.show(self._data)

    def turn_to(self, subject: Subject) -> None:
        with self._lock:
            self._stepping.close()
            self._subject.session.saved_replays.listeners.remove(self._stepped)
            subject.session.saved_replays.listeners.append(self._stepped)
            self._subject, self._activity = subject, None
            self._fixing = FixingCommands(subject.session, self.draw_now, self._move_on)
            self._panel.forget_choice()
            self.draw()

    def draw(self) -> None:
        """A running cell can change many times a second, so its drawings are spaced out."""
        with self._lock:
            wait = self._drawn_at + _SECONDS_BETWEEN_DRAWINGS - time.monotonic()
            if wait <= 0 or self._subject.session.status is not Status.RUNNING:
                self.draw_now()
            elif not self._due:
                self._due = True
                timer = threading.Timer(wait, self._draw_when_due)
                timer.daemon = True
                timer.start()

    def draw_now(self) -> None:
        with self._lock:
            if self._closed:
                return
            self._due, self._data = False, self._snapshot()
            self._panel.show(self._data, self._activity, self._fixing.work)
            settled = self._data.status is not Status.RUNNING and not self._data.stages
            if self._copy and settled:
                self._copy.show(self._data)
            self._drawn_at = time.monotonic()

    def find_all(self) -> None:
        """As the button does, but in this thread, which may be interrupted."""
        if self._begin("find_all"):
            self._inquire(self._subject.session, "find_all", {})

    def catch_up(self) -> None:
        """Bring the saved copy up to date with a replay, without waiting for a pause in it."""
        if copy := self._copy:
            copy.catch_up()

    def stop(self) -> None:
        """Stop the jobs that this panel has started."""
        if self._activity and self._activity.busy:
            self._stop()
        self._fixing.stop()

    def close(self) -> None:
        with self._lock:
            if not self._closed:
                self._subject.session.saved_replays.listeners.remove(self._stepped)
            self._closed = True
            self.stop()
            if self._copy:
                self._copy.close()
            self._kernel_idle.close()
            self._stepping.close()
            self._panel.close()

    def _snapshot(self) -> RunData:
        # A notebook can save a widget's state too.
        return shareable(self._subject.snapshot())

    def _stepped(self) -> None:
        if copy := self._copy:
            copy.refresh_soon()

    def _recorder(self, checkpoint: str) -> Recorder:
        return self._subject.session.saved_replays.recorder(checkpoint)

    def _draw_when_due(self) -> None:
        with contained("show the run"), self._lock:
            if self._due:
                self.draw_now()

    def _replayable(self, checkpoint: str) -> Replayable:
        session = self._subject.session
        return replays.replayable(session, session.checkpoint(checkpoint))

    def _move_on(self) -> None:
        """After a resume, what was open belongs to a failure that is past."""
        with self._lock:
            self._stepping.close()
            self._panel.forget_choice()
            if not (self._activity and self._activity.busy):
                self._activity = None

    def _reply(self, question: str, arguments: Mapping[str, Any]) -> Reply:
        shared = sharing_commands.reply(self._subject.session, question, arguments)
        return shared or self._fixing.reply(question, arguments)

    def _answer(self, command: str, arguments: Mapping[str, Any]) -> None:
        if self._stepping.handle(command, arguments) or self._fixing.handle(command, arguments):
            return
        if command == "stop":
            self._stop()
        elif command not in _WHILE_BUSY:
            self._set(command, arguments)
        elif self._begin(command):
            job = (self._subject.session, command, arguments)
            threading.Thread(target=self._inquire, args=job, name="spa-scan", daemon=True).start()

    def _stop(self) -> None:
        self._stopped = True
        self._subject.session.actions.cancel()

    def _set(self, command: str, arguments: Mapping[str, Any]) -> None:
        outcome = None
        try:
            match command:
                case "set_breakpoint":
                    DEBUGGER.set_breakpoint(arguments["file"], arguments["line"], arguments["when"])
                case "clear_breakpoint":
                    DEBUGGER.clear_breakpoint(arguments["file"], arguments["line"])
                case "set_mode":
                    mode = FailureMode(
                        checked_mode(arguments["mode"]), checked_threshold(arguments["threshold"])
                    )
                    DEBUGGER.choose_mode(mode)
        except BadOption as error:
            outcome = self._failure(error)
        with self._lock:
            if not (self._activity and self._activity.busy):
                self._activity = outcome
        self._settings_changed()

    def _begin(self, command: str) -> bool:
        with self._lock:
            if self._activity and self._activity.busy:
                return False
            self._activity, self._stopped = Activity(_WHILE_BUSY[command], busy=True), False
            self.draw_now()
            return True

    def _inquire(self, session: Session, command: str, arguments: Mapping[str, Any]) -> None:
        outcome: Activity | None = Activity("Stopped.")
        try:
            outcome = _perform(session, command, arguments)
        except KeyboardInterrupt:
            session.actions.cancel()
        except Exception as error:
            if not self._stopped:
                outcome = self._failure(error)
        with contained("show the run"), self._lock:
            if session is self._subject.session:
                self._activity = outcome
                self.draw_now()

    def _failure(self, error: Exception) -> Activity:
        masker = self._subject.session.decoder.masker
        return Activity(phrases.failure_of_command(error, masker), failed=True)


def with_settings(session: Session, next_mode: FailureMode | None) -> RunData:
    """The run, and what the user has set for the next one."""
    mask = session.decoder.masker.source
    gutter = tuple(replace(at, when=at.when and mask(at.when)) for at in DEBUGGER.gutter)
    run = session.snapshot()
    if session.failures.raised and not any(group.exact for group in run.groups):
        run = _led_by(run, session.failures.raised[1].id)
    return replace(run, gutter=gutter, next_mode=next_mode)


def _led_by(run: RunData, checkpoint: str) -> RunData:
    """Several tasks may have failed. The panel opens on the record that the cell's error names."""
    for group in run.groups:
        if any(member.id == checkpoint for member in group.members):
            members = sorted(group.members, key=lambda member: member.id != checkpoint)
            others = (other for other in run.groups if other is not group)
            return replace(run, groups=(replace(group, members=tuple(members)), *others))
    return run


def _perform(session: Session, command: str, arguments: Mapping[str, Any]) -> Activity | None:
    if command == "find_all":
        if session.actions.failed:
            require_running(session.actions.failed.job.context)
        finding_all.find_all(session, bool(arguments.get("side_effects")))
        return None
    checkpoint = session.checkpoint(arguments["checkpoint"])
    if checkpoint.job:
        require_running(checkpoint.job.context)
    if command == "trace":
        trace_to_inputs(session, checkpoint)
        return None
    if command == "fetch":
        fetch_and_locate.fetch(session, checkpoint)
        return None
    return None if fetch_and_locate.locate(session, checkpoint) else Activity(_NOT_LOCATED)
