"""Where a write goes, so that a failed one is made again only where that does no harm.

A new sink goes in `why_unsafe`, or in `_TRANSACTIONAL` if it commits all or nothing. Any other may
leave rows behind. A new writer API also goes in `calls.py`, and in each back end's `writes.py`.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Protocol
from urllib.parse import urlparse

from pyspark.sql import SparkSession
from pyspark.sql.types import StructField

from spa_jupyter.model.errors import Refused
from spa_jupyter.spark.sql.text import Sql

FILE_FORMATS = ("json", "parquet", "text", "csv", "xml", "orc", "avro")
DECLARED_TYPE = "__CHAR_VARCHAR_TYPE_STRING"
"""In a column's metadata, since Spark gives a CHAR or a VARCHAR as a string."""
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

_CREATES = ("CREATE TABLE", "CREATE OR REPLACE TABLE", "CREATE EXTERNAL TABLE", "REPLACE TABLE")
_CHANGES_ROWS = ("MERGE INTO", "MERGE WITH SCHEMA EVOLUTION INTO", "UPDATE", "DELETE FROM")
_WRITES_NOTHING = ("CACHE", "SET", "DECLARE")


class Destination(ABC):
    """Make it before the write starts. Each back end's is also the `Catalog` of its session."""

    blocked = False
    """Whether the path exists, and the write's mode therefore runs no job."""

    def __init__(self) -> None:
        self._started = False
        self._risk: str | None = None
        self._created: str | None = None
        """The folder of files, if nothing was there before the write."""

    @property
    @abstractmethod
    def write(self) -> "Write | None":
        """Once it has started. None for an RDD's, and for a command that is not understood."""

    @property
    def is_jdbc(self) -> bool:
        return self.write is not None and self.write.format.lower() == "jdbc"

    @abstractmethod
    def jdbc_columns(self, session: SparkSession) -> list[StructField]:
        """Those of its table, with as much as can be learnt of their limits."""

    def starting(self) -> None:
        self._started, self._risk = True, "Spa could not tell what it had committed"

    def stopped(self, committed: bool) -> None:
        """Judge it now, by the settings that it ran with."""
        if self._started:
            self._risk = "it has committed already" if committed else self._why_unsafe()

    def check(self) -> None:
        if self._risk:
            raise unsafe_write(self._risk)
        if self._started and self._created and (foreign := self._foreign_file(self._created)):
            raise Refused(
                f"Resuming this write could duplicate rows, as its folder holds {foreign}. That "
                "may not be the failed write's, so Spa leaves it. Move it away, and resume again.",
                slug="write-may-repeat",
            )

    def clear(self) -> None:
        """See to it that the folder which the failed attempt made does not block the next."""
        self.check()
        if self._started and self._created:
            self._clear(self._created)

    @abstractmethod
    def _why_unsafe(self) -> str | None: ...

    @abstractmethod
    def _foreign_file(self, folder: str) -> str | None:
        """A file, other than Spark's scratch, in the folder that the write made."""

    @abstractmethod
    def _clear(self, folder: str) -> None: ...


def unsafe_write(reason: str) -> Refused:
    return Refused(
        f"Resuming this write could duplicate rows or lose them, as {reason}. "
        "Remove what it wrote, and run the cell again.",
        slug="write-may-repeat",
    )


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
    by_position: bool = False
    """Whether a table takes the query's columns in order, and not by their names."""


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
        sql = Sql.of(write.sql)
        if sql.without(*_WRITES_NOTHING) != sql and sql[1:].value != ":":  # a script's label
            return None
        if (stated := _write_in(sql)) is None:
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


def _write_in(sql: Sql) -> Write | None:
    """None for a script, an insert into several tables, and whatever else is not understood."""
    if len(sql.split(";")) != 1:
        return None
    using = sql.after("USING").name.text.strip("`")
    options = dict(map(_option, sql.after("OPTIONS", before="(").inside.split(",")))
    if (target := sql.without(*_CREATES)) != sql:
        table = target.without("IF NOT EXISTS")
        path = sql.after("LOCATION", before="'").value or options.get("path")
        mode = Mode.CREATE if table == target else Mode.IGNORE
        return _into(table, Write(mode, using, path=path, options=options))
    if (target := sql.without(*_CHANGES_ROWS)) != sql:
        return _into(target, Write())
    parts = (each.without("WITH SCHEMA EVOLUTION") for each in sql.split("INSERT"))
    inserts = [each for each in parts if each.words[:1] in (["INTO"], ["OVERWRITE"])]
    if len(inserts) != 1 or sql.words[0] not in ("INSERT", "WITH", "FROM"):
        return None
    mode = Mode.APPEND if inserts[0].words[0] == "INTO" else Mode.OVERWRITE
    target = inserts[0][1:]
    if target.without("DIRECTORY", "LOCAL DIRECTORY") != target:
        return Write(mode, using or "hive", options=options)
    return _into(target.without("TABLE"), Write(mode))


def _into(target: Sql, write: Write) -> Write | None:
    is_named = target.name and target.words[0] != "IDENTIFIER"
    return replace(write, table=target.name.text) if is_named else None


def _option(pair: Sql) -> tuple[str, str]:
    key = pair.name.text.replace("`", "") or pair.value
    return key.lower(), pair[len(pair.name) or 1 :].without("=").value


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
