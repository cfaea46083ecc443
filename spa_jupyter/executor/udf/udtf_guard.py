"""Guards table functions. A row that is dropped takes with it all that it had yielded."""

import copy
import inspect
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial, wraps
from types import FunctionType, MethodType
from typing import Any

from ..capture.blame import Blame, is_records_fault
from ..task import Task
from .batch_guard import Batch, CallGuard
from .eval_types import EVAL_TYPES, Style
from .pickled_results import PickledResults
from .row_guard import Frozen, is_mutable
from .udf_guard import UdfGuard, argument_names, by_position

_SKIP = "SkipRestOfInputTableException"


def guard_udtf(task: Task, function: str, handler: type) -> type:
    method = inspect.getattr_static(handler, "eval", None)
    if type(method) is not FunctionType:
        return handler
    by_rows = EVAL_TYPES[task.worker.eval_type].style is Style.ROW_UDTF
    guard = (RowsGuard if by_rows else ArrowBatchGuard)(task, function, method, None)

    @wraps(method)
    def eval(self: Any, *args: object, **kwargs: Any) -> object:
        if guard.is_inside:  # `eval` calls itself
            return method(self, *args, **kwargs)
        return guard.guarded_udf(self, (*args, *kwargs.values()))

    names = {"eval": eval, "__module__": handler.__module__, "__qualname__": handler.__qualname__}
    return type(handler)(handler.__name__, (handler,), names)


def _is_skip(error: BaseException) -> bool:
    """It is how `eval` says that it has seen enough."""
    return any(kind.__name__ == _SKIP for kind in type(error).__mro__)


def _then_raise(rows: list[object], error: BaseException) -> Iterator[object]:
    yield from rows
    raise error


class _Evaluating(UdfGuard):
    is_inside = False
    _instance: Any = None

    def _argument_names(self, arity: int) -> list[str]:
        return argument_names(MethodType(self._function, self), arity, self._keywords)

    def _serve(self, instance: Any) -> None:
        if instance is not self._instance:  # each partition of a table gets its own
            self._instance, self._stateful, self._rewind = instance, [instance], None

    def _eval(self, instance: Any, row: Sequence[object]) -> Any:
        self.is_inside = True
        try:
            return by_position(partial(self._function, instance), self._keywords)(*row)
        finally:
            self.is_inside = False

    def _pulled(self, result: Iterable[object]) -> Iterator[object]:
        self.is_inside = True
        try:
            yield from result
        finally:
            self.is_inside = False

    def _whole(self, instance: Any, row: Sequence[object]) -> object:
        """All that `eval` gives, once Spark is known to accept it."""
        result, rows = self._eval(instance, row), []
        if isinstance(result, Iterable):
            try:
                for each in self._pulled(result):
                    # Unless it uses Arrow, Spark reads each row before the next is made.
                    is_settled = self._kind.arrow or isinstance(each, tuple)
                    rows.append(each if is_settled else copy.copy(each))
            except Exception as error:
                if not _is_skip(error):
                    raise
                return _then_raise(rows, error)
            result = rows
        self._conversion.check(result)
        return result

    def _lazily(self, row: Sequence[Any], blame: Callable[[BaseException], Blame | None]) -> Any:
        """As `eval` gives it, so that Spark words an error as it would have."""

        def failed(error: BaseException) -> None:
            if not (_is_skip(error) or isinstance(error, GeneratorExit)):
                self._task.note_blame(error, partial(blame, error))

        def followed(result: Iterable[object]) -> Iterator[object]:
            try:
                for each in self._pulled(result):
                    given.append(each)
                    yield each
            except BaseException as error:
                failed(error)
                raise

        given: deque[Any] = deque(maxlen=1000)
        self._result = []
        try:
            result = self._eval(self._instance, row)
        except BaseException as error:
            failed(error)
            raise
        is_lazy = isinstance(result, Iterator)
        self._result = [given if is_lazy else result]
        return followed(result) if is_lazy else result

    def _was_refused(self, error: BaseException) -> bool:
        self.is_inside = False
        results = [list(each) if type(each) is deque else each for each in self._result]
        return bool(results) and self._is_same_refusal(error, results[0])


class RowsGuard(_Evaluating):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._recent: deque[Any] = deque(maxlen=self._half + 1)

    def guarded_udf(self, instance: Any, row: tuple[object, ...]) -> object:
        self._serve(instance)
        self._read += 1
        self._recent.append(Frozen(row) if is_mutable(row) else row)
        if self._overrides:
            if (revised := self._revisions.of(self._record(row))) is None:
                return ()
            row = tuple(revised.values())
        if not self._drops:
            result = self._lazily(row, lambda error: self.blame_in({}))
            return self._inspected(result) if isinstance(result, Iterator) else self._seen(result)
        given = Frozen(row) if self._overrides else self._recent[-1]
        self._note_state(1, partial(self._again, given))
        try:
            return self._seen(self._whole(instance, row))
        except BaseException as error:
            if _is_skip(error) or not is_records_fault(error):
                raise
            blame = partial(self.blame_in, {})
            self._task.drops.add(error, self._own_site, self._read - 1, self._last_record, blame)
            if not self._undo_failed_call():
                self._task.note_blame(error, blame)
                raise
            return ()

    def _again(self, row: Any) -> None:
        self._whole(self._instance, row.thaw() if type(row) is Frozen else row)

    def _seen(self, result: Any) -> object:
        if type(result) in (list, tuple):
            deque(self._inspected(result), maxlen=0)
        return result

    def _inspected(self, rows: Iterable[object]) -> Iterator[object]:
        return iter(rows) if self._kind.arrow else map(self._inspect, rows)

    def _inspect(self, row: object) -> object:
        self._pickled.look_at(row, partial(self.blame_in, {}), strictly=self._drops)
        return row

    @cached_property
    def _pickled(self) -> PickledResults:
        return PickledResults(self._task, self._reading.get("return_type"))

    @property
    def _own_site(self) -> Any:
        return self._site((None, self._reading.get("pickled_analyze_result")))

    def _record(self, row: Any) -> dict[str, object]:
        row = row.thaw() if type(row) is Frozen else row
        return dict(zip(self._argument_names(len(row)), row, strict=True))

    def _last_record(self) -> dict[str, Any]:
        return self._record(self._recent[-1])

    def blame_in(self, names: dict[str, Any]) -> Blame:
        window = list(map(self._record, self._recent))
        arguments = tuple(window[-1].values())
        return Blame(self._own_site, self._read - 1, arguments, lambda: window, lambda into: None)

    def _refused(self, error: BaseException) -> Blame | None:
        return self.blame_in({}) if self._was_refused(error) else None


class ArrowBatchGuard(_Evaluating, CallGuard):
    def guarded_udf(self, instance: object, parts: tuple[Any, ...]) -> object:
        self._serve(instance)
        if (batch := self._keep(parts)) is None:
            return self._eval(instance, parts)
        self._latest = [*self._latest[-1:], batch]
        if not (self._drops or self._overrides):
            self._before_call(batch, batch.indexes)
            return self._lazily(parts, lambda error: self._culprit(error, batch.indexes))
        return self._selectively(batch, parts)

    def blame_in(self, names: dict[str, Any]) -> None:
        """A breakpoint in a batch has no one record."""

    def _detail(self, models: list[Any]) -> object:
        return models, self._reading.get("pickled_analyze_result")

    def _filled(self, batch: Batch, kept: list[int], parts: Sequence[Any] | None) -> Any:
        try:
            return self._whole(self._instance, parts or batch.parts(kept)) if kept else ()
        except Exception as error:
            if not _is_skip(error):
                raise
            return _then_raise([], error)

    def _try_rows(self, batch: Batch, indexes: Sequence[int]) -> None:
        self._whole(self._instance, batch.parts(indexes))

    def _refused(self, error: BaseException) -> Blame | None:
        return self._culprit(error, self._latest[-1].indexes) if self._was_refused(error) else None
