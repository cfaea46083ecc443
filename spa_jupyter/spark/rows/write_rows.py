"""Finds the rows that a table or a database refuses, by comparing them with its columns.

Nothing is written, and all that is asked of the target is its schema.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial

from pyspark.sql import DataFrame, types
from pyspark.sql.types import (
    ByteType,
    CharType,
    DataType,
    DecimalType,
    DoubleType,
    FloatType,
    IntegerType,
    IntegralType,
    LongType,
    NumericType,
    ShortType,
    StructField,
    VarcharType,
)

from spa_jupyter.spark.errors import describe, with_causes
from spa_jupyter.spark.rows.column_limits import Limit, anywhere
from spa_jupyter.spark.rows.misfits import Misfit, Misfits
from spa_jupyter.spark.rows.search import Offenders
from spa_jupyter.spark.sql.commands import written_query
from spa_jupyter.spark.sql.text import quoted
from spa_jupyter.spark.writes import DECLARED_TYPE, Destination, Mode

_CHECK = "column_limit_"
_WIDER = (ByteType, ShortType, IntegerType, LongType)
_OF_JDBC = re.compile(r"JdbcUtils\$\.savePartition|JDBCWriteBuilder|BatchUpdateException")
_SQL_EXCEPTION = re.compile(r"\b(\w*SQL\w*Exception|BatchUpdateException|\w*DataTruncation): (.*)")


class Breach(Enum):
    """Spark's error class, JDBC's, and how either words it."""

    LENGTH = "EXCEED_LIMIT_LENGTH", "SQLDataException", "truncat|too long|too large|length limit"
    RANGE = "CAST_OVERFLOW_IN_TABLE_INSERT", "SQLDataException", "range|overflow|precision"
    NULL = "NOT_NULL_ASSERT_VIOLATION", "SQLIntegrityConstraintViolationException", r"\bnull\b"


_IN_SPARK = {
    Breach.LENGTH: "EXCEED_LIMIT_LENGTH|Exceeds char/varchar",
    Breach.RANGE: "CAST_OVERFLOW|NUMERIC_VALUE_OUT_OF_RANGE",
    Breach.NULL: "NOT_NULL_ASSERT_VIOLATION|Null value appeared in non-nullable",
}


@dataclass(frozen=True)
class Refusal:
    """What a failed write's error says of a value."""

    breach: Breach
    error_type: str
    message: str
    by_database: bool


def refusal_in(error: BaseException) -> Refusal | None:
    text = with_causes(error)
    said = _SQL_EXCEPTION.findall(text) if _OF_JDBC.search(text) else []
    if said:
        # A batch's message may quote the statement, and a value may hold any word.
        error_type, message = said[-1]
        words = re.sub(r"'[^']*'|\"[^\"]*\"|^\s*Data truncation:", "", message)
        for breach in (Breach.NULL, Breach.RANGE, Breach.LENGTH):
            if (
                re.search(breach.value[2], words, re.IGNORECASE)
                and "duplicate" not in words.lower()
            ):
                return Refusal(breach, error_type, message, True)
        return None
    fault = describe(error)
    for breach, pattern in _IN_SPARK.items():
        if re.search(pattern, f"{fault.error_class} {fault.message}"):
            whole = re.search(r"non-nullable field:(?:.*\n){0,8}", text)
            return Refusal(breach, fault.error_class, whole[0] if whole else fault.message, False)
    return None


def limits_of(query: DataFrame, destination: Destination, seen: Refusal | None) -> list[Limit]:
    """Those that the write's target puts on its query. None, unless it has columns already."""
    table, pairs = _columns_of(query, destination)
    given = query.schema.fields
    by_database = bool(seen and seen.by_database) or destination.is_jdbc
    return [
        limit
        for place, target in pairs
        for limit in _limits(place, given[place], target, table, seen, by_database)
    ]


def with_checks(query: DataFrame, limits: Sequence[Limit]) -> DataFrame:
    """With an expression that fails for each limit, for a query that has failing ones too."""
    names = query.columns
    if len({name.lower() for name in names}) < len(names):
        return query
    tests = enumerate(each.is_broken(quoted(names[each.column])) for each in limits)
    checks = [
        f"CASE WHEN {test} THEN int(raise_error('{_CHECK}{number}')) END AS {_CHECK}{number}"
        for number, test in tests
        if test
    ]
    return query.selectExpr("*", *checks) if checks else query


def breach_of(found: Offenders, query: DataFrame, limits: Sequence[Limit]) -> Misfits | None:
    """What the search found, if it is of one of those checks."""
    said = " ".join([found.expression or "", found.message])
    if not (check := re.search(rf"{_CHECK}(\d+)", said)):
        return None
    limit = limits[int(check[1])]
    column = query.columns[limit.column]
    members = [Misfit(each.row, limit.message) for each in found.rows]
    values = found.values if found.column == column else ()
    return Misfits(limit.error_type, column, limit.hint, found.count, found.exact, members, values)


def _columns_of(
    query: DataFrame, destination: Destination
) -> tuple[str, list[tuple[int, StructField]]]:
    """The table, and its column for the place of each of the query's."""
    write, session = destination.write, query.sparkSession
    if write is None:
        return "", []
    table, by_name = write.table, not write.by_position
    if destination.is_jdbc:
        table, fields = write.options.get("dbtable", ""), destination.jdbc_columns(session)
    elif write.sql is not None:
        stated = written_query(write.sql)
        if not (stated and stated.table):
            return "", []
        table, by_name = stated.table, stated.by_name
        named = {each.name.lower(): each for each in session.table(table).schema}
        wanted = [name.lower() for name in stated.columns] or list(named)
        constants = {name.lower() for name in stated.constants}
        fields = [named[name] for name in wanted if name in named and name not in constants]
    elif table and (write.mode is Mode.APPEND or write.by_position):
        fields = session.table(table).schema.fields if session.catalog.tableExists(table) else []
    else:
        return "", []
    if not by_name:
        return table, list(enumerate(fields[: len(query.columns)]))
    named = {each.name.lower(): each for each in fields}
    names = enumerate(name.lower() for name in query.columns)
    return table, [(place, named[name]) for place, name in names if name in named]


def _limits(
    place: int,
    given: StructField,
    target: StructField,
    table: str,
    seen: Refusal | None,
    by_database: bool,
) -> Iterator[Limit]:
    held = _type_of(target)
    is_renamed = given.name.lower() != target.name.lower()
    subject = f"{given.name} goes into {target.name}, which" if is_renamed else given.name
    declared = f"{subject} is {held.simpleString()} in {table}"

    def error_type(breach: Breach) -> str:
        return seen.error_type if seen and seen.breach is breach else breach.value[by_database]

    yield Limit(
        place,
        partial(anywhere, given=given.dataType, held=held, test=_too_long),
        error_type(Breach.LENGTH),
        f"{given.name} is too long for {held.simpleString()}.",
        f"{declared}. Widen that column, or shorten these values or filter them out first.",
    )
    too_wide = _too_wide_for_database if by_database else too_wide_for
    yield Limit(
        place,
        partial(anywhere, given=given.dataType, held=held, test=too_wide),
        error_type(Breach.RANGE),
        f"{given.name} is out of the range of {held.simpleString()}.",
        f"{declared}. Give that column a wider type, or correct these values or filter them out.",
    )
    if given.nullable and not (target.nullable and not _is_said_not_null(target.name, seen)):
        yield Limit(
            place,
            "{} IS NULL".format,
            error_type(Breach.NULL),
            f"{given.name} is null.",
            f"{subject} is NOT NULL in {table}. Fill it in, or filter these rows out first.",
        )


def _type_of(target: StructField) -> DataType:
    """Spark gives a CHAR or VARCHAR as a string, and a database's SMALLINT as an int."""
    if declared := target.metadata.get(DECLARED_TYPE):
        return types._parse_datatype_string(declared)
    is_short = target.metadata.get("jdbcClientType", "").lower() in ("smallint", "int2")
    return ShortType() if is_short and target.metadata.get("isSigned", True) else target.dataType


def _is_said_not_null(column: str, seen: Refusal | None) -> bool:
    """Spark reports every column of a database as nullable."""
    name = re.escape(column)
    pattern = rf"(?im)['\"`]{name}['\"`](?!\.)(?<!relation \"{name}\")|^{name}$"
    return bool(seen and seen.breach is Breach.NULL and re.search(pattern, seen.message))


def _too_long(value: str, given: DataType, held: DataType) -> str | None:
    if not isinstance(held, (CharType, VarcharType)):
        return None
    return f"length(rtrim(CAST({value} AS STRING))) > {held.length}"  # spaces are cut silently


def too_wide_for(value: str, given: DataType, held: DataType) -> str | None:
    if given == held or not isinstance(held, (IntegralType, DecimalType)):
        return None
    if type(given) in _WIDER and type(held) in _WIDER[_WIDER.index(type(given)) :]:
        return None
    test = f"{value} IS NOT NULL AND try_cast({value} AS {held.simpleString()}) IS NULL"
    if isinstance(given, (FloatType, DoubleType)) and isinstance(held, DecimalType):
        return f"{test} AND abs({value}) < double('inf')"  # NaN and infinity become null
    return test


def _too_wide_for_database(value: str, given: DataType, held: DataType) -> str | None:
    if not (isinstance(given, NumericType) and (test := too_wide_for(value, given, held))):
        return None
    if not isinstance(held, DecimalType):
        return test
    # One database rounds where another cuts, and 38 digits may stand for any number of them.
    is_sure = f"abs(double({value})) >= 1e{held.precision - held.scale}"
    return None if held.precision == 38 else f"{test} AND {is_sure}"
