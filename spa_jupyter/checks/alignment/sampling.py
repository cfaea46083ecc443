"""Takes the same sample from an RDD, a DataFrame or a pandas frame."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Protocol

from spa_jupyter.checks.alignment import sql
from spa_jupyter.executor.by_value import ids
from spa_jupyter.executor.by_value.values import plain
from spa_jupyter.model.errors import BadOption, not_on_a_stream
from spa_jupyter.spark.classic_names import RDD
from spa_jupyter.spark.datasets import is_dataframe
from spa_jupyter.spark.session import active_session
from spa_jupyter.spark.sql.text import quoted

_UNFIT = {
    "crc32": " Samples that differ in their salt would not be independent.",
    "xxhash64": " Spark's gives another value for each width of integer.",
}
Row = dict[str, Any]

_MOST_FOUND = 10_000


@dataclass(frozen=True)
class SampleSpec:
    """What decides a sample."""

    key: ids.Key
    slots: int
    """The sample holds the ids whose slot is below this."""
    salt: str
    hash: str

    @property
    def percent(self) -> float:
        return self.slots * 100 / ids.SLOTS

    @property
    def takes_all(self) -> bool:
        return self.slots == ids.SLOTS


def checked_spec(key: Any, percent: Any, salt: object, hash: object) -> SampleSpec:
    if isinstance(percent, bool) or not isinstance(percent, Real) or not 0.01 <= percent <= 100:  # type: ignore[operator]
        raise BadOption(f"The percent is a number from 0.01 to 100, not {percent!r}.")
    if not isinstance(salt, str):
        raise BadOption(f"The salt is text, not {salt!r}.")
    if not isinstance(hash, str) or hash not in sql.HASHES:
        why = _UNFIT.get(str(hash), "")
        raise BadOption(f"The hash is one of {', '.join(sql.HASHES)}, not {hash!r}.{why}")
    return SampleSpec(_checked_key(key), round(float(percent) * ids.SLOTS / 100), salt, hash)


def _checked_key(key: Any) -> ids.Key:
    names = (key,) if isinstance(key, str) else key
    if isinstance(names, (list, tuple)) and names and all(isinstance(n, str) for n in names):
        return tuple(names)
    if callable(key):
        return key  # type: ignore[no-any-return]
    raise sql.bad_key(
        f"The key is a column's name, a list of names or, for an RDD, a function, not {key!r}."
    )


@dataclass(frozen=True)
class Sample:
    """One stage's sample, on the driver."""

    rows: dict[Any, list[Row]] = field(repr=False)
    """By id, without the key's columns."""
    columns: tuple[str, ...]
    nan_is_null: bool = False
    """pandas cannot tell them apart."""


class Sampler(Protocol):
    def sample(self) -> Any:
        """A dataset of the same kind."""

    def collect(self) -> Sample: ...

    def ids_folding_to(self, wanted: frozenset[ids.Fold]) -> Iterable[Any]:
        """In the whole dataset: an id that is spelt otherwise has another slot. A few
        others may come with them."""


def sampler_for(dataset: Any, spec: SampleSpec) -> Sampler:
    """Refuses what it can without a job."""
    if isinstance(dataset, RDD):
        return _Records(dataset, spec)
    pandas = sys.modules.get("pandas")
    in_pandas = pandas is not None and isinstance(dataset, pandas.DataFrame)
    if not (in_pandas or is_dataframe(dataset)):
        kind = f"{type(dataset).__module__}.{type(dataset).__name__}".removeprefix("builtins.")
        raise BadOption(f"Expected an RDD, a DataFrame or a pandas frame, not {kind}.")
    if callable(spec.key):
        raise sql.bad_key("Only an RDD takes a function as its key. Give the names of columns.")
    return (_Pandas if in_pandas else _Table)(dataset, spec.key, spec)


class _Records:
    def __init__(self, rdd: "RDD[Any]", spec: SampleSpec) -> None:
        self._rdd, self._spec = rdd, spec

    def sample(self) -> "RDD[Any]":
        spec = self._spec
        return self._rdd.filter(ids.sampled(spec.key, spec.slots, spec.salt, spec.hash))

    def collect(self) -> Sample:
        with _refusing_bad_keys():
            rows = self.sample().map(ids.keyed(self._spec.key)).collect()
        return Sample(_by_id(rows), tuple(dict.fromkeys(name for _, row in rows for name in row)))

    def ids_folding_to(self, wanted: frozenset[ids.Fold]) -> Iterable[Any]:
        return self._rdd.mapPartitions(ids.ids_folding_to(self._spec.key, wanted)).collect()


class _Table:
    def __init__(self, frame: Any, key: Sequence[str], spec: SampleSpec) -> None:
        self._frame, self._spec, schema = frame, spec, frame.schema
        self._names = schema.names
        self._positions = [_position(name, self._names) for name in key]
        self._key = [schema[position] for position in self._positions]
        self._condition = sql.in_sample(self._key, spec.slots, spec.salt, spec.hash)

    def sample(self) -> Any:
        return self._frame.where("true" if self._spec.takes_all else self._condition)

    def collect(self) -> Sample:
        if self._frame.isStreaming:
            raise not_on_a_stream("align")
        return _as_sample(self.sample().collect(), self._names, self._positions, nan_is_null=False)

    def ids_folding_to(self, wanted: frozenset[ids.Fold]) -> Iterable[Any]:
        keys = self._frame.selectExpr(*(quoted(each.name) for each in self._key))
        found = keys.where(sql.folds_to(self._key, wanted)).distinct().limit(_MOST_FOUND)
        return map(ids.id_from, found.collect())


class _Pandas:
    def __init__(self, frame: Any, key: Sequence[str], spec: SampleSpec) -> None:
        self._frame, self._spec = frame, spec
        levels = [name for name in frame.index.names if name in key and name not in frame.columns]
        self._flat = frame.reset_index(levels) if levels else frame
        self._names = [str(name) for name in self._flat.columns]
        self._positions = [_position(name, self._names) for name in key]
        for position in self._positions:
            _require_clear_zone(self._flat.iloc[:, position])

    def sample(self) -> Any:
        return self._frame.take(self._chosen())

    def collect(self) -> Sample:
        rows = self._flat.take(self._chosen()).itertuples(index=False, name=None)
        return _as_sample(rows, self._names, self._positions, nan_is_null=True)

    def ids_folding_to(self, wanted: frozenset[ids.Fold]) -> Iterable[Any]:
        return {id for id in self._ids() if ids.folded(id) in wanted}

    def _ids(self) -> Iterator[Any]:
        columns = (self._flat.iloc[:, position] for position in self._positions)
        return map(ids.id_from, zip(*columns, strict=True))

    def _chosen(self) -> list[int]:
        slot_of = ids.slot_finder(self._spec.salt, self._spec.hash)
        with _refusing_bad_keys():
            return [n for n, id in enumerate(self._ids()) if slot_of(id) < self._spec.slots]


def _require_clear_zone(column: Any) -> None:
    """`toPandas` gives times in the session's zone and `collect` in the local one, both bare."""
    if column.dtype.kind != "M" or getattr(column.dt, "tz", None) or column.isna().all():
        return
    if (spark := active_session()) is None:
        return
    zone = spark.conf.get("spark.sql.session.timeZone")
    times = [each.to_pydatetime(warn=False) for each in (column.min(), column.max())]
    seconds = [int(each.replace(microsecond=0).timestamp()) for each in times]
    shown = (f"date_format(timestamp_seconds({each}L), 'yyyy-MM-dd HH:mm')" for each in seconds)
    in_session = spark.sql(f"VALUES ({', '.join(shown)})").collect()[0]
    if list(in_session) != [each.isoformat(" ", "minutes") for each in times]:
        raise sql.bad_key(
            f"The key {column.name!r} has times with no zone, and the session's ({zone}) is not "
            f"the local one. Say which is meant: frame[{column.name!r}].dt.tz_localize({zone!r})."
        )


def _position(name: str, names: Sequence[str]) -> int:
    found = [n for n, each in enumerate(names) if each == name]
    found = found or [n for n, each in enumerate(names) if each.lower() == name.lower()]
    if len(found) > 1:
        raise sql.bad_key(f"{len(found)} columns are named {name!r}. Rename or drop all but one.")
    if not found:
        raise sql.bad_key(f"There is no column {name!r}. The columns are {', '.join(names[:30])}.")
    return found[0]


def _as_sample(
    records: Iterable[tuple[Any, ...]], names: list[str], key: list[int], nan_is_null: bool
) -> Sample:
    others = [
        # A join can leave two columns of one name.
        (n, f"{name} ({names[: n + 1].count(name)})" if name in names[:n] else name)
        for n, name in enumerate(names)
        if n not in key
    ]
    rows = (
        (ids.id_from([values[n] for n in key]), {name: plain(values[n]) for n, name in others})
        for values in map(tuple, records)  # indexing a Row runs Python code
    )
    return Sample(_by_id(rows), tuple(name for _, name in others), nan_is_null)


def _by_id(rows: Iterable[tuple[Any, Row]]) -> dict[Any, list[Row]]:
    grouped: dict[Any, list[Row]] = {}
    for id, row in rows:
        grouped.setdefault(id, []).append(row)
    return grouped


@contextmanager
def _refusing_bad_keys() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if refusal := re.search(f"{ids.BAD_KEY}.*", str(error)):
            raise sql.bad_key(refusal[0]) from None
        raise
