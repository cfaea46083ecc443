"""Gives the checkpoints of failing UDFs their whole rows, with the columns that were not passed.

What stands for an aggregate's row is its group's key.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from pyspark.sql import Row

from spa_jupyter.debugging.failures.captured import Captured, JobContext
from spa_jupyter.debugging.scans.scanning import ReachesOutside, followed_scan
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.capture.packing import WholePacker
from spa_jupyter.executor.udf.eval_types import EVAL_TYPES, Style
from spa_jupyter.model.errors import Refused
from spa_jupyter.model.faults import contained
from spa_jupyter.spark import rows

_STYLES = {kind.name: kind.style for kind in EVAL_TYPES.values()}
_FOREACH = "foreach_func"
_UDTFS = (Style.ROW_UDTF, Style.BATCH_UDTF)
_GIVEN_ONE_ROW = (Style.ROW, Style.COLUMNS, *_UDTFS)


def fetch_whole_rows(
    session: Session,
    job_context: JobContext,
    name: str,
    wanted: Iterable[Captured],
    confined: bool = False,
) -> None:
    """Runs one job for each failing UDF. A row that cannot be found stays None."""
    with (
        contained("fetch the whole rows"),
        suppress(Refused, ReachesOutside),
        followed_scan(session, job_context, name, checkpoints=0, confined=confined) as config,
    ):
        job_context.job.arm(config)
        _match(job_context, wanted)


def is_aggregates(checkpoint: Captured) -> bool:
    site = checkpoint.wire["site"]
    return site is not None and _STYLES.get(site["transformation"]) is Style.AGGREGATE


def _match(job_context: JobContext, wanted: Iterable[Captured]) -> None:
    by_udf: dict[tuple[str, str, bool], list[Captured]] = defaultdict(list)
    for member in wanted:
        site, record = member.wire["site"], member.record
        if site is None or record is None or record.missing:
            continue
        if (style := _STYLES.get(site["transformation"])) is Style.TABLE:
            _give(member, Row(**member.live(record)))
        elif style in (*_GIVEN_ONE_ROW, Style.AGGREGATE):
            by_udf[site["function"], site["function_name"], style is Style.AGGREGATE].append(member)
    dataframe = job_context.job.dataframe(job_context.receiver)
    for (function, name, of_groups), members in by_udf.items() if dataframe is not None else ():
        calls = [tuple(each.live(each.record).values()) for each in members if each.record]
        is_udf = job_context.job.original_bytes(function).__eq__
        found: list[Row | None] = [None] * len(members)
        with suppress(Refused):
            find = rows.group_keys if of_groups else rows.whole_rows
            found = find(dataframe, is_udf, name, calls)
        for member, arguments, row in zip(members, calls, found, strict=True):
            given = _row_among(arguments, member)
            if given is not None and (row is None or tuple(row) == (given,)):
                row = given
            if row is not None:
                _give(member, row)


def _row_among(arguments: tuple[object, ...], member: Captured) -> Row | None:
    """A UDTF's `TABLE` argument is the whole row, as is that of `foreach` on Spark Connect."""
    site = member.wire["site"]
    if site and (_STYLES[site["transformation"]] in _UDTFS or site["function_name"] == _FOREACH):
        given = [each for each in arguments if isinstance(each, Row)]
        return given[0] if len(given) == 1 else None
    return None


def _give(member: Captured, row: Row) -> None:
    member.found_row(member.decoder.values([("", WholePacker(0).record(row))])[0])
