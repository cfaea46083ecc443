"""Finds where records came into the job."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from spa_jupyter.model.failures import InputRecord
from spa_jupyter.spark.backend import Job
from spa_jupyter.spark.classic.bridge import tools_of
from spa_jupyter.spark.classic.job_graph import in_jvm
from spa_jupyter.spark.classic.text_files import TextFiles

FILE, COLLECTION = "HadoopRDD", "ParallelCollectionRDD"


@dataclass(frozen=True)
class Source:
    java: Any
    partition: int
    is_file: bool
    through_python: bool
    """Whether other Python code came between, and may have dropped or added records."""


def may_have_source(job: Job, function: str) -> bool:
    graph = job.graph
    narrow = graph.upstream(graph.holding([function]), across_shuffles=False)
    vertices = [graph.vertices[number] for number in narrow]
    from_source = any(vertex.kind in (FILE, COLLECTION) for vertex in vertices)
    return function.startswith("rdd-") and from_source and not any(v.is_sql for v in vertices)


def source_of(job: Job, function: str, partition: int) -> Source | None:
    rdd = in_jvm(job).java.value(job.graph.holders[function][0])
    found = tools_of(job.context).inputs().sourceOf(rdd, partition)
    kind = found and found[0].getClass().getSimpleName()
    if kind not in (FILE, COLLECTION):
        return None
    return Source(found[0], found[1], kind == FILE, found[2])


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
    line = files.line_of(text, position)
    return InputRecord(record, files.path or file, position, file, line, offset)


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
