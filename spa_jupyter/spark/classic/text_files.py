"""Reads text files, and asks after them, through Hadoop."""

import json
import re
import sys
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from spa_jupyter.executor.by_value.lines import read_local_split
from spa_jupyter.spark.classic.bridge import tools_of
from spa_jupyter.spark.classic_names import RDD
from spa_jupyter.spark.files import as_typed

_DELIMITER = "textinputformat.record.delimiter"
_LINE_SETTINGS = (_DELIMITER, "mapreduce.input.linerecordreader.line.maxlength")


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
    def records_are_lines(self) -> bool:
        delimiter, longest = map(self.java.getConf().get, _LINE_SETTINGS)
        return ends_lines(delimiter) and not longest  # Hadoop skips the lines that are longer

    @cached_property
    def lines(self) -> "RDD[tuple[int, str]]":
        """Each line after its byte offset, in the same partitions."""
        if not (self.splits and self.are_plain_and_local):
            return self.lines_by_hadoop()
        following = [*self.splits[1:], ("", 0)]
        spans = [
            (file, start, end if end > start else sys.maxsize)
            for (file, start), (_, end) in zip(self.splits, following, strict=True)
        ]
        empty: RDD[None] = self.context.parallelize([], len(spans))
        return empty.mapPartitionsWithIndex(lambda number, _: read_local_split(*spans[number]))

    def lines_by_hadoop(self) -> "RDD[tuple[int, str]]":
        return RDD(tools_of(self.context).inputs().withOffsets(self.java), self.context)


def ends_lines(separator: str | None) -> bool:
    return separator in (None, "", "\n", "\r", "\r\n")


def file_status(context: Any, path: str) -> tuple[int, float] | None:
    """A file's size and time of last change, or None if it is gone."""
    system, java = _file_system(context, path)
    if not system.exists(java):
        return None
    status = system.getFileStatus(java)
    return status.getLen(), status.getModificationTime() / 1000


def first_line_bytes(context: Any, file: str, most: int) -> bytes:
    hadoop, (system, path) = context._jvm.org.apache.hadoop, _file_system(context, file)
    codecs = hadoop.io.compress.CompressionCodecFactory(context._jsc.hadoopConfiguration())
    with closing(system.open(path)) as stream:
        line, codec = hadoop.io.Text(), codecs.getCodec(path)
        opened = codec.createInputStream(stream) if codec else stream
        with closing(hadoop.util.LineReader(opened)) as reader:
            reader.readLine(line, most, most)
    return bytes(line.copyBytes())


def _file_system(context: Any, path: str) -> tuple[Any, Any]:
    """Hadoop's file system for the path, and the path as it takes it."""
    java = context._jvm.org.apache.hadoop.fs.Path(f"file:{path}" if path[0] == "/" else path)
    return java.getFileSystem(context._jsc.hadoopConfiguration()), java


def text_in_blocks(context: Any, files: list[str], size: int, separator: str | None) -> TextFiles:
    """These files, split as a DataFrame that reads blocks of `size` bytes splits them."""
    hadoop = context._jvm.org.apache.hadoop
    settings = hadoop.mapred.JobConf(context._jsc.hadoopConfiguration())
    settings.set("mapreduce.input.fileinputformat.split.minsize", str(size))
    if separator:
        settings.set(_DELIMITER, separator)
    patterns = (re.sub(r"[,{}\[\]*\\]", "?", file) for file in files)
    paths = ",".join(f"file:{each}" if each[0] == "/" else each for each in patterns)
    hadoop.mapred.FileInputFormat.setInputPaths(settings, paths)
    names = ("mapred.TextInputFormat", "io.LongWritable", "io.Text")
    classes = [context._jvm.java.lang.Class.forName(f"org.apache.hadoop.{n}") for n in names]
    # Asked for more partitions than that size allows, Hadoop makes each of that size.
    total = sum((file_status(context, file) or (0,))[0] for file in files)
    return TextFiles(context, context._jsc.hadoopRDD(settings, *classes, total // size + 1).rdd())


def files_changed_since(context: Any, patterns: str, since: float) -> list[str]:
    """`patterns` is as Hadoop takes it: files, folders or globs, with commas between."""
    hadoop, settings = context._jvm.org.apache.hadoop, context._jsc.hadoopConfiguration()
    job = hadoop.mapred.JobConf(settings)
    hadoop.mapred.FileInputFormat.setInputPaths(job, patterns)
    changed = []
    for path in hadoop.mapred.FileInputFormat.getInputPaths(job):
        system = path.getFileSystem(settings)
        matches = system.globStatus(path)
        if not matches:
            changed.append(as_typed(path.toString()))
        for match in matches or ():
            changed += [
                as_typed(each.getPath().toString())
                for each in system.listStatus(match.getPath())
                if each.getModificationTime() / 1000 > since
            ]
    return changed
