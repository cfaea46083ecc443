"""The RDDs and plans of a job in the driver's JVM, and the Python functions in them."""

import uuid
import zlib
from functools import cached_property
from typing import Any

from spa_jupyter.spark.classic.bridge import bridge_of, tools_of
from spa_jupyter.spark.graph import Graph


class JobGraph:
    """The part of `ClassicJob` that the other modules here read."""

    def __init__(self, context: Any, tag: str) -> None:
        self.context, self.tag = context, tag
        self.java = bridge_of(context).java.job(tag)
        self.roots: list[int] = []
        self.sql: tuple[Any, str] | None = None
        """The session and text of a SQL command whose query has not been looked for."""
        self._graph: Graph | None = None

    @staticmethod
    def of(context: Any, java: Any) -> "JobGraph":
        """Of an RDD or a Dataset in the JVM, to be looked at and never run."""
        job = JobGraph(context, f"spa-{uuid.uuid4().hex}")
        job.java.leave()
        job.java.add(java)
        return job

    @property
    def is_live(self) -> bool:
        return self.context._jsc is not None

    @property
    def graph(self) -> Graph:
        if self._graph is None:
            self._graph = Graph(zlib.decompress(self.java.describe()).decode())
        return self._graph

    @property
    def may_hit(self) -> bool:
        """Whether a function has a watchpoint, or may call `breakpoint()`."""
        return bool(self.java.mayHit())

    @property
    def root(self) -> Any:
        """The JVM's RDD or Dataset that was submitted last, or None."""
        return self.java.latestRoot()

    @property
    def reads_dataframe(self) -> bool:
        return bool(self.roots) and self.graph.vertices[self.roots[-1]].rdd is None

    @cached_property
    def plans(self) -> Any:
        return tools_of(self.context).plans()

    def add_root(self, dataset: Any) -> None:
        self._graph = None
        self.roots.append(self.java.add(dataset))


def in_jvm(job: object) -> JobGraph:
    """For code that has met what only classic Spark has, such as an RDD in the job's graph."""
    assert isinstance(job, JobGraph)
    return job
