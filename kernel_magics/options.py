"""Reads the line of %%spadebug and of `%spa on`."""

import argparse
import keyword
import re
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NoReturn

from spa_jupyter.cli.flags import VALUED, Flags, add_flags, read_flags
from spa_jupyter.model.errors import BadOption
from spa_jupyter.model.options import NO_LIMIT, FailureMode

_OPTIONS = (*VALUED, "--break", "--if", "--find-all", "--keep-rows", "--background", "-o")
_QUOTED = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_WORD = re.compile(rf"(?:{_QUOTED}|\S)+")


@dataclass(frozen=True)
class MagicOptions(Flags):
    background: bool = False
    variable: str | None = None


def parse(line: str, expand: Callable[[str], str]) -> MagicOptions:
    """Raises `BadOption`. `expand` fills in `{name}` and `$name`, in all but conditions."""
    given, unknown = _parser().parse_known_args(_words(line))
    if unknown:
        close = get_close_matches(unknown[0].partition("=")[0], _OPTIONS, 1)
        advice = f"Did you mean {close[0]}?" if close else f"The options: {', '.join(_OPTIONS)}."
        raise BadOption(f"There is no option {unknown[0]}. {advice}")

    def read(word: str) -> str:
        return expand(_unquoted(word))

    return MagicOptions(
        **vars(read_flags(given, read, _unquoted)),
        background=given.background,
        variable=None if given.variable is None else _checked_variable(read(given.variable)),
    )


def describe(mode: FailureMode) -> str:
    limited = mode.mode.ignores and mode.threshold < NO_LIMIT
    return f"{mode.mode} mode" + (f", up to {mode.threshold:.12g}%" if limited else "")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadOption(f"{message.removeprefix('argument ')}. For help, run %%spadebug?")


def _parser() -> _Parser:
    parser = _Parser(add_help=False, allow_abbrev=False)
    add_flags(parser, words_in_condition="+")
    parser.add_argument("--background", action="store_true")
    parser.add_argument("-o", dest="variable")
    return parser


def _words(line: str) -> list[str]:
    """Quotes stay on, since in a condition they may be Python's."""
    words = _WORD.findall(line)
    return words[: next((at for at, word in enumerate(words) if word[0] == "#"), None)]


def _unquoted(word: str) -> str:
    return word[1:-1].replace(f"\\{word[0]}", word[0]) if re.fullmatch(_QUOTED, word) else word


def _checked_variable(name: str) -> str:
    if not name.isidentifier() or keyword.iskeyword(name):
        raise BadOption(f"-o takes the name of a variable for the run, not {name!r}.")
    return name
