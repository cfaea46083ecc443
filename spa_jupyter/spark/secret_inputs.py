"""Finds the names of a job's input columns, in its plan and in the first lines of its inputs.

They tell whether a record or an error inside the JVM may quote a secret column without naming it.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from pyspark.sql import DataFrame, SparkSession

from spa_jupyter.executor.by_value.records import separator_of
from spa_jupyter.model.masking.columns import Header
from spa_jupyter.model.masking.names import is_secret_name
from spa_jupyter.spark.backend import Job
from spa_jupyter.spark.classic.bridge import new_instance
from spa_jupyter.spark.classic.job_graph import JobGraph, in_jvm
from spa_jupyter.spark.classic.sources import COLLECTION, FILE, may_have_source, source_of
from spa_jupyter.spark.classic.text_files import TextFiles, first_line_bytes
from spa_jupyter.spark.datasets import plan_of
from spa_jupyter.spark.hooks import routed
from spa_jupyter.spark.lines import ReaderOptions
from spa_jupyter.spark.report_channel import plain_data_in
from spa_jupyter.spark.session import is_connect

# A column with its id, a field, a key of a map, or a JSON path. A string of the code is none.
_REFERENCE = re.compile(r"(\w+)#\d+|(?<=[.\[])(\w+)|(?<=, )(\w+)(?=[,)])")
_ALIAS = re.compile(r" AS (?:.*?\W)??(\w+#\d+)")
_CANNOT_FAIL = (
    "cast|try_\\w+|sha1?|sha2|md5|hash|xxhash64|length|upper|lower|[lr]?trim|concat|concat_ws"
    "|substring|coalesce|isnull|isnotnull|count|first|max|min|struct"
)
_MAY_FAIL = re.compile(rf" as (?!string|binary)\w|\b(?!({_CANNOT_FAIL})\()\w+\(")
# The files of one input usually share their header.
_FILES_OF_EACH_INPUT, _MOST_INPUTS = 3, 8
_LONGEST_LINE = 100_000
_LARGEST_BATCH = 1_000_000
_NOT_TEXT = (".parquet", ".orc", ".avro")
_AS_UTF8 = ReaderOptions("text", {})


class SecretInputs:
    """Read from the text of a query's plan, which is alike on classic Spark and Connect."""

    def __init__(self, dataframe: DataFrame) -> None:
        self._plan = plan_of(dataframe)
        printed = self._plan.text()
        self._text, self._all_words = printed.text, printed.all_words

    @property
    def has_secrets(self) -> bool:
        if any(map(_names_a_secret, _REFERENCE.finditer(self._text))):
            return True
        return self._all_words is not None and any(map(is_secret_name, self._all_words()))

    def computes_on_secrets(self) -> bool:
        """In a way that can fail, as opposed to passing them on or hashing them."""
        if self._all_words is not None:
            return self.has_secrets
        aliases: set[str] = set()
        for line in reversed(self._text.splitlines()):
            for item in _expressions(line):
                computed = _ALIAS.split(item)[0]
                if any(
                    m[0] in aliases or _names_a_secret(m) for m in _REFERENCE.finditer(computed)
                ):
                    if _MAY_FAIL.search(computed):
                        return True
                    aliases.update(_ALIAS.findall(item))
        return False

    def strict_headers(self) -> list[Header]:
        """The columns of the CSV files that it reads with FAILFAST."""
        return [
            Header(tuple(each.schema.names), separator_of(each.options))
            for each in self._plan.strict_reads()
            if each.format == "csv"
        ]


def _names_a_secret(reference: re.Match[str]) -> bool:
    return is_secret_name(reference[1] or reference[2] or reference[3])


def _expressions(line: str) -> Iterator[str]:
    depth = start = 0
    for mark in re.finditer(r"[(),]", line):
        depth += (mark[0] == "(") - (mark[0] == ")")
        if mark[0] == "," and depth <= 0:
            yield line[start : mark.start()]
            start = mark.end()
    yield line[start:]


class InputFile(NamedTuple):
    path: str
    reader: ReaderOptions


class InputFiles:
    """It holds no job, so that it can be kept for as long as one lasts."""

    def __init__(self) -> None:
        self._splits: dict[int, list[tuple[str, int]]] = {}
        self._first_lines: dict[tuple[str, str], str] = {}

    def of_job(self, job: Job, receiver: Any) -> list[InputFile]:
        """A few files of each input."""
        files: list[InputFile] = []
        readers = [each for each in job.graph.vertices if each.kind in (FILE, "FileScanRDD")]
        for vertex in readers[:_MOST_INPUTS]:
            rdd = in_jvm(job).java.value(vertex.number)
            if vertex.kind == FILE:
                files += _few(file for file, _ in self._splits_of(job, rdd))
            elif (partitions := rdd.filePartitions()).nonEmpty():
                files += _few(each.toPath().toString() for each in partitions.head().files())
        is_query = any(vertex.rdd is None for vertex in job.graph.vertices)
        if is_query and (dataframe := query_of(job, receiver)) is not None:
            inputs = plan_of(dataframe).text_files(_FILES_OF_EACH_INPUT)
            for paths, options in islice(inputs, _MOST_INPUTS):
                files += _few(paths, ReaderOptions("text", options))
        return files

    def of_partition(self, job: Job, function: str, partition: int) -> list[InputFile]:
        source = may_have_source(job, function) and source_of(job, function, partition)
        if not (source and source.is_file):
            return []
        return [InputFile(self._splits_of(job, source.java)[source.partition][0], _AS_UTF8)]

    def _splits_of(self, job: Job, rdd: Any) -> list[tuple[str, int]]:
        if (id := rdd.id()) not in self._splits:
            self._splits[id] = TextFiles(job.context, rdd).splits
        return self._splits[id]

    def first_line(self, job: Job, file: InputFile) -> str:
        if (key := (file.path, file.reader.encoding)) not in self._first_lines:
            self._first_lines[key] = ""  # one that cannot be read is not tried again
            # No name holds these, and a file read in the wrong encoding still has its secrets.
            self._first_lines[key] = re.sub("[\ufffd\0]", "", first_line(job.context, *file))
        return self._first_lines[key]


def first_of_collections(job: Job) -> Iterator[str]:
    """The first record of each list that was given to `parallelize`, if it is text."""
    collections = [vertex for vertex in job.graph.vertices if vertex.kind == COLLECTION]
    for vertex in collections[:_MOST_INPUTS]:
        partitions = in_jvm(job).java.value(vertex.number).partitions()
        batches = next((v for p in partitions if (v := p.values().take(1)).nonEmpty()), None)
        size_of = job.context._jvm.org.apache.spark.util.SizeEstimator.estimate
        if batches is None or size_of(batches) > _LARGEST_BATCH:
            continue
        if isinstance(pickled := batches.head(), bytes | bytearray):
            with suppress(Exception):  # another serializer wrote it, or it is not plain data
                if isinstance(first := plain_data_in(pickled)[0], str):
                    yield first


def query_of(job: Job, receiver: Any) -> Any:
    """As `Job.dataframe`, but it leaves the job as it is."""
    if isinstance(job, JobGraph) and job.sql:
        commands, session = new_instance(job.context, "Commands"), SparkSession._instantiatedSession
        if session is None or (command := commands.analyzed(*job.sql)) is None:
            return None
        return DataFrame(commands.queryOf(job.sql[0], command), session)
    dataframe = job.dataframe(receiver)
    return dataframe if hasattr(type(dataframe), "sparkSession") else None


def first_line(context: Any, file: str, reader: ReaderOptions) -> str:
    """`context` is a SparkContext, or a session of Spark Connect, which opens the file for us."""
    if not is_connect(context):
        return reader.decode(first_line_bytes(context, file, _LONGEST_LINE))
    with routed(None):
        rows = context.read.text(file).limit(1).selectExpr("binary(value)").collect()
    return reader.decode(bytes(rows[0][0])) if rows else ""


def _few(paths: Iterable[str], reader: ReaderOptions = _AS_UTF8) -> list[InputFile]:
    texts = dict.fromkeys(path for path in paths if not path.endswith(_NOT_TEXT))
    return [InputFile(path, reader) for path in islice(texts, _FILES_OF_EACH_INPUT)]
