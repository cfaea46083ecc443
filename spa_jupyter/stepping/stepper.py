"""The commands of a debugging session on one checkpoint."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from spa_jupyter.model.errors import BadOption, Refused
from spa_jupyter.model.stepping import ActionResult, ConsoleEntry, GridData, StepperData
from spa_jupyter.stepping.python.console import Entry
from spa_jupyter.stepping.python.previews import replay_previewer
from spa_jupyter.stepping.python.recording import LiveFrame, Recording
from spa_jupyter.stepping.python.replay import Move, Start, Tap
from spa_jupyter.stepping.python.threads import Printed, Randomness, run_bounded
from spa_jupyter.stepping.python.window import action_result, calls_before_culprit, grid_of
from spa_jupyter.stepping.replayable import Replayable

MOST_CONSOLE_ENTRIES = 200
_WINDOW_TIME_FACTOR = 4


@dataclass
class _State:
    """All that an open stepper holds."""

    given: Replayable
    recording: Recording
    console: deque[ConsoleEntry]
    result: ActionResult | None = None


def closed() -> Refused:
    return Refused(
        "This stepper is closed. Call replay() on the checkpoint again.", slug="no-replay"
    )


def _with_assignments(
    recording: Recording, seconds: float, printed: Printed
) -> tuple[int, Tap] | None:
    """The replay's first index and what it makes of its records, if the console has had a part."""
    if (altered := recording.last_altered_step) is None:
        return None
    source, start = recording.replayable, recording.start
    steps = run_bounded(partial(source.load_steps, False), seconds, source.context, Printed())
    wholes = [number for number, step in enumerate(steps) if not step.per_record]
    if wholes and wholes[0] <= altered and start.index > source.window_start:
        if not recording.is_edited:
            return None
        raise Refused(
            f"{steps[wholes[0]].name} takes many records at once, and this replay lacks the "
            f"earlier ones. For the assignment to count, replay record {source.window_start} "
            "and make it there.",
            slug="no-replay",
        )
    end = next((number for number in wholes if number > altered), len(steps))
    return start.index, recording.run_out(end, seconds, printed)


class Stepper:
    """Starts paused in the failing function. Commands may come from any thread, and take turns.

    `seconds` bounds a step or an evaluation; the whole window is given four times as long.
    """

    rows = values = None
    """Only a step of a DataFrame has these."""

    def __init__(self, replayable: Replayable, seconds: float = 5.0) -> None:
        self._seconds = seconds
        self._lock = threading.RLock()
        given, replayable = replayable, replayable.with_code(False)
        randomness, earlier = Randomness.now(), 0
        # What goes wrong here goes wrong again in the replay, which reports it.
        with suppress(Exception), randomness.in_use():
            count = partial(calls_before_culprit, replayable)
            earlier = run_bounded(count, seconds, replayable.context, Printed())
        self._captured = Start(given.index, given.failing_step, earlier, False, randomness)
        recording = Recording(replayable, self._captured, seconds)
        self._state: _State | None = _State(given, recording, deque(maxlen=MOST_CONSOLE_ENTRIES))

    @property
    def data(self) -> StepperData:
        with self._open() as state:
            recording = state.recording
            return StepperData(
                recording.transformations,
                tuple(stop.data for stop in recording.stops),
                recording.position,
                recording.forgotten,
                tuple(state.console),
                state.result,
                recording.divergence,
                recording.start.current_code,
            )

    @property
    def frames(self) -> list[LiveFrame]:
        with self._open() as state:
            return state.recording.frames

    @property
    def index(self) -> int:
        with self._open() as state:
            return state.recording.stop.event.index

    @property
    def transformation(self) -> str:
        with self._open() as state:
            return state.recording.transformations[state.recording.stop.event.step].name

    @property
    def error(self) -> BaseException | None:
        with self._open() as state:
            return state.recording.stop.error

    def step_into(self, libraries: bool = False) -> None:
        self._move(Move.INTO_LIBRARIES if libraries else Move.INTO)

    def step_over(self) -> None:
        self._move(Move.OVER)

    def step_out(self) -> None:
        self._move(Move.OUT)

    def next_record(self) -> None:
        self._move(Move.NEXT_RECORD)

    def next_transformation(self) -> None:
        self._move(Move.NEXT_TRANSFORMATION)

    def step_back(self) -> None:
        with self._open() as state:
            state.recording.back()

    def restart(self) -> None:
        """Start again where the replay last started, with the notebook's current code."""
        with self._open() as state:
            start = state.recording.start
            self._begin(state, start.index, start.step, current_code=True)

    def replay_record(self, index: int, step: int | None = None) -> None:
        """Start again on any record of the window; by default, where it enters the stage."""
        with self._open() as state:
            source, steps = state.recording.replayable, len(state.recording.transformations)
            records = run_bounded(source.load_records, self._seconds, source.context, Printed())
            first, last = source.window_start, source.window_start + len(records) - 1
            if not first <= index <= last:
                raise BadOption(f"Record {index} is not in the window, {first} to {last}.")
            if step is None:
                step = source.failing_step if index == source.index else 0
            if not 0 <= step < steps:
                raise BadOption(f"There is no transformation {step}: choose 0 to {steps - 1}.")
            self._begin(state, index, step, state.recording.start.current_code)

    def evaluate(self, source: str, frame: int = -1) -> object:
        """The value of `source`, or its error. Either is added to the console's history."""
        with self._open() as state:
            masker, printed = state.given.masker, Printed()
            previewer, result, raised = replay_previewer(masker), None, None
            try:
                entry = Entry(source)
                value = state.recording.evaluate(entry, frame, printed)
                # The source serves as the name, so that `password` or `conf["token"]` is masked.
                result = previewer.preview(value, source) if entry.has_value else None
                return value
            except BaseException as error:
                raised = previewer.raised(error)
                raise
            finally:
                shown, output = masker.source(source), masker.text(printed.take())
                state.console.append(ConsoleEntry(shown, result, raised, output))

    def to_action_result(self) -> object:
        """Runs the window afresh, with the console's assignments. The replay stays where it is."""
        with self._open() as state:
            source, start, printed = state.recording.replayable, state.recording.start, Printed()
            seconds = _WINDOW_TIME_FACTOR * self._seconds
            replayed = _with_assignments(state.recording, seconds, printed)
            run = partial(action_result, source, start.current_code, replayed)
            with start.randomness.in_use():
                value, left_out = run_bounded(run, seconds, source.context, printed)
            preview = replay_previewer(source.masker).preview(value)
            output = source.masker.text(printed.take())
            state.result = ActionResult(source.action, preview, left_out, output)
            return value

    def grid(self) -> GridData:
        with self._open() as state, state.recording.start.randomness.in_use():
            seconds = _WINDOW_TIME_FACTOR * self._seconds
            return grid_of(state.recording.replayable, state.recording.start.current_code, seconds)

    def close(self) -> None:
        with self._lock:
            if self._state is not None:
                self._state.recording.close()
            self._state = None

    @contextmanager
    def _open(self) -> Iterator[_State]:
        with self._lock:
            if self._state is None:
                raise closed()
            yield self._state

    def _move(self, move: Move) -> None:
        with self._open() as state:
            state.recording.forward(move)

    def _begin(self, state: _State, index: int, step: int, current_code: bool) -> None:
        captured = self._captured
        earlier = captured.earlier_calls if (index, step) == (captured.index, captured.step) else 0
        start = Start(index, step, earlier, current_code, captured.randomness)
        replayable = state.given.with_code(current_code)
        # First, as the paused code may hold a lock that the new replay needs.
        state.recording.close()
        state.recording, state.result = Recording(replayable, start, self._seconds), None
