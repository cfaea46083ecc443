"""`with spa.debug()`."""

import sys
from collections import ChainMap
from collections.abc import Iterable, Mapping
from types import TracebackType
from typing import Any

from spa_jupyter.api.breakpoint import Breakpoint
from spa_jupyter.api.run import Run, run_of
from spa_jupyter.debugging.debugger import DEBUGGER
from spa_jupyter.debugging.open_run import DisplayOptions, OpenRun
from spa_jupyter.debugging.session import Options
from spa_jupyter.model.errors import BadOption
from spa_jupyter.model.options import (
    checked_keep_rows,
    checked_mode,
    checked_threshold,
    checked_timeout,
    checked_window,
)
from spa_jupyter.spark.compat.probes import require_session
from spa_jupyter.stepping.breakpoints import Request


class _Block:
    def __init__(self, options: Options, file: str) -> None:
        self._options, self._file = options, file
        self._open: list[OpenRun] = []

    def __enter__(self) -> Run:
        session = DEBUGGER.new_session(self._options)
        session.hits.check(self._file)
        self._open.append(OpenRun(session, DisplayOptions(), self._file))
        return run_of(session)

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._open.pop().close(error)


def debug(
    spark: object = None,
    mode: str = "debug",
    threshold: float = 100,
    window: int = 20,
    breakpoints: Iterable[Breakpoint] = (),
    record_timeout: float | None = None,
    name: str | None = None,
    keep_rows: bool = False,
) -> _Block:
    """Arm the Spark actions of a `with` block, which gives a `Run`.

    `mode` is "debug", "ignore" or "ignore-and-debug". When ignoring, an action raises
    `IgnoreLimitExceeded` if more than `threshold` percent of its records fail. A checkpoint holds
    `window` neighbours of its record. A call that takes over `record_timeout` seconds fails.
    A DataFrame's row that is ignored or skipped is dropped; `keep_rows` gives it a null instead.
    """
    caller = sys._getframe(1)
    namespace = ChainMap(caller.f_locals, caller.f_globals)
    options = checked_options(
        mode, threshold, window, breakpoints, name, namespace, record_timeout, keep_rows
    )
    require_session(spark)
    return _Block(options, caller.f_code.co_filename)


def last_run() -> Run | None:
    """The latest run, or None if there has been none."""
    return run_of(DEBUGGER.last) if DEBUGGER.last else None


def checked_options(
    mode: object,
    threshold: object,
    window: object,
    breakpoints: Any,
    name: object,
    namespace: Mapping[str, object],
    record_timeout: object = None,
    keep_rows: object = False,
) -> Options:
    if not isinstance(name, (str, type(None))):
        raise BadOption(f"A run's name is text, not {name!r}.")
    if isinstance(breakpoints, str) or not isinstance(breakpoints, Iterable):
        breakpoints = [breakpoints]
    points = [each if isinstance(each, Breakpoint) else Breakpoint(each) for each in breakpoints]
    requests = tuple(Request(f"break {n}", each.where, each.when) for n, each in enumerate(points))
    checked = checked_mode(mode), checked_threshold(threshold), checked_window(window)
    timeout = checked_timeout(record_timeout)
    return Options(
        *checked,
        requests,
        name,
        namespace if requests else {},
        timeout,
        checked_keep_rows(keep_rows),
    )
