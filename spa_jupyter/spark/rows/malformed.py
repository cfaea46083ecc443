"""Finds the records that a FAILFAST reader refuses, with their files and lines."""

import re
from collections import defaultdict
from typing import Any
from urllib.parse import unquote

from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from spa_jupyter.spark.identifiers import quoted
from spa_jupyter.spark.jvm_errors import MALFORMED, hint
from spa_jupyter.spark.plan.probes import MOST_ROWS, NO_SCHEMA, TOO_MANY
from spa_jupyter.spark.plan.protocol import StrictRead
from spa_jupyter.spark.rows.offenders import Offender, Offenders

_TEXT = "_spa_malformed"
_LISTING_OPTIONS = ("recursivefilelookup", "pathglobfilter")


def malformed_records(spark: SparkSession, reading: StrictRead, limit: int) -> Offenders | None:
    records = _refused(spark, reading)
    if not records:
        return None
    first = sorted(records[:MOST_ROWS], key=lambda record: record[0])[:limit]
    lines = _lines(spark, reading, first)
    fault = "is malformed" if reading.schema == NO_SCHEMA else "does not fit the schema"
    message = f"This {reading.format.upper()} record {fault}."
    rows = []
    for file, text in first:
        numbers = lines[file, _first_line(text)]
        line = numbers.pop(0) if numbers else None
        rows.append(
            Offender(
                text, message, unquote(file).removeprefix("file://").removeprefix("file:"), line
            )
        )
    rows.sort(key=lambda row: (row.file, row.line or 0))
    exact = len(records) <= MOST_ROWS
    advice = f"{hint(MALFORMED, '', None)}" + ("" if exact else f" {TOO_MANY}")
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


def _lines(
    spark: SparkSession, reading: StrictRead, records: list[tuple[str, str]]
) -> dict[tuple[str, str], list[int]]:
    """The numbers of the lines with each text. Only the files that hold one are read."""
    lines: dict[tuple[str, str], list[int]] = defaultdict(list)
    if not records:
        return lines
    numbered = _numbered_lines(spark, reading, {path for path, _ in records})
    is_wanted = F.col("text").isin(*{_first_line(text) for _, text in records})
    matches = F.sort_array(F.collect_list(F.when(is_wanted, F.struct("id", "text"))))
    blocks = numbered.groupBy("file", "block").agg(
        F.min("id"), F.count("id"), F.slice(matches, 1, MOST_ROWS)
    )
    has_header = reading.options.get("header", "").lower() == "true"
    earlier: dict[str, int] = defaultdict(int)
    for path, _, first_id, count, found in sorted(blocks.collect(), key=lambda block: block[:2]):
        for id_, text in found:
            line = earlier[path] + id_ - first_id + 1
            if line > 1 or not has_header:
                lines[path, text].append(line)
        earlier[path] += count
    return lines


def _numbered_lines(spark: SparkSession, reading: StrictRead, files: set[str]) -> Any:
    """Each line as the reader decodes it, with an id that counts up within a block of its file."""
    options = {name: reading.options[name] for name in _LISTING_OPTIONS if name in reading.options}
    encoding = reading.options.get("encoding") or reading.options.get("charset") or "UTF-8"
    file, text = F.col("_metadata.file_path"), F.col("value")
    if encoding.upper() not in ("UTF-8", "UTF8"):
        text = F.decode(text.cast("binary"), encoding)
    numbered = [F.monotonically_increasing_id().alias("id"), text.alias("text")]
    if encoding.upper().startswith(("UTF-16", "UTF-32")):  # its line ends are not single bytes
        options["wholetext"] = "true"
        numbered = [F.posexplode(F.split(text, r"\r\n?|\n")).alias("id", "text")]
    return (
        spark.read.load(reading.paths, "text", **options)
        .filter(file.isin(*files))
        .select(file.alias("file"), F.col("_metadata.file_block_start").alias("block"), *numbered)
        # Unlike a trim, this also replaces bytes that are no UTF-8, as the reader does.
        .withColumn("text", F.regexp_replace("text", r"^[\ufeff \t\r]*|[ \t\r]+$", ""))
    )


def _first_line(text: str) -> str:
    return re.split("[\r\n]", text.lstrip("\ufeff\r\n"))[0].strip(" \t")
