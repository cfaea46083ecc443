"""The rows that fail inside the JVM, grouped by their error and expression."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from pyspark.sql import Row

from spa_jupyter.spark.jvm_errors import JvmFault, hint, read
from spa_jupyter.spark.plan.protocol import FailingRow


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


def grouped(failures: Iterable[FailingRow], fault: JvmFault, limit: int) -> list[Offenders]:
    """A failure whose own text is not known is taken to be like the one that the user saw."""
    groups: dict[tuple[str, str | None], list[tuple[FailingRow, str]]] = defaultdict(list)
    for failure in failures:
        error_class, message = read(failure.text or "", fault.error_class)
        groups[error_class, failure.expression].append((failure, message or fault.message))
    found = []
    for (error_class, expression), members in groups.items():
        first, message = members[0]
        doubts = dict.fromkeys(failure.doubt for failure, _ in members if failure.doubt)
        advice = " ".join(filter(None, [hint(error_class, message, first.function), *doubts]))
        rows = [Offender(each.row, text) for each, text in members[:limit] if each.row is not None]
        count = len(members)
        found.append(Offenders(error_class, expression, advice or None, count, not doubts, rows))
    return sorted(found, key=lambda group: -group.count)
