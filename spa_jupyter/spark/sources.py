"""Finds where records came into the job."""

import codecs
import json
import re
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pyspark import RDD
from pyspark.serializers import UTF8Deserializer

from spa_jupyter.model.failures import InputRecord
from spa_jupyter.spark.bridge import tools_of
from spa_jupyter.spark.job import Job

_FILE, _COLLECTION = "HadoopRDD", "ParallelCollectionRDD"
_BYTES_AT_ONCE = 1 << 22
_LINE_SETTINGS = (
    "textinputformat.record.delimiter",
    "mapreduce.input.linerecordreader.line.maxlength",
)


@dataclass(frozen=True)
class Source:
    java: Any
    partition: int
    is_file: bool
    through_python: bool
    """Whether other Python code came between, and may have dropped or added records."""


@dataclass(frozen=True, eq=False)
class TextFiles:
    """What a HadoopRDD of text reads."""

    context: Any
    java: Any
    decoded: bool = True

    @cached_property
    def path(self) -> str:
        """As it was given to `textFile`, once Spark has listed the files."""
        return as_typed(self.java.getConf().get("mapreduce.input.fileinputformat.inputdir") or "")

    @cached_property
    def splits(self) -> list[tuple[str, int]]:
        """The file and first byte of each partition."""
        splits = json.loads(tools_of(self.context).inputs().splits(self.java))
        return [(as_typed(file), start) for file, start in splits]

    @cached_property
    def are_plain_and_local(self) -> bool:
        """Whether Hadoop does no more than open them and split them at line ends."""
        settings, hadoop = self.java.getConf(), self.context._jvm.org.apache.hadoop
        if any(map(settings.get, _LINE_SETTINGS)) or any(f[0] != "/" for f, _ in self.splits):
            return False
        codecs = hadoop.io.compress.CompressionCodecFactory(settings)
        endings = {file.rpartition("/")[2].rpartition(".")[2] for file, _ in self.splits}
        return not any(codecs.getCodec(hadoop.fs.Path(f"/a.{ending}")) for ending in endings)

    @cached_property
    def lines(self) -> "RDD[tuple[int, str]]":
        """Each line after its byte offset, in the same partitions."""
        return RDD(tools_of(self.context).inputs().withOffsets(self.java), self.context)


def may_have_source(job: Job, function: str) -> bool:
    graph = job.graph
    narrow = graph.upstream(graph.holding([function]), across_shuffles=False)
    vertices = [graph.vertices[number] for number in narrow]
    from_source = any(vertex.kind in (_FILE, _COLLECTION) for vertex in vertices)
    return function.startswith("rdd-") and from_source and not any(v.is_sql for v in vertices)


def source_of(job: Job, function: str, partition: int) -> Source | None:
    rdd = job.java.value(job.graph.holders[function][0])
    found = tools_of(job.context).inputs().sourceOf(rdd, partition)
    kind = found and found[0].getClass().getSimpleName()
    if kind not in (_FILE, _COLLECTION):
        return None
    return Source(found[0], found[1], kind == _FILE, found[2])


def find_line(job: Job, source: Source, record: object, index: int | None) -> InputRecord | None:
    """The line at `index` of the partition or, with no index, the only one equal to `record`."""
    text = record.decode(errors="replace") if isinstance(record, bytes) else record
    if not isinstance(text, str):
        return None
    files = TextFiles(job.context, source.java)
    file, start = files.splits[source.partition]
    before = [n for n, (path, first) in enumerate(files.splits) if path == file and first < start]
    *earlier, (_, found) = job.context.runJob(
        files.lines, _reader(text, index), [*before, source.partition]
    )
    if len(found) != 1:
        return None
    ((number, offset),) = found
    position = sum(count for count, _ in earlier) + number
    line = position + 1
    if "\0" in text:
        line = utf16_lines(job.context, file, [offset]).get(offset, line)
    return InputRecord(record, files.path or file, position, file, line, offset)


def utf16_lines(context: Any, file: str, offsets: Iterable[int]) -> dict[int, int]:
    """The line at each offset, or none unless the file begins as UTF-16 does.

    Hadoop splits such a file at bytes, so it takes each CRLF for the ends of two lines.
    """
    system, path = _file_system(context, file)
    read = context._jvm.org.apache.commons.io.IOUtils.toByteArray
    size, lines = system.getFileStatus(path).getLen(), {}
    with closing(system.open(path)) as stream:
        mark = bytes(read(stream, min(size, 2)))
        if mark not in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            return {}
        decode = codecs.getincrementaldecoder("utf-16")("replace").decode
        line, at = 1 + decode(mark).count("\n"), len(mark)
        for offset in sorted(offsets):
            while (wanted := min(min(offset + offset % 2, size) - at, _BYTES_AT_ONCE)) > 0:
                line += decode(read(stream, wanted)).count("\n")
                at += wanted
            lines[offset] = line
    return lines


def _reader(text: str, index: int | None) -> Callable[[Iterable[Any]], list[Any]]:
    # A closure is pickled by value, so executors need no Spa to run it.
    def read(pairs: Iterable[Any]) -> list[Any]:
        count = 0
        found: list[tuple[int, int]] = []
        for offset, line in pairs:
            if line == text and index in (None, count) and len(found) < 2:
                found.append((count, offset))
            count += 1
        return [(count, found)]

    return read


def as_typed(path: str) -> str:
    return re.sub(r"(^|,)file:(//(?=/))?", r"\1", path)


def file_status(context: Any, path: str) -> tuple[int, float] | None:
    """A file's size and time of last change, or None if it is gone."""
    system, java = _file_system(context, path)
    if not system.exists(java):
        return None
    status = system.getFileStatus(java)
    return status.getLen(), status.getModificationTime() / 1000


def _file_system(context: Any, path: str) -> tuple[Any, Any]:
    """Hadoop's file system for the path, and the path as it takes it."""
    java = context._jvm.org.apache.hadoop.fs.Path(f"file:{path}" if path[0] == "/" else path)
    return java.getFileSystem(context._jsc.hadoopConfiguration()), java


def text_behind(rdd: "RDD[Any]") -> TextFiles | None:
    """The files, if this is what `textFile` returned."""
    if not isinstance(rdd._jrdd_deserializer, UTF8Deserializer) or hasattr(rdd, "prev"):
        return None
    chain = narrow_chain(rdd._jrdd.rdd())
    if [kind for kind, _ in chain] != ["MapPartitionsRDD", _FILE]:
        return None
    return TextFiles(rdd.context, chain[-1][1], rdd._jrdd_deserializer.use_unicode)


def text_in_blocks(context: Any, files: list[str], size: int, separator: str | None) -> TextFiles:
    """These files, split as a DataFrame that reads blocks of `size` bytes splits them."""
    hadoop = context._jvm.org.apache.hadoop
    settings = hadoop.mapred.JobConf(context._jsc.hadoopConfiguration())
    settings.set("mapreduce.input.fileinputformat.split.minsize", str(size))
    if separator:
        settings.set("textinputformat.record.delimiter", separator)
    patterns = (re.sub(r"[,{}\[\]*\\]", "?", file) for file in files)
    paths = ",".join(f"file:{each}" if each[0] == "/" else each for each in patterns)
    hadoop.mapred.FileInputFormat.setInputPaths(settings, paths)
    names = ("mapred.TextInputFormat", "io.LongWritable", "io.Text")
    classes = [context._jvm.java.lang.Class.forName(f"org.apache.hadoop.{n}") for n in names]
    # Asked for more partitions than that size allows, Hadoop makes each of that size.
    total = sum((file_status(context, file) or (0,))[0] for file in files)
    return TextFiles(context, context._jsc.hadoopRDD(settings, *classes, total // size + 1).rdd())


def is_collection(rdd: "RDD[Any]") -> bool:
    """Whether this is what `parallelize` returned for a list."""
    return not hasattr(rdd, "prev") and rdd._jrdd.rdd().getClass().getSimpleName() == _COLLECTION


def narrow_chain(java: Any) -> list[tuple[str, Any]]:
    """The kind of a JVM RDD and of those behind it, for as long as each has just one parent."""
    chain = [(java.getClass().getSimpleName(), java)]
    while (dependencies := java.dependencies()).size() == 1:
        if dependencies.head().getClass().getSimpleName() != "OneToOneDependency":
            break
        java = dependencies.head().rdd()
        chain.append((java.getClass().getSimpleName(), java))
    return chain
