"""Guards row UDFs, pickled or Arrow."""

import inspect
import pickle
import zlib
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from .blame import Blame, is_records_fault, reraise
from .pipeline import function_name, made_by_library, watch_of
from .task import Task
from .wire import WireSite

Row = tuple[Any, ...]
Around = tuple[list[Any], list[Any]]
"""The rows up to a call's own, and those after it."""

_GUARD = "_spa_guard"
_BATCH_LOOPS = ("_evaluate_batch_udf", "_evaluate_batch_udf_legacy")
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def guard_udf(task: Task, function: str, user_function: Callable[..., Any]) -> Callable[..., Any]:
    if watch := watch_of(user_function):
        site = _site(function, "watch", "", from_user=False, keywords=())
        if not task.orders.hits:
            return user_function
        keep = task.hits.watcher(watch, site)
        return lambda rows: keep(rows[0] if rows else None)
    task.worker.replace("fail_on_stopiteration", lambda stock: _displacing(stock, task))
    return UdfGuard(task, function, user_function).per_row()


def _displacing(stock: Callable[[Any], Any], task: Task) -> Callable[[Any], Any]:
    """Lets a guard stand in for PySpark's own wrapper or loop, so that it adds no call per row."""

    def wrap(function: Any) -> Any:
        if hasattr(function, _GUARD):
            return function
        wrapped = stock(function)
        if getattr(function, "__name__", "") not in _BATCH_LOOPS or task.worker.threaded_udfs:
            return wrapped

        def evaluate(udf: Any, rows: list[Row]) -> Any:
            guard = getattr(udf, _GUARD, None)
            return guard.per_batch(rows) if guard else wrapped(udf, rows)

        return evaluate

    return wrap


class _Frozen:
    """Arguments as they were before the UDF could change them."""

    def __init__(self, value: Any) -> None:
        self._value, self._bytes = None, b""
        try:
            self._bytes = pickle.dumps(value)
        except Exception:  # the result of another UDF can be anything
            self._value = value

    def thaw(self) -> Any:
        if self._value is None:
            self._value = pickle.loads(self._bytes)
        return self._value


def _is_mutable(value: object) -> bool:
    if isinstance(value, tuple):
        return any(map(_is_mutable, value))
    return isinstance(value, (list, dict))


class UdfGuard:
    def __init__(self, task: Task, function: str, user_function: Callable[..., Any]) -> None:
        orders = task.orders
        self._task = task
        self._id = function
        self._function = self._called = user_function
        if overrides := orders.overrides_at({function}):
            from .overrides import overridden_udf

            self._called = overridden_udf(user_function, overrides)
        self._from_user = not made_by_library(user_function)
        self._drops = function in orders.dropping and (self._from_user or orders.drop_in_libraries)
        self._half = orders.window // 2
        self._recent: deque[Any] = deque(maxlen=self._half + 1)
        self._batched = 0
        self._typed: set[int] = set()
        self._mutable = False
        self._site: WireSite | None = None
        self._names: list[str] = []
        self._quick_count: Callable[[BaseException, int], bool] = lambda error, index: False
        if not task.functions:
            task.last_row = self._last_row
        task.functions.append(function)
        task.has_user_code = task.has_user_code or self._from_user

    def per_row(self) -> Callable[..., Any]:
        function, remember = self._called, self._recent.append
        calls, careful = 0, True

        def guarded_udf(*args: Any, **kwargs: Any) -> Any:
            nonlocal calls, careful
            calls += 1
            if careful:
                row = (*args, *kwargs.values())
                careful = self._may_change(row) or bool(kwargs)
                remember(_Frozen(row) if self._mutable else row)
            else:
                remember(args)
            try:
                return function(*args, **kwargs)
            except BaseException as error:
                if self._quick_count(error, calls - 1):
                    return None
                row = (*args, *kwargs.values())
                self._failed(error, calls - 1, tuple(kwargs), row, partial(self._before, row))
                return None

        self._task.counters.append(lambda: calls + self._batched)
        setattr(guarded_udf, _GUARD, self)
        return guarded_udf

    def per_batch(self, rows: list[Row]) -> list[Any]:
        function, half = self._called, self._half
        for row in rows:
            if not self._may_change(row) or self._mutable:
                break
        frozen = None
        last: list[Any] = rows[-half - 1 :]
        if self._mutable:
            frozen, last = _Frozen(rows), [_Frozen(row) for row in last]
        results: list[Any] = []
        append, remaining = results.append, iter(rows)
        while True:
            try:
                for row in remaining:
                    append(function(*row))
                break
            except BaseException as error:
                at = len(results)
                if not self._quick_count(error, self._batched + at):
                    around = partial(self._around, rows, frozen, at)
                    self._failed(error, self._batched + at, (), rows[at], around)
                append(None)
        self._batched += len(rows)
        self._recent.extend(last)
        return results

    def blame_in(self, names: dict[str, Any]) -> Blame:
        """The call that is under way, from the locals of `guarded_udf` or `per_batch`."""
        if "rows" in names:
            rows = names["rows"]
            at = len(names["results"])
            around = partial(self._around, rows, names["frozen"], at)
            return self._blame(self._batched + at, (), rows[at], around)
        row = (*names["args"], *names["kwargs"].values())
        keywords = tuple(names["kwargs"])
        return self._blame(names["calls"] - 1, keywords, row, partial(self._before, row))

    def _last_row(self) -> int:
        try:
            row = self._recent[-1]
            return zlib.crc32(repr(row.thaw() if type(row) is _Frozen else tuple(row)).encode())
        except Exception:  # there was none, or it is another UDF's odd result
            return 0

    def _before(self, row: Row) -> Around:
        # Other threads' calls may have come between, so only this one is certain.
        return [row] if self._task.worker.threaded_udfs else list(self._recent), []

    def _around(self, rows: list[Row], frozen: _Frozen | None, at: int) -> Around:
        batch, half = frozen.thaw() if frozen else rows, self._half
        earlier = [*self._recent, *batch[max(0, at - half) : at + 1]]
        return earlier[-half - 1 :], batch[at + 1 : at + half + 1]

    def _blame(
        self, index: int, keywords: tuple[str, ...], row: Row, around: Callable[[], Around]
    ) -> Blame:
        earlier, later = around()
        return Blame(
            self._site or self._describe(len(row), keywords),
            index,
            row,
            lambda: [self._record(row) for row in earlier],
            lambda into: into.extend(map(self._record, later)),
        )

    def _may_change(self, row: Row) -> bool:
        """Learn the columns' kinds from their first values that are not null."""
        for column, value in enumerate(row):
            if value is not None and column not in self._typed:
                self._typed.add(column)
                self._mutable = self._mutable or _is_mutable(value)
        return self._mutable or len(self._typed) < len(row)

    def _failed(
        self,
        error: BaseException,
        index: int,
        keywords: tuple[str, ...],
        row: Row,
        around: Callable[[], Around],
    ) -> None:
        """Return if the row is dropped, and raise if not."""
        site = self._site or self._describe(len(row), keywords)
        blame = partial(self._blame, index, keywords, row, around)
        if self._drops and is_records_fault(error):
            # It may only have tripped over the null that another UDF's failure left.
            if self._task.drops.has_dropped(index) and any(value is None for value in row):
                return
            untouched = (lambda: around()[0][-1]) if self._mutable else (lambda: row)
            self._task.drops.add(error, site, index, lambda: self._record(untouched()), blame)
            self._quick_count = self._task.drops.quick_count(site)
            return
        with self._task.contained():
            self._task.blames.append((error, blame()))
        reraise(error)

    def _record(self, row: Any) -> dict[str, Any]:
        return dict(zip(self._names, row.thaw() if type(row) is _Frozen else row, strict=True))

    def _describe(self, arity: int, keywords: tuple[str, ...]) -> WireSite:
        try:
            parameters = list(inspect.signature(self._function).parameters.values())
        except (TypeError, ValueError):
            parameters = []
        named = [parameter.name for parameter in parameters if parameter.kind in _POSITIONAL]
        rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
        self._names = [
            named[column] if column < len(named) else f"{rest}[{column - len(named)}]"
            for column in range(arity - len(keywords))
        ] + list(keywords)
        name = function_name(self._function)
        self._site = _site(self._id, "udf", name, self._from_user, keywords)
        return self._site


def _site(
    function: str, transformation: str, name: str, from_user: bool, keywords: tuple[str, ...]
) -> WireSite:
    return WireSite(
        function=function,
        place=function,
        first_step=0,
        step=0,
        transformation=transformation,
        function_name=name,
        defined_at=None,
        from_user=from_user,
        keywords=keywords,
    )
