"""Describes the values and errors of a replay, masked."""

from collections.abc import Callable
from typing import Any

from spa_jupyter.executor.capture.previews import Sketch, Sketcher, TimeBudget
from spa_jupyter.executor.rdd.pipeline import Step, function_name
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.stepping import Transformation
from spa_jupyter.model.values import Preview, Raised
from spa_jupyter.stepping.python.threads import Printed, printing_to

_MOST_NODES = 150
_LONGEST_MESSAGE = 2000


class _SilentTimeBudget(TimeBudget):
    """Drops what a `__repr__` prints."""

    def call(self, value: object, purpose: str, call: Callable[[], Any]) -> Any:
        def silently() -> Any:
            with printing_to(Printed()):
                return call()

        return super().call(value, purpose, silently)


class Previewer:
    def __init__(self, masker: Masker) -> None:
        self.masker = masker
        self._time_budget = _SilentTimeBudget()

    def sketch(self, value: object) -> Sketch:
        return Sketcher(time_budget=self._time_budget).sketch(value, _MOST_NODES)

    def preview(self, value: object, name: str = "") -> Preview:
        sketch = self.sketch(value)
        self.masker.learn(sketch, name)
        return self.masker.preview(sketch, name)

    def raised(self, error: BaseException) -> Raised:
        message = self.masker.text(self._time_budget.text(error, str)[0][: 2 * _LONGEST_MESSAGE])
        return Raised(type(error).__name__, message[:_LONGEST_MESSAGE])


def transformation_of(step: Step) -> Transformation:
    named = step.from_user and step.per_record
    return Transformation(step.name, function_name(step.function) if named else "")
