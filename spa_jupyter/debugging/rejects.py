"""Writes every ignored record, with its error and place, as JSON Lines."""

import json
import math
import os
import pickle
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import IO, Any

from spa_jupyter.debugging.accounts import Account, Entry
from spa_jupyter.debugging.captured import Trail
from spa_jupyter.debugging.groups import Groups, Key
from spa_jupyter.debugging.inbox import tell_faults
from spa_jupyter.debugging.inquiring import inquiry
from spa_jupyter.debugging.ledger import Ignored, gather, ignored_in
from spa_jupyter.debugging.scans import drain
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.packing import TOO_LARGE, TOO_LARGE_TO_FETCH, UNLIMITED
from spa_jupyter.executor.sketches import Sketcher
from spa_jupyter.executor.wire import Report
from spa_jupyter.model.errors import Refused, SpaWarning
from spa_jupyter.model.failures import GroupKind
from spa_jupyter.model.files import replacing
from spa_jupyter.model.masking import MASK, Masker, is_secret_name, is_secret_pair
from spa_jupyter.model.privacy import SETTINGS, WITHHELD, shape_of
from spa_jupyter.model.values import Placeholder
from spa_jupyter.spark.calls import Kind

FORMAT = 1
_DEEPEST = 50


def save(session: Session, path: str | os.PathLike[str]) -> None:
    written, cut, places = 0, 0, dict[str, str]()
    with replacing(path) as file:
        for ignored in _all_ignored(session):
            file.write(json.dumps(_line(session, ignored, places)) + "\n")
            written += 1
            cut += ignored.reject[3][2] == TOO_LARGE_TO_FETCH
    if cut:
        message = (
            f"{cut:,} of the records were {TOO_LARGE_TO_FETCH}, so only their beginnings are "
            "saved. Their partitions and indexes say where they are."
        )
        warnings.warn(message, SpaWarning, stacklevel=3)
    if written != (ignored_records := sum(session.ledger.records.values())):
        message = (
            f"Saved {written:,} records, where {ignored_records:,} had been ignored. "
            "The input has changed, or the job is not deterministic."
        )
        warnings.warn(message, SpaWarning, stacklevel=3)


def described(session: Session, records: Iterable[Ignored]) -> Iterator[dict[str, object]]:
    places: dict[str, str] = {}
    return (_line(session, ignored, places) for ignored in records)


def _all_ignored(session: Session) -> Iterator[Ignored]:
    ledger = session.ledger
    kept = ledger.kept
    has_all = len(kept) == sum(ledger.records.values())
    if has_all and not any(each.reject[3][2] == TOO_LARGE for each in kept):
        yield from kept
        return
    trails = list(dict.fromkeys(ledger.trails.values()))
    if any(trail.kind is Kind.FOREACH for trail in trails):
        raise Refused(
            f"Only {len(kept):,} are at hand, and fetching the rest would run the foreach "
            "function again. Use ignored.to_pandas() for those."
        )
    done: set[Key] = set()
    for trail in trails:
        yield from _scanned(session, trail, done)


def _scanned(session: Session, trail: Trail, done: set[Key]) -> Iterator[Ignored]:
    """Runs the action's input again. The records wait on disk, to keep the driver's memory flat."""
    reports: list[Report] = []
    with tempfile.TemporaryFile() as spool:

        def receive(report: Report) -> None:
            tell_faults(report["faults"])
            for tally in report["tallies"]:
                start = spool.tell()
                for chunk in tally["rejects"]:
                    pickle.dump(chunk, spool)
                tally["rejects"] = [pickle.dumps((start, len(tally["rejects"])))]
            reports.append(report)

        with inquiry(session, trail, "Saving", receive, rejects=UNLIMITED, checkpoints=0) as orders:
            drain(trail, orders)
        entries = Account(trail.job.graph, reports).entries.values()
        for entry in sorted(entries, key=lambda entry: entry.partition):
            # A `take` read less than this scan. A UDF's keys differ if Spark split it otherwise.
            is_udf = str(entry.key[0]).startswith("udf-")
            count = session.ledger.records.get(entry.key, entry.records if is_udf else 0)
            if entry.key not in done:
                done.add(entry.key)
                groups = gather(Groups(), entry, trail, session.decoder, GroupKind.IGNORED)
                found = (
                    each for chunk in _chunks(spool, entry) for each in ignored_in(chunk, groups)
                )
                yield from (each for each, _ in zip(found, range(count), strict=False))


def _chunks(spool: IO[bytes], entry: Entry) -> Iterator[Entry]:
    start, count = pickle.loads(entry.rejects[0])
    spool.seek(start)
    for _ in range(count):
        yield replace(entry, rejects=[pickle.load(spool)])


def _line(session: Session, ignored: Ignored, places: dict[str, str]) -> dict[str, object]:
    index, signature, message, packed = ignored.reject
    if signature not in places:
        places[signature] = ignored.where
    # Its own masker: one that learned every record's secrets would grow without bound.
    masker, value = Masker(), ignored.live()
    ignored.outline.teach(
        masker,
        ("str", "str", value, (), None) if type(value) is str else session.decoder.sketch(packed),
    )

    def hide(text: str) -> str:
        return session.decoder.masker.text(masker.text(text))

    record = value.repr if isinstance(value, Placeholder) else _as_json(value, masker, hide, ())
    if not SETTINGS.data:
        record, message = shape_of(masker.preview(session.decoder.sketch(packed))).text, WITHHELD
    return {
        "format": FORMAT,
        "record": record,
        "error_type": ignored.outline.wire["error_type"],
        "message": hide(message),
        "where": places[signature],
        "partition": ignored.partition,
        "index": index,
    }


def _as_json(
    value: Any, masker: Masker, hide: Callable[[str], str], around: tuple[int, ...]
) -> Any:
    """JSON's own types as they are, and anything else as its masked repr.

    `around` holds the ids of the collections that the value is in.
    """
    if (
        value is None
        or type(value) in (bool, int)
        or (type(value) is float and math.isfinite(value))
    ):
        return value if hide(str(value)) == str(value) else MASK
    if isinstance(value, str):
        return hide(value)
    if id(value) in around:
        return f"<{type(value).__name__}: contains itself>"
    around += (id(value),)
    fields = getattr(value, "__fields__", None) or getattr(value, "_fields", None)
    if isinstance(value, tuple) and fields:
        value = dict(zip(fields, value, strict=False))
    if len(around) <= _DEEPEST and isinstance(value, dict):
        return {
            hide(str(key)): MASK
            if is_secret_name(str(key)) and item is not None
            else _as_json(item, masker, hide, around)
            for key, item in value.items()
        }
    if len(around) <= _DEEPEST and isinstance(value, (list, tuple)):
        if len(value) == 2 and is_secret_pair(value[0]):
            return [hide(value[0]), MASK]
        return [_as_json(item, masker, hide, around) for item in value]
    return hide(masker.preview(Sketcher().sketch(value)).text)
