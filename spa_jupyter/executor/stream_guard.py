"""Guards functions that take an iterator of batches, such as `mapInPandas`'s.

A generator is dead once it raises, and it may carry state from batch to batch. So to drop rows,
the input is shelved, and the output is held back until one run has passed on all but the culprits.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice
from typing import Any

from . import columns
from .batch import Batch, as_item, from_item
from .batch_guard import BatchesGuard, Culprits, sources_of
from .blame import Blame, is_records_fault
from .conversions import require_length
from .eval_types import Style
from .reruns import accumulators_now
from .shelf import Shelf
from .udf_guard import argument_names, attempted

_MOST_ROWS_IN_HAND = 200_000
"""Of a function that reads on and yields nothing, while no row is to be dropped."""


class StreamGuard(BatchesGuard):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._is_scalar = self._kind.style is Style.COLUMNS
        self._output: list[Any] = []
        """The latest, until the function reads on."""
        self._in_hand: deque[Batch] = deque()
        """The batches that it read since it last yielded, or for its latest output."""
        self._shelf: Shelf
        self._reached = -1
        self._kept: list[list[int] | range] = []

    def guarded(self) -> Callable[[Iterable[Any]], Any]:
        return self._selectively if self._drops or self._overrides else self._plainly

    def _argument_names(self, arity: int) -> list[str] | None:
        if not self._is_scalar:
            return None
        (name,) = argument_names(self._function, 1, ())
        return [name] if arity == 1 else [f"{name}[{column}]" for column in range(arity)]

    def _plainly(self, items: Iterable[Any]) -> Any:
        try:
            outputs = self._function(map(self._noted, items))
        except BaseException as error:
            self._accuse(error, partial(self._culprit, error))
            raise
        # Anything else is Spark's to refuse, or to accept.
        return self._followed(outputs) if isinstance(outputs, Iterator) else outputs

    def _noted(self, item: Any) -> Any:
        with self._task.contained():
            if batch := self._keep(from_item(item)):
                self._note(batch)
                while self._read - self._in_hand[0].indexes.stop > _MOST_ROWS_IN_HAND:
                    self._in_hand.popleft()
        return item

    def _note(self, batch: Batch) -> None:
        if self._output:
            self._in_hand.clear()
        self._output = []
        self._in_hand.append(batch)
        self._latest = [*self._latest[-1:], batch]

    def _followed(self, outputs: Iterator[Any]) -> Iterator[Any]:
        try:
            for output in outputs:
                self._output = [output]
                yield output
        except GeneratorExit:
            if hasattr(outputs, "close"):
                outputs.close()
            raise
        except BaseException as error:
            self._accuse(error, partial(self._culprit, error))
            raise

    def _culprit(self, error: BaseException) -> Blame | None:
        batches = list(self._in_hand)
        indexes = [index for batch in batches for index in batch.indexes]
        found = self._isolate(error, indexes, partial(self._rehearse, batches), first_only=True)
        earlier = [batch for batch in self._latest[:1] if batch not in batches]
        return self._blame_first([*earlier, *batches], found)

    def _refused(self, error: BaseException) -> Blame | None:
        # A wrong length shows only in the total.
        miscounted = self._is_scalar and "pyspark" in type(error).__module__
        if self._output and (miscounted or self._is_same_refusal(error, self._output[0])):
            return self._culprit(error)
        return None

    def _rehearse(self, batches: list[Batch], indexes: list[int]) -> None:
        given = [parts for batch in batches if len((parts := batch.parts(indexes))[0])]
        items = map(as_item, given or [batches[0].parts(())])
        self._run(items, len(indexes), lambda output: None)

    def _run(self, items: Iterator[Any], rows: int, keep: Callable[[Any], object]) -> None:
        made = 0
        for output in self._function(items):
            self._output = [output]
            self._conversion.check(output)
            made += len(output) if self._is_scalar else 0
            keep(output)
        if self._is_scalar:
            require_length(made, rows)

    def _selectively(self, items: Iterable[Any]) -> Iterator[Any]:
        items = iter(items)
        with closing(Shelf()) as self._shelf:
            for item in items:
                if (batch := self._keep(from_item(item))) is None:
                    shelved = zip(self._shelf.read(range(len(self._kept))), self._kept, strict=True)
                    earlier = (as_item(each.parts(kept)) for each, kept in shelved)
                    yield from self._function(chain(earlier, [item], items))
                    return
                kept = self._revise(batch)
                self._kept.append(batch.indexes if len(kept) == len(batch.indexes) else kept)
                self._shelf.keep(batch)
            outputs = self._settled()
        yield from self._aligned(outputs.emptied()) if self._is_scalar else outputs.emptied()

    def _settled(self) -> Shelf:
        restore = accumulators_now()
        while True:
            outputs = Shelf()
            try:
                self._run_from(0, outputs.keep)
                return outputs
            except BaseException as error:
                outputs.close()
                if not self._drops:
                    self._accuse(error, partial(self._culprit, error))
                    raise
                if not (is_records_fault(error) and self._exclude(error, may_widen=True)):
                    raise
            self._look_further()
            restore()

    def _run_from(self, first: int, keep: Callable[[Any], object]) -> None:
        def items() -> Iterator[Any]:
            for number in range(first, len(self._shelf)):
                self._reached, batch, kept = number, self._shelf[number], self._kept[number]
                self._note(batch)
                self._attempts += 1
                yield as_item(batch.parts(kept))

        self._in_hand.clear()
        self._latest, self._reached = [], first - 1
        self._run(items(), sum(map(len, self._kept[first:])), keep)

    def _look_further(self) -> None:
        """Find the later batches' culprits in one pass, and not in one pass for each."""
        while (first := self._reached + 1) < len(self._shelf):
            with self._rehearsing():
                error = attempted(self._run_from, first, lambda output: None)
            if error is None or not self._exclude(error, may_widen=False):
                return

    def _exclude(self, error: BaseException, may_widen: bool) -> bool:
        """Drop the rows at fault among those in hand or, failing that, all that were read."""
        stop = self._reached + 1
        narrow = stop - len(self._in_hand)
        for start in dict.fromkeys((narrow, 0) if may_widen else (narrow,)):
            batches = list(self._shelf.read(range(start, stop)))
            indexes = [index for kept in self._kept[start:stop] for index in kept]
            run = partial(self._rehearse, batches)
            if found := indexes and self._isolate(error, indexes, run, first_only=False):
                self._without(found, start, batches)
                return True
        return False

    def _without(self, found: Culprits, start: int, batches: list[Batch]) -> None:
        stop = start + len(batches)
        for number in range(start, stop):
            self._kept[number] = [index for index in self._kept[number] if index not in found]
        before = self._shelf.read(range(max(0, start - 1), start))
        after = islice(self._shelf.read(range(stop, len(self._shelf))), 1)
        self._drop([*before, *batches, *after], found)

    def _aligned(self, outputs: Iterator[Any]) -> Iterator[Any]:
        """With a null for each row that the function was not given."""
        kept, done = (index for each in self._kept for index in each), 0
        for output in outputs:
            if own := list(islice(kept, len(output))):
                span, done = range(done, own[-1] + 1), own[-1] + 1
                self.left_out.update(set(span).difference(own))
                whole = len(span) == len(own)
                yield output if whole else columns.with_nulls(output, sources_of(span, own))
        if done < self._read:
            self.left_out.update(range(done, self._read))
            yield self._conversion.nulls(self._read - done)
