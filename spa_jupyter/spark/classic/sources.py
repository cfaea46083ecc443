"""Finds where records come into a job: its files, its collections, and the RDDs behind a plan."""

from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from pyspark.serializers import UTF8Deserializer

from spa_jupyter.executor.rdd.pipeline import take_apart
from spa_jupyter.spark.backend import Job
from spa_jupyter.spark.classic.bridge import class_of, tools_of
from spa_jupyter.spark.classic.job_graph import JobGraph, in_jvm
from spa_jupyter.spark.classic.rdds.definitions import rdd_behind
from spa_jupyter.spark.classic.rdds.stages import code_of
from spa_jupyter.spark.classic.text_files import TextFiles
from spa_jupyter.spark.classic_names import RDD

FILE, COLLECTION = "HadoopRDD", "ParallelCollectionRDD"


@dataclass(frozen=True)
class Source:
    java: Any
    partition: int
    is_file: bool
    through_python: bool
    """Whether other Python code came between, and may have dropped or added records."""

    def files_of(self, job: Job) -> TextFiles:
        return TextFiles(job.context, self.java)


def may_have_source(job: Job, function: str) -> bool:
    graph = job.graph
    narrow = graph.upstream(graph.holding([function]), across_shuffles=False)
    vertices = [graph.vertices[number] for number in narrow]
    from_source = any(vertex.kind in (FILE, COLLECTION) for vertex in vertices)
    return function.startswith("rdd-") and from_source and not any(v.is_sql for v in vertices)


def source_of(job: Job, function: str, partition: int) -> Source | None:
    rdd = in_jvm(job).java.value(job.graph.holders[function][0])
    found = tools_of(job.context).inputs().sourceOf(rdd, partition)
    kind = found and class_of(found[0])
    if kind not in (FILE, COLLECTION):
        return None
    return Source(found[0], found[1], kind == FILE, found[2])


def converted_from(context: Any, java: Any) -> "tuple[RDD[Any], RDD[Any]] | None":
    """For the JVM RDD of `createDataFrame(rdd)`: that RDD, and the same as SQL's rows."""
    # Any conversion further back is that of another DataFrame, from which this one was computed.
    own = takewhile(lambda link: link[0] == "MapPartitionsRDD", _narrow_chain(java))
    return rdd_behind(context, [each.id() for _, each in own])


def holds_collection(context: Any, java: Any) -> bool:
    """Whether a DataFrame's JVM RDD has the rows of a collection, and nothing computed of them."""
    kinds = [kind for kind, _ in _narrow_chain(java) if kind != "MapPartitionsRDD"]
    if kinds != ["PythonRDD", "ParallelCollectionRDD"]:
        return kinds == ["ParallelCollectionRDD"]
    job = JobGraph.of(context, java)
    # One step only pickles the rows anew.
    stages = (code_of(context, job.java.function(name)) for name in job.graph.holders)
    return all(len(take_apart(stage)) == 1 for stage in stages)


def text_behind(rdd: "RDD[Any]") -> TextFiles | None:
    """The files, if this is what `textFile` returned."""
    if not isinstance(rdd._jrdd_deserializer, UTF8Deserializer) or hasattr(rdd, "prev"):
        return None
    chain = _narrow_chain(rdd._jrdd.rdd())
    if [kind for kind, _ in chain] != ["MapPartitionsRDD", FILE]:
        return None
    return TextFiles(rdd.context, chain[-1][1], rdd._jrdd_deserializer.use_unicode)


def is_collection(rdd: "RDD[Any]") -> bool:
    """Whether this is what `parallelize` returned for a list."""
    return not hasattr(rdd, "prev") and class_of(rdd._jrdd.rdd()) == COLLECTION


def _narrow_chain(java: Any) -> list[tuple[str, Any]]:
    """The kind of a JVM RDD and of those behind it, for as long as each has just one parent."""
    chain = [(class_of(java), java)]
    while (dependencies := java.dependencies()).size() == 1:
        if class_of(dependencies.head()) != "OneToOneDependency":
            break
        java = dependencies.head().rdd()
        chain.append((class_of(java), java))
    return chain
