"""Saves every ignored record as JSON Lines, by a scan if the run had no room for them all."""

import json
import os
import pickle
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace

from spa_jupyter.debugging.failures.captured import JobContext, tell_faults
from spa_jupyter.debugging.failures.groups import Groups, Key
from spa_jupyter.debugging.ignoring.counts import Counts
from spa_jupyter.debugging.ignoring.ignored_records import Ignored, gather, ignored_in
from spa_jupyter.debugging.scans.scanning import followed_scan
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.capture.packing import TOO_LARGE_TO_FETCH, UNLIMITED
from spa_jupyter.executor.capture.previews import Sketch, Sketcher
from spa_jupyter.executor.isolation.spool import RecordSpool
from spa_jupyter.executor.wire import Report
from spa_jupyter.model.errors import Refused, SpaWarning
from spa_jupyter.model.failures import GroupKind
from spa_jupyter.model.files import replacing
from spa_jupyter.model.masking.json_values import as_json
from spa_jupyter.model.privacy import SETTINGS, WITHHELD, shape_of
from spa_jupyter.model.values import Placeholder

FORMAT = 1


def save(session: Session, path: str | os.PathLike[str], side_effects: bool) -> None:
    records, expected = _all_ignored(session, side_effects), session.ignored.rejects
    written, places = 0, dict[str, str]()
    with replacing(path, private=True) as file:
        for ignored in records:
            if ignored.reject[3][2] == TOO_LARGE_TO_FETCH:
                raise Refused(
                    f"Record {ignored.reject[0]:,} of partition {ignored.partition:,} is "
                    f"{TOO_LARGE_TO_FETCH}, so nothing was saved. Use more partitions.",
                    slug="rejects-too-large",
                )
            file.write(json.dumps(_line(ignored, places)) + "\n")
            written += 1
    if written != expected:
        message = (
            f"Saved {written:,} records, where {expected:,} had been ignored. "
            "The input has changed, or the job is not deterministic."
        )
        warnings.warn(message, SpaWarning, stacklevel=3)


def described(records: Iterable[Ignored]) -> Iterator[dict[str, object]]:
    places: dict[str, str] = {}
    return (_line(ignored, places) for ignored in records)


def _line(ignored: Ignored, places: dict[str, str]) -> dict[str, object]:
    index, signature, message, packed = ignored.reject
    if signature not in places:
        places[signature] = ignored.where
    # Its own masker: one that learned every record's secrets would grow without bound.
    known = ignored.outline.decoder.masker
    masker, values = known.with_same_columns(), {"record": ignored.live()}
    if ignored.row:
        values["row"] = pickle.loads(ignored.row)
    sketches = {name: _sketch(value) for name, value in values.items()}
    if isinstance(values["record"], Placeholder):
        sketches["record"] = ignored.outline.decoder.sketch(packed)
    ignored.outline.note_secrets(masker, sketches["record"])
    masker.learn(sketches.get("row", sketches["record"]))
    if SETTINGS.data:
        shown = {name: as_json(value, masker, known) for name, value in values.items()}
    else:
        shown = {name: shape_of(masker.preview(each)).text for name, each in sketches.items()}
    return {
        "format": FORMAT,
        **shown,
        "error_type": ignored.outline.wire["error_type"],
        "message": known.text(masker.text(message)) if SETTINGS.data else WITHHELD,
        "where": places[signature],
        "partition": ignored.partition,
        "index": index,
    }


def _sketch(value: object) -> Sketch:
    return ("str", "str", value, (), None) if type(value) is str else Sketcher().sketch(value)


def _all_ignored(session: Session, side_effects: bool) -> Iterator[Ignored]:
    kept = session.ignored
    whole, count = sum(each.is_whole for each in kept.everything()), kept.rejects
    if whole >= count:
        return kept.everything()
    if not side_effects:
        raise Refused(
            f"The run had room for {whole:,} of its {count:,} rejects. Saving them all would run "
            "your code on the input again. If that is safe, pass side_effects=True.",
            slug="rejects-not-kept",
        )
    done: set[Key] = set()
    job_contexts = list(dict.fromkeys(kept.job_contexts.values()))
    return (each for job_context in job_contexts for each in _scanned(session, job_context, done))


def _scanned(session: Session, job_context: JobContext, done: set[Key]) -> Iterator[Ignored]:
    """Runs the action's input again. The records wait on disk, to keep the driver's memory flat."""
    reports: list[Report] = []
    with closing(RecordSpool()) as spool:

        def spooled(chunks: list[bytes]) -> list[bytes]:
            """Each chunk gives way to its number in the spool."""
            for chunk in chunks:
                spool.keep(chunk)
            return [b"%d" % number for number in range(len(spool) - len(chunks), len(spool))]

        def receive(report: Report) -> None:
            tell_faults(report["faults"])
            for tally in report["tallies"]:
                tally["rejects"] = spooled(tally["rejects"])
            reports.append({**report, "rows": spooled(report["rows"])})

        def read(numbers: list[bytes]) -> list[bytes]:
            return [spool[int(number)] for number in numbers]

        with followed_scan(
            session, job_context, "Saving", receive, rejects=UNLIMITED, checkpoints=0
        ) as config:
            job_context.drain(config)
        entries = Counts(job_context.job.graph, reports).entries.values()
        for entry in sorted(entries, key=lambda entry: entry.partition):
            # A `take` read less than this scan. A UDF's keys differ if Spark split it otherwise.
            is_udf = str(entry.key[0]).startswith("udf-")
            count = session.ignored.records.get(entry.key, entry.records if is_udf else 0)
            if entry.key not in done:
                done.add(entry.key)
                groups = gather(Groups(), entry, job_context, GroupKind.IGNORED)
                rows = entry.rows and read(entry.rows)
                found = ignored_in(replace(entry, rejects=read(entry.rejects), rows=rows), groups)
                yield from (each for each, _ in zip(found, range(count), strict=False))
