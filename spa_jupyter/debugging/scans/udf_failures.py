"""Finds the failures of a query's UDFs, past the rows on which its expressions fail."""

from datetime import date
from numbers import Number

from pyspark.sql import DataFrame

from spa_jupyter.debugging.failures.captured import JobContext
from spa_jupyter.debugging.failures.groups import Group, Groups
from spa_jupyter.debugging.ignoring.counts import Counts, TaskReports
from spa_jupyter.debugging.ignoring.ignored_records import gather
from spa_jupyter.debugging.scans.scanning import armed_scan
from spa_jupyter.debugging.session import Session
from spa_jupyter.model.failures import GroupKind
from spa_jupyter.spark.datasets import plan_of
from spa_jupyter.spark.rows.search import probing

_PLAIN = (str, bytes, bytearray, Number, date)


def udf_failures(
    session: Session, scan: JobContext, name: str, query: DataFrame, may_repeat_effects: bool
) -> list[Group]:
    """A row that fails in the JVM goes on with a null, so that it can count for a UDF too.

    If a UDF then fails on a null, that may be the scan's own, so a second scan leaves them out.
    """
    job, confined = scan.job, not may_repeat_effects

    def groups(keep_rows: bool) -> Groups:
        reports, found = TaskReports(), Groups()
        with armed_scan(session, scan, name, checkpoints=0, confined=confined), probing():
            rows = plan_of(query).past_failures(job.tag, keep_rows)
        with armed_scan(session, scan, name, reports.receive, confined=confined):
            rows.write.save(format="noop", mode="overwrite")
        counts = Counts(job.graph, reports.all)
        for entry in counts.entries.values():
            gather(found, entry, scan, GroupKind.FAILURE)
        for group in found.ranked():
            group.set_exact(counts.exact and not job.uncounted(""))
        return found

    with_nulls = groups(keep_rows=True)
    if not any(map(_may_fail_on_null, with_nulls.ranked())):
        return with_nulls.ranked()
    without = groups(keep_rows=False)
    for group in without.ranked():
        other = with_nulls.by_signature.get(group.signature)
        group.set_exact(group.exact and other is not None and other.count == group.count)
    without.put(each for each in with_nulls.ranked() if not _may_fail_on_null(each))
    return without.ranked()


def _may_fail_on_null(group: Group) -> bool:
    """Unless each of its records is at hand, and is seen to hold none."""
    if len(group.members) < group.count:
        return True
    records = (each.live(each.record) if each.record else None for each in group.members)
    return any(map(_holds_null, records))


def _holds_null(value: object) -> bool:
    if isinstance(value, dict):
        return any(map(_holds_null, value.values()))
    if isinstance(value, (list, tuple)):
        return any(map(_holds_null, value))
    # pandas has other names for a null, and any other object may hide one.
    return not isinstance(value, _PLAIN) or value != value
