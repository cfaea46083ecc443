"""Follows a job while it runs, for a panel to show."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from spa_jupyter.debugging.session import Running, Session
from spa_jupyter.model.faults import contained
from spa_jupyter.spark.classic.bridge import hushed
from spa_jupyter.spark.errors import is_lost_connection, unlogged
from spa_jupyter.spark.session import is_connect, is_stopping

_SECONDS_BETWEEN_LOOKS = 0.25


@contextmanager
def following(session: Session, running: Running, look: Callable[[], object]) -> Iterator[None]:
    """`look` reads the job's status into `running`. With no panel, nobody needs that meanwhile."""
    done = threading.Event()

    def follow() -> None:
        with contained("follow the job"):
            while not done.wait(_SECONDS_BETWEEN_LOOKS):
                try:
                    look()
                except Exception as error:
                    # An interrupt can cost the connection.
                    if not (is_lost_connection(error) or is_stopping(running.job.context)):
                        raise
                if not done.is_set():
                    session.changed()

    with ExitStack() as stack:
        session.running.append(running)
        stack.callback(session.running.remove, running)
        if session.listeners:
            with contained("keep Spark's log out of the cell"):
                stack.enter_context(unlogged())
                if not is_connect(running.job.context):
                    stack.enter_context(hushed(running.job.context))
            stack.callback(done.set)
            threading.Thread(target=follow, name="spa-progress", daemon=True).start()
        yield
