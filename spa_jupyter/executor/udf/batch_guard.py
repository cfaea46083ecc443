"""Guards functions that take a batch of rows in each call: isolate, exclude, rerun."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from .. import columns
from ..capture.blame import Blame, Culprits
from ..isolation.reruns import accumulators_now
from ..wire import WireSite
from .conversions import require_length
from .eval_types import Style
from .udf_guard import UdfGuard


class Batch:
    """Rows as they were before user code could change them, by their index in the partition."""

    def __init__(self, parts: Sequence[Any], names: list[str] | None, start: int, deep: bool):
        """With no `names` there is one part, a table. `deep` copies the cells too."""
        self._parts = [columns.copied(part, deep) for part in parts]
        self._names, self._deep = names, deep
        self.indexes = range(start, start + len(parts[0]))

    def parts(self, indexes: Iterable[int]) -> list[Any]:
        """Fresh arguments that hold those of the rows that are in this batch."""
        own = self.indexes
        positions = [index - own.start for index in indexes if index in own]
        taken = [columns.taken(part, positions) for part in self._parts]
        return [columns.copied(part, cells=True) for part in taken] if self._deep else taken

    def records(self, start: int, stop: int) -> list[dict[str, Any]]:
        first, last = (max(0, index - self.indexes.start) for index in (start, stop))
        values = [columns.values_of(part, first, last) for part in self._parts]
        if self._names is None:
            return values[0]
        return [dict(zip(self._names, row, strict=True)) for row in zip(*values, strict=True)]

    def record(self, index: int) -> dict[str, Any]:
        return self.records(index, index + 1)[0]

    def rewrite(self, records: list[dict[str, object]]) -> None:
        self._parts = columns.parts_of(records, self._parts, whole_rows=self._names is None)


class BatchesGuard(UdfGuard):
    """Keeps batches as they came, and tells of the rows in them."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._names: list[str] | None = None
        self._latest: list[Batch] = []

    def _detail(self, models: list[Any]) -> object:
        return models

    def _keep(self, parts: Sequence[Any]) -> Batch | None:
        """None if these are no columns, as from a UDF that feeds this one, or there are none."""
        if not (parts and all(map(columns.is_columnar, parts))):
            return None
        if self._names is None and self._kind.style is not Style.TABLE:
            self._names = self._argument_names(len(parts))
        deep = any(map(columns.holds_containers, parts))
        batch = Batch(parts, self._names, self._read, deep)
        self._read = batch.indexes.stop
        return batch

    def _revise(self, batch: Batch) -> list[int]:
        """Put the user's substitutes in the batch, and return the rows that are not skipped."""
        if not self._overrides:
            return list(batch.indexes)
        records = batch.records(batch.indexes.start, batch.indexes.stop)
        revised = list(map(self._revisions.of, records))
        pairs = list(zip(records, revised, strict=True))
        if any(new is not None and new is not old for old, new in pairs):
            batch.rewrite([old if new is None else new for old, new in pairs])
        return [index for index, new in zip(batch.indexes, revised, strict=True) if new is not None]

    def _last_record(self) -> object:
        return self._latest[-1].record(self._read - 1)

    def _site_of(self, batch: Batch) -> WireSite:
        return self._site(self._detail(batch.parts(())))

    def _blame(self, batches: list[Batch], index: int, error: BaseException | None = None) -> Blame:
        def records(start: int, stop: int) -> list[Any]:
            return [record for batch in batches for record in batch.records(start, stop)]

        batch = next(batch for batch in batches if index in batch.indexes)
        return Blame(
            self._site_of(batch),
            index,
            tuple(batch.parts([index])),
            partial(records, index - self._half, index + 1),
            lambda into: into.extend(records(index + 1, index + 1 + self._half)),
            error,
        )

    def _blame_first(self, batches: list[Batch], found: Culprits | None) -> Blame | None:
        return self._blame(batches, *next(iter(found.items()))) if found else None

    def _drop(self, batches: list[Batch], found: Culprits) -> None:
        drops = self._task.drops
        for batch in batches:
            own = sorted(index for index in found if index in batch.indexes)
            site = self._site_of(batch) if own else None
            for index in own:
                # It may only have tripped over the null that another UDF's failure left.
                if drops.has_dropped(index) and any(map(_is_null, batch.record(index).values())):
                    continue
                assert site is not None
                blame = partial(self._blame, batches, index)
                drops.add(found[index], site, index, partial(batch.record, index), blame)


def _is_null(value: object) -> bool:
    if type(value) is float:
        return value != value
    return value is None or type(value).__name__ in ("NAType", "NaTType")


class CallGuard(BatchesGuard):
    """For a scalar pandas or Arrow UDF. A row that is dropped gives null."""

    def guarded(self) -> Callable[..., object]:
        return lambda *args, **kwargs: self._evaluate((*args, *kwargs.values()))

    def _evaluate(self, parts: tuple[Any, ...]) -> object:
        batch, self._result = None, []
        with self._task.contained():
            batch = self._keep(parts)
        if batch is None:
            return self._call(*parts)
        self._latest = [*self._latest[-1:], batch]
        if self._drops or self._overrides:
            return self._selectively(batch, parts)
        self._before_call(batch, batch.indexes)
        try:
            self._result = [self._call(*parts)]
        except BaseException as error:
            self._task.note_blame(error, partial(self._culprit, error, batch.indexes))
            raise
        return self._result[0]

    def _selectively(self, batch: Batch, parts: Sequence[Any]) -> object:
        kept, restore = self._revise(batch), accumulators_now()
        self._before_call(batch, kept)
        try:
            return self._filled(batch, kept, None if self._overrides else parts)
        except BaseException as error:
            if not self._drops:
                self._task.note_blame(error, partial(self._culprit, error, kept))
                raise
            found = self._isolate(error, kept, partial(self._try_rows, batch), first_only=False)
            if not found:
                raise
        restore()
        self._drop(self._latest, found)
        kept = [index for index in kept if index not in found]
        self._before_call(batch, kept)
        return self._filled(batch, kept, None)

    def _before_call(self, batch: Batch, indexes: Sequence[int]) -> None:
        if indexes:
            self._note_state(len(indexes), partial(self._try_rows, batch, indexes))

    def _filled(self, batch: Batch, kept: list[int], parts: Sequence[Any] | None) -> Any:
        if len(kept) < len(batch.indexes):
            self.left_out.update(set(batch.indexes).difference(kept))
        if parts is None and not kept:
            return self._conversion.nulls(len(batch.indexes))
        result = self._checked(parts or batch.parts(kept))
        if len(kept) == len(batch.indexes):
            return result
        require_length(len(result), len(kept))  # also where it feeds another UDF
        return columns.with_nulls(result, sources_of(batch.indexes, kept))

    def _checked(self, parts: Sequence[Any]) -> Any:
        rows = len(parts[0])
        result = self._call(*parts)
        self._conversion.check(result, rows)
        return result

    def _try_rows(self, batch: Batch, indexes: Sequence[int]) -> None:
        self._checked(batch.parts(indexes))

    def _culprit(self, error: BaseException, indexes: Iterable[int]) -> Blame | None:
        run = partial(self._try_rows, self._latest[-1])
        return self._blame_first(self._latest, self._isolate(error, list(indexes), run, True))

    def _refused(self, error: BaseException) -> Blame | None:
        indexes = self._latest[-1].indexes if self._result else range(0)
        if indexes and self._is_same_refusal(error, self._result[0], len(indexes)):
            return self._culprit(error, indexes)
        return None


def sources_of(indexes: range, kept: Sequence[int]) -> list[int | None]:
    """For each index, its place among those kept."""
    places = {index: place for place, index in enumerate(kept)}
    return [places.get(index) for index in indexes]
