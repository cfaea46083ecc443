"""Finds the rows on which a DataFrame fails in the JVM, and the records that a reader refuses."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from urllib.parse import unquote

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from spa_jupyter.model.errors import Refused
from spa_jupyter.spark.call_sites import CallSite
from spa_jupyter.spark.classic_names import Py4JJavaError
from spa_jupyter.spark.datasets import plan_of
from spa_jupyter.spark.errors import (
    MALFORMED,
    SPARK_ERRORS,
    JvmFault,
    describe,
    hint,
    is_cancellation,
    is_unreadable_file,
    read,
    unlogged,
)
from spa_jupyter.spark.files import as_typed
from spa_jupyter.spark.lines import ReaderOptions, lines_of_texts
from spa_jupyter.spark.plan import causes
from spa_jupyter.spark.plan.probes import MOST_ROWS, MOST_VALUES, NO_SCHEMA
from spa_jupyter.spark.plan.protocol import (
    SKIPPING_OPTIONS,
    Doubt,
    FailingRow,
    Site,
    StrictRead,
    WantedRows,
)
from spa_jupyter.spark.rows.advice import Adviser
from spa_jupyter.spark.sql.text import quoted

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
    """None of them if the code is at fault."""
    function: str | None = None
    column: str | None = None
    values: tuple[tuple[object, int], ...] = ()
    """With their counts, most frequent first. Each is a `Row` if no one column is at fault."""
    sites: tuple[Site, ...] = ()
    cause: str | None = None
    is_codes_fault: bool = False
    message: str = ""
    replacement: str | None = None
    """SQL text for the expression's place, which was tried on the captured rows and cures them."""
    call_site: CallSite | None = None
    origins: frozenset[str] = frozenset()
    is_unfinished: bool = False
    """Another error ended the search."""


def offending_rows(
    dataframe: DataFrame,
    error: BaseException,
    limit: int = 100,
    check_time: Callable[[], None] = lambda: None,
    settings: Mapping[str, str] | None = None,
    every_kind: bool = False,
    skips_unreadable: bool = False,
) -> list[Offenders]:
    """The rows on which the DataFrame fails inside the JVM, largest group first.

    Empty if Python code is at fault. Raises `Refused` if the rows cannot be found.
    `check_time` is called between the steps of the search, and raises to end it.
    With `every_kind`, both readers and expressions are searched, whichever of them raised.
    With `skips_unreadable`, what can be read of each file is searched, and may be sound.
    """
    fault = describe(error)
    if any(name in f"{type(error)} {fault.error_class} {fault.message}" for name in _OF_PYTHON):
        return []
    spark, plan = dataframe.sparkSession, plan_of(dataframe)
    is_malformed = fault.error_class == MALFORMED
    found: list[Offenders] = []
    with suppress(*() if is_malformed else (Refused,)), probing():
        reads = plan.strict_reads() if is_malformed or every_kind else []
        if skips_unreadable:
            reads = [replace(each, options=each.options | SKIPPING_OPTIONS) for each in reads]
        found += filter(None, (_malformed_records(spark, each, limit) for each in reads))
    is_explained = is_malformed and bool(found)
    if every_kind or not is_explained:
        with suppress(*(Refused,) if is_explained else ()), probing():
            wanted = WantedRows(
                fault,
                limit,
                check_time,
                settings,
                skips_malformed=bool(found),
                skips_unreadable=skips_unreadable,
                expects_rows=not is_unreadable_file(error),
            )
            failures = list(_with_rows_of_subqueries(plan.failing_rows(wanted)))
            found += _grouped(failures, fault, limit, Adviser(dataframe, fault, check_time))
    if skips_unreadable:
        found = [_in_doubt(each, Doubt.UNREAD) for each in found]
    elif not found:
        raise Refused(
            f"No row fails with {fault.error_class} in the steps that Spa can test.",
            slug="rows-not-found",
        )
    return sorted(found, key=lambda group: -group.count)


def _in_doubt(found: Offenders, doubt: Doubt) -> Offenders:
    if found.is_codes_fault:
        return found
    return replace(found, exact=False, hint=f"{found.hint or ''} {doubt}".strip())


def _with_rows_of_subqueries(failures: Iterable[FailingRow]) -> Iterator[FailingRow]:
    """A few rows where one is wanted are likely duplicates, and many a mistake in the code."""
    for subquery, alike in groupby(failures, lambda failure: failure.subquery):
        rows = [] if subquery is None else _few_rows(subquery)
        if not rows:
            yield from alike
            continue
        first = replace(next(alike), count=1, site=None, doubt=None, is_codes_fault=False)
        yield from (replace(first, row=row, cause=causes.SUBQUERYS_OWN_ROWS) for row in rows)


def _few_rows(dataframe: DataFrame) -> list[Row]:
    try:
        rows = dataframe.take(causes.FEWEST_TO_BLAME_CODE)
    except SPARK_ERRORS as error:
        if is_cancellation(error):
            raise
        return []
    return rows if 1 < len(rows) < causes.FEWEST_TO_BLAME_CODE else []


def _grouped(
    failures: Iterable[FailingRow], fault: JvmFault, limit: int, adviser: Adviser
) -> list[Offenders]:
    """A failure whose own text is not known is taken to be like the one that the user saw."""
    groups: dict[tuple[str, str | None, bool], list[tuple[FailingRow, str]]] = defaultdict(list)
    told = cache(lambda text: read(text, fault.error_class))
    for failure in failures:
        error_class, message = told(failure.text or "")
        members = groups[error_class, failure.expression, failure.is_codes_fault]
        members.append((failure, message or fault.message))
    apart = [(key[0], e) for key, alike in groups.items() for e in _by_line(key[0], alike, adviser)]
    apart.sort(key=lambda group: -sum(each.count for each, _ in group[1]))
    return [_offenders(error_class, members, limit, adviser) for error_class, members in apart]


def _by_line(
    error_class: str, members: list[tuple[FailingRow, str]], adviser: Adviser
) -> list[list[tuple[FailingRow, str]]]:
    """The same text on two lines is two expressions, and one line that ran twice is one."""
    firsts = {failure.site: failure for failure, _ in reversed(members)}
    if len(firsts) == 1:
        return [members]
    lines = {site: adviser.line_of(failure, error_class) for site, failure in firsts.items()}
    if None in lines.values():
        return [members]
    found = defaultdict(list)
    for member in members:
        found[lines[member[0].site]].append(member)
    return list(found.values())


def _offenders(
    error_class: str, members: list[tuple[FailingRow, str]], limit: int, adviser: Adviser
) -> Offenders:
    (first, message), failures = members[0], [failure for failure, _ in members]
    doubts = dict.fromkeys(failure.doubt for failure in failures if failure.doubt)
    cause = " ".join(dict.fromkeys(failure.cause for failure in failures if failure.cause))
    column, values = _bad_values(failures)
    advice = adviser.advise(error_class, message, failures, column)
    found = Offenders(
        error_class,
        first.expression,
        " ".join(filter(None, [cause, advice.text, *doubts])) or None,
        sum(failure.count for failure in failures),
        not doubts,
        [Offender(each.row, text) for each, text in members if each.row is not None][:limit],
        first.function,
        column,
        values,
        tuple(dict.fromkeys(failure.site for failure in failures if failure.site)),
        cause or None,
        first.is_codes_fault,
        message,
        advice.replacement,
        advice.call_site,
        frozenset(name for names in {each.origins for each in failures} for name in names),
        Doubt.UNFINISHED in doubts,
    )
    if found.is_codes_fault:
        return replace(found, hint=cause, count=1, exact=True, rows=[])
    return found


def _bad_values(failures: list[FailingRow]) -> tuple[str | None, tuple[tuple[object, int], ...]]:
    known = [(each.inputs, each.count) for each in failures if each.inputs]
    names = {name for inputs, _ in known for name in inputs.__fields__}
    is_one_column = len(names) == 1 and all(len(inputs) == 1 for inputs, _ in known)
    # By their text, as a list cannot be hashed, and NaN is not equal to itself.
    values: dict[str, object] = {}
    counts: Counter[str] = Counter()
    for inputs, count in known:
        value = inputs[0] if is_one_column else inputs
        values[repr(value)] = value
        counts[repr(value)] += count
    ranked = sorted(counts, key=lambda text: (-counts[text], text))[:MOST_VALUES]
    column = names.pop() if is_one_column else None
    return column, tuple((values[text], counts[text]) for text in ranked)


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
