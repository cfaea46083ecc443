"""Every record of a group that the run has kept, for a grid to page through.

Only a group's first members have checkpoints. Find all and ignoring keep the others bare.
"""

import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import cast
from weakref import WeakKeyDictionary

from pyspark.sql import Row

from spa_jupyter.debugging.failures.captured import Captured
from spa_jupyter.debugging.failures.capturing import offending_member
from spa_jupyter.debugging.failures.groups import Group
from spa_jupyter.debugging.ignoring.counts import Entry
from spa_jupyter.debugging.ignoring.ignored_records import Ignored, bare_member, ignored_in
from spa_jupyter.debugging.scans.scanning import ReachesOutside, armed_scan
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.capture.packing import WholePacker
from spa_jupyter.executor.udf.eval_types import ARGUMENT_RECORDS
from spa_jupyter.model.errors import BadOption, SpaError
from spa_jupyter.model.failures import GroupKind
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.masking.names import is_secret_name
from spa_jupyter.model.tables import place_of, position_of
from spa_jupyter.spark.held_rows import HeldRow, HeldRows
from spa_jupyter.spark.rows.search import Offender
from spa_jupyter.spark.rows.udf_rows import whole_rows

MOST_ROWS = 100_000
MOST_FOUND = 10_000
"""The records that Find all keeps of each task, or of each failing expression."""

_entries: WeakKeyDictionary[Group, list[Entry]] = WeakKeyDictionary()


def keep_scanned(group: Group, entries: Iterable[Entry]) -> None:
    own = (each for each in entries if group.signature in each.groups)
    _entries[group] = sorted(own, key=lambda each: each.partition)


def _scanned(group: Group) -> Iterator[Ignored]:
    for entry in _entries.get(group, ()):
        yield from ignored_in(entry, defaultdict(lambda: group))


def window_rows(checkpoint: Captured) -> HeldRows:
    records = enumerate(checkpoint.window, checkpoint.wire["window_start"])
    rows = [HeldRow(checkpoint.live(value), str(index)) for index, value in records]
    return HeldRows(rows, checkpoint.decoder.masker, note_secrets=checkpoint.note_secrets)


def group_named(session: Session, group_id: str) -> Group:
    with session.lock:
        lists = (session.failures, session.ignored.groups, session.hits.groups)
        groups = (group for each in lists for group in each.by_signature.values())
        group = next((each for each in groups if f"{each.kind}-{each.signature}" == group_id), None)
    if group is None:
        raise BadOption("This group is no longer in the run.")
    return group


def open_record(session: Session, group: Group, row: HeldRow) -> str:
    """Gives a checkpoint to one of `group_rows`, and returns its id."""
    if row.checkpoint:
        return row.checkpoint
    job_context, origin = group.outline.job_context, row.origin
    if isinstance(origin, Ignored):
        record = bare_member(origin, job_context)
        if record.site and isinstance(row.value, Row) and record.transformation in ARGUMENT_RECORDS:
            record.found_row(record.decoder.values([("", WholePacker(0).record(row.value))])[0])
    else:
        number, offender = cast(tuple[int, Offender], origin)
        record = offending_member(group.outline.wire, number, offender, job_context)
    record.opened()
    with session.lock:
        group.open(record)
    session.changed()
    return record.id


def group_rows(session: Session, group_id: str) -> HeldRows:
    """For a UDF's failures beyond the first, this runs a confined job to fetch their whole rows."""
    with session.lock:
        group = group_named(session, group_id)
        data, members = group.data(), [each for each in group.members if each.record]
    has_rows, rest = data.has_whole_rows, list(islice(_others(session, group), MOST_ROWS))
    known = {(each.wire["partition"], each.wire["index"]): each for each in members}
    # The key of a row that a UDF failed on is only its arguments.
    bare = [key for key, _, row in rest if row is None and key not in known]
    if has_rows and bare and members[0].site:
        rest, has_rows = _with_whole_rows(session, members, rest)
    rows = [_member_row(each, has_rows) for each in members]
    rows += [
        replace(each, value=row) if has_rows and row is not None else each
        for key, each, row in rest
        if key not in known
    ]
    at_fault, outline = data.columns_at_fault if has_rows else (), group.outline
    origins = sorted(group.offenders.origins) if group.offenders else []
    if secret := next(filter(is_secret_name, origins), None):
        rows = [_with_secret(row, at_fault, secret) for row in rows]
    # A checkpoint knows which of a UDF's arguments are secrets by their places, not a row's.
    note = Masker.learn if has_rows and outline.site else outline.note_secrets
    return HeldRows(rows, outline.decoder.masker, group.count, at_fault, note, data.types)


def _with_secret(row: HeldRow, columns: tuple[str, ...], secret: str) -> HeldRow:
    """Bad values that come of a secret column are secret, whatever their own column is called."""
    names = getattr(row.value, "__fields__", ())
    return replace(row, names=tuple(secret if name in columns else name for name in names))


_Other = tuple[tuple[int | None, int | None], HeldRow, object]
"""Its partition and index, its record, and its whole row if that is known."""


def _member_row(member: Captured, has_rows: bool) -> HeldRow:
    value, wire, location = member.row if has_rows else member.record, member.wire, member.location
    assert value is not None
    label = position_of(member.batch, wire["partition"], wire["index"])
    message = "" if member.is_hit else wire["message"]
    where = place_of(location) if location else ""
    return HeldRow(member.live(value), label, where, message, member.id)


def _others(session: Session, group: Group) -> Iterator[_Other]:
    if group.offenders:
        for index, each in enumerate(group.offenders.rows):
            name = (each.file or "").rpartition("/")[2]
            where = f"{name}, line {each.line:,}" if name and each.line else ""
            label = position_of(None, None, index)
            held = HeldRow(each.row, label, where, each.message, origin=(index, each))
            yield (None, index), held, each.row
        return
    found = session.ignored.everything() if group.kind is GroupKind.IGNORED else _scanned(group)
    for ignored in found:
        index, signature, message, _ = ignored.reject
        if signature == group.signature:
            label = position_of(ignored.outline.batch, ignored.partition, index)
            record = HeldRow(ignored.live(), label, message=message, origin=ignored)
            row = pickle.loads(ignored.row) if ignored.row else None
            is_row = "expression" in ignored.outline.wire
            yield (ignored.partition, index), record, record.value if is_row else row


def _with_whole_rows(
    session: Session, members: list[Captured], rest: list[_Other]
) -> tuple[list[_Other], bool]:
    """All of them or none, since a table has one set of columns."""
    first, matched = members[0], rest[:MOST_FOUND]
    assert first.site is not None
    job_context, job = first.job_context, first.job_context.job
    calls = [tuple(each.value.values()) for _, each, _ in matched if isinstance(each.value, dict)]
    with (
        suppress(SpaError, ReachesOutside),
        armed_scan(session, job_context, "Fetching", checkpoints=0, confined=True),
    ):
        dataframe, is_udf = job.dataframe(job_context.receiver), job.original_bytes(first.function)
        if dataframe is not None and len(calls) == len(matched):
            rows = whole_rows(dataframe, is_udf.__eq__, first.site["function_name"], calls)
            if all(row is not None for row in rows):
                return [(*each[:2], row) for each, row in zip(matched, rows, strict=True)], True
    return rest, False
