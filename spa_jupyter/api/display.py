"""Where a run shows itself. `notebook/` fills this in, and so need not be known here."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from spa_jupyter.debugging.session import Session
from spa_jupyter.model.options import FailureMode


@dataclass(frozen=True)
class Manner:
    """How a run came to be, as far as its display cares."""

    next_mode: Callable[[], FailureMode | None] = lambda: None
    unasked: bool = False
    """It comes of `%spa on`, and so says nothing unless it has an action."""
    in_background: bool = False
    """It says nothing unless it has news."""
    awaits_code: bool = False
    """Its breakpoints may name code that a later cell defines."""


class Presentation(Protocol):
    def begin(self) -> None: ...

    def finish(self, find_all: bool) -> None: ...


class Display(Protocol):
    def present(self, session: Session, manner: Manner, file: str = "") -> Presentation | None: ...

    def quiet_interrupts(self, session: Session) -> Callable[[], None]:
        """Until what is returned is called."""

    def say(self, line: str) -> None: ...


_finders: list[Callable[[], Display | None]] = []


def show_in(finder: Callable[[], Display | None]) -> None:
    _finders.append(finder)


def running_display() -> Display | None:
    """None in a script."""
    return next(filter(None, (find() for find in _finders)), None)
