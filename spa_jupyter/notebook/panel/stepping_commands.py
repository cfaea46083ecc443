"""Answers a panel's stepping commands, in order and away from the kernel's own threads."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from spa_jupyter.debugging.saved_replays import Recorder
from spa_jupyter.model.errors import Refused, contained
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.runs import Activity, ReplayData
from spa_jupyter.stepping.frames.opening import open_stepper
from spa_jupyter.stepping.frames.route import FrameReplayable
from spa_jupyter.stepping.frames.stepper import FrameStepper
from spa_jupyter.stepping.replayable import Replayable
from spa_jupyter.stepping.stepper import Stepper
from spa_jupyter.views.phrases import failure_of_command
from spa_jupyter.views.widget import Arguments, Interactive

_OPEN, _CLOSE = "step_through", "close_stepper"
_MOVES = ("step_over", "step_out", "step_back", "next_record", "next_transformation")
_WHILE_BUSY = {
    **dict.fromkeys((*_MOVES, "step_into", "replay_record", "restart"), "Running your code…"),
    **dict.fromkeys(("to_action_result", "run_grid"), "Running the whole window…"),
    "evaluate": "Evaluating…",
    _OPEN: "Loading the code and the records…",
    _CLOSE: "",
}
# A quick command sends one message, its result.
_SECONDS_UNTIL_BUSY = 0.15
# ipykernel connects a socket for each new thread that sends, which costs more than a step.
_SECONDS_OF_LINGERING = 60


class SteppingCommands:
    """Owns the one open stepper of a panel. Its two callbacks take a checkpoint's id."""

    def __init__(
        self,
        panel: Interactive,
        replayable_of: Callable[[str], Replayable | FrameReplayable],
        recorder_of: Callable[[str], Recorder],
    ) -> None:
        self._panel, self._replayable_of, self._recorder_of = panel, replayable_of, recorder_of
        self._lock = threading.Condition()
        self._waiting: deque[tuple[str, Arguments]] = deque()
        self._working = self._has_thread = False
        self._wanted = True
        """False once the user has left the replay that the running command belongs to."""
        self._shown: ReplayData | None = None
        # Only the working thread touches these.
        self._stepper: Stepper | FrameStepper | None = None
        self._recorder: Recorder | None = None
        self._masker = Masker()

    def handle(self, command: str, arguments: Arguments) -> bool:
        """Start or queue the command. False if it is not a stepping command."""
        if command not in _WHILE_BUSY:
            return False
        with self._lock:
            if command in (_OPEN, _CLOSE):
                self._waiting.clear()
                self._wanted = False
                self._show(ReplayData(str(arguments["checkpoint"])) if command == _OPEN else None)
            self._waiting.append((command, arguments))
            if self._working:
                return True
            self._working = True
            if self._has_thread:
                self._lock.notify_all()
            else:
                threading.Thread(target=self._work, name="spa-stepping", daemon=True).start()
                self._has_thread = True
            # A result that goes out before the kernel's "idle" is drawn sooner.
            done = self._lock.wait_for(lambda: not self._working, _SECONDS_UNTIL_BUSY)
            if not done and self._shown is not None:
                self._show(_busy_with(command, self._shown))
        return True

    def close(self) -> None:
        """Close the open stepper, if any. Code that is still running is not waited for."""
        if self._shown is not None:
            self.handle(_CLOSE, {})

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._working = False
                    self._lock.notify_all()
                    patience = _SECONDS_OF_LINGERING if self._stepper else 0
                    if not self._lock.wait_for(lambda: self._waiting, patience):
                        self._has_thread = False
                        return
                command, arguments = self._waiting.popleft()
                before, self._wanted = self._shown, True
            with contained("answer a stepping command"):
                if command in (_OPEN, _CLOSE):
                    self._close_stepper()
                if before is not None:
                    self._answer(command, arguments, replace(before, activity=None))

    def _close_stepper(self) -> None:
        stepper, self._stepper, self._masker = self._stepper, None, Masker()
        if stepper is not None:
            stepper.close()

    def _answer(self, command: str, arguments: Arguments, replay: ReplayData) -> None:
        try:
            replay = self._perform(command, arguments, replay)
        except Exception as error:
            why = failure_of_command(error, self._masker, "The replay")
            replay = replace(replay, activity=Activity(why, failed=True))
        replay = replace(replay, stepper=self._stepper.data if self._stepper else None)
        with self._lock:
            if self._wanted:
                more = self._waiting and replay.activity is None
                self._show(_busy_with(self._waiting[0][0], replay) if more else replay)
        if self._recorder and replay.stepper:
            if command in ("restart", "replay_record") and replay.activity is None:
                self._recorder.start_over(replay.stepper)
            self._recorder.record(replay.stepper, None if replay.grid_is_stale else replay.grid)

    def _perform(self, command: str, arguments: Arguments, old: ReplayData) -> ReplayData:
        if command == _OPEN:
            replayable = self._replayable_of(old.checkpoint)
            # Fetching can take seconds, and no code may run once the user has cancelled.
            if self._wanted:
                self._masker = replayable.masker
                self._stepper = open_stepper(replayable)
                self._recorder = self._recorder_of(old.checkpoint)
            return old
        if (stepper := self._stepper) is None:
            raise Refused("The replay has not started. Press Step through again.", slug="no-replay")
        match command:
            case "step_into":
                stepper.step_into(bool(arguments.get("libraries")))
            case "replay_record":
                stepper.replay_record(arguments["index"], arguments.get("step"))
            case "evaluate":
                with suppress(Exception):  # the console's history shows it
                    stepper.evaluate(arguments["source"], arguments.get("frame", -1))
            case "to_action_result":
                stepper.to_action_result()
            case "run_grid":
                return replace(old, grid=stepper.grid(), grid_is_stale=False)
            case "restart":
                stepper.restart()
                return replace(old, grid_is_stale=old.grid is not None)
            case move:
                getattr(stepper, move)()
        return old

    def _show(self, replay: ReplayData | None) -> None:
        self._shown = replay
        self._panel.show_replay(replay)


def _busy_with(command: str, replay: ReplayData) -> ReplayData:
    return replace(replay, activity=Activity(_WHILE_BUSY[command], busy=True))
