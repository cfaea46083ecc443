"""Runs a scan that the panel can follow and stop."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from spa_jupyter.debugging.captured import Trail
from spa_jupyter.debugging.failing import Failing
from spa_jupyter.debugging.progress import following
from spa_jupyter.debugging.scans import scanning
from spa_jupyter.debugging.session import Running, Session
from spa_jupyter.executor.wire import Orders, Report
from spa_jupyter.model.errors import Refused
from spa_jupyter.spark import errors, rows
from spa_jupyter.spark.session import require_running
from spa_jupyter.spark.signals import held


@contextmanager
def inquiry(
    session: Session, trail: Trail, name: str, receive: Callable[[Report], None], **changes: Any
) -> Iterator[Orders]:
    """A scan that the panel can follow and stop. If its job fails, it raises `ScanFailed`."""
    require_running(trail.job.context)
    running = Running(name, trail.job)

    def look() -> None:
        running.stages = trail.job.status()[0]

    with trail.job.turn, held(), following(session, running, look):
        try:
            with scanning(trail, session.taints, receive, **changes) as orders:
                yield orders
        except Exception as error:
            if not errors.is_from_jvm(error):
                raise
            raise ScanFailed(session, trail, name, error) from None


class ScanFailed(Refused):
    def __init__(self, session: Session, trail: Trail, name: str, error: Exception) -> None:
        self.error, self.was_stopped = error, errors.is_cancellation(error)
        self.failure = Failing(session, Running(name, trail.job), trail).cause_of(error)
        if self.failure:
            reason = f"{self.failure.wire['error_type']}: {self.failure.message}"
        else:
            reason = session.decoder.masker.text(rows.describe(error).message)
        super().__init__(f"{name} did not finish. {reason.partition(chr(10))[0][:300]}")
