"""Opens the stepper that a replay needs."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

from spa_jupyter.model.stepping import StepperData
from spa_jupyter.stepping.frames.route import FrameReplayable, UdfReplayable
from spa_jupyter.stepping.frames.stepper import FrameStepper
from spa_jupyter.stepping.replayable import Replayable
from spa_jupyter.stepping.stepper import Stepper


class _FromUdf:
    """Replays a DataFrame's UDF. Back from its first stop goes out to the step that called it.

    Only then is the row traced, so a replay that stays in Python starts no job.
    """

    def __init__(self, replayable: UdfReplayable) -> None:
        self._way_back: Callable[[], FrameReplayable] | None = replayable.way_back
        self._engine: Stepper | FrameStepper = Stepper(replayable)

    @property
    def data(self) -> StepperData:
        return replace(self._engine.data, has_earlier=self._way_back is not None)

    def step_back(self) -> None:
        inside = self._engine
        if self._way_back is None or inside.data.position:
            inside.step_back()
            return
        self._engine, self._way_back = FrameStepper(self._way_back(), left=inside.data), None
        inside.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)


def open_stepper(replayable: Replayable | FrameReplayable) -> Stepper | FrameStepper:
    if isinstance(replayable, FrameReplayable):
        return FrameStepper(replayable)
    if isinstance(replayable, UdfReplayable):
        return cast(Stepper, _FromUdf(replayable))
    return Stepper(replayable)
