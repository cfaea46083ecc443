"""How a run treats failing records, checked before anything runs."""

from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from numbers import Real
from typing import Any

from spa_jupyter.model.errors import BadOption

LARGEST_WINDOW = 1000
NO_LIMIT = 100.0


class Mode(StrEnum):
    DEBUG = "debug"
    IGNORE = "ignore"
    IGNORE_AND_DEBUG = "ignore-and-debug"

    @property
    def ignores(self) -> bool:
        return self is not Mode.DEBUG


@dataclass(frozen=True)
class FailureMode:
    mode: Mode = Mode.DEBUG
    threshold: float = NO_LIMIT


@dataclass(frozen=True)
class GutterBreakpoint:
    """A breakpoint set in a panel. It holds for every later run in the kernel, until removed."""

    file: str
    line: int
    label: str
    when: str | None = None
    former: tuple[tuple[str, int], ...] = ()
    """Its file and line before each edit of its cell. Datasets may still hold that code."""


def checked_mode(mode: object) -> Mode:
    if not isinstance(mode, str) or mode not in tuple(Mode):
        raise BadOption(f"There is no mode {mode!r}. Choose {', '.join(Mode)}.")
    return Mode(mode)


def checked_flag(name: str, flag: object) -> bool:
    if not isinstance(flag, bool):
        raise BadOption(f"{name} is True or False, not {flag!r}.")
    return flag


def checked_threshold(threshold: object) -> float:
    is_number = isinstance(threshold, (Real, Decimal)) and not isinstance(threshold, bool)
    number: Any = threshold
    if is_number and number == number and 0 <= number <= 100:  # NaN is unequal to itself
        return float(number)
    raise BadOption(
        f"The threshold is a percentage of the records read, so a number from 0 to 100, "
        f"not {threshold!r}. For 2.5%, give 2.5."
    )


def checked_timeout(seconds: object) -> float | None:
    if seconds is None:
        return None
    if isinstance(seconds, Real) and not isinstance(seconds, bool) and 0 < float(seconds) < 1e7:
        return float(seconds)
    raise BadOption(f"The record timeout is a number of seconds above 0, not {seconds!r}.")


def checked_window(window: object) -> int:
    if isinstance(window, int) and not isinstance(window, bool) and 0 <= window <= LARGEST_WINDOW:
        return window
    raise BadOption(
        f"The window is a number of records from 0 to {LARGEST_WINDOW:,}, not {window!r}."
    )
