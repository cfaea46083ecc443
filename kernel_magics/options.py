"""Reads the options that %%spadebug and `%spa on` share."""

import argparse
import keyword
import re
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, NoReturn

from spa_jupyter.api.breakpoint import Breakpoint
from spa_jupyter.model.errors import BadOption
from spa_jupyter.model.options import (
    NO_LIMIT,
    FailureMode,
    Mode,
    checked_mode,
    checked_threshold,
    checked_window,
)

_OPTIONS = (
    "--mode",
    "--ignore",
    "--window",
    "--break",
    "--if",
    "--find-all",
    "--background",
    "--name",
    "-o",
)
_QUOTED = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_WORD = re.compile(rf"(?:{_QUOTED}|\S)+")


@dataclass(frozen=True)
class MagicOptions:
    """None, or empty, where the line does not say."""

    mode: Mode | None = None
    threshold: float | None = None
    window: int | None = None
    breakpoints: tuple[Breakpoint, ...] = ()
    find_all: bool = False
    background: bool = False
    name: str | None = None
    variable: str | None = None

    def failure_mode(self, usual: FailureMode) -> FailureMode:
        if self.threshold is None:
            return FailureMode(self.mode or usual.mode, usual.threshold)
        return FailureMode(self.mode or Mode.IGNORE_AND_DEBUG, self.threshold)

    @property
    def names_a_mode(self) -> bool:
        return self.mode is not None or self.threshold is not None


def parse(line: str, expand: Callable[[str], str]) -> MagicOptions:
    """Raises `BadOption`. `expand` fills in `{name}` and `$name`, in all but conditions."""
    given, unknown = _parser().parse_known_args(_words(line))
    if unknown:
        close = get_close_matches(unknown[0].partition("=")[0], _OPTIONS, 1)
        advice = f"Did you mean {close[0]}?" if close else f"The options: {', '.join(_OPTIONS)}."
        raise BadOption(f"There is no option {unknown[0]}. {advice}")

    def value(word: str | None, check: Callable[[str], Any] = str) -> Any:
        return None if word is None else check(expand(_unquoted(word)))

    return MagicOptions(
        mode=value(given.mode, checked_mode),
        threshold=value(given.ignore, lambda text: checked_threshold(_number(text.rstrip("%")))),
        window=value(given.window, lambda text: checked_window(_number(text))),
        breakpoints=tuple(Breakpoint(value(where), when) for where, when in given.breakpoints),
        find_all=given.find_all,
        background=given.background,
        name=value(given.name),
        variable=value(given.variable, _checked_variable),
    )


def describe(mode: FailureMode) -> str:
    limited = mode.mode.ignores and mode.threshold < NO_LIMIT
    return f"{mode.mode} mode" + (f", up to {mode.threshold:.12g}%" if limited else "")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadOption(f"{message.removeprefix('argument ')}. For help, run %%spadebug?")


class _Break(argparse.Action):
    def __call__(self, parser: Any, given: Any, words: Any, option: str | None = None) -> None:
        if option == "--break":
            given.breakpoints = [*given.breakpoints, (words, None)]
        elif not given.breakpoints or given.breakpoints[-1][1] is not None:
            raise BadOption('Each --if follows its own --break: --break parse --if "price < 0"')
        else:
            given.breakpoints[-1] = (given.breakpoints[-1][0], _unquoted(" ".join(words)))


def _parser() -> _Parser:
    parser = _Parser(add_help=False, allow_abbrev=False)
    for option in ("--mode", "--ignore", "--window", "--name"):
        parser.add_argument(option)
    parser.add_argument("--break", action=_Break, dest="breakpoints", default=[])
    parser.add_argument("--if", action=_Break, dest="breakpoints", nargs="+")
    for option in ("--find-all", "--background"):
        parser.add_argument(option, action="store_true")
    parser.add_argument("-o", dest="variable")
    return parser


def _words(line: str) -> list[str]:
    """Quotes stay on, since in a condition they may be Python's."""
    words = _WORD.findall(line)
    return words[: next((at for at, word in enumerate(words) if word[0] == "#"), None)]


def _unquoted(word: str) -> str:
    return word[1:-1].replace(f"\\{word[0]}", word[0]) if re.fullmatch(_QUOTED, word) else word


def _number(text: str) -> object:
    """Text that is no number comes back as it is, for the check to refuse."""
    try:
        return int(text) if text.lstrip("-").isdecimal() else float(text)
    except ValueError:
        return text


def _checked_variable(name: str) -> str:
    if not name.isidentifier() or keyword.iskeyword(name):
        raise BadOption(f"-o takes the name of a variable for the run, not {name!r}.")
    return name
