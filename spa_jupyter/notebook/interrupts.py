"""Keeps an interrupted action to one line, in place of pages of frames that are not the user's."""

import re
import sys

from spa_jupyter.debugging.session import Session
from spa_jupyter.model.runs import Status
from spa_jupyter.spark.errors import is_from_jvm
from spa_jupyter.spark.interrupts import quiet_logs

_SHOWN = ["\x1b[31mKeyboardInterrupt\x1b[0m: the Spark job was cancelled."]
_CANCELLED = re.compile(r"cancelled job tags? \W?spa-")


def as_interrupt(error: BaseException) -> BaseException:
    """An interrupt in place of Spark's error, if that only says that Stop cancelled the job."""
    if not (is_from_jvm(error) and _CANCELLED.search(str(error))):
        return error
    interrupt = KeyboardInterrupt()
    vars(interrupt)["_render_traceback_"] = lambda: _SHOWN
    return interrupt


class QuietInterrupts:
    def __init__(self, session: Session) -> None:
        self._session = session
        session.listeners.append(self._shorten)
        self._restore_logs = quiet_logs()

    def close(self) -> None:
        self._restore_logs()
        self._session.listeners.remove(self._shorten)

    def _shorten(self) -> None:
        # An action tells its listeners of its end while its error is still being handled.
        error = sys.exception()
        if isinstance(error, KeyboardInterrupt) and self._session.status is Status.RUNNING:
            vars(error)["_render_traceback_"] = lambda: _SHOWN
