"""A place in executors' code at which to leave checkpoints."""

from collections.abc import Callable
from dataclasses import dataclass

from spa_jupyter.model.errors import BadOption
from spa_jupyter.stepping.breakpoints import names_in_condition


@dataclass(frozen=True)
class Breakpoint:
    """It hits before its line runs, leaves a checkpoint, and the job goes on."""

    where: Callable[..., object] | str
    """A function, "function", "function:LINE" (its `def` is line 1) or "file.py:LINE"."""
    when: str | None = None
    """An expression over that frame's variables."""

    def __post_init__(self) -> None:
        if not (callable(self.where) or isinstance(self.where, str)):
            raise BadOption(
                'A breakpoint is at a function, "function", "function:LINE" or "file.py:LINE", '
                f"not {self.where!r}.",
                slug="bad-breakpoint",
            )
        if not isinstance(self.when, (str, type(None))):
            raise BadOption(
                'A breakpoint\'s condition is text, such as when="price < 0".',
                slug="bad-breakpoint",
            )
        names_in_condition(self.when)
