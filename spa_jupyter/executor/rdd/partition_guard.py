"""Drops failing records from steps that see a whole partition: isolate, exclude, rerun.

Catching in place is unsound here. A generator is dead once it raises, and a combiner trips over
the bad value that it had kept, while it reads an innocent one. So the input is spooled, and the
output is held back until the steps have passed on all but the culprits.

A value that holds an iterator, such as a group of `itertools.groupby`, can be neither spooled nor
held back. From there on the steps run as they would unarmed, and a failure is not ignored.
"""

import pickle
import time
from array import array
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

from pyspark.serializers import BatchedSerializer, CPickleSerializer

from ..capture.blame import Blame, Culprits, is_records_fault, reraise
from ..isolation.crash_trials import try_in_fork
from ..isolation.reruns import accumulators_now
from ..isolation.rewinding import Rewind
from ..isolation.searching import culprits, find_culprits
from ..isolation.spool import ObjectSpool, RecordSpool
from ..task import Task
from .early_checks import merge_checked
from .pipeline import BY_KEY, MERGED_ON_DRIVER, Run, shuffles_partials
from .segment import Size, rows_in

Selection = tuple[Sequence[int], int | None]
"""The positions of some values and, if they are all to have one key, that of a pair with it."""
Trial = Callable[[Selection], BaseException | None]
"""Runs the step on those values."""

_BORROWED_VALUES = 12
Apply = Callable[[Iterable[Any]], Iterable[Any]]
_UNKNOWN = 0
_MARK = b"spa-rows"
_MOST_KEYS = 1_000_000
"""Spark spills a partition's keys to disk when they are many, and these counts cannot be."""


def selected(values: RecordSpool, selection: Selection) -> Iterator[Any]:
    positions, keyed_as = selection
    if keyed_as is None:
        return values.read(positions)
    key, _ = values[keyed_as]
    return ((key, value) for _, value in values.read(positions))


def culprits_among(values: RecordSpool, trial: Trial, until: float) -> Culprits | None:
    if found := culprits(len(values), lambda part: trial((part, None)), until):
        return found

    def after_first(part: list[int]) -> BaseException | None:
        return trial(([0, *(position + 1 for position in part)], None))

    # The function may take its first value for a header.
    found = culprits(len(values) - 1, after_first, until) if len(values) > 1 else None
    if not found or 2 * len(found) >= len(values) - 1:  # the first could as well be the odd one
        return None
    return {position + 1: error for position, error in found.items()}


def culprits_by_key(values: RecordSpool, trial: Trial, until: float) -> Culprits | None:
    """Keys do not affect each other, so the failing ones are found first."""
    groups = _by_key(values)

    def of_groups(part: list[int]) -> BaseException | None:
        return trial(([at for number in part for at in groups[number]], None))

    failing = culprits(len(groups), of_groups, until)
    if failing is None:
        return None
    sound = (group[0] for number, group in enumerate(groups) if number not in failing)
    borrowed = list(islice(sound, _BORROWED_VALUES))
    found: Culprits = {}
    for number, error in failing.items():
        group = groups[number]
        own = {group[0]: error} if len(group) == 1 else _within(group, [], trial, until)
        # Of two values that do not combine, other keys' values tell which is the odd one.
        own = own or (_within(group, borrowed, trial, until) if borrowed else None)
        if not own:
            return None
        found.update(own)
    return None if trial(([at for at in range(len(values)) if at not in found], None)) else found


def _by_key(values: RecordSpool) -> list[list[int]]:
    groups: dict[object, list[int]] = defaultdict(list)
    for position in range(len(values)):
        try:
            key, _ = values[position]
            groups[key].append(position)
        except Exception:  # it is no pair, or its key has no hash
            groups[object()].append(position)
    return list(groups.values())


def _within(group: list[int], borrowed: list[int], trial: Trial, until: float) -> Culprits | None:
    positions = list(chain(group, borrowed))

    def attempt(part: list[int]) -> BaseException | None:
        return trial(([positions[n] for n in part], group[0]))

    found = culprits(len(positions), attempt, until) or {}
    return {group[n]: error for n, error in found.items() if n < len(group)}


class PartitionGuard:
    def __init__(self, task: Task, run: Run, apply: Apply, size: Size) -> None:
        self._task, self._first, self._site = task, run.steps[0], run.sites[0]
        self._counts_rows = shuffles_partials(run.steps)
        is_merged_on_driver = run.steps[-1].closure in MERGED_ON_DRIVER
        self._merge_check = task.config.merge_check if is_merged_on_driver else None
        self._apply_steps, self._size = apply, size
        self._rewind = Rewind([step.function for step in run.steps])
        self._values, self._records = ObjectSpool(), ObjectSpool()
        self._not_held_back: Iterator[Any] = iter(())
        self._indexes = array("q")
        self._read = 0
        task.progress.append(lambda: self._read)

    def noting(self, records: Iterable[object]) -> Iterator[Any]:
        """Keep the records as they enter the user's code, which turns them into the values."""
        return map(self._records.keep, records)

    def output(self, values: Iterable[Any], count: Callable[[], int]) -> Iterator[Any]:
        """`count` says how many records have been read."""
        values = iter(values)
        try:
            for value in values:
                self._values.keep(value)
                if self._values.met_iterator:
                    yield from self._apply(chain(self._values.emptied(), values))
                    return
                self._indexes.append(count() - 1)
            yield from self._settled().emptied()
            yield from self._not_held_back
        finally:
            self._values.close()
            self._records.close()

    def _apply(self, values: Iterable[Any]) -> Iterable[Any]:
        if self._counts_rows:
            return _with_row_counts(self._apply_steps, values)
        outputs = self._apply_steps(values)
        return merge_checked(outputs, self._merge_check) if self._merge_check else outputs

    def _settled(self) -> ObjectSpool:
        restore_accumulators = accumulators_now()
        self._rewind.before_call()
        everything, outputs = range(len(self._values)), ObjectSpool()
        error = self._attempt((everything, None), outputs)
        if error is None:
            return outputs
        outputs.close()
        with self._task.hits.muted():
            found = self._culprits()
            restore_accumulators()
            kept, outputs = [at for at in everything if at not in (found or ())], ObjectSpool()
            if not found or self._attempt((kept, None), outputs):
                reraise(error)
        self._require_row_counts(found, error)
        self._task.has_user_code = True
        for position, cause in sorted(found.items()):
            index = self._indexes[position]
            record = partial(self._records.__getitem__, index)
            blame = partial(self._blame, position)
            rows = range(self._rows_lost(position) or 1)
            self._task.drops.add(cause, self._site, index, record, blame, rows=rows)
        return outputs

    def _rows_lost(self, position: int) -> int | None:
        index = self._indexes[position]
        if "merges_partials" in self._site:
            counts = self._task.rows_of_partials
            return counts[index] if index < len(counts) else _UNKNOWN
        is_part = self._indexes[max(0, position - 1) : position + 2].count(index) > 1
        whole = None if is_part else self._size(self._records[index])
        return rows_in(self._values[position]) or whole

    def _require_row_counts(self, found: Culprits, error: BaseException) -> None:
        """A partial result of an unknown number of rows could take them all past the limit."""
        config = self._task.config
        if "merges_partials" not in self._site or config.scanning:
            return
        for position, cause in found.items():
            if self._rows_lost(position) == _UNKNOWN:
                if config.isolating:  # if not, the action starts over, and its map tasks count
                    self._task.blames.append((error, replace(self._blame(position), error=cause)))
                reraise(error)

    def _culprits(self) -> Culprits | None:
        seconds = self._task.config.isolation
        among = culprits_by_key if self._first.closure.endswith(BY_KEY) else culprits_among
        search = partial(among, self._values, until=time.monotonic() + seconds)
        self._values.flush()
        return find_culprits(self._task, self._rewind, search, self._attempt, seconds)

    def _attempt(
        self, selection: Selection, outputs: ObjectSpool | None = None
    ) -> BaseException | None:
        def run(outputs: ObjectSpool | None, progressed: Callable[[], None]) -> None:
            made = iter(self._apply(self._counted(selected(self._values, selection), progressed)))
            if outputs is None:
                deque(made, maxlen=0)
                return
            for output in made:
                outputs.keep(output)
                if outputs.met_iterator:
                    self._not_held_back = made
                    return

        try:
            if self._task.config.trying_in_fork and self._first.from_user:
                self._values.flush()
                try_in_fork(partial(run, None), self._task)
            run(outputs, lambda: None)
        except BaseException as error:
            if not is_records_fault(error):
                raise
            return error
        return None

    def _counted(self, values: Iterable[Any], progressed: Callable[[], None]) -> Iterator[Any]:
        for value in values:
            self._read += 1
            progressed()
            yield value

    def _blame(self, position: int) -> Blame:
        index, half, records = self._indexes[position], self._task.config.window // 2, self._records
        later = range(index + 1, min(index + half + 1, len(records)))
        return Blame(
            self._site,
            index,
            (self._values[position],),
            lambda: list(records.read(range(max(0, index - half), index + 1))),
            lambda into: into.extend(records.read(later)),
        )


def _with_row_counts(
    shuffled: Callable[[Iterable[object]], Iterable[bytes]], pairs: Iterable[Any]
) -> Iterator[bytes]:
    """`shuffled` combines all the pairs, then gives a partition's number and a batch in turn.

    The count of the rows in each partial result crosses the shuffle after the end of its batch's
    pickle, where an unarmed reader does not look.
    """
    rows: dict[object, int] = {}
    is_sure = True

    def counted() -> Iterator[object]:
        nonlocal is_sure
        for pair in pairs:
            yield pair  # first, so that Spark's own code meets what is no pair
            try:
                if (key := pair[0]) in rows or len(rows) < _MOST_KEYS:
                    rows[key] = rows.get(key, 0) + (rows_in(pair) or 1)
            except Exception:
                is_sure = False

    for position, data in enumerate(shuffled(counted())):
        yield data + _counts_after(data, rows) if position % 2 and is_sure else data


def _counts_after(batch: bytes, rows: dict[object, int]) -> bytes:
    if not batch.startswith(pickle.PROTO):  # the context has another serializer
        return b""
    try:
        counts = array("q", [rows.get(key, _UNKNOWN) for key, _ in pickle.loads(batch)])
        return counts.tobytes() + _MARK
    except Exception:
        return b""


class _CountReader(CPickleSerializer):  # type: ignore[misc,valid-type,unused-ignore]
    def __init__(self, rows: "array[int]") -> None:
        super().__init__()
        self._rows = rows

    def loads(self, obj: bytes, encoding: str = "bytes") -> object:
        batch = pickle.loads(obj, encoding=encoding)
        size = self._rows.itemsize * len(batch)
        has_counts = obj.endswith(_MARK)
        self._rows.frombytes(obj[-size - len(_MARK) : -len(_MARK)] if has_counts else bytes(size))
        return batch


def reading_row_counts(deserializer: Any, rows: "array[int]") -> object:
    """As it reads the partial results, it adds the count of each to `rows`."""
    is_batched = type(deserializer) is BatchedSerializer
    is_pickled = is_batched and type(deserializer.serializer) is CPickleSerializer
    return BatchedSerializer(_CountReader(rows)) if is_pickled else deserializer
