"""All that a replay needs to know about a checkpoint."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from traceback import walk_tb
from types import FunctionType
from typing import NamedTuple

from spa_jupyter.executor.rdd.pipeline import Step
from spa_jupyter.model.masking import Masker


class Expected(NamedTuple):
    """How the executor failed. `file` and `line` are None where it had no frame to show."""

    error_type: str
    file: str | None = None
    line: int | None = None

    def matches(self, error: BaseException) -> bool:
        chain = [error]
        while (cause := chain[-1].__cause__) is not None and cause not in chain:
            chain.append(cause)
        lines = {line for link in chain for _, line in walk_tb(link.__traceback__)}
        # Files are not compared: a module's path on an executor need not be the driver's.
        same_place = self.line is None or self.line in lines
        return same_place and any(type(link).__name__ == self.error_type for link in chain)


@dataclass(frozen=True)
class Replayable:
    load_steps: Callable[[bool], list[Step]]
    """Fresh steps, from the one that the window entered; given True, with the current code."""
    load_records: Callable[[], list[object]]
    """Fresh records. A UDF's are dicts of parameter name to argument, in call order."""
    window_start: int
    index: int
    failing_step: int
    """An index into the loaded steps."""
    partition: int = 0
    action: str | None = None
    """The action that the stage ends in, if any."""
    expected: Expected | None = None
    """None for a breakpoint's hit."""
    context: Callable[[], AbstractContextManager[object]] = nullcontext
    """Entered by the thread that runs user code, and left whenever that thread pauses."""
    masker: Masker = field(default_factory=Masker)
    keywords: frozenset[str] = frozenset()
    """The arguments of a UDF that are passed by name."""
    load_arguments: Callable[[], tuple[object, ...]] | None = None
    """What the function was given at a hit, to pick that call among a flatMap's values."""
    running: Callable[[bool], AbstractContextManager[object]] = nullcontext
    """Puts the current code, or the old, in the modules and classes that the steps share."""

    def with_code(self, current: bool) -> "Replayable":
        """The same, with that code in effect whenever `context` is entered."""
        code = self.running(current)

        @contextmanager
        def context() -> Iterator[None]:
            with self.context(), code:
                yield

        return replace(self, context=context, running=nullcontext)


def as_defined_now(step: Step) -> Step:
    old = step.function
    if not isinstance(old, FunctionType) or old.__qualname__ != old.__name__:
        return step
    module = sys.modules.get(old.__module__)
    new = getattr(module, old.__name__, None)
    return replace(step, function=new) if isinstance(new, FunctionType) else step
