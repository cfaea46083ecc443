"""What is behind the leaves of a pipeline: the files that they read, and a plan's RDDs."""

import uuid
from itertools import takewhile
from typing import Any

from pyspark import RDD

from spa_jupyter.executor.pipeline import take_apart
from spa_jupyter.spark.definitions import rdd_behind
from spa_jupyter.spark.job import Job
from spa_jupyter.spark.sources import as_typed, narrow_chain
from spa_jupyter.spark.stages import code_of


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


def converted_from(context: Any, java: Any) -> "tuple[RDD[Any], RDD[Any]] | None":
    """For the JVM RDD of `createDataFrame(rdd)`: that RDD, and the same as SQL's rows."""
    # Any conversion further back is that of another DataFrame, from which this one was computed.
    own = takewhile(lambda link: link[0] == "MapPartitionsRDD", narrow_chain(java))
    return rdd_behind(context, [each.id() for _, each in own])


def holds_collection(context: Any, java: Any) -> bool:
    """Whether a DataFrame's JVM RDD has the rows of a collection, and nothing computed of them."""
    kinds = [kind for kind, _ in narrow_chain(java) if kind != "MapPartitionsRDD"]
    if kinds != ["PythonRDD", "ParallelCollectionRDD"]:
        return kinds == ["ParallelCollectionRDD"]
    job = Job(context, f"spa-lineage-{uuid.uuid4().hex}")
    job.leave()
    job.java.add(java)
    # One step only pickles the rows anew.
    stages = (code_of(context, job.java.function(name)) for name in job.graph.holders)
    return all(len(take_apart(stage)) == 1 for stage in stages)
