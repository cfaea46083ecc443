"""`streams.Streaming` on Spark Connect, whose client cannot read a micro-batch again."""

import copy
from collections.abc import Callable
from operator import methodcaller
from typing import Any

from spa_jupyter.model.errors import Refused
from spa_jupyter.model.streams import BatchProgress
from spa_jupyter.spark.calls import Submission
from spa_jupyter.spark.streams import FailedBatch, Streaming, continuous_refused


class ConnectStreaming(Streaming):
    supports_batch_gate = False

    def __init__(self, session: Any) -> None:
        self._session, self.format = session, ""
        self._writer: Any = None
        self._has_location = False
        self._recent: Callable[[], list[Any]] = list
        self._latest = -1

    @property
    def manager(self) -> Any:
        return self._session.streams

    def check(self, writer: Any) -> None:
        self._writer = writer
        trigger = writer._write_proto.WhichOneof("trigger") or ""
        if trigger.startswith(("continuous", "real_time")):
            raise continuous_refused()

    def check_restart(self) -> None:
        if not self._has_location:
            raise Refused(
                "This query has no checkpointLocation, and Spark Connect does not say which one "
                "it used. Give it one, and start it again.",
                slug="stream-not-supported",
            )

    def add_sink(self, submission: Submission) -> None:
        self._writer = self._copy_of_writer()
        start = submission.arguments[0].plan.command.write_stream_operation_start
        self._has_location = "checkpointlocation" in map(str.lower, start.options)
        self.format = start.format or "parquet"
        for field, format in (("foreach_writer", "foreach"), ("foreach_batch", "foreachBatch")):
            self.format = format if start.HasField(field) else self.format

    def as_started(self) -> tuple[Any, Callable[[Any], Any]]:
        return self._copy_of_writer(), methodcaller("start")  # its path or table is a setting

    def _copy_of_writer(self) -> Any:
        writer = copy.copy(self._writer)
        writer._write_stream = copy.copy(writer._write_stream)
        writer._write_stream.write_op = writer._write_proto = copy.deepcopy(writer._write_proto)
        return writer

    def restarted(self, submission: Submission, earlier: Streaming) -> Submission:
        return submission

    def started(self, query: Any) -> None:
        self._recent = lambda: list(query.recentProgress)

    def progress(self) -> list[BatchProgress]:
        ended = [
            BatchProgress(each["batchId"], _rows_of(each), each["batchDuration"] / 1000)
            for each in self._recent()
            if each["batchId"] > self._latest and "addBatch" in each["durationMs"]
        ]
        self._latest = ended[-1].id if ended else self._latest
        return ended

    def failed_batch(self, inner: Any = None) -> FailedBatch:
        return FailedBatch(None)


def _rows_of(progress: Any) -> int:
    """The server leaves the total out."""
    return sum(source["numInputRows"] for source in progress["sources"])
