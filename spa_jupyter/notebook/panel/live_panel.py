"""A panel joined to a run: it draws the run as it changes, and carries out the user's commands."""

import threading
import time
from collections.abc import Callable

from spa_jupyter.debugging import replays
from spa_jupyter.debugging.debugger import DEBUGGER
from spa_jupyter.debugging.saved_replays import Recorder
from spa_jupyter.debugging.session import Session
from spa_jupyter.model.errors import BadOption
from spa_jupyter.model.faults import contained
from spa_jupyter.model.options import FailureMode, checked_mode, checked_threshold
from spa_jupyter.model.privacy import shareable
from spa_jupyter.model.runs import Activity, RunData, Status
from spa_jupyter.notebook.kernel_idle import KernelIdle
from spa_jupyter.notebook.output_slots import SavedCopy, Slot
from spa_jupyter.notebook.panel import scan_commands, sharing_commands
from spa_jupyter.notebook.panel.fixing_commands import FixingCommands
from spa_jupyter.notebook.panel.stepping_commands import SteppingCommands
from spa_jupyter.stepping.replayable import Replayable
from spa_jupyter.views.phrases import failure_of_command
from spa_jupyter.views.widget.panel import Arguments, Panel, Reply

_SECONDS_BETWEEN_DRAWINGS = 0.2


class LivePanel:
    def __init__(
        self, session: Session, run: Callable[[], RunData], settings_changed: Callable[[], None]
    ) -> None:
        self._session, self._run, self._settings_changed = session, run, settings_changed
        self._lock = threading.RLock()
        self._activity: Activity | None = None
        self._copy: SavedCopy | None = None
        self._drawn_at = time.monotonic()
        self._due = self._stopped = self._closed = False
        self._data = self._snapshot()
        self._panel = Panel(self._data, self._answer, self._reply)
        self._stepping = SteppingCommands(self._panel, self._replayable, self._recorder)
        self._fixing = FixingCommands(session, self.draw_now, self._move_on)
        self._kernel_idle = KernelIdle(lambda: self._fixing.look_again())
        session.saved_replays.listeners.append(self._stepped)

    def display(self, slot: Slot, copy: Slot | None = None) -> None:
        """`copy` takes the static version, which is all that a saved notebook can show."""
        with self._lock:
            slot.show(*self._panel.bundle())
            if self._copy:
                self._copy.close()
            self._copy = SavedCopy(copy, self._snapshot) if copy else None
            if self._copy:
                self._copy.show(self._data)

    def turn_to(self, session: Session, run: Callable[[], RunData]) -> None:
        with self._lock:
            self._stepping.close()
            self._session.saved_replays.listeners.remove(self._stepped)
            session.saved_replays.listeners.append(self._stepped)
            self._session, self._run, self._activity = session, run, None
            self._fixing = FixingCommands(session, self.draw_now, self._move_on)
            self._panel.forget_choice()
            self.draw()

    def draw(self) -> None:
        """A running cell can change many times a second, so its drawings are spaced out."""
        with self._lock:
            wait = self._drawn_at + _SECONDS_BETWEEN_DRAWINGS - time.monotonic()
            if wait <= 0 or self._session.status is not Status.RUNNING:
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
            self._scan(self._session, "find_all", {})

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
                self._session.saved_replays.listeners.remove(self._stepped)
            self._closed = True
            self.stop()
            if self._copy:
                self._copy.close()
            self._kernel_idle.close()
            self._stepping.close()
            self._panel.close()

    def _snapshot(self) -> RunData:
        # A notebook can save a widget's state too.
        return shareable(self._run())

    def _stepped(self) -> None:
        if copy := self._copy:
            copy.refresh_soon()

    def _recorder(self, checkpoint: str) -> Recorder:
        return self._session.saved_replays.recorder(checkpoint)

    def _draw_when_due(self) -> None:
        with contained("show the run"), self._lock:
            if self._due:
                self.draw_now()

    def _replayable(self, checkpoint: str) -> Replayable:
        return replays.replayable(self._session, self._session.checkpoint(checkpoint))

    def _move_on(self) -> None:
        """After a resume, what was open belongs to a failure that is past."""
        with self._lock:
            self._stepping.close()
            self._panel.forget_choice()
            if not (self._activity and self._activity.busy):
                self._activity = None

    def _reply(self, question: str, arguments: Arguments) -> Reply:
        shared = sharing_commands.reply(self._session, question, arguments)
        return shared or self._fixing.reply(question, arguments)

    def _answer(self, command: str, arguments: Arguments) -> None:
        if self._stepping.handle(command, arguments) or self._fixing.handle(command, arguments):
            return
        if command == "stop":
            self._stop()
        elif command not in scan_commands.WHILE_BUSY:
            self._set(command, arguments)
        elif self._begin(command):
            job = (self._session, command, arguments)
            threading.Thread(target=self._scan, args=job, name="spa-scan", daemon=True).start()

    def _stop(self) -> None:
        self._stopped = True
        self._session.actions.cancel()

    def _set(self, command: str, arguments: Arguments) -> None:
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
            self._activity, self._stopped = (
                Activity(scan_commands.WHILE_BUSY[command], busy=True),
                False,
            )
            self.draw_now()
            return True

    def _scan(self, session: Session, command: str, arguments: Arguments) -> None:
        outcome: Activity | None = Activity("Stopped.")
        try:
            outcome = scan_commands.perform(session, command, arguments)
        except KeyboardInterrupt:
            session.actions.cancel()
        except Exception as error:
            if not self._stopped:
                outcome = self._failure(error)
        with contained("show the run"), self._lock:
            if session is self._session:
                self._activity = outcome
                self.draw_now()

    def _failure(self, error: Exception) -> Activity:
        return Activity(failure_of_command(error, self._session.decoder.masker), failed=True)
