"""Finds the input files that have changed since an action failed, and has Spark list them again.

Spark notes each file's length when it first lists it, and reads no further than that.
"""

from functools import cached_property
from typing import Any

from spa_jupyter.model.errors import Refused
from spa_jupyter.spark.classic.bridge import new_instance
from spa_jupyter.spark.classic.job_graph import JobGraph

_SOURCES = (
    "HadoopRDD",
    "NewHadoopRDD",
    "WholeTextFileRDD",
    "BinaryFileRDD",
    "FileScanRDD",
    "LogicalRelation",
    "DataSourceV2Relation",
)


class ClassicInputFiles:
    """Make it when the action fails."""

    def __init__(self, job: JobGraph) -> None:
        self._job, graph = job, job.graph
        read = sorted({*job.roots, *graph.upstream(job.roots)})
        self._sources = {n: job.java.value(n) for n in read if graph.vertices[n].kind in _SOURCES}
        for source in self._sources.values():
            self._java.note(source, not job.java.cachedPlans().isEmpty())

    @cached_property
    def _java(self) -> Any:
        return new_instance(self._job.context, "InputFiles")

    def changed(self) -> dict[int, str]:
        files = {number: self._java.changedFile(each) for number, each in self._sources.items()}
        changed = {number: file for number, file in files.items() if file}
        for number, file in changed.items():
            if not self._java.canListAgain(self._sources[number]):
                raise Refused(
                    f"{file} has changed or gone, and the dataset is tied to the files that it was "
                    "defined with. Run the cell that reads them again, and then the failed one.",
                    slug="input-changed",
                )
        return changed

    def list_again(self, changed: dict[int, str]) -> None:
        job = self._job
        for number, source in self._sources.items():
            if number in changed:
                stage = job.graph.downstream([number], across_shuffles=False)
                readers = [
                    job.java.value(n) for n in stage if job.graph.vertices[n].rdd is not None
                ]
                self._java.listAgain(source, readers, job.java.session())
            else:
                self._java.refreshIfOfCatalog(source)
