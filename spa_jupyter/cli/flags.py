"""The options that the magics and `spa run` share."""

import argparse
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from spa_jupyter.api.debugging import Breakpoint, checked_options
from spa_jupyter.debugging.session import Options
from spa_jupyter.model.errors import BadOption
from spa_jupyter.model.options import (
    FailureMode,
    Mode,
    checked_mode,
    checked_threshold,
    checked_timeout,
    checked_window,
)

VALUED = {
    "--mode": ("MODE", "what a failing record does: debug, ignore or ignore-and-debug"),
    "--ignore": ("PCT", "drop failing records, up to this percentage of those read"),
    "--window": ("N", "how many neighbours of a record to keep (20)"),
    "--record-timeout": ("SECONDS", "fail a record that takes longer than this"),
    "--name": ("NAME", "keep the run in the history under this name"),
}


@dataclass(frozen=True)
class Flags:
    """None, or empty, where nothing was said."""

    mode: Mode | None = None
    threshold: float | None = None
    window: int | None = None
    breakpoints: tuple[Breakpoint, ...] = ()
    find_all: bool = False
    record_timeout: float | None = None
    name: str | None = None
    keep_rows: bool = False

    def failure_mode(self, usual: FailureMode) -> FailureMode:
        if self.threshold is None:
            return FailureMode(self.mode or usual.mode, usual.threshold)
        return FailureMode(self.mode or Mode.IGNORE_AND_DEBUG, self.threshold)

    @property
    def names_a_mode(self) -> bool:
        return self.mode is not None or self.threshold is not None

    def run_options(
        self, namespace: Mapping[str, object], defaults: "Flags", usual: FailureMode
    ) -> Options:
        mode, windows = self.failure_mode(usual), (self.window, defaults.window, Options.window)
        return checked_options(
            mode.mode,
            mode.threshold,
            next(window for window in windows if window is not None),
            self.breakpoints or defaults.breakpoints,
            self.name or defaults.name,
            namespace,
            record_timeout=self.record_timeout or defaults.record_timeout,
            keep_rows=self.keep_rows or defaults.keep_rows,
        )


def add_flags(parser: argparse.ArgumentParser, words_in_condition: int | str) -> None:
    for option, (metavar, purpose) in VALUED.items():
        parser.add_argument(option, metavar=metavar, help=purpose)
    parser.add_argument(
        "--break",
        action=_Break,
        dest="breakpoints",
        default=[],
        metavar="WHERE",
        help="leave a checkpoint at FUNCTION, FUNCTION:LINE or FILE.py:LINE",
    )
    parser.add_argument(
        "--if",
        action=_Break,
        dest="breakpoints",
        nargs=words_in_condition,
        metavar="EXPR",
        help="a condition for the --break before it",
    )
    parser.add_argument(
        "--find-all", action="store_true", help="after a failure, count every failing record"
    )
    parser.add_argument(
        "--keep-rows", action="store_true", help="give an ignored row a null, and do not drop it"
    )


def read_flags(
    given: argparse.Namespace,
    read_word: Callable[[str], str] = str,
    read_condition: Callable[[str], str] = str,
) -> Flags:
    """Raises `BadOption`."""

    def value(word: str | None, check: Callable[[str], Any] = str) -> Any:
        return None if word is None else check(read_word(word))

    return Flags(
        mode=value(given.mode, checked_mode),
        threshold=value(given.ignore, lambda text: checked_threshold(_number(text.rstrip("%")))),
        window=value(given.window, lambda text: checked_window(_number(text))),
        breakpoints=tuple(
            Breakpoint(value(where), when and read_condition(when))
            for where, when in given.breakpoints
        ),
        find_all=given.find_all,
        record_timeout=value(given.record_timeout, lambda text: checked_timeout(_number(text))),
        name=value(given.name),
        keep_rows=given.keep_rows,
    )


class _Break(argparse.Action):
    def __call__(self, parser: Any, given: Any, words: Any, option: str | None = None) -> None:
        if option == "--break":
            given.breakpoints = [*given.breakpoints, (words, None)]
        elif not given.breakpoints or given.breakpoints[-1][1] is not None:
            raise BadOption('Each --if follows its own --break: --break parse --if "price < 0"')
        else:
            given.breakpoints[-1] = (given.breakpoints[-1][0], " ".join(words))


def _number(text: str) -> object:
    """Text that is no number comes back as it is, for the check to refuse."""
    try:
        return int(text) if text.lstrip("-").isdecimal() else float(text)
    except ValueError:
        return text
