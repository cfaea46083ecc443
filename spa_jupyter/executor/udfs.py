"""Guards row UDFs, pickled or Arrow."""

import inspect
import pickle
from collections import deque
from collections.abc import Callable
from operator import length_hint
from typing import Any

from .blame import Blame, is_records_fault, reraise
from .pipeline import function_name, made_by_library
from .task import Task
from .wire import WireSite

Row = tuple[Any, ...]

_GUARD = "_spa_guard"
_BATCH_LOOPS = ("_evaluate_batch_udf", "_evaluate_batch_udf_legacy")
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def guard_udf(task: Task, function: str, user_function: Callable[..., Any]) -> Callable[..., Any]:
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
        self._function = user_function
        self._from_user = not made_by_library(user_function)
        self._drops = function in orders.dropping and (self._from_user or orders.drop_in_libraries)
        self._half = orders.window // 2
        self._recent: deque[Any] = deque(maxlen=self._half + 1)
        self._batched = 0
        self._typed: set[int] = set()
        self._mutable = False
        self._site: WireSite | None = None
        self._names: list[str] = []
        task.functions.append(function)
        task.has_user_code = task.has_user_code or self._from_user

    def per_row(self) -> Callable[..., Any]:
        function, remember = self._function, self._recent.append
        calls, careful = 0, True

        def guarded(*args: Any, **kwargs: Any) -> Any:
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
                row = (*args, *kwargs.values())
                # Other threads' calls may have come between, so only this one is certain.
                earlier = [row] if self._task.worker.threaded_udfs else self._recent
                self._failed(error, calls - 1, tuple(kwargs), row, lambda: (list(earlier), []))
                return None

        self._task.counters.append(lambda: calls + self._batched)
        setattr(guarded, _GUARD, self)
        return guarded

    def per_batch(self, rows: list[Row]) -> list[Any]:
        function, half = self._function, self._half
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
                at = len(rows) - length_hint(remaining) - 1

                def around(at: int = at) -> tuple[list[Any], list[Any]]:
                    batch = frozen.thaw() if frozen else rows
                    earlier = [*self._recent, *batch[max(0, at - half) : at + 1]]
                    return earlier[-half - 1 :], batch[at + 1 : at + half + 1]

                self._failed(error, self._batched + at, (), rows[at], around)
                append(None)
        self._batched += len(rows)
        self._recent.extend(last)
        return results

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
        around: Callable[[], tuple[list[Any], list[Any]]],
    ) -> None:
        """Return if the row is dropped, and raise if not."""
        site = self._site or self._describe(len(row), keywords)

        def blame() -> Blame:
            earlier, later = around()
            return Blame(
                site,
                index,
                row,
                lambda: [self._record(row) for row in earlier],
                lambda into: into.extend(map(self._record, later)),
            )

        if self._drops and is_records_fault(error):
            self._task.drops.add(error, site, index, lambda: self._record(around()[0][-1]), blame)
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
        self._site = WireSite(
            function=self._id,
            place=self._id,
            first_step=0,
            step=0,
            transformation="udf",
            function_name=function_name(self._function),
            defined_at=None,
            from_user=self._from_user,
            keywords=keywords,
        )
        return self._site
