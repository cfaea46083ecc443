"""Holds each micro-batch to the limit on ignored records, before its sink commits it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from spa_jupyter.model.errors import Refused
from spa_jupyter.model.options import NO_LIMIT
from spa_jupyter.spark.errors import SPARK_ERRORS
from spa_jupyter.spark.hooks import routed
from spa_jupyter.spark.streams import Sink, Streaming


def require_enforceable(streaming: Streaming, thresholds: list[float]) -> None:
    if not streaming.supports_batch_gate:
        reason = "Spark Connect does not tell its client what a batch dropped"
        remedy = "Run it in debug mode, and filter such records out."
    elif Sink.of(streaming.format) is Sink.SENDS and min(thresholds) < NO_LIMIT:
        reason = f"the {streaming.format} sink may send a batch's rows before they are counted"
        remedy = "Write them from foreachBatch, or ignore with no limit."
    else:
        return
    raise cannot_ignore(reason, remedy)


def cannot_ignore(reason: str, remedy: str) -> Refused:
    return Refused(
        f"Spa did not start this query. It cannot ignore its records, as {reason}. {remedy}",
        slug="stream-not-supported",
    )


class BatchLimits:
    def __init__(self, begin: Callable[[int], None], check: Callable[[int], None]) -> None:
        """Each is given a batch's id. Whatever they raise keeps the batch from being committed."""
        self._begin, self._check = begin, check
        self.error: Exception | None = None

    @contextmanager
    def enforced(self, streaming: Streaming) -> Iterator[None]:
        ended = threading.Event()

        def answer() -> None:
            with routed(None), suppress(*SPARK_ERRORS):  # Spark may stop first
                while not ended.is_set():
                    gate.serve(self._allows)

        with streaming.batch_gate() as gate:
            threading.Thread(target=answer, name="spa-batch-limit", daemon=True).start()
            try:
                yield
            finally:
                ended.set()

    def _allows(self, batch: int, has_ended: bool) -> bool:
        try:
            (self._check if has_ended else self._begin)(batch)
        except Exception as error:  # not contained: a batch that lacks rows must not pass uncounted
            self.error = error
        return self.error is None
