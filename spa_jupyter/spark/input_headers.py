"""Reads the first lines of a job's input files, which may name the columns of the rest."""

import io
import pickle
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import islice
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession

from spa_jupyter.spark.backend import Job
from spa_jupyter.spark.classic.job_graph import JobGraph, in_jvm
from spa_jupyter.spark.classic.sources import COLLECTION, FILE, may_have_source, source_of
from spa_jupyter.spark.classic.text_files import TextFiles
from spa_jupyter.spark.hooks import routed
from spa_jupyter.spark.session import is_connect

# The files of one input usually share their header.
_FILES_OF_EACH_INPUT, _MOST_INPUTS = 3, 8
_LONGEST_LINE = 100_000
_LARGEST_BATCH = 1_000_000
_TEXT_FORMATS = ("text", "csv")
_NOT_TEXT = (".parquet", ".orc", ".avro")


class InputFiles:
    """It holds no job, so that it can be kept for as long as one lasts."""

    def __init__(self) -> None:
        self._splits: dict[int, list[tuple[str, int]]] = {}
        self._first_lines: dict[str, str] = {}

    def of_job(self, job: Job, receiver: Any) -> list[str]:
        """A few files of each input."""
        files: list[str] = []
        readers = [each for each in job.graph.vertices if each.kind in (FILE, "FileScanRDD")]
        for vertex in readers[:_MOST_INPUTS]:
            rdd = in_jvm(job).java.value(vertex.number)
            if vertex.kind == FILE:
                files += _few(file for file, _ in self._splits_of(job, rdd))
            elif (partitions := rdd.filePartitions()).nonEmpty():
                files += _few(each.toPath().toString() for each in partitions.head().files())
        is_query = any(vertex.rdd is None for vertex in job.graph.vertices)
        if is_query and (dataframe := query_of(job, receiver)) is not None:
            inputs = _requested(dataframe) if is_connect(dataframe) else _listed(dataframe)
            files += [file for each in islice(inputs, _MOST_INPUTS) for file in _few(each)]
        return files

    def of_partition(self, job: Job, function: str, partition: int) -> list[str]:
        source = may_have_source(job, function) and source_of(job, function, partition)
        if not (source and source.is_file):
            return []
        return [self._splits_of(job, source.java)[source.partition][0]]

    def _splits_of(self, job: Job, rdd: Any) -> list[tuple[str, int]]:
        if (id := rdd.id()) not in self._splits:
            self._splits[id] = TextFiles(job.context, rdd).splits
        return self._splits[id]

    def first_line(self, job: Job, file: str) -> str:
        if file not in self._first_lines:
            self._first_lines[file] = ""  # one that cannot be read is not tried again
            self._first_lines[file] = first_line(job.context, file)
        return self._first_lines[file]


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
                if isinstance(first := _PlainData(io.BytesIO(pickled)).load()[0], str):
                    yield first


class _PlainData(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError


def query_of(job: Job, receiver: Any) -> Any:
    """As `Job.dataframe`, but it leaves the job as it is."""
    if isinstance(job, JobGraph) and job.sql:
        query, session = job.plans.queryOf(*job.sql), SparkSession._instantiatedSession
        return DataFrame(query, session) if query is not None and session else None
    dataframe = job.dataframe(receiver)
    return dataframe if hasattr(type(dataframe), "sparkSession") else None


def _listed(dataframe: Any) -> Iterator[list[str]]:
    """Only what Spark has listed already: to list a catalog's table can take a job."""
    leaves = dataframe._jdf.queryExecution().analyzed().collectLeaves()
    for leaf in map(leaves.apply, range(leaves.size())):
        if (
            _kind(leaf) != "LogicalRelation"
            or _kind(files := leaf.relation()) != "HadoopFsRelation"
        ):
            continue
        is_text = files.fileFormat().toString().lower() in _TEXT_FORMATS
        if is_text and _kind(files.location()) == "InMemoryFileIndex":
            yield [unquote(file) for file in islice(files.inputFiles(), _FILES_OF_EACH_INPUT)]


def _kind(java: Any) -> str:
    return str(java.getClass().getSimpleName())


def _requested(dataframe: Any) -> Iterator[list[str]]:
    from spa_jupyter.spark.connect.plan.plans import nested

    waiting = [dataframe._plan.to_proto(dataframe.sparkSession.client).root]
    while waiting:
        relation = waiting.pop()
        waiting += nested(relation, type(relation))
        if (source := relation.read.data_source).format.lower() in _TEXT_FORMATS:
            yield list(source.paths) or list(filter(None, [source.options.get("path")]))


def first_line(context: Any, file: str) -> str:
    """`context` is a SparkContext, or a session of Spark Connect."""
    return (_through_query if is_connect(context) else _through_hadoop)(context, file)


def _few(files: Iterable[str]) -> list[str]:
    texts = dict.fromkeys(file for file in files if not file.endswith(_NOT_TEXT))
    return list(islice(texts, _FILES_OF_EACH_INPUT))


def _through_hadoop(context: Any, file: str) -> str:
    hadoop, settings = context._jvm.org.apache.hadoop, context._jsc.hadoopConfiguration()
    path = hadoop.fs.Path(f"file:{file}" if file[0] == "/" else file)
    codec = hadoop.io.compress.CompressionCodecFactory(settings).getCodec(path)
    with closing(path.getFileSystem(settings).open(path)) as stream:
        line = hadoop.io.Text()
        opened = codec.createInputStream(stream) if codec else stream
        with closing(hadoop.util.LineReader(opened)) as reader:
            reader.readLine(line, _LONGEST_LINE, _LONGEST_LINE)
    return str(line.toString()).replace("\0", "").lstrip("\ufffd")  # it may be UTF-16


def _through_query(session: Any, file: str) -> str:
    """Spark Connect's client cannot open the server's files."""
    with routed(None):
        rows = session.read.text(file).limit(1).collect()
    return str(rows[0][0]) if rows else ""
