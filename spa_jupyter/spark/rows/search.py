"""Finds the rows on which a DataFrame fails in the JVM, and the records that a reader refuses."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from spa_jupyter.model.errors import Refused
from spa_jupyter.spark.datasets import plan_of
from spa_jupyter.spark.errors import (
    MALFORMED,
    JvmFault,
    describe,
    hint,
    is_cancellation,
    read,
    unlogged,
)
from spa_jupyter.spark.files import as_typed
from spa_jupyter.spark.lines import ReaderOptions, lines_of_texts
from spa_jupyter.spark.plan.probes import MOST_ROWS, NO_SCHEMA
from spa_jupyter.spark.plan.protocol import Doubt, FailingRow, StrictRead, WantedRows
from spa_jupyter.spark.sql_text import quoted

_OF_PYTHON = ("PickleException", "PythonException")
_TEXT = "_spa_malformed"


@dataclass(frozen=True)
class Offender:
    """An input row of the failing expression, or the text of a malformed record."""

    row: Row | str
    message: str
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class Offenders:
    """The rows that fail in one way. Unless `exact`, the hint says what is in doubt."""

    error_class: str
    expression: str | None
    hint: str | None
    count: int
    exact: bool
    rows: list[Offender]


def offending_rows(
    dataframe: DataFrame,
    error: BaseException,
    limit: int = 100,
    check_time: Callable[[], None] = lambda: None,
) -> list[Offenders]:
    """The rows on which the DataFrame fails inside the JVM, largest group first.

    Empty if Python code is at fault. Raises `Refused` if the rows cannot be found.
    `check_time` is called between the steps of the search, and raises to end it.
    """
    fault = describe(error)
    if any(name in f"{type(error)} {fault.error_class} {fault.message}" for name in _OF_PYTHON):
        return []
    spark, plan = dataframe.sparkSession, plan_of(dataframe)
    with probing():
        if fault.error_class == MALFORMED:
            found = [_malformed_records(spark, each, limit) for each in plan.strict_reads()]
            if any(found):
                return sorted(filter(None, found), key=lambda group: -group.count)
        failures = plan.failing_rows(WantedRows(fault, limit, check_time))
    if not failures:
        raise Refused(
            f"No row fails with {fault.error_class} in the steps that Spa can test.",
            slug="rows-not-found",
        )
    return _grouped(failures, fault, limit)


def _grouped(failures: Iterable[FailingRow], fault: JvmFault, limit: int) -> list[Offenders]:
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


@contextmanager
def probing() -> Iterator[None]:
    """A probe that Spark refuses, or that fails, ends the search with `Refused`."""
    try:
        with unlogged():
            yield
    except (PySparkException, Py4JJavaError) as error:
        fault = describe(error)
        if is_cancellation(error):
            raise
        reason = f"{fault.error_class}: {fault.message}".splitlines()[0][:200]
        raise Refused(
            f"Spa could not search this query for rows ({reason}).", slug="rows-not-found"
        ) from None


def _malformed_records(spark: SparkSession, reading: StrictRead, limit: int) -> Offenders | None:
    records = _refused(spark, reading)
    if not records:
        return None
    first = sorted(records[:MOST_ROWS], key=lambda record: record[0])[:limit]
    reader = ReaderOptions(reading.format, reading.options)
    lines = lines_of_texts(spark, reader, reading.paths, first, MOST_ROWS)
    fault = "is malformed" if reading.schema == NO_SCHEMA else "does not fit the schema"
    message = f"This {reading.format.upper()} record {fault}."
    rows = [
        Offender(text, message, as_typed(unquote(file)), line.number if line else None)
        for (file, text), line in zip(first, lines, strict=True)
    ]
    rows.sort(key=lambda row: (row.file, row.line or 0))
    exact = len(records) <= MOST_ROWS
    advice = f"{hint(MALFORMED, '', None)}" + ("" if exact else f" {Doubt.TOO_MANY}")
    count = min(len(records), MOST_ROWS)
    return Offenders(MALFORMED, f"read.{reading.format}", advice, count, exact, rows)


def _refused(spark: SparkSession, reading: StrictRead) -> list[tuple[str, str]]:
    own_column = reading.options.get("columnnameofcorruptrecord", "_corrupt_record")
    fields = [field for field in reading.schema if field.name != own_column]
    used = [field.name for field in fields if field.name in reading.used] or [fields[0].name]
    options = {
        name: value for name, value in reading.options.items() if name not in ("path", "paths")
    }
    options |= {"mode": "PERMISSIVE", "columnnameofcorruptrecord": _TEXT, "enforceschema": "true"}
    schema = StructType([*fields, StructField(_TEXT, StringType())])
    records = spark.read.load(reading.paths, reading.format, schema, **options)
    for condition in reading.filters:
        holds = F.expr(condition) if isinstance(condition, str) else condition
        # A field that cannot be parsed is null here, and the strict reader fails on it.
        records = records.filter(F.coalesce(holds, F.lit(True)))
    # The columns are selected so that they are parsed.
    columns = [F.col(quoted(name)) for name in used]
    found = records.filter(F.col(_TEXT).isNotNull()).select("_metadata.file_path", _TEXT, *columns)
    return [(row[0], row[1]) for row in found.limit(MOST_ROWS + 1).collect()]
