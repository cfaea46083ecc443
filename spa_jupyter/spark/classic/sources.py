"""Finds where records came into the job."""

from dataclasses import dataclass
from typing import Any

from spa_jupyter.spark.backend import Job
from spa_jupyter.spark.classic.bridge import tools_of
from spa_jupyter.spark.classic.job_graph import in_jvm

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
