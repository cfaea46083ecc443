"""Gives every ignored record, by a scan if the run had no room for them all."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from spa_jupyter.debugging.failures.captured import JobContext
from spa_jupyter.debugging.failures.decoding import tell_faults
from spa_jupyter.debugging.failures.groups import Groups, Key
from spa_jupyter.debugging.ignoring.counts import Counts
from spa_jupyter.debugging.ignoring.ignored_records import Ignored, gather, ignored_in
from spa_jupyter.debugging.scans.scanning import followed_scan
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.capture.packing import UNLIMITED
from spa_jupyter.executor.isolation.spool import RecordSpool
from spa_jupyter.executor.wire import Report
from spa_jupyter.model.errors import Refused
from spa_jupyter.model.failures import GroupKind


def all_ignored(session: Session, side_effects: bool) -> Iterator[Ignored]:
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
