"""The lines that a permissive reader of CSV or JSON could not parse, or cut in two."""

import re

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from spa_jupyter.executor.by_value.records import separator_of
from spa_jupyter.flow.pipeline import Pipeline, corrupt_column
from spa_jupyter.flow.queries import (
    MOST_RECORDS,
    Found,
    Records,
    Table,
    as_text,
    code,
    count_where,
    totals,
)
from spa_jupyter.model.quantities import counted, listed
from spa_jupyter.spark.plan.operators import new_column
from spa_jupyter.spark.plan.steps import Reader, Step

_NOT_PASSED_ON = ("path", "paths", "columnnameofcorruptrecord")
_OF_FILES = ("recursivefilelookup", "pathglobfilter", "modifiedbefore", "modifiedafter", "linesep")
_MULTI_LINE = "Read it with multiLine=True."


def malformed(pipeline: Pipeline, source: Step) -> Found | None:
    reader, own = source.reader, corrupt_column(source)
    if reader is None or reader.options.get("mode", "permissive").lower() != "permissive":
        return None
    tested = {id for each in pipeline.steps for id in each.reads}
    if any(each.name == own and each.id in tested for each in source.fields):
        return None  # the query deals with them
    used = [source.ids[id].name for id in pipeline.only_used(source) if source.ids[id].name != own]
    rows, line, columns = _with_bad_lines(source, reader, used)
    # Every column is asked for, or the reader would not notice a line that has too few.
    count, *nulls = totals(
        rows, F.count("*"), *(count_where(F.isnull(e)) for e in columns.values())
    )
    if not count:
        return None
    bad = rows.filter(as_text(list(columns.values())) != "").select(line)
    lines = [each[0] for each in bad.limit(MOST_RECORDS).collect()]
    emptied = [code(name) for name, n in zip(columns, nulls, strict=True) if n and name in used]
    quote, remedy = reader.options.get("quote", '"'), "Correct the schema or the options"
    is_by_line = reader.options.get("multiline", "").lower() != "true"
    cause = f"{remedy}, or read with mode=FAILFAST to stop at the first."
    if is_by_line and reader.format == "json" and any(e.strip() in ("{", "[") for e in lines):
        cause = f"The file spreads a record over several lines. {_MULTI_LINE}"
    elif is_by_line and reader.format == "csv" and quote and any(e.count(quote) % 2 for e in lines):
        cause = f"A quoted field holds a line break, which cut its record in two. {_MULTI_LINE}"
        # A half that happens to have the right number of fields parses.
        known = rows.groupBy(line).agg(
            F.max(F.hash(*columns.values())).alias(whole := new_column())
        )
        is_known = (F.col("value") == F.col(line)) & F.col(whole).isNotNull()
        parsed = _halves(source, reader, quote).join(known, is_known, "left_anti")
        more = [each[0] for each in parsed.limit(MOST_RECORDS).collect()]
        count += len(more) if len(more) < MOST_RECORDS else parsed.count()
        lines, bad = [*lines, *more][:MOST_RECORDS], bad.union(parsed)
    leaving = f", which left nulls in {listed(emptied[:5])}" if emptied else ""
    prose = f"The reader could not parse {counted(count, 'line')}{leaving}. {cause}"
    table = Table(source, lambda _: bad, count, line)
    return Found("malformed", source, count, prose, Records(lines, table=table))


def _with_bad_lines(
    source: Step, reader: Reader, used: list[str]
) -> tuple[DataFrame, str, dict[str, str]]:
    """The malformed rows, the name of the column with their text, and those of the others."""
    line, own = new_column(), corrupt_column(source)
    # What is in a column that the query does not use cannot harm it, and as text it parses.
    fields = [
        each if each.name in used else StructField(each.name, StringType())
        for each in reader.schema
        if each.name != own
    ] or [StructField(new_column(), StringType())]
    options = {name: value for name, value in reader.options.items() if name not in _NOT_PASSED_ON}
    read = source.rows.sparkSession.read.options(**options, columnNameOfCorruptRecord=line)
    schema = StructType([*fields, StructField(line, StringType())])
    rows = read.load(reader.paths, reader.format, schema)
    names = {name: name if name == line else new_column() for name in rows.columns}
    rows = rows.toDF(*names.values()).filter(F.col(line).isNotNull())
    return rows, names.pop(line), names


def _halves(source: Step, reader: Reader, quote: str) -> DataFrame:
    """The lines that end inside a quoted field, or begin inside one."""
    mark, between = re.escape(quote), re.escape(separator_of(reader.options))
    options = {name: value for name, value in reader.options.items() if name in _OF_FILES}
    lines = source.rows.sparkSession.read.options(**options).text(reader.paths).select("value")
    inside = f"[^{mark}]*+(?:{mark}{mark}[^{mark}]*+)*+"
    closed = f"(^|{between}){mark}{inside}{mark}(?={between}|$)"
    bare = F.regexp_replace(F.regexp_replace("value", rf"\\{mark}", ""), closed, "")
    return lines.filter(
        bare.rlike(f"(^|{between}){mark}{inside}$|^[^{mark}{between}]*{mark}{between}")
    )
