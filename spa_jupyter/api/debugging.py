"""`spa.debug()`, and what else sets how a job runs: breakpoints, watching, ignoring, reloading."""

import sys
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from types import ModuleType, TracebackType
from typing import Any, TypeVar, cast

from spa_jupyter.api.run import Run, run_of
from spa_jupyter.debugging.debugger import DEBUGGER
from spa_jupyter.debugging.failures.hits import Point
from spa_jupyter.debugging.open_run import DisplayOptions, OpenRun
from spa_jupyter.debugging.session import Options
from spa_jupyter.model.errors import BadOption
from spa_jupyter.model.options import (
    checked_flag,
    checked_mode,
    checked_threshold,
    checked_timeout,
    checked_window,
)
from spa_jupyter.model.privacy import SETTINGS
from spa_jupyter.model.source import where
from spa_jupyter.patching import modules as sources
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.compat.probes import require, require_session
from spa_jupyter.spark.session import active_context
from spa_jupyter.stepping.breakpoints import Request, bad_breakpoint, names_in_condition

Dataset = TypeVar("Dataset")

_LARGEST_LIMIT = 10_000


@dataclass(frozen=True)
class Breakpoint:
    """It hits before its line runs, leaves a checkpoint, and the job goes on."""

    where: Callable[..., object] | str
    """A function, "function", "function:LINE" (its `def` is line 1) or "file.py:LINE"."""
    when: str | None = None
    """An expression over that frame's variables."""

    def __post_init__(self) -> None:
        if not (callable(self.where) or isinstance(self.where, str)):
            raise bad_breakpoint(
                'A breakpoint is at a function, "function", "function:LINE" or "file.py:LINE", '
                f"not {self.where!r}."
            )
        if not isinstance(self.when, (str, type(None))):
            raise bad_breakpoint('A breakpoint\'s condition is text, such as when="price < 0".')
        names_in_condition(self.when)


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
    SETTINGS.require_policy()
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
    timeout, keep_rows = checked_timeout(record_timeout), checked_flag("keep_rows", keep_rows)
    return Options(*checked, requests, name, namespace if requests else {}, timeout, keep_rows)


def watch(dataset: Dataset, when: object = None, limit: int = 100) -> Dataset:
    """The same records. In a debug block, the first `limit` that match are added to `run.hits`.

    `when` is a predicate for an RDD, and SQL text or a Column for a DataFrame.
    """
    if type(limit) is not int or not 1 <= limit <= _LARGEST_LIMIT:
        raise BadOption(
            f"The limit is a number of records from 1 to {_LARGEST_LIMIT:,}, not {limit!r}."
        )
    caller = sys._getframe(1)
    point = Point(_condition(when), where(caller.f_code.co_filename, caller.f_lineno), limit)
    return cast(Dataset, DEBUGGER.watch(dataset, when, point))


def ignore_exceptions(dataset: Dataset, threshold: float = 100, keep_rows: bool = False) -> Dataset:
    """The dataset without the records that fail anywhere upstream, whatever the run's mode.

    Each action raises `IgnoreLimitExceeded` if more than `threshold` percent of them fail. With
    `keep_rows`, a DataFrame keeps such a row, and has a null for the value that failed.
    """
    checked = checked_threshold(threshold), checked_flag("keep_rows", keep_rows)
    return cast(Dataset, DEBUGGER.ignore_exceptions(dataset, *checked))


def _condition(when: object) -> str:
    name = getattr(when, "__name__", None)
    if isinstance(name, str):
        return "" if name == "<lambda>" else name
    return "" if when is None else str(when).removeprefix("Column<'").removesuffix("'>")


def reload(*modules: ModuleType | str) -> list[str]:
    """Run these modules' current source here, and on each executor before its next task.

    With none named, it is those of your own that have changed on disk. Returns their names.
    """
    require(features.DEBUGGING, active_context())  # or executors would keep the old code
    reloaded = sources.reload(modules)
    DEBUGGER.send_modules(reloaded)
    return list(reloaded)
