"""What a job reads, described so that Spa can read it again without the job's own code."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from spa_jupyter.spark.files import as_pattern, file_of
from spa_jupyter.spark.plan.probes import NO_SCHEMA
from spa_jupyter.spark.sql.text import quoted

SELF_DESCRIBING = ("parquet", "orc", "avro")
"""The formats in which each file has a schema of its own."""
_OF_LISTING = ("path", "paths", "basepath", "mergeschema", "recursivefilelookup", "pathglobfilter")


class Files(Protocol):
    @property
    def files(self) -> Sequence[str]:
        """As users write them."""

    @property
    def is_exact(self) -> bool:
        """Whether the job reads just these, as far as this source goes."""

    def read(self, files: Sequence[str]) -> None:
        """Some of them to their ends, as the job does. Keeps nothing."""


@dataclass(frozen=True)
class RddFiles:
    files: Sequence[str]
    reader: Callable[[Sequence[str]], object]
    is_exact: bool = True

    def read(self, files: Sequence[str]) -> None:
        self.reader(files)


@dataclass(frozen=True)
class FileScan:
    """A DataFrame's reading of files."""

    session: SparkSession
    format: str
    files: Sequence[str]
    schema: StructType | None = None
    """None if inferring it is what failed."""
    used: Sequence[str] | None = None
    """The columns that the query reads, unless it reads all."""
    options: Mapping[str, str] = field(default_factory=dict)
    """With names in lower case."""
    is_exact: bool = True

    @classmethod
    def of_paths(
        cls, session: SparkSession, format: str, paths: list[str], options: Mapping[str, str]
    ) -> "FileScan":
        """For a reader that failed before it had a schema."""
        own = {name: value for name, value in options.items() if name not in ("path", "paths")}
        listed = session.read.load(paths, format, NO_SCHEMA, **own).inputFiles()
        return cls(session, format, sorted(map(file_of, listed)), options=options)

    def read(self, files: Sequence[str]) -> None:
        schema = self.schema or (None if self.format == "text" else NO_SCHEMA)
        rows = self.frame(files, schema, mode="PERMISSIVE", enforceschema=self._enforces_schema)
        if self.schema and self.used is not None:
            rows = rows.select(*map(quoted, self.used))
        rows.write.save(format="noop", mode="overwrite")

    def frame(self, files: Sequence[str], schema: StructType | None, **more: Any) -> DataFrame:
        options = {name: value for name, value in self.options.items() if name not in _OF_LISTING}
        reader = self.session.read.options(**{**options, **more})
        return reader.load(list(map(as_pattern, files)), self.format, schema)

    @property
    def _enforces_schema(self) -> str:
        return self.options.get("enforceschema", "true") if self.schema else "true"


@dataclass(frozen=True)
class PythonSource:
    """One reading of a Python data source."""

    name: str
    pickled: bytes
    """Its class."""
    options: Mapping[str, str]
    schema: StructType


class Inputs(Protocol):
    """Those of one job. Each back end's `inputs.py` has them."""

    @property
    def session(self) -> SparkSession: ...
    def file_scans(self) -> list[Files]: ...
    def may_have_several_scans(self) -> bool:
        """Of files. It asks nothing of Spark."""

    def python_sources(self) -> list[PythonSource]: ...
    def local_decimals(self) -> list[tuple[DataFrame, StructType]]:
        """Each DataFrame of Python's rows with its decimals as text, and the schema that it has.

        Empty where `createDataFrame` checks them itself.
        """
