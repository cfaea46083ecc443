"""What the guards of all kinds of DataFrame function share."""

import inspect
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

from pyspark import BarrierTaskContext, TaskContext, cloudpickle

from ..capture.blame import Blame, Culprits, is_records_fault
from ..capture.exception_chains import linked_errors, origin
from ..isolation.reruns import accumulators_now
from ..overrides import Revisions
from ..rdd.pipeline import free_variable, function_name, made_by_library
from ..task import Task
from ..wire import WireSite, site_of
from .conversions import Conversion
from .eval_types import EVAL_TYPES, Reading, Style

if TYPE_CHECKING:
    from ..isolation.rewinding import Rewind

Attempt = Callable[[Any], BaseException | None]
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
_LARGEST_STATE_UNASKED = 5000
"""In objects. Unless rows are to be dropped, a function's state is only noted if that is cheap."""


def is_users(function: object) -> bool:
    """pandas-on-Spark's own functions count, as they are how it calls the user's."""
    code = getattr(function, "__code__", None)
    wrapped = getattr(function, "__wrapped__", None)
    file = code.co_filename.replace("\\", "/") if code else ""
    if "/pyspark/pandas/" in file:
        return True
    if code and code.co_name == "foreach_func" and made_by_library(function):  # on Spark Connect
        wrapped = free_variable(function, "f")
    return is_users(wrapped) if wrapped else not made_by_library(function)


def argument_names(function: Any, arity: int, keywords: tuple[str, ...]) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    named = [parameter.name for parameter in parameters if parameter.kind in _POSITIONAL]
    rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
    return [
        named[column] if column < len(named) else f"{rest}[{column - len(named)}]"
        for column in range(arity - len(keywords))
    ] + list(keywords)


def by_position(function: Callable[..., Any], keywords: tuple[str, ...]) -> Callable[..., object]:
    """The function, taking its keyword arguments after the others."""
    if not keywords:
        return function
    split = -len(keywords)
    return lambda *row: function(*row[:split], **dict(zip(keywords, row[split:], strict=True)))


def attempted(call: Callable[..., object], *arguments: Any) -> BaseException | None:
    being_handled = sys.exception()
    try:
        call(*arguments)
    except BaseException as error:
        for link in linked_errors(error):
            if link.__context__ is being_handled:  # it is why Spa made this call, and no cause
                link.__context__ = None
        if not is_records_fault(error):
            raise
        return error
    return None


class UdfGuard:
    def __init__(self, task: Task, id: str, function: Any, return_type: Any) -> None:
        config = task.config
        self._task, self._id, self._function = task, id, function
        self._kind = EVAL_TYPES[task.worker.eval_type]
        self._reading = Reading()
        self._keywords = self._reading.keywords
        self._conversion = Conversion(self._kind, return_type, self._reading)
        self._overrides = config.overrides_at({id})
        self._from_user = is_users(function)
        self._drops = id in config.dropping and (self._from_user or config.drop_in_libraries)
        if self._kind.gives_null and not task.may_give_null(id):
            self._drops = False
            self._overrides = [each for each in self._overrides if each.replacement is not None]
        self._revisions = Revisions(self._overrides)
        self._call = by_position(function, self._keywords)
        self._result: list[Any] = []
        """The function's latest, while Spark may yet refuse it."""
        self._half = config.window // 2
        self._read = 0
        self.left_out: set[int] = set()
        """The rows, or for groups the calls, that were dropped or skipped, counted from 0.

        A position is in here before the null that stands for its result is returned or yielded.
        """
        self._sites: dict[bytes, WireSite] = {}
        # The other tasks of a barrier stage would wait for calls that only this one makes.
        is_barrier = isinstance(TaskContext.get(), BarrierTaskContext)
        self._seconds_left = 0.0 if is_barrier else config.isolation
        self._until = 0.0
        self._attempts = 0
        self._stateful = [function]
        self._rewind: Rewind | None = None
        if not task.functions:
            task.last_row = self._checksum
        task.functions.append(id)
        task.left_out.append(self.left_out)
        task.has_user_code = task.has_user_code or self._from_user
        task.counters.append(lambda: self._read)
        task.progress.append(lambda: self._attempts)
        task.late_blames.append(self._refused)

    def _last_record(self) -> object:
        raise NotImplementedError

    def _refused(self, error: BaseException) -> Blame | None:
        """The blame, if Spark raised `error` over this function's latest result."""
        raise NotImplementedError

    def _argument_names(self, arity: int) -> list[str]:
        if not self._kind.streams or arity == 1:
            return argument_names(self._function, arity, self._keywords)
        (name,) = argument_names(self._function, 1, ())
        return [f"{name}[{column}]" for column in range(arity)]

    def _followed(
        self, outputs: Iterator[object], blame: Callable[[BaseException], Blame | None]
    ) -> Iterator[object]:
        try:
            for output in outputs:
                self._result = [output]
                yield output
        except GeneratorExit:
            if self._kind.style is not Style.GROUP and hasattr(outputs, "close"):
                outputs.close()
            raise
        except BaseException as error:
            self._task.note_blame(error, partial(blame, error))
            raise

    def _checksum(self) -> int:
        try:
            return zlib.crc32(repr(self._last_record()).encode())
        except Exception:  # there was none, or it is another UDF's odd result
            return 0

    def _site(self, detail: object = None) -> WireSite:
        """The same object for the same `detail`, which is what a replay needs of this kind."""
        form = cloudpickle.dumps((self._task.worker.eval_type, detail))
        if form not in self._sites:
            site = site_of(self._id, self._kind.name, function_name(self._function))
            site.update({"from_user": self._from_user, "keywords": self._keywords, "form": form})
            self._sites[form] = site
        return self._sites[form]

    def _is_same_refusal(self, error: BaseException, result: Any, rows: int | None = None) -> bool:
        return type(attempted(self._conversion.check, result, rows)) is type(error)

    def _note_state(self, rows: int = 0, again: Callable[[], object] = lambda: None) -> None:
        """Before a call that a search may have to undo. `again` makes that call."""
        if self._seconds_left <= 0:
            return
        if self._rewind is None:
            from ..isolation.rewinding import Rewind

            self._rewind = Rewind(self._stateful, None if self._drops else _LARGEST_STATE_UNASKED)
        self._rewind.before_call(rows, again)

    def _undo_failed_call(self) -> bool:
        from ..isolation.searching import undo_failed_call

        if self._rewind is None:
            return True
        with self._unobserved():
            return undo_failed_call(self._task, self._rewind) or self._task.config.scanning

    @contextmanager
    def _unobserved(self) -> Iterator[None]:
        """Breakpoints and accumulators do not see what runs inside."""
        restore = accumulators_now()
        try:
            with self._task.hits.muted() if self._task.config.hits else nullcontext():
                yield
        finally:
            restore()

    def _isolate(
        self, error: BaseException, indexes: list[int], run: Callable[..., object], first_only: bool
    ) -> Culprits | None:
        """The rows at fault in `error`, which `run` raised on these, or the first of them."""
        search = partial(self._bisect, error, indexes, first_only=first_only)
        return self._search(error, search, partial(attempted, run), will_go_on=not first_only)

    def _search(
        self,
        error: BaseException,
        search: Callable[[Attempt], Culprits | None],
        attempt: Attempt,
        will_go_on: bool = True,
    ) -> Culprits | None:
        from ..isolation.searching import find_culprits

        seconds, started = self._seconds_left, time.monotonic()
        if seconds <= 0 or self._rewind is None or not is_records_fault(error):
            return None

        def counted(call: object) -> BaseException | None:
            self._attempts += 1
            return attempt(call)

        self._until = started + seconds
        try:
            with self._unobserved():
                return find_culprits(self._task, self._rewind, search, counted, seconds, will_go_on)
        finally:
            self._seconds_left -= time.monotonic() - started

    def _bisect(
        self, error: BaseException, indexes: list[int], attempt: Attempt, first_only: bool
    ) -> Culprits | None:
        """`attempt` is given some of the indexes."""
        from ..isolation.searching import culprits

        def at(positions: list[int]) -> BaseException | None:
            raised = attempt([indexes[position] for position in positions])
            # The one row that is shown must be a cause of the error that is shown.
            return None if raised and first_only and origin(raised) != origin(error) else raised

        again = attempt(indexes)
        if again is None or origin(again) != origin(error):  # it is not the rows alone
            return None
        found = culprits(len(indexes), at, self._until, first_only)
        return found and {indexes[position]: cause for position, cause in found.items()}
