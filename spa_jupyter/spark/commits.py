"""The writes that are known to leave nothing behind when they fail. All others may have."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Protocol
from urllib.parse import urlparse

from spa_jupyter.spark.rows.sql_text import top_level

FILE_FORMATS = ("json", "parquet", "text", "csv", "xml", "orc", "avro")
_TRANSACTIONAL = ("delta", "iceberg", "hudi", "noop")
_LONG_FORMAT = re.compile(
    r"(?:org\.apache\.spark\.sql(?:\.execution\.datasources)?|com\.databricks\.spark|org\.apache)"
    r"\.(\w+)(?:\.\w+fileformat)?"
)

_OUTPUT = "org.apache.hadoop.mapreduce.lib.output."
_CLOUD = "org.apache.spark.internal.io.cloud."
_COMMITTERS = (
    _OUTPUT + "FileOutputCommitter",
    _OUTPUT + "BindingPathOutputCommitter",
    "org.apache.parquet.hadoop.ParquetOutputCommitter",
    _CLOUD + "BindingParquetOutputCommitter",
)
_FACTORIES = (
    _OUTPUT + "FileOutputCommitterFactory",
    _OUTPUT + "committer.manifest.ManifestCommitterFactory",
    "org.apache.hadoop.fs.azurebfs.commit.AzureManifestCommitterFactory",
    "org.apache.hadoop.fs.s3a.commit.S3ACommitterFactory",
)
_VERSION = "mapreduce.fileoutputcommitter.algorithm.version"
# With these values, or none, files appear only when the whole job commits.
_JOB_COMMITS = {
    _VERSION: ("1",),
    _VERSION + ".emr_internal_use_only.EmrFileSystem": ("1",),
    "spark.sql.parquet.fs.optimized.committer.optimization-enabled": ("false",),
    "spark.sql.sources.commitProtocolClass": (
        "org.apache.spark.sql.execution.datasources.SQLHadoopMapReduceCommitProtocol",
        _CLOUD + "PathOutputCommitProtocol",
        "com.databricks.sql.transaction.directory.DirectoryAtomicCommitProtocol",
    ),
    "spark.sql.sources.outputCommitterClass": _COMMITTERS,
    "spark.sql.parquet.output.committer.class": _COMMITTERS,
    "mapreduce.outputcommitter.factory.class": _FACTORIES,
}
_S3A_COMMITTERS = ("file", "directory", "partitioned", "magic")

_NAME = r"(?!IDENTIFIER\b)(?P<table>\w+(?:\s*\.\s*\w+)*)"
_INSERTS = re.compile(
    r"(?<![\w.])INSERT\s+(?:WITH\s+SCHEMA\s+EVOLUTION\s+)?(INTO|OVERWRITE)\b", re.I
)
_INSERT_TARGET = re.compile(
    rf"\s*(?:(?:LOCAL\s+)?(?P<folder>DIRECTORY)\b|(?:TABLE\s+)?+{_NAME})", re.I
)
_CHANGES_ROWS = re.compile(
    rf"\s*(?:MERGE\s+(?:WITH\s+SCHEMA\s+EVOLUTION\s+)?INTO|UPDATE|DELETE\s+FROM)\s+{_NAME}", re.I
)
_CREATES = re.compile(
    r"\s*(?:CREATE\s+(?:OR\s+REPLACE\s+|EXTERNAL\s+)?|REPLACE\s+)TABLE\s+"
    rf"(?P<unless>IF\s+NOT\s+EXISTS\s+)?{_NAME}",
    re.I,
)
_WRITES_NOTHING = re.compile(r"\s*(CACHE|SET|DECLARE)\b(?!\s*:)", re.I)


class Mode(Enum):
    APPEND = auto()
    """Also any write that replaces only some of the rows."""
    OVERWRITE = auto()
    CREATE = auto()
    IGNORE = auto()
    """It does nothing if its target exists."""

    @classmethod
    def named(cls, name: str) -> "Mode":
        """From a `SaveMode`, as Spark or its Connect protocol spells it."""
        return next((mode for mode in cls if name.upper().endswith(mode.name)), cls.CREATE)


@dataclass(frozen=True)
class Write:
    mode: Mode = Mode.APPEND
    format: str = ""
    """Empty for the session's default, or for that of a table which exists."""
    table: str | None = None
    path: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    """By their names in lower case."""
    sql: str | None = None
    """A command's text, which then says all the rest."""


class Catalog(Protocol):
    def setting(self, name: str) -> str | None:
        """Of the session, or else of Hadoop."""

    def describe(self, table: str) -> list[tuple[str, str]] | None:
        """The first two columns of DESCRIBE TABLE EXTENDED, or None if there is no such table."""


def format_of(write: Write, catalog: Catalog) -> str:
    name = (write.format or catalog.setting("spark.sql.sources.default") or "parquet").lower()
    long = _LONG_FORMAT.fullmatch(name)
    return long[1] if long else name


def why_unsafe(write: Write, catalog: Catalog) -> str | None:
    """Why making this failed write again may not give what one clean run would. None if it will."""
    is_sql = write.sql is not None
    if write.sql is not None:
        if _WRITES_NOTHING.match(top_level(write.sql)):
            return None
        if (stated := _write_in(write.sql)) is None:
            return "this SQL is not one statement that writes to one named table"
        write = stated
    if write.table and (described := catalog.describe(write.table)) is not None:
        if write.mode is Mode.IGNORE:
            return f"{write.table} exists now, so the write would do nothing"
        if (stored := _as_stored(write, described)) is None:
            return f"{write.table} is not a table that is known to commit all or nothing"
        write = stored
    elif write.table and is_sql and write.mode in (Mode.APPEND, Mode.OVERWRITE):
        return f"Spa cannot find the table {write.table}"
    format = format_of(write, catalog)
    if format in (*FILE_FORMATS, "hive"):
        return _committer_risk(write, catalog)
    if format in _TRANSACTIONAL and write.mode is Mode.IGNORE and not write.table:
        return "its mode is ignore, and the failed write may have made the table"
    if format in _TRANSACTIONAL or (format == "jdbc" and write.mode is Mode.OVERWRITE):
        return None
    return f"{format} is not known to commit all or nothing"


def _write_in(sql: str) -> Write | None:
    """None for a script, an insert into several tables, and whatever else is not understood."""
    outline = top_level(sql)
    if ";" in outline.rstrip("; \t\r\n"):
        return None

    def text(match: re.Match[str] | None, group: str) -> str | None:
        return sql[match.start(group) : match.end(group)] if match and match[group] else None

    using = text(re.search(r"\bUSING\s+(?P<format>[\w.]+)", outline, re.I), "format") or ""
    location = text(re.search(r"\bLOCATION\s+(?P<path>_+)", outline, re.I), "path")
    pairs = re.findall(r"([\w.]+)['\"`]?\s*=?\s*['\"]?([\w.:/-]+)", _options_in(sql, outline))
    options = {name.lower(): value for name, value in pairs}
    if created := _CREATES.match(outline):
        mode = Mode.IGNORE if created["unless"] else Mode.CREATE
        path = location[1:-1] if location else options.get("path")
        return Write(mode, using.strip("`"), text(created, "table"), path, options)
    if changed := _CHANGES_ROWS.match(outline):
        return Write(table=text(changed, "table"))
    inserts = list(_INSERTS.finditer(outline))
    if len(inserts) != 1 or not re.match(r"\s*(INSERT|WITH|FROM)\b", outline, re.I):
        return None
    target = _INSERT_TARGET.match(outline, inserts[0].end())
    mode = Mode.named(inserts[0][1].upper().replace("INTO", "APPEND"))
    if target and target["folder"]:
        return Write(mode, using.strip("`") or "hive", options=options)
    return target and Write(mode, table=text(target, "table"))


def _options_in(sql: str, outline: str) -> str:
    found = re.search(r"\bOPTIONS\s*\((_*)\)", outline, re.I)
    return sql[found.start(1) : found.end(1)] if found else ""


def _as_stored(write: Write, described: list[tuple[str, str]]) -> Write | None:
    """The write in the table's own format. None for a view, or a table that names no format."""
    names = [name for name, _ in described]
    heading = "# Detailed Table Information"
    details = dict(described[names.index(heading) :] if heading in names else ())
    if "Provider" not in details or "Storage Handler" in details:
        return None
    pairs = re.findall(r"([\w.]+)=([^,\]]*)", details.get("Storage Properties", ""))
    options = {**{name.lower(): value for name, value in pairs}, **write.options}
    return replace(write, format=details["Provider"], path=details.get("Location"), options=options)


def _committer_risk(write: Write, catalog: Catalog) -> str | None:
    def values(name: str) -> list[str]:
        """Spark lets an option win for some settings and not for others, so both must be safe."""
        given = (write.options.get(name.lower()), catalog.setting(name))
        return [value.strip() for value in given if value and value.strip()]

    modes = [*values("spark.sql.sources.partitionOverwriteMode")]
    modes.append(write.options.get("partitionoverwritemode", ""))
    if write.mode is Mode.OVERWRITE and "dynamic" not in map(str.lower, modes):
        return None  # it begins by deleting whatever the failed write left
    scheme = urlparse(write.path or "").scheme
    scheme = scheme or urlparse(catalog.setting("fs.defaultFS") or "").scheme
    if scheme in ("s3", "s3n"):
        return f"EMR's committers for {scheme}:// publish each task's files as it ends"
    known = {**_JOB_COMMITS, f"mapreduce.outputcommitter.factory.scheme.{scheme}": _FACTORIES}
    if scheme == "s3a":
        known["fs.s3a.committer.name"] = _S3A_COMMITTERS
    for name, safe in known.items():
        if unknown := [value for value in values(name) if value not in safe]:
            return f"with {name} at {unknown[0]} each task may commit on its own"
    return None
