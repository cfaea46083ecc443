"""Gives every ignored record as a row of a DataFrame, without holding them all in the driver."""

import json
import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing

from pyspark import cloudpickle
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import DataType, NullType, StructField, StructType

from spa_jupyter.debugging.failures.captured import Captured
from spa_jupyter.debugging.ignoring.counts import Entry
from spa_jupyter.debugging.ignoring.ignored_records import Ignored, where_of
from spa_jupyter.debugging.scans.rejects import all_ignored, not_kept
from spa_jupyter.debugging.scans.scanning import ReachesOutside, armed_scan
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.isolation.spool import RecordSpool
from spa_jupyter.model.errors import Refused
from spa_jupyter.model.values import Placeholder
from spa_jupyter.spark.hooks import routed
from spa_jupyter.spark.rejects_frame import (
    frame_of,
    merged,
    rows_in,
    type_of,
    united,
    with_texts,
)
from spa_jupyter.spark.session import is_connect, require_running

_MOST_LOCAL_ROWS = 100_000
_BATCH_BYTES = 16_000_000
_Shape = bytes | tuple[str, ...]
"""A schema as JSON, or else the names of columns whose types the values must tell."""


def to_spark(session: Session, side_effects: bool) -> DataFrame:
    ignored = session.ignored
    with session.lock:
        contexts = [each.job.context for each in ignored.job_contexts.values()]
        in_jvm = ignored.in_jvm
    for context in contexts:
        require_running(context)
    spark = next(filter(is_connect, contexts), None) or SparkSession.builder.getOrCreate()
    try:
        with routed(None):
            frames = [f for each in in_jvm for f in _of_expression(session, *each, side_effects)]
            expected = ignored.rejects - sum(entry.count for entry, _ in in_jvm)
            records = all_ignored(session, confined=not side_effects, in_jvm=False)
            return united(spark, [*frames, *_of_python(spark, records, expected)])
    except ReachesOutside as stopped:
        reason = session.decoder.masker.text(str(stopped))
        raise not_kept(f"The run had no room for all its rejects. {reason}") from None


def _of_expression(
    session: Session, entry: Entry, outline: Captured, side_effects: bool
) -> Iterator[DataFrame]:
    drops, where, job_context = entry.in_jvm, where_of(outline), outline.job_context
    assert drops is not None
    if drops.is_whole and drops.count <= _MOST_LOCAL_ROWS:
        for rejected, partitions in drops.sources.items():
            yield with_texts(rejected.kept(partitions), where)
        return
    confined = bool(job_context.job.graph.holders) and not side_effects
    with armed_scan(session, job_context, "Gathering rejects", confined=confined):
        # Now, since the job may go on to overwrite its own input.
        frames = [each.query().localCheckpoint() for each in drops.sources]
        _require_same(sum(frame.count() for frame in frames), drops.count)
    for frame in frames:
        yield with_texts(frame, outline.wire["error_type"], outline.wire["message"], where)


def _of_python(
    spark: SparkSession, records: Iterable[Ignored], expected: int
) -> Iterator[DataFrame]:
    """In two passes, as a column's type depends on all its values."""
    kinds: dict[_Shape, list[DataType]] = {}
    batches: dict[_Shape, list[int]] = defaultdict(list)
    pending: dict[_Shape, list[bytes]] = defaultdict(list)
    places: dict[str, str] = {}
    count = size = 0
    with closing(RecordSpool()) as spool:

        def set_aside() -> None:
            for shape, rows in pending.items():
                batches[shape].append(len(spool))
                spool.keep(rows)
            pending.clear()

        for ignored in records:
            count += 1
            _, signature, message, _ = ignored.reject
            if signature not in places:
                places[signature] = ignored.where
            told = ignored.outline.wire["error_type"], message, places[signature]
            for shape, values in _rows(ignored):
                if isinstance(shape, tuple):
                    known = kinds.get(shape) or [NullType()] * len(shape)
                    kinds[shape] = list(map(merged, known, map(type_of, values)))
                pending[shape].append(cloudpickle.dumps((*values, *told)))
                size += len(pending[shape][-1])
            if size > _BATCH_BYTES:
                size = 0
                set_aside()
        is_small = not batches
        set_aside()
        _require_same(count, expected)
        for shape, numbers in batches.items():
            if isinstance(shape, tuple):
                schema = StructType([*map(StructField, shape, kinds[shape])])
            else:
                schema = StructType.fromJson(json.loads(shape))
            for rows in spool.read(numbers):
                frame = frame_of(spark, schema, map(pickle.loads, rows))
                yield frame if is_small else frame.localCheckpoint()


def _rows(ignored: Ignored) -> Iterator[tuple[_Shape, Sequence[object]]]:
    # An aggregate's row is only its key, and its record holds the group.
    if ignored.row and ignored.schema and ignored.outline.transformation != "agg":
        yield ignored.schema, pickle.loads(ignored.row)
        return
    record = ignored.live()
    if isinstance(record, Placeholder) or ignored.outline.function.startswith("rdd-"):
        yield ("value",), (record,)
        return
    key = pickle.loads(ignored.row) if ignored.row else None
    for names, values in rows_in(record):
        known = {name: key[name] for name in key.__fields__ if name not in names} if key else {}
        yield (*known, *names), (*known.values(), *values)


def _require_same(found: int, expected: int) -> None:
    if found != expected:
        raise Refused(
            f"Spa had to compute the rejects again, and found {found:,} where {expected:,} had "
            "been ignored. The input has changed, or the job is not deterministic.",
            slug="rejects-not-kept",
        )
