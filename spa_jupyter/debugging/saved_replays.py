"""What the user has looked into since a failure, kept so that it is saved with the run."""

import threading
from dataclasses import replace

from spa_jupyter.debugging.observers import Listeners
from spa_jupyter.model.runs import ReplayData, TracedInputs
from spa_jupyter.model.stepping import GridData, StepperData
from spa_jupyter.spark.held_rows import HeldRows

_MOST_RECORDINGS = 50


class SavedReplays:
    def __init__(self) -> None:
        self.listeners = Listeners("save the replay")
        """Called after every step of a replay."""
        self._lock = threading.Lock()
        self._takes: dict[object, ReplayData] = {}
        self.traces: tuple[TracedInputs, ...] = ()
        self.input_rows: dict[str, list[HeldRows]] = {}
        """For each traced checkpoint, a table for each source. They are not saved."""

    @property
    def recordings(self) -> tuple[ReplayData, ...]:
        with self._lock:
            return tuple(self._takes.values())

    def recorder(self, checkpoint: str) -> "Recorder":
        return Recorder(self, checkpoint)

    def keep_trace(self, trace: TracedInputs, rows: list[HeldRows]) -> None:
        with self._lock:
            self.input_rows[trace.checkpoint] = rows
            self.traces = tuple({each.checkpoint: each for each in (*self.traces, trace)}.values())

    def keep_take(self, take: object, replay: ReplayData) -> None:
        with self._lock:
            if take not in self._takes:
                # A replay that was opened and left at once is not worth keeping beside a later one.
                takes = [
                    (earlier, old)
                    for earlier, old in self._takes.items()
                    if old.checkpoint != replay.checkpoint or _was_used(old)
                ]
                self._takes = dict(takes[1 - _MOST_RECORDINGS :])
            self._takes[take] = replay
        self.listeners.notify()


class Recorder:
    """Keeps the replays of one stepper."""

    def __init__(self, saved_replays: SavedReplays, checkpoint: str) -> None:
        self._saved_replays, self._checkpoint = saved_replays, checkpoint
        self._take = object()
        self._earlier_entries = 0

    def start_over(self, data: StepperData) -> None:
        """Call this after a restart, so that what was recorded before it stays."""
        self._take, self._earlier_entries = object(), len(data.console)

    def record(self, data: StepperData, grid: GridData | None = None) -> None:
        # The console's history outlives a restart.
        data = replace(data, console=data.console[self._earlier_entries :])
        self._saved_replays.keep_take(self._take, ReplayData(self._checkpoint, data, grid))


def _was_used(replay: ReplayData) -> bool:
    data = replay.stepper
    return bool(replay.grid or (data and (data.recording[1:] or data.console or data.result)))
