"""Finds the records that a FAILFAST reader refuses, with their files and lines."""

from urllib.parse import unquote

from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from spa_jupyter.spark.classic.text_files import as_typed
from spa_jupyter.spark.identifiers import quoted
from spa_jupyter.spark.jvm_errors import MALFORMED, hint
from spa_jupyter.spark.lines import ReaderOptions, lines_of_texts
from spa_jupyter.spark.plan.probes import MOST_ROWS, NO_SCHEMA, TOO_MANY
from spa_jupyter.spark.plan.protocol import StrictRead
from spa_jupyter.spark.rows.offenders import Offender, Offenders

_TEXT = "_spa_malformed"


def malformed_records(spark: SparkSession, reading: StrictRead, limit: int) -> Offenders | None:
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
