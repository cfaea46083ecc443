"""Saves every ignored record as JSON Lines: as the job runs, or afterwards by a scan if need be."""

import json
import os
import pickle
import re
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import TextIO

from spa_jupyter.debugging.failures.captured import JobContext
from spa_jupyter.debugging.failures.groups import Groups, Key
from spa_jupyter.debugging.ignoring.counts import Counts, Entry, TaskReports
from spa_jupyter.debugging.ignoring.ignored_records import MOST_BATCHES, Ignored, gather, ignored_in
from spa_jupyter.debugging.scans.scanning import followed_scan
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.capture.packing import TOO_LARGE_TO_FETCH, UNLIMITED
from spa_jupyter.executor.capture.previews import Sketch, Sketcher
from spa_jupyter.model.errors import Refused, SpaWarning
from spa_jupyter.model.failures import GroupKind
from spa_jupyter.model.files import bad_path, replacing, writable_path
from spa_jupyter.model.masking.json_values import as_json
from spa_jupyter.model.privacy import SETTINGS, WITHHELD, shape_of
from spa_jupyter.model.streams import Batch
from spa_jupyter.model.values import Placeholder
from spa_jupyter.spark.stored_chunks import reject_folder

FORMAT = 1
_OF_BATCH = re.compile(r'"query": "([0-9a-f-]+)", "batch": (\d+)\}\n\Z')


def save(session: Session, path: str | os.PathLike[str], side_effects: bool) -> None:
    whole, expected = _whole_and_all(session, in_jvm=True)
    if whole < expected and not side_effects:
        raise not_kept(
            f"The run had room for {whole:,} of its {expected:,} rejects. Saving them all would "
            "run your code on the input again."
        )
    written, places = 0, dict[str, str]()
    with replacing(path, private=True) as file:
        for ignored in all_ignored(session, confined=False):
            file.write(_text(ignored, places))
            written += 1
    if written != expected:
        message = (
            f"Saved {written:,} records, where {expected:,} had been ignored. "
            "The input has changed, or the job is not deterministic."
        )
        warnings.warn(message, SpaWarning, stacklevel=3)


def _text(ignored: Ignored, places: dict[str, str]) -> str:
    if ignored.reject[3][2] == TOO_LARGE_TO_FETCH:
        raise Refused(
            f"Record {ignored.reject[0]:,} of partition {ignored.partition:,} is "
            f"{TOO_LARGE_TO_FETCH}, so the rejects cannot be saved. Use more partitions.",
            slug="rejects-too-large",
        )
    return json.dumps(_line(ignored, places)) + "\n"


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
    batch = ignored.outline.job_context.batch
    return {
        "format": FORMAT,
        **shown,
        "error_type": ignored.outline.wire["error_type"],
        "message": known.text(masker.text(message)) if SETTINGS.data else WITHHELD,
        "where": places[signature],
        "partition": ignored.partition,
        "index": index,
        **({"query": batch.query, "batch": batch.id} if batch else {}),
    }


def _sketch(value: object) -> Sketch:
    return ("str", "str", value, (), None) if type(value) is str else Sketcher().sketch(value)


def not_kept(reason: str) -> Refused:
    return Refused(f"{reason} If that is safe, pass side_effects=True.", slug="rejects-not-kept")


def _whole_and_all(session: Session, in_jvm: bool) -> tuple[int, int]:
    """How many rejects the run has kept whole, and how many there are."""
    kept = session.ignored
    if kept.lacks_batches:
        raise Refused(
            f"A run keeps the rejects of a stream's first {MOST_BATCHES} batches that have any, "
            "and there were more. To write every one as the stream goes, use spa run --rejects.",
            slug="rejects-not-kept",
        )
    whole, count = sum(each.is_whole for each in kept.everything(in_jvm=False)), kept.rejects
    for entry, _ in kept.in_jvm:
        assert entry.in_jvm is not None
        if in_jvm:
            whole += sum(each.kept for each in entry.in_jvm.by_partition.values())
        else:
            count -= entry.count
    return whole, count


def all_ignored(session: Session, confined: bool, in_jvm: bool = True) -> Iterator[Ignored]:
    """Runs the input again if the run had no room for them."""
    kept, (whole, count) = session.ignored, _whole_and_all(session, in_jvm)
    if whole >= count:
        yield from kept.everything(in_jvm)
        return
    done: set[Key] = set() if in_jvm else {entry.key for entry, _ in kept.in_jvm}
    wanted = (each for key, each in kept.job_contexts.items() if key not in done)
    for job_context in list(dict.fromkeys(wanted)):
        yield from _scanned(session, job_context, done, confined)


def _scanned(
    session: Session, job_context: JobContext, done: set[Key], confined: bool
) -> Iterator[Ignored]:
    job, reports = job_context.job, TaskReports(keeps_all=True)
    changes = {"rejects": UNLIMITED, "reject_folder": reject_folder()}
    changes |= {"checkpoints": 0, "confined": confined}
    with followed_scan(session, job_context, "Saving", reports.receive, **changes) as config:
        job_context.drain(config)
    steps = job.row_drops.counts() if job.row_drops else []
    entries = Counts(job.graph, reports.all, steps).entries.values()
    for entry in sorted(entries, key=lambda entry: entry.partition):
        # A `take` read less than this scan. A UDF's keys differ if Spark split it otherwise.
        is_udf = str(entry.key[0]).startswith("udf-")
        count = session.ignored.records.get(entry.key, entry.records if is_udf else 0)
        if entry.key not in done:
            done.add(entry.key)
            yield from islice(_in(entry, job_context), count)


def _in(entry: Entry, job_context: JobContext) -> Iterator[Ignored]:
    return ignored_in(entry, gather(Groups(), entry, job_context, GroupKind.IGNORED))


class RejectFile:
    """Takes each action's rejects as soon as they are counted. A fault here fails the action."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path, self.written = writable_path(path).resolve(), 0
        self._batches: dict[str, int] = {}
        """For each streaming query, the last batch in the file. It may not have been committed."""
        self._keep_only(lambda query, batch: True)
        self._lock = threading.Lock()
        self._places: dict[str, str] = {}
        self._seen: dict[Key, tuple[int, dict[int, int]]] = {}
        """How many have been written, and the last index in each partition."""

    def _keep_only(self, is_kept: Callable[[str, int], bool]) -> None:
        """A stream that is started again goes on where it was, so its earlier rejects stand."""
        with (
            replacing(self.path, private=True) as file,
            suppress(FileNotFoundError),
            open(self.path, encoding="utf-8", errors="replace") as earlier,
        ):
            for line in earlier:
                if (found := _OF_BATCH.search(line)) and is_kept(found[1], int(found[2])):
                    file.write(line)
                    self._batches[found[1]] = int(found[2])

    def begin(self, batch: Batch) -> None:
        with self._lock:
            self._seen = {k: seen for k, seen in self._seen.items() if k[-1] != batch.query}
            if self._batches.pop(batch.query, -1) >= batch.id:
                self._keep_only(lambda query, id: query != batch.query or id < batch.id)

    def __call__(self, counts: Counts, job_context: JobContext) -> None:
        try:
            with self._lock, open(self.path, "a", encoding="utf-8") as file:
                for entry in sorted(counts.entries.values(), key=lambda each: each.partition):
                    self._write(file, entry, job_context)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise bad_path(f"Cannot write {self.path}: {error.strerror or error}.") from error

    def _write(self, file: TextIO, entry: Entry, job_context: JobContext) -> None:
        if batch := job_context.batch:
            entry = replace(entry, key=(*entry.key, batch.query))
            self._batches[batch.query] = batch.id
        before, ends = self._seen.get(entry.key, (0, {}))
        if entry.records <= before:
            return

        def is_written(ignored: Ignored) -> bool:
            return ignored.reject[0] <= ends.get(ignored.partition, -1)

        # An earlier action read a part. If Spark cut it otherwise, a repeat is better than a loss.
        if before and sum(map(is_written, _in(entry, job_context))) != before:
            ends = {}
        last, found = {}, 0
        for ignored in _in(entry, job_context):
            last[ignored.partition], found = ignored.reject[0], found + 1
            if not is_written(ignored):
                file.write(_text(ignored, self._places))
                self.written += 1
        if found < entry.records:
            raise Refused(
                f"Only {found:,} of {entry.records:,} rejects reached the driver, so Spa stops "
                "the job before they are lost. Run it in debug mode to see them.",
                slug="rejects-too-large",
            )
        self._seen[entry.key] = found, last
