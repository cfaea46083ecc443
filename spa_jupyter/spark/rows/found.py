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
