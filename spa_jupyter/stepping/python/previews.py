"""Describes the values and errors of a replay, masked."""

from collections.abc import Callable
from typing import Any

from spa_jupyter.executor.capture.previews import TimeBudget
from spa_jupyter.executor.rdd.pipeline import Step, function_name
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.stepping import Transformation
from spa_jupyter.spark.previews import Previewer
from spa_jupyter.stepping.python.threads import Printed, printing_to

_MOST_NODES = 150


class _SilentTimeBudget(TimeBudget):
    """Drops what a `__repr__` prints."""

    def call(self, value: object, purpose: str, call: Callable[[], Any]) -> Any:
        def silently() -> object:
            with printing_to(Printed()):
                return call()

        return super().call(value, purpose, silently)


def replay_previewer(masker: Masker) -> Previewer:
    return Previewer(masker, _MOST_NODES, _SilentTimeBudget())


def transformation_of(step: Step) -> Transformation:
    named = step.from_user and step.per_record
    return Transformation(step.name, function_name(step.function) if named else "")
