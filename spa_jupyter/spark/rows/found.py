"""What a query of a DataFrame's plan finds."""

from dataclasses import dataclass

from pyspark.sql import Row


@dataclass(frozen=True)
class JvmFault:
    """What the error itself says. `where` is the file and line that built the expression."""

    error_class: str
    message: str
    expression: str | None = None
    where: tuple[str, int] | None = None
    hint: str | None = None


@dataclass(frozen=True)
class Offender:
    """An input row of the failing expression, or the text of a malformed record."""

    row: Row | str
    message: str
    file: str | None = None
    line: int | None = None
    offset: int | None = None


@dataclass(frozen=True)
class Offenders:
    """The rows that fail in one way. Unless `exact`, the hint says what is in doubt."""

    error_class: str
    expression: str | None
    hint: str | None
    count: int
    exact: bool
    rows: list[Offender]


@dataclass(frozen=True)
class Failure:
    """One row that fails, before the rows are grouped. `function` is the failing part's name."""

    row: Row | None
    text: str | None
    expression: str | None
    function: str | None = None
    doubt: str | None = None


class Unclear(Exception):
    """A later step may or may not evaluate a column, and no probe can tell."""


# Spark lifts a repeated subexpression out of a `try`, but not out of `coalesce`'s later arguments.
# So every `try` follows this null, which the optimizer cannot tell from a value. Spark interprets
# `zip_with`, and so does not compile a whole stage of tries into one huge method.
UNFOLDABLE_NULL = "get(zip_with(array(0), array(0), (_spa_a, _spa_b) -> NULL), 0)"

# Planning and compiling a `try` for each of more would take seconds, and cannot be interrupted.
MOST_TESTED_APART = 20
# A failing row costs an exception in the JVM, so a search stops after this many.
MOST_ROWS = 10_000
TOO_MANY = f"The search stopped after {MOST_ROWS:,} rows."
MAY_BE_SPARED = "A later filter, join or limit may keep Spark from evaluating some of these rows."
MAY_BE_GUARDED = "A later step may keep Spark from computing this column for some of these rows."
MAY_BE_INNOCENT = (MAY_BE_SPARED, MAY_BE_GUARDED)
MAY_DIFFER = "The query is not deterministic, so another run may fail on other rows."


def row_of(names: list[str], values: list[object]) -> Row:
    """Unlike keyword arguments, this allows a name twice, as after a join."""
    row = Row(*values)
    row.__fields__ = names
    return row
