"""Reads text files, and asks after them, through Hadoop."""

import codecs
import json
import re
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pyspark import RDD

from spa_jupyter.spark.bridge import tools_of

_BYTES_AT_ONCE = 1 << 22
_BYTES_SNIFFED = 1 << 16
_LINE_SETTINGS = (
    "textinputformat.record.delimiter",
    "mapreduce.input.linerecordreader.line.maxlength",
)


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


def utf16_lines(context: Any, file: str, offsets: Iterable[int]) -> dict[int, int]:
    """The line at each offset, or none unless the file begins as UTF-16 does.

    Hadoop splits such a file at bytes, so it takes each CRLF for the ends of two lines.
    """
    system, path = _file_system(context, file)
    read = context._jvm.org.apache.commons.io.IOUtils.toByteArray
    size, lines = system.getFileStatus(path).getLen(), {}
    with closing(system.open(path)) as stream:
        start = bytes(read(stream, min(size, _BYTES_SNIFFED)))
        if (encoding := _utf16_order(start)) is None:
            return {}
        text = start.decode(encoding, "replace")
        ending = "\r" if "\r" in text and "\n" not in text else "\n"
        stream.seek(0)
        decode = codecs.getincrementaldecoder(encoding)("replace").decode
        line, at = 1, 0
        for offset in sorted(offsets):
            while (wanted := min(min(offset + offset % 2, size) - at, _BYTES_AT_ONCE)) > 0:
                line += decode(read(stream, wanted)).count(ending)
                at += wanted
            lines[offset] = line
    return lines


def _utf16_order(start: bytes) -> str | None:
    """By its byte-order mark or, where it has none, by its CRLFs."""
    marks = {"utf-16-le": codecs.BOM_UTF16_LE, "utf-16-be": codecs.BOM_UTF16_BE}
    if marked := [name for name, mark in marks.items() if start.startswith(mark)]:
        return marked[0]
    # Read in the wrong order, a CRLF is no longer one.
    return next((name for name in marks if "\r\n" in start.decode(name, "replace")), None)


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
