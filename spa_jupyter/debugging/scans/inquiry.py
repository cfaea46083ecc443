"""Runs a scan that the panel can follow and stop."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from spa_jupyter.debugging.actions.progress import following
from spa_jupyter.debugging.failures.captured import JobContext
from spa_jupyter.debugging.failures.task_failures import Failing
from spa_jupyter.debugging.scans.scanning import scanning
from spa_jupyter.debugging.session import Running, Session
from spa_jupyter.executor.wire import Report, TaskConfig
from spa_jupyter.model.errors import Refused
from spa_jupyter.spark import errors, rows
from spa_jupyter.spark.interrupts import held
from spa_jupyter.spark.session import require_running


@contextmanager
def inquiry(
    session: Session,
    job_context: JobContext,
    name: str,
    receive: Callable[[Report], None],
    **changes: Any,
) -> Iterator[TaskConfig]:
    """A scan that the panel can follow and stop. If its job fails, it raises `ScanFailed`."""
    require_running(job_context.job.context)
    running = Running(name, job_context.job)

    def look() -> None:
        running.stages = job_context.job.status()[0]

    with job_context.job.turn, held(), following(session, running, look):
        try:
            with scanning(job_context, session.incomplete_caches, receive, **changes) as config:
                yield config
        except Exception as error:
            if not errors.is_from_jvm(error):
                raise
            raise ScanFailed(session, job_context, name, error) from None


class ScanFailed(Refused):
    slug = "scan-failed"

    def __init__(
        self, session: Session, job_context: JobContext, name: str, error: Exception
    ) -> None:
        self.error, self.was_stopped = error, errors.is_cancellation(error)
        self.failure = Failing(session, Running(name, job_context.job), job_context).cause_of(error)
        if self.failure:
            reason = f"{self.failure.wire['error_type']}: {self.failure.message}"
        else:
            reason = session.decoder.masker.text(rows.describe(error).message)
        super().__init__(f"{name} did not finish. {reason.partition(chr(10))[0][:300]}")
