"""Looks inside the step that replays a function over batches, groups or tables."""

import inspect
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

from spa_jupyter.debugging.failures.captured import Captured
from spa_jupyter.executor.rdd.pipeline import Shape, Step
from spa_jupyter.executor.udf.eval_types import EVAL_TYPES, Style
from spa_jupyter.model.values import Preview, Value
from spa_jupyter.stepping.python.batches import per_record_step


class _Called(Exception):
    pass


@dataclass(frozen=True)
class BatchForm:
    step: Step
    """With the user's own function or, for a table function, class."""
    form: tuple[int, Any]
    keywords: tuple[str, ...]

    def arguments(self, record: object) -> tuple[list[Any], dict[str, Any]]:
        """What the function is given for this record alone. It is not called."""

        def spy(*by_position: Any, **by_name: Any) -> None:
            raise _Called(list(by_position), by_name)

        is_class = isinstance(self.step.function, type)
        stand_in: Any = (lambda: SimpleNamespace(eval=spy)) if is_class else spy
        # A grouped function gets its key only if it has a parameter for it.
        vars(spy)["__signature__"] = inspect.signature(self.step.function, follow_wrapped=False)
        step = per_record_step(replace(self.step, function=stand_in), self.form, self.keywords)
        try:
            step.function(record)
        except _Called as called:
            return called.args[0], called.args[1]
        return [], {}


def batch_form(captured: Captured, step: Step) -> BatchForm | None:
    site = captured.wire["site"]
    if not site or "form" not in site or step.shape is Shape.UDF:
        return None
    form = captured.live(Value(Preview("", ""), site["form"]))
    function = vars(step.function)["__wrapped__"]
    if EVAL_TYPES[form[0]].style in (Style.ROW_UDTF, Style.BATCH_UDTF):
        function = type(function.__self__)
    return BatchForm(Step("udf", Shape.UDF, function, from_user=True), form, site["keywords"])
