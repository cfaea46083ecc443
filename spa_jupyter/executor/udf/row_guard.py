"""Guards row UDFs, pickled or Arrow."""

import pickle
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

from ..capture.blame import Blame, is_records_fault, reraise
from ..rdd.pipeline import watch_of
from ..task import Task
from ..wire import WireSite, site_of
from .pickled_loop import replace_loop
from .pickled_results import PickledResults, usual_type
from .udf_guard import UdfGuard, attempted

Row = tuple[Any, ...]
Around = tuple[list[Any], list[Any]]
"""The rows up to a call's own, and those after it."""

_GUARD = "_spa_guard"
_BATCH_LOOPS = ("_evaluate_batch_udf", "_evaluate_batch_udf_legacy")
_ARROW_BITS = {"byte": 8, "short": 16, "integer": 32}


def guard_udf(
    task: Task, function: str, user_function: Callable[..., Any], return_type: Any
) -> Callable[..., Any]:
    if watch := watch_of(user_function):
        if not task.config.hits:
            return user_function
        keep = task.hits.watcher(watch, site_of(function, "watch"))
        return lambda rows: keep(rows[0] if rows else None)
    task.worker.replace("fail_on_stopiteration", lambda stock: _replacing(stock, task))
    return RowGuard(task, function, user_function, return_type).per_row()


def _replacing(stock: Callable[[Any], Any], task: Task) -> Callable[[Any], Any]:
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


class Frozen:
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


def is_mutable(value: object) -> bool:
    if isinstance(value, tuple):
        return any(map(is_mutable, value))
    return isinstance(value, (list, dict))


def _alone(row: Row) -> Around:
    return [row], []


class RowGuard(UdfGuard):
    def __init__(self, task: Task, id: str, function: Any, return_type: Any) -> None:
        super().__init__(task, id, function, return_type)
        self._called = partial(self._revised, count()) if self._overrides else self._call
        self._recent: deque[Any] = deque(maxlen=self._half + 1)
        self._typed: set[int] = set()
        self._mutable = False
        self._row_site: WireSite | None = None
        self._names: list[str] = []
        self._quick_count: Callable[[BaseException, int], bool] = lambda error, index: False
        self._usual = usual_type(return_type)
        self._bits = _ARROW_BITS.get(return_type.typeName(), 64) if self._kind.arrow else 64
        self._pickled = PickledResults(task, return_type)
        self._odd_results: dict[type, tuple[object, int, Row]] = {}
        """For each odd type of result, the latest one, with its index and row."""
        self._batch: tuple[list[Row], Frozen | None, list[object]] = [], None, []

    def per_row(self) -> Callable[..., Any]:
        function, remember = self._called, self._recent.append
        usual: Any = self._usual
        bits, unbounded = self._bits, usual is not int
        calls, careful = 0, True

        def guarded_udf(*row: object) -> Any:
            nonlocal calls, careful
            calls += 1
            if careful:
                careful = self._may_change(row)
                remember(Frozen(row) if self._mutable else row)
            else:
                remember(row)
            try:
                result: Any = function(*row)
                if type(result) is usual and (unbounded or result.bit_length() < bits):
                    return result
                return None if result is None else self._inspected(result, calls - 1, row)
            except BaseException as error:
                if not self._quick_count(error, calls - 1):
                    self._failed(error, calls - 1, row, partial(self._before, row))
                self.left_out.add(calls - 1)
                return None

        def with_keywords(*args: object, **kwargs: Any) -> object:
            return guarded_udf(*args, *kwargs.values())

        self._task.counters.append(lambda: calls)
        if not self._kind.arrow:
            replace_loop(self._reading)
        guarded = with_keywords if self._keywords else guarded_udf
        setattr(guarded, _GUARD, self)
        return guarded

    def per_batch(self, rows: list[Row]) -> list[object]:
        function, half = self._called, self._half
        for row in rows:
            if not self._may_change(row) or self._mutable:
                break
        frozen = None
        last: list[Any] = rows[-half - 1 :]
        if self._mutable:
            frozen, last = Frozen(rows), [Frozen(row) for row in last]
        results: list[object] = []
        self._batch = rows, frozen, results
        append, remaining = results.append, iter(rows)
        while True:
            try:
                if rows and len(rows[0]) == 1:  # Python makes this call itself, and the other in C
                    for (value,) in remaining:
                        append(function(value))
                for row in remaining:
                    append(function(*row))
                break
            except BaseException as error:
                at = len(results)
                if not self._quick_count(error, self._read + at):
                    self._failed(error, self._read + at, rows[at], partial(self._around, at))
                self.left_out.add(self._read + at)
                append(None)
        for at, refusal in self._refusals(results).items() if self._drops else ():
            self._failed(refusal, self._read + at, rows[at], partial(self._around, at))
            self.left_out.add(self._read + at)
            results[at] = None
        self._read += len(rows)
        self._recent.extend(last)
        return results

    def blame_in(self, names: dict[str, Any]) -> Blame:
        """The call that is under way, from the locals of `guarded_udf` or `per_batch`."""
        if "rows" in names:
            at = len(names["results"])
            return self._blame(self._read + at, names["rows"][at], partial(self._around, at))
        return self._blame(names["calls"] - 1, names["row"], partial(self._before, names["row"]))

    def _revised(self, indexes: Iterator[int], *row: Any) -> object:
        index = next(indexes)
        self._describe(row)
        if (record := self._revisions.of(self._record(row))) is None:
            self.left_out.add(index)
            return None
        return self._call(*record.values())

    def _inspected(self, result: object, index: int, row: Row) -> Any:
        """A result that its type does not vouch for. Raises if it is to be dropped."""
        if not self._reading.feeds_spark:
            return result
        if not self._kind.arrow:
            blame = partial(self._blame, index, row, partial(self._before, row))
            if self._pickled.look_at(result, blame, strictly=self._drops) is None:
                return result
        elif self._drops:
            self._conversion.check([result])
        self._odd_results[type(result)] = result, index, row
        return result

    def _refusals(self, results: list[object]) -> dict[int, BaseException]:
        """The results that keep Spark from converting a batch, if it can convert the rest."""
        check = partial(attempted, self._conversion.check)
        if check(results) is None:
            return {}
        usual = [result for result in results if self._is_usual(result)][:1]
        found = {
            at: error
            for at, result in enumerate(results)
            if result is not None
            and not self._is_usual(result)
            and (error := check([result]) or check([*usual, result]))
        }
        rest = [None if at in found else result for at, result in enumerate(results)]
        return found if check(rest) is None else {}

    def _is_usual(self, result: Any) -> bool:
        kind = type(result)
        return kind is self._usual and (kind is not int or result.bit_length() < self._bits)

    def _refused(self, error: BaseException) -> Blame | None:
        rows, _, results = self._batch
        if rows and len(results) == len(rows) and self._is_same_refusal(error, results):
            self._recent.clear()  # it holds this batch's last rows by now
            for at, own in self._refusals(results).items():
                index = self._read - len(rows) + at
                return replace(self._blame(index, rows[at], partial(self._around, at)), error=own)
        for result, index, row in self._odd_results.values():
            blame = partial(self._blame, index, row, partial(_alone, row))
            if self._kind.arrow:
                refusal = attempted(self._conversion.check, [result])
            else:
                refusal = self._pickled.look_at(result, blame, strictly=False)
            if type(refusal) is type(error):
                return replace(blame(), error=refusal)
        return None

    def _last_record(self) -> object:
        row = self._recent[-1]
        return row.thaw() if type(row) is Frozen else tuple(row)

    def _before(self, row: Row) -> Around:
        # Other threads' calls may have come between, so only this one is certain.
        return _alone(row) if self._task.worker.threaded_udfs else (list(self._recent), [])

    def _around(self, at: int) -> Around:
        (rows, frozen, _), half = self._batch, self._half
        batch = frozen.thaw() if frozen else rows
        earlier = [*self._recent, *batch[max(0, at - half) : at + 1]]
        return earlier[-half - 1 :], batch[at + 1 : at + half + 1]

    def _blame(self, index: int, row: Row, around: Callable[[], Around]) -> Blame:
        earlier, later = around()
        return Blame(
            self._describe(row),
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
                self._mutable = self._mutable or is_mutable(value)
        return self._mutable or len(self._typed) < len(row)

    def _failed(
        self, error: BaseException, index: int, row: Row, around: Callable[[], Around]
    ) -> None:
        """Return if the row is dropped, and raise if not."""
        site = self._describe(row)
        blame = partial(self._blame, index, row, around)
        if self._drops and is_records_fault(error):
            # It may only have tripped over the null that another UDF's failure left.
            if self._task.drops.has_dropped(index) and any(value is None for value in row):
                return
            untouched = (lambda: around()[0][-1]) if self._mutable else (lambda: row)
            self._task.drops.add(error, site, index, lambda: self._record(untouched()), blame)
            if not self._task.worker.threaded_udfs:
                quick_count = self._task.drops.quick_count
                self._quick_count = quick_count(site, self._current_row, self._names)
            return
        self._task.note_blame(error, blame)
        reraise(error)

    def _current_row(self) -> Any:
        """The arguments of the call that is under way, as they were before it."""
        rows, frozen, results = self._batch
        if rows:
            return (frozen.thaw() if frozen else rows)[len(results)]
        row = self._recent[-1]
        return row.thaw() if type(row) is Frozen else row

    def _record(self, row: Any) -> dict[str, Any]:
        return dict(zip(self._names, row.thaw() if type(row) is Frozen else row, strict=True))

    def _describe(self, row: Row) -> WireSite:
        if self._row_site is None:
            self._names = self._argument_names(len(row))
            self._row_site = self._site()
        return self._row_site
