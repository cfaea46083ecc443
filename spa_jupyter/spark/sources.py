"""Finds where a record of a partition came into the job."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from pyspark import RDD

from spa_jupyter.model.failures import InputRecord
from spa_jupyter.spark.bridge import tools_of
from spa_jupyter.spark.job import Job

_FILE, _COLLECTION = "HadoopRDD", "ParallelCollectionRDD"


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
    read_path = source.java.getConf().get("mapreduce.input.fileinputformat.inputdir")
    if not isinstance(text, str):
        return None
    inputs = tools_of(job.context).inputs()
    splits = json.loads(inputs.splits(source.java))
    file, start = splits[source.partition]
    before = [n for n, (path, first) in enumerate(splits) if path == file and first < start]
    pairs: RDD[Any] = RDD(inputs.withOffsets(source.java), job.context)
    *earlier, (_, found) = job.context.runJob(
        pairs, _reader(text, index), [*before, source.partition]
    )
    if len(found) != 1:
        return None
    ((number, offset),) = found
    position = sum(count for count, _ in earlier) + number
    path = _as_typed(file)
    return InputRecord(record, _as_typed(read_path or file), position, path, position + 1, offset)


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


def _as_typed(path: str) -> str:
    return path.removeprefix("file:")
