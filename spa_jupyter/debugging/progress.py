"""Follows a job while it runs, for a panel to show."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from spa_jupyter.debugging.failures.capturing import RunningJob
from spa_jupyter.debugging.session import Session
from spa_jupyter.model.faults import contained
from spa_jupyter.spark.errors import is_lost_connection, unlogged
from spa_jupyter.spark.session import is_stopping

_SECONDS_BETWEEN_LOOKS = 0.25


@contextmanager
def following(session: Session, running: RunningJob, look: Callable[[], object]) -> Iterator[None]:
    """`look` reads the job's status into `running`. With no panel, nobody needs that meanwhile."""
    done, job = threading.Event(), running.job_context.job

    def follow() -> None:
        with contained("follow the job"):
            while not done.wait(_SECONDS_BETWEEN_LOOKS):
                try:
                    look()
                except Exception as error:
                    # An interrupt can cost the connection.
                    if not (is_lost_connection(error) or is_stopping(job.context)):
                        raise
                if not done.is_set():
                    session.changed()

    with ExitStack() as stack:
        stack.enter_context(session.actions.under_way(running))
        if session.listeners:
            with contained("keep Spark's log out of the cell"):
                stack.enter_context(unlogged())
                stack.enter_context(job.hushed())
            stack.callback(done.set)
            threading.Thread(target=follow, name="spa-progress", daemon=True).start()
        yield
