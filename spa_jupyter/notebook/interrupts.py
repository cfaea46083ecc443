"""Keeps an interrupted action to one line, in place of pages of frames that are not the user's."""

import logging
import re
import sys

from spa_jupyter.debugging.session import Session
from spa_jupyter.model.runs import Status
from spa_jupyter.spark.errors import is_from_jvm

_SHOWN = ["\x1b[31mKeyboardInterrupt\x1b[0m: the Spark job was cancelled."]
_PY4J_LOGGERS = [logging.getLogger(name) for name in ("", "py4j.java_gateway", "py4j.clientserver")]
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
        self._interrupted = False
        for logger in _PY4J_LOGGERS:
            logger.addFilter(self._is_news)

    def close(self) -> None:
        for logger in _PY4J_LOGGERS:
            logger.removeFilter(self._is_news)
        self._session.listeners.remove(self._shorten)

    def _shorten(self) -> None:
        # An action tells its listeners of its end while its error is still being handled.
        error = sys.exception()
        if isinstance(error, KeyboardInterrupt) and self._session.status is Status.RUNNING:
            vars(error)["_render_traceback_"] = lambda: _SHOWN

    def _is_news(self, record: logging.LogRecord) -> bool:
        """py4j logs an interrupt, and then each connection that it loses by it, with tracebacks."""
        self._interrupted |= record.msg == "KeyboardInterrupt while sending command."
        from_py4j = "py4j" in record.pathname
        return not (from_py4j and (self._interrupted or record.threadName == "spa-progress"))
