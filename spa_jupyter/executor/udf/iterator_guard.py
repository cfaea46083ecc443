"""Guards functions that take an iterator of batches, such as `mapInPandas`'s.

A generator is dead once it raises, and it may carry state from batch to batch. So to drop rows,
the input is spooled, and the output is held back until one run has passed on all but the culprits.
"""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice
from typing import Any

from .. import columns
from ..capture.blame import Blame, Culprits
from ..capture.exception_chains import origin
from ..columns import as_item, from_item
from ..isolation.reruns import accumulators_now
from ..isolation.spool import RecordSpool
from .batch_guard import Batch, BatchesGuard, sources_of
from .conversions import require_length
from .eval_types import Style
from .udf_guard import Attempt, attempted

_MOST_ROWS_IN_HAND = 200_000
"""Of a function that reads on and yields nothing, while no row is to be dropped."""
_ROWS_TRIED_IN_PLACE = 4

_Kept = list[list[int] | range]
"""For each batch, the rows that the function is to get."""
_Trial = int | tuple[range, list[int]]
"""A batch from which to run to the end, or some batches and which of their rows to try."""


def _without(kept: _Kept, found: Culprits, numbers: range | None = None) -> _Kept:
    """`numbers` are the batches that hold them, if that is known."""
    return [
        rows
        if (numbers and number not in numbers) or found.keys().isdisjoint(rows)
        else [index for index in rows if index not in found]
        for number, rows in enumerate(kept)
    ]


class StreamGuard(BatchesGuard):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._is_scalar = self._kind.style is Style.COLUMNS
        self._in_hand: deque[Batch] = deque()
        """The batches that it read since it last yielded, or for its latest output."""
        self._spool: RecordSpool
        self._reached = -1
        self._spans: list[range] = []
        self._kept: _Kept = []
        self._tried: tuple[range, list[Batch]] = range(0), []

    def guarded(self) -> Callable[[Iterable[object]], object]:
        return self._selectively if self._drops or self._overrides else self._plainly

    def _plainly(self, items: Iterable[Any]) -> object:
        self._note_state()
        try:
            outputs = self._function(map(self._noted, items))
        except BaseException as error:
            self._task.note_blame(error, partial(self._culprit, error))
            raise
        # Anything else is Spark's to refuse, or to accept.
        return self._followed(outputs, self._culprit) if isinstance(outputs, Iterator) else outputs

    def _noted(self, item: Any) -> Any:
        with self._task.contained():
            if batch := self._keep(from_item(item)):
                self._note(batch)
                while self._read - self._in_hand[0].indexes.stop > _MOST_ROWS_IN_HAND:
                    self._in_hand.popleft()
        return item

    def _note(self, batch: Batch) -> None:
        if self._result:
            self._in_hand.clear()
        self._result = []
        self._in_hand.append(batch)
        self._latest = [*self._latest[-1:], batch]

    def _culprit(self, error: BaseException) -> Blame | None:
        batches = list(self._in_hand)
        indexes = [index for batch in batches for index in batch.indexes]
        found = self._isolate(error, indexes, partial(self._try_rows, batches), first_only=True)
        earlier = [batch for batch in self._latest[:1] if batch not in batches]
        return self._blame_first([*earlier, *batches], found)

    def _refused(self, error: BaseException) -> Blame | None:
        # A wrong length shows only in the total.
        miscounted = self._is_scalar and "pyspark" in type(error).__module__
        if self._result and (miscounted or self._is_same_refusal(error, self._result[0])):
            return self._culprit(error)
        return None

    def _try_rows(self, batches: list[Batch], indexes: list[int]) -> None:
        given = [parts for batch in batches if len((parts := batch.parts(indexes))[0])]
        items = map(as_item, given or [batches[0].parts(())])
        self._run(items, len(indexes), lambda output: None)

    def _run(self, items: Iterator[Any], rows: int, keep: Callable[[Any], object]) -> None:
        made = 0
        for output in self._function(items):
            self._result = [output]
            self._conversion.check(output)
            made += len(output) if self._is_scalar else 0
            keep(output)
        if self._is_scalar:
            require_length(made, rows)

    def _selectively(self, items: Iterable[Any]) -> Iterator[object]:
        items = iter(items)
        with closing(RecordSpool()) as self._spool:
            for item in items:
                if (batch := self._keep(from_item(item))) is None:
                    spooled = zip(self._spool.read(range(len(self._kept))), self._kept, strict=True)
                    earlier = (as_item(each.parts(kept)) for each, kept in spooled)
                    yield from self._function(chain(earlier, [item], items))
                    return
                kept = self._revise(batch)
                self._kept.append(batch.indexes if len(kept) == len(batch.indexes) else kept)
                self._spans.append(batch.indexes)
                self._spool.keep(batch)
            outputs = self._settled()
        yield from self._aligned(outputs.emptied()) if self._is_scalar else outputs.emptied()

    def _settled(self) -> RecordSpool:
        restore = accumulators_now()
        self._note_state()
        try:
            return self._held_back()
        except BaseException as error:
            if not self._drops:
                self._task.note_blame(error, partial(self._culprit, error))
                raise
            self._spool.flush()
            kept, in_hand = self._kept, self._numbers_in_hand()
            search = partial(self._all_culprits, error, kept, in_hand)
            if not (found := self._search(error, search, self._attempt)):
                raise
        restore()
        self._kept = _without(kept, found)
        self._drop_all(found)
        return self._held_back()

    def _held_back(self) -> RecordSpool:
        outputs = RecordSpool()
        try:
            self._run_from(0, outputs.keep)
        except BaseException:
            outputs.close()
            raise
        return outputs

    def _run_from(self, first: int, keep: Callable[[Any], object]) -> None:
        def items() -> Iterator[Any]:
            for number in range(first, len(self._spool)):
                self._reached, batch, kept = number, self._spool[number], self._kept[number]
                self._note(batch)
                self._attempts += 1
                yield as_item(batch.parts(kept))

        self._in_hand.clear()
        self._latest, self._reached = [], first - 1
        self._run(items(), sum(map(len, self._kept[first:])), keep)

    def _numbers_in_hand(self) -> range:
        return range(self._reached + 1 - len(self._in_hand), self._reached + 1)

    def _attempt(self, trial: _Trial) -> BaseException | None:
        if isinstance(trial, int):
            started = time.monotonic()
            error = attempted(self._run_from, trial, lambda output: None)
            self._until += time.monotonic() - started  # only the halving has a time limit
            return error
        numbers, indexes = trial
        if self._tried[0] != numbers:
            self._tried = numbers, list(self._spool.read(numbers))
        return attempted(self._try_rows, self._tried[1], indexes)

    def _all_culprits(
        self, error: BaseException, kept: _Kept, in_hand: range, attempt: Attempt
    ) -> Culprits | None:
        """Those without which one run passes on the whole partition."""
        self._kept = kept
        found: Culprits = {}
        while self._exclude(error, [in_hand, range(in_hand.stop)], attempt, found):
            # Find the later batches' culprits in one pass, and not in one pass for each.
            while in_hand.stop < len(self._spool) and (later := attempt(in_hand.stop)):
                in_hand = self._numbers_in_hand()
                if not self._exclude(later, [in_hand], attempt, found):
                    break
            if (again := attempt(0)) is None:
                return found if self._fail_in_their_place(found, attempt) else None
            error, in_hand = again, self._numbers_in_hand()
        return None

    def _fail_in_their_place(self, found: Culprits, attempt: Attempt) -> bool:
        """A row may have failed only for want of what earlier batches leave in the generator."""
        later = sorted(index for index in found if index >= self._spans[0].stop)
        one_for_each_error = {origin(found[index]): index for index in reversed(later)}
        kept = self._kept
        for index in {*later[:_ROWS_TRIED_IN_PLACE], *one_for_each_error.values()}:
            self._kept = [
                sorted([*rows, index]) if index in span else rows
                for span, rows in zip(self._spans, kept, strict=True)
            ]
            if attempt(0) is None:
                return False
        return True

    def _exclude(
        self, error: BaseException, choices: list[range], attempt: Attempt, found: Culprits
    ) -> bool:
        """Leave out the rows at fault among the first choice of batches that shows some."""
        for numbers in dict.fromkeys(choices):
            indexes = [index for number in numbers for index in self._kept[number]]
            on_rows = partial(lambda numbers, rows: attempt((numbers, rows)), numbers)
            if own := indexes and self._bisect(error, indexes, on_rows, first_only=False):
                self._kept = _without(self._kept, own, numbers)
                found.update(own)
                return True
        return False

    def _drop_all(self, found: Culprits) -> None:
        for number in range(len(self._spool)):
            if own := {index: found[index] for index in self._spans[number] if index in found}:
                around = range(max(0, number - 1), min(number + 2, len(self._spool)))
                self._drop(list(self._spool.read(around)), own)

    def _aligned(self, outputs: Iterator[Any]) -> Iterator[object]:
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
