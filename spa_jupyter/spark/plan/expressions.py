"""One operator's expressions, taken apart, and how to compute the parts on a few rows."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any, Protocol

from pyspark.sql import DataFrame, Row

from spa_jupyter.executor.udf.eval_types import EVAL_TYPES, Style

_TOKENS = re.compile(r"""'(?:[^'\\]|\\.)*'|`[^`]*`|, |[^(),'`]+|.""", re.DOTALL)
_NAMES = re.compile(r"`((?:[^`]|``)*)`|(\w+)")


def names_in(sql: str) -> set[str]:
    """In lower case, all that may be of columns."""
    return {word or name.replace("``", "`") for name, word in _NAMES.findall(sql.lower())}


class Level(Enum):
    """What a part has one value for."""

    ROW = auto()
    GROUP = auto()
    NEITHER = auto()
    """A generator, a window's function, or a function of whole batches."""


@dataclass(frozen=True)
class PythonCall:
    name: str
    eval_type: int
    keywords: tuple[str | None, ...]
    """For each argument, its name if it is passed by name."""
    load: Callable[[], Any]

    @property
    def is_scalar(self) -> bool:
        kind = EVAL_TYPES.get(self.eval_type)
        return kind is not None and kind.style in (Style.ROW, Style.COLUMNS)


@dataclass(frozen=True, eq=False)
class Part:
    """A sub-expression."""

    sql: str
    """In brackets if it has an operator, so that it can stand in a larger text."""
    function: str
    """In lower case, such as "when" or "coalesce". Empty if it calls none."""
    handle: Any = field(repr=False)
    """What its back end knows it by."""
    parts: tuple["Part", ...] = field(default=(), repr=False)
    level: Level = Level.ROW
    is_constant: bool = False
    column: str | None = None
    """The column's name, if it is no more than that."""
    udf: PythonCall | None = None
    each_of: str = ""
    """Inside a lambda, the SQL of its array. The part's value is then a list, with one for each."""

    @cached_property
    def text(self) -> str:
        """As people write it, with no brackets around the whole or around an argument."""
        tokens = ["", *_TOKENS.findall(self.sql), ""]
        opened: list[int] = []
        lists: set[int] = set()
        idle: set[int] = set()
        for at, token in enumerate(tokens):
            if token == "(":
                opened.append(at)
            elif opened and (token == ", " or token.upper().startswith("SELECT")):
                lists.add(opened[-1])
            elif opened and token == ")" and (start := opened.pop()) not in lists:
                after = tokens[at + 1]
                ends = after in ("", ")", ", ") or after.startswith(" AS ")
                idle |= {start, at} if ends and tokens[start - 1] in ("", "(", ", ") else set()
        return "".join(token for at, token in enumerate(tokens) if at not in idle)


@dataclass(frozen=True)
class Output:
    """A whole expression, and the name of the column that it makes, if any."""

    value: Part
    name: str | None = None


class Evaluator(Protocol):
    """From `Operator.evaluator`. Its DataFrames are lazy."""

    @property
    def outputs(self) -> Sequence[Output]:
        """All but the columns that are only passed on."""

    def holding(self, rows: Sequence[Row], reader: "Evaluator | None" = None) -> DataFrame:
        """Local rows that pass for this operator's, to the expressions of the one that reads it."""

    def computed(self, given: DataFrame, parts: Sequence[Part], caught: bool) -> DataFrame:
        """Ends in a column for each part. They are of one level, and `given` is its input.

        If `caught`, each value is in an array, and there is null where computing it fails.
        """

    def tolerant(self) -> DataFrame:
        """The plan up to here, of the same steps, with null wherever an expression fails."""
