"""What a trace of an RDD runs on executors."""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from pyspark import cloudpickle

from .lines import Picked
from .values import pickle_of

Test = Callable[[Any], Any]
Tagged = tuple[Any, Any]

_NAN = "<spa: NaN>"
_IMMUTABLE = (str, bytes, int, float)
_ADDRESS = r" at 0x[0-9a-fA-F]+"


def findable(key: object) -> object:
    """The key, unless it holds a NaN, which no set would find again."""
    if isinstance(key, float):
        return _NAN if key != key else key
    return tuple(map(findable, key)) if isinstance(key, tuple) else key


def among(keys: frozenset[object], key_of: Test | None) -> Test:
    """Whether a record has one of these keys. With no `key_of`, it is a pair."""
    if any(_NAN in repr(key) for key in keys):
        return lambda record: findable(key_of(record) if key_of else record[0]) in keys
    if key_of:
        return lambda record: key_of(record) in keys
    return lambda record: record[0] in keys


def before(shape: str, f: Test, test: Test) -> Test:
    """Whether a step makes, of a record, one that passes the test."""
    tests: dict[str, Test] = {
        "MAP": lambda v: test(f(v)),
        "FILTER": lambda v: f(v) and test(v),
        "FLAT_MAP": lambda v: any(map(test, f(v))),
        "MAP_VALUES": lambda v: test((v[0], f(v[1]))),
        "FLAT_MAP_VALUES": lambda v: any(test((v[0], x)) for x in f(v[1])),
        "KEY_BY": lambda v: test((f(v), v)),
    }
    return tests[shape]


def applied(shape: str, f: Test) -> Callable[[Iterable[Tagged]], Iterable[Tagged]]:
    """A step on tagged records. One that makes several of a record numbers them."""
    steps: dict[str, Callable[[Iterable[Tagged]], Iterable[Tagged]]] = {
        "MAP": lambda rows: ((t, f(v)) for t, v in rows),
        "FILTER": lambda rows: ((t, v) for t, v in rows if f(v)),
        "FLAT_MAP": lambda rows: (((t, n), x) for t, v in rows for n, x in enumerate(f(v))),
        "MAP_VALUES": lambda rows: ((t, (v[0], f(v[1]))) for t, v in rows),
        "FLAT_MAP_VALUES": lambda rows: (
            ((t, n), (v[0], x)) for t, v in rows for n, x in enumerate(f(v[1]))
        ),
        "KEY_BY": lambda rows: ((t, (f(v), v)) for t, v in rows),
    }
    return steps[shape]


def in_lockstep(closure: Any, partition: int, rows: Iterable[Tagged]) -> Iterator[Tagged]:
    """For a lazy step of Spark's own, whose every output comes of the record that it read last."""
    latest: list[Any] = [None, 0]

    def values() -> Iterator[Any]:
        for tag, value in rows:
            latest[:] = tag, 0
            yield value

    for output in closure(partition, values()):
        yield tuple(latest), output
        latest[1] += 1


def combined(rule: Callable[[Iterable[object]], bool], first: Test, second: Test) -> Test:
    """A test calls the user's functions, which may alter a record. Each gets it as it was."""

    def results(value: Any) -> Iterator[object]:
        kept = None if type(value) in _IMMUTABLE else pickle_of(value)
        yield first(value)
        yield second(cloudpickle.loads(kept) if kept else value)

    return lambda value: rule(results(value))


def passing(test: Test, rows: Iterable[Tagged]) -> Iterator[Tagged]:
    rows = iter(rows)
    while batch := list(islice(rows, 100)):
        kept = None if all(type(value) in _IMMUTABLE for _, value in batch) else pickle_of(batch)
        if hits := [number for number, (_, value) in enumerate(batch) if test(value)]:
            batch = cloudpickle.loads(kept) if kept else batch
            yield from (batch[number] for number in hits)


def partners(test: Test, side: int, pairs: Iterable[object]) -> Iterator[tuple[object, bytes]]:
    """For each record of a join that passes, its key and the pickled value from one side."""
    for _, (key, values) in passing(test, enumerate(pairs)):
        yield key, cloudpickle.dumps(values[side])


def joining(test: Test, side: int, others: Iterable[tuple[Any, bytes]]) -> Test:
    """Whether a record of one side, joined to one of these from the other, passes the test."""
    by_key: dict[object, list[bytes]] = {}
    for key, other in others:
        by_key.setdefault(findable(key), []).append(other)
    has_key = among(frozenset(by_key), None)

    def joins(record: Any) -> bool:
        key, own = record[0], cloudpickle.dumps(record[1])
        pairs = ((other, own) if side else (own, other) for other in by_key[findable(key)])
        return any(test((key, tuple(map(cloudpickle.loads, pair)))) for pair in pairs)

    return lambda record: has_key(record) and joins(record)


def at_most(limit: int, items: Iterable[object]) -> list[set[object] | None]:
    """The distinct items, or None if there are more than `limit`."""
    distinct = set()
    for item in items:
        distinct.add(item)
        if len(distinct) > limit:
            return [None]
    return [distinct]


def counted(limit: int, records: Iterable[object]) -> list[tuple[int, list[Any]]]:
    records = iter(records)
    first = list(islice(records, limit))
    return [(len(first) + sum(1 for _ in records), first)]


def outline(value: Any) -> str:
    """Text that is the same for a record in every run."""
    return re.sub(_ADDRESS, "", repr(value))


def signature(ordered: bool, records: Iterable[object]) -> list[int]:
    total = 0
    for record in records:
        text = outline(record).encode(errors="replace")
        total = zlib.crc32(text, total) if ordered else total + zlib.crc32(text)
    return [total]


def records_passing(test: Test, limit: int, records: Iterable[object]) -> Picked:
    """As `lines.passing`, for records that have no offset."""
    read = [0]

    def numbered() -> Iterator[Tagged]:
        for read[0], record in enumerate(records, 1):
            yield read[0] - 1, record

    hits = list(islice(passing(test, numbered()), limit))
    return read[0], [(index, None, record) for index, record in hits]
