"""Where a write goes on classic Spark, read from its writer in the JVM."""

import json
from typing import Any

from pyspark.sql import SparkSession
from pyspark.sql.types import StructField

from spa_jupyter.spark.calls import Submission
from spa_jupyter.spark.classic.bridge import new_instance
from spa_jupyter.spark.classic.job_graph import JobGraph
from spa_jupyter.spark.classic.plan.row_filters import with_rewritten_plans
from spa_jupyter.spark.sql.text import quoted
from spa_jupyter.spark.writes import (
    DECLARED_TYPE,
    FILE_FORMATS,
    Destination,
    Mode,
    Write,
    format_of,
    why_unsafe,
)

_SCRATCH = ("_temporary", ".spark-staging-", "__magic")
_FILE_OUTPUT_FORMATS = (
    "org.apache.hadoop.mapred.",
    "org.apache.hadoop.mapreduce.lib.output.",
    "org.apache.avro.mapred",
    "org.apache.parquet.",
    "org.apache.orc.",
)


class ClassicDestination(Destination):
    def __init__(self, job: JobGraph, submission: Submission) -> None:
        super().__init__()
        self._job, self._context = job, job.context
        self._writer = submission.target
        self._write: Write | None = None
        texts = [each for each in submission.arguments if isinstance(each, str)]
        if submission.method == "sql":
            self._write = Write(sql=texts[0])
        elif job.reads_dataframe:
            self._write = write = _write_of(job, submission, next(iter(texts), None))
            if write.path and format_of(write, self) in FILE_FORMATS:
                needs_new = not write.table and write.mode in (Mode.CREATE, Mode.IGNORE)
                self.blocked = self._note_folder(write.path) and needs_new
        elif _saves_files(submission.method, texts):
            self._note_folder(texts[0])

    @property
    def write(self) -> Write | None:
        return self._write

    def jdbc_columns(self, session: SparkSession) -> list[StructField]:
        # `write.jdbc` puts its arguments among the writer's options only when it is called.
        options, columns = json.loads(_writers(self._job).describeJdbc(self._writer))
        fields = session.read.format("jdbc").options(**options).load().schema.fields
        for field in fields:
            kind, length, field.nullable = columns[field.name]
            field.metadata.setdefault("jdbcClientType", kind)
            if kind.upper() in ("CHAR", "VARCHAR") and length > 0:
                field.metadata.setdefault(DECLARED_TYPE, f"{kind.lower()}({length})")
        return fields

    def _note_folder(self, location: str) -> bool:
        """Whether it exists."""
        try:
            files, path = self._resolve(location)
            exists = bool(files.exists(path))
        except Exception:  # the write is about to raise the same error
            return False
        self._created = None if exists else location
        return exists

    def _why_unsafe(self) -> str | None:
        write = self._write
        if self._created and not (write and write.table):
            return None  # whatever the committer, all that it published would be in the folder
        if write is None:
            return "its Hadoop output format may commit task by task"
        return why_unsafe(write, self)

    def _foreign_file(self, folder: str) -> str | None:
        names = (name for name in self._contents(folder) if not name.startswith(_SCRATCH))
        return next((f"{folder}/{name}" for name in names), None)

    def _clear(self, folder: str) -> None:
        files, path = self._resolve(folder)
        for name in self._contents(folder):
            files.delete(path.suffix(f"/{name}"), True)
        files.delete(path, False)

    def _contents(self, folder: str) -> list[str]:
        files, path = self._resolve(folder)
        listed = files.listStatus(path) if files.exists(path) else ()
        return [each.getPath().getName() for each in listed]

    def _resolve(self, location: str) -> tuple[Any, Any]:
        path = self._context._jvm.org.apache.hadoop.fs.Path(location)
        return path.getFileSystem(self._context._jsc.hadoopConfiguration()), path

    def setting(self, name: str) -> str | None:
        value: str | None = _writers(self._job).setting(self._job.java.session(), name)
        return value

    def describe(self, table: str) -> list[tuple[str, str]] | None:
        rows = json.loads(_writers(self._job).describeTable(self._job.java.session(), table))
        return None if rows is None else [(name, value) for name, value in rows]


def _writers(job: JobGraph) -> Any:
    return new_instance(job.context, "Writers")


def _write_of(job: JobGraph, submission: Submission, named: str | None) -> Write:
    method, writer = submission.method, json.loads(_writers(job).describe(submission.target))
    options, format = writer.get("options", {}), writer.get("format", "")
    if "table" in writer:  # `writeTo` or `mergeInto`
        table = ".".join(map(quoted, writer["table"]))
        mode = Mode.CREATE if method in ("create", "replace", "createOrReplace") else Mode.APPEND
        return Write(mode, format, table, options.get("path"), options)
    mode = Mode.named(writer["mode"])
    if method == "insertInto":  # it appends in every other mode
        mode = mode if mode is Mode.OVERWRITE else Mode.APPEND
        return Write(mode, "", named, None, options, by_position=True)
    if method == "jdbc":
        options["dbtable"] = submission.arguments[1]
    if method == "saveAsTable":
        return Write(mode, format, named, options.get("path"), options)
    format = method if method in (*FILE_FORMATS, "jdbc") else format
    return Write(mode, format, None, named or options.get("path"), options)


def with_table_types(job: JobGraph, submission: Submission) -> Submission:
    method = submission.method
    if method not in ("insertInto", "saveAsTable", "append", "overwrite", "overwritePartitions"):
        return submission
    texts = (each for each in submission.arguments if isinstance(each, str))
    write = _write_of(job, submission, next(texts, None))
    if not write.table or (method == "saveAsTable" and write.mode is not Mode.APPEND):
        return submission
    types, by_name = new_instance(job.context, "TableTypes"), method != "insertInto"

    def typed(holder: Any) -> Any:
        return types.applied(holder, write.table, by_name) if holder is submission.target else None

    return with_rewritten_plans(job, submission, typed)


def _saves_files(method: str, texts: list[str]) -> bool:
    """Whether an RDD's save puts all that it writes in the folder that it names."""
    if method.endswith("Dataset") or not texts:
        return False
    if "Hadoop" not in method:
        return True
    output_format = texts[1]
    return output_format.startswith(_FILE_OUTPUT_FORMATS) and ".db." not in output_format
