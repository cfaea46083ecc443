"""`streams.Streaming` on classic Spark. See `Streams.java`."""

import copy
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from operator import methodcaller
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame

from spa_jupyter.model.errors import Refused
from spa_jupyter.model.quantities import counted
from spa_jupyter.model.streams import Batch, BatchProgress
from spa_jupyter.spark.call_sites import share_step
from spa_jupyter.spark.calls import Submission
from spa_jupyter.spark.classic.bridge import new_instance
from spa_jupyter.spark.classic.job_graph import JobGraph
from spa_jupyter.spark.classic.plan.edits import applied
from spa_jupyter.spark.plan.edits import ExpressionEdit
from spa_jupyter.spark.streams import BatchGate, FailedBatch, Streaming, continuous_refused

_MILLIS_TO_WAIT = 500
_BATCH_ID = "streaming.sql.batchId"
_CONFLICTS = {
    "sources": "its checkpoint would then get its sources in another order, or another number",
    "state": "its checkpoint would then hold other columns than it does in plain Spark",
    "watermark": "other rows would then move its watermark, and good ones could be lost as late",
}


class _Gate:
    def __init__(self, java: Any) -> None:
        self._java = java

    def serve(self, allows: Callable[[int, bool], bool]) -> None:
        if question := self._java.next(_MILLIS_TO_WAIT):
            moment, batch = question.split()
            self._java.answer(allows(int(batch), moment == "end"))


class ClassicStreaming(Streaming):
    supports_batch_gate = True

    def __init__(self, job: JobGraph) -> None:
        self._job, self._java = job, new_instance(job.context, "Streams")
        self.format = ""
        self._writer: Any = None
        self._start = methodcaller("start")
        self._query: Any = None
        self._latest = -1

    @property
    def manager(self) -> Any:
        return self._writer._df.sparkSession.streams

    def check(self, writer: Any) -> None:
        self._writer = writer
        if self._java.trigger(writer._jwrite) in ("ContinuousTrigger", "RealTimeTrigger"):
            raise continuous_refused()

    def check_restart(self) -> None:
        """Spark has said where its checkpoint location is."""

    def add_sink(self, submission: Submission) -> None:
        self._writer = self._copy_of_writer()
        self._start = methodcaller(submission.method, *submission.arguments)
        self.format = self._java.format(submission.target)
        if (sink := self._java.addForeach(self._job.java, submission.target)) >= 0:
            self._job.roots.append(sink)

    def checkpoint_conflict(self, written: Any, rewritten: Any) -> str | None:
        layout = new_instance(self._job.context, "CheckpointLayout")
        return _CONFLICTS.get(layout.difference(written, rewritten))

    def moves_totals(self, written: Any, edits: Sequence[Sequence[ExpressionEdit]]) -> bool:
        edited = written._jdf
        for together in edits:
            edited = applied(together, edited) or edited
        layout = new_instance(self._job.context, "CheckpointLayout")
        return bool(layout.movesTotals(written._jdf, edited))

    def as_started(self) -> tuple[Any, Callable[[Any], Any]]:
        return self._copy_of_writer(), self._start

    def _copy_of_writer(self) -> Any:
        writer = copy.copy(self._writer)
        writer._jwrite = self._java.copy(writer._jwrite)
        return writer

    def restarted(self, submission: Submission, earlier: Streaming) -> Submission:
        assert isinstance(earlier, ClassicStreaming)
        writer, old = submission.target, earlier._query._jsq
        if self.format.lower() == "memory":
            return replace(submission, send=lambda *_: self._java.restartIntoMemory(writer, old))
        self._java.restartAt(writer, old)
        return submission

    @contextmanager
    def batch_gate(self) -> Iterator[BatchGate]:
        java = new_instance(self._job.context, "BatchGate")
        java.open(self._job.context._jsc.sc(), self._job.tag)
        try:
            yield _Gate(java)
        finally:
            java.close()

    @contextmanager
    def computed(self, rows: Any) -> Iterator[Any]:
        held = rows.localCheckpoint()
        try:
            yield held
        finally:
            self._java.free(held._jdf)

    def started(self, query: Any) -> None:
        self._query = query

    def progress(self) -> list[BatchProgress]:
        ended = json.loads(self._java.progress(self._query._jsq, self._latest))
        if ended:
            self._latest = ended[-1][0]
            self._job.java.forgetFinishedJobs()
        return [BatchProgress(id, rows, millis / 1000) for id, rows, millis in ended]

    def failed_batch(self, inner: Any = None) -> FailedBatch:
        query = self._query._jsq
        if (id := self._java.uncommittedBatch(query)) < 0:
            return FailedBatch(None)
        batch = Batch(self._query.id, id, _reads(*json.loads(self._java.reads(query))))
        if (java := self._java.batch(query, self._writer._jwrite)) is None:
            return FailedBatch(batch)
        batch = replace(batch, lacks_state=self._java.lacksState())
        inner = inner if self._java.reachesSink() else None
        written = self._writer._df if inner is None else inner
        java = java if inner is None else self._java.spliced(inner._jdf, java)
        self._job.roots[:] = self._job.roots[:1] if self.format.lower() == "foreach" else []
        self._job.add_root(java)
        dataframe = DataFrame(java, written.sparkSession)
        share_step(dataframe, written, self._writer._df)
        return FailedBatch(batch, dataframe)

    @contextmanager
    def through_foreach(self, batch: int) -> Iterator[None]:
        if not self._java.reachesSink():
            raise Refused(
                "Spa cannot make this batch's rows again without changing the stream's state.",
                slug="stream-not-supported",
            )
        job, roots, rows = self._job, list(self._job.roots), self._job.root
        before = job.context.getLocalProperty(_BATCH_ID)
        job.add_root(self._java.throughForeach(rows, self._writer._jwrite))
        job.context.setLocalProperty(_BATCH_ID, str(batch))  # PySpark gives it to `open`
        try:
            yield
        finally:
            job.context.setLocalProperty(_BATCH_ID, before)
            job.add_root(rows)
            job.roots[:] = roots


def _reads(files: list[str], offsets: list[tuple[str | None, str]]) -> str:
    names = sorted(unquote(file).rpartition("/")[2] for file in files)
    parts = [f"{names[0]} and {counted(len(names) - 1, 'more file')}"] if names[1:] else names
    for start, end in offsets:
        parts.append(f"offsets from {start} to {end}" if start else f"offsets up to {end}")
    return "; ".join(parts)
