"""A debugging session on one checkpoint, driven from code, and the frames of a stack."""

from dataclasses import dataclass, field
from typing import Any, Self

from pyspark.sql import Row

from spa_jupyter.debugging.saved_replays import Recorder
from spa_jupyter.model.errors import Refused
from spa_jupyter.model.failures import Place
from spa_jupyter.stepping.frames.opening import open_stepper
from spa_jupyter.stepping.frames.route import FrameReplayable
from spa_jupyter.stepping.replayable import Replayable
from spa_jupyter.views.static import stepper_bundle
from spa_jupyter.views.text import stepper_text

_CLOSED = "<closed Stepper>"


@dataclass(frozen=True)
class Frame:
    function: str
    file: str
    line: int
    source: str = field(repr=False)
    """The source of the whole function, with secrets masked."""
    locals: dict[str, Any] = field(repr=False)
    """The real values, not masked. One that could not travel is a `Placeholder`."""
    _place: Place = field(repr=False, compare=False)


def frame_at(place: Place, values: dict[str, object]) -> Frame:
    return Frame(place.function, place.file, place.line, place.source, values, place)


class Stepper:
    """Replays a checkpoint's window in this process, or takes a row along a DataFrame's steps.

    It runs your code, so side effects repeat. Each step returns the stepper, and an exception is
    a step of its own.
    """

    def __init__(
        self, replayable: Replayable | FrameReplayable, recorder: Recorder | None = None
    ) -> None:
        self._engine, self._recorder = open_stepper(replayable), recorder
        self._record()

    @property
    def frames(self) -> list[Frame]:
        """The paused stack, outermost first. Empty in a built-in such as `int`, and at the end."""
        return [frame_at(frame.place, dict(frame.locals)) for frame in self._engine.frames]

    @property
    def index(self) -> int:
        """The current record's index in its partition."""
        return self._engine.index

    @property
    def transformation(self) -> str:
        """The current transformation's name, such as "map"."""
        return self._engine.transformation

    @property
    def error(self) -> BaseException | None:
        """The exception that the replay is paused on, if any."""
        return self._engine.error

    @property
    def rows(self) -> list[Row] | None:
        """On a DataFrame's step, the rows that enter it; at a join, those of both sides."""
        return self._engine.rows

    @property
    def values(self) -> dict[str, Any] | None:
        """On a DataFrame's step, each sub-expression's value or exception, by its SQL text."""
        return self._engine.values

    def step_into(self, libraries: bool = False) -> Self:
        """Go to the next line or sub-expression, entering your functions and, if asked, others."""
        self._engine.step_into(libraries)
        return self._record()

    def step_over(self) -> Self:
        """Go to the next line or sub-expression, without stopping in the functions it calls."""
        self._engine.step_over()
        return self._record()

    def step_out(self) -> Self:
        """Run until the current function returns."""
        self._engine.step_out()
        return self._record()

    def step_back(self) -> Self:
        """Undo the latest step or, on a DataFrame's step, go to the one before."""
        self._engine.step_back()
        return self._record()

    def restart(self) -> Self:
        """Start again, with your functions as they are defined now."""
        self._engine.restart()
        if self._recorder:
            self._recorder.start_over(self._engine.data)
        return self._record()

    def next_record(self) -> Self:
        """Go to the same transformation's next call, passing over an exception."""
        self._engine.next_record()
        return self._record()

    def next_transformation(self) -> Self:
        """Go to the next transformation's next call, or to a DataFrame's next step."""
        self._engine.next_transformation()
        return self._record()

    def to_action_result(self) -> Any:
        """What the stage and its action make of the whole window, less the records that fail."""
        result = self._engine.to_action_result()
        self._record()
        return result

    def evaluate(self, source: str, frame: int = -1) -> Any:
        """An expression's value in one of `frames`. Statements run, and assignments take effect.

        On a DataFrame's step, it is a SQL expression over the row.
        """
        try:
            return self._engine.evaluate(source, frame)
        finally:
            self._record()

    def close(self) -> None:
        """End the replay and free what it holds. Dropping the stepper does so too."""
        self._engine.close()

    def _record(self) -> Self:
        if self._recorder:
            self._recorder.record(self._engine.data)
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        try:
            return stepper_text(self._engine.data)
        except Refused:
            return _CLOSED

    def _repr_mimebundle_(self, **_options: object) -> dict[str, object]:
        try:
            return stepper_bundle(self._engine.data)
        except Refused:
            return {"text/plain": _CLOSED}
