"""What a checkpoint can be asked afterwards, at the cost of a job: its records, row and line."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from pyspark.sql import Row

from spa_jupyter.debugging.failures.boundaries import file_in
from spa_jupyter.debugging.failures.captured import Captured, JobContext
from spa_jupyter.debugging.scans.scanning import ReachesOutside, armed_scan, followed_scan
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.capture.packing import TOO_LARGE, UNSEEN, WholePacker
from spa_jupyter.executor.udf.eval_types import EVAL_TYPES, Style
from spa_jupyter.executor.wire import Packed, Report, WireSite
from spa_jupyter.model.errors import Refused, contained, effects_would_repeat
from spa_jupyter.model.failures import InputRecord
from spa_jupyter.model.values import Placeholder
from spa_jupyter.spark.calls import Kind
from spa_jupyter.spark.classic import sources
from spa_jupyter.spark.lines import line_of_record
from spa_jupyter.spark.rows.udf_rows import group_keys, whole_rows
from spa_jupyter.spark.session import require_running
from spa_jupyter.spark.unpickling import load_steps

_STYLES = {kind.name: kind.style for kind in EVAL_TYPES.values()}
_MOST_LOCATED = 3
_FOREACH = "foreach_func"
_UDTFS = (Style.ROW_UDTF, Style.BATCH_UDTF)
_GIVEN_ONE_ROW = (Style.ROW, Style.COLUMNS, *_UDTFS)


def fetch(session: Session, checkpoint: Captured) -> None:
    site, wire = checkpoint.site, checkpoint.wire
    if site is None or not checkpoint.incomplete:
        return
    if checkpoint.job_context.kind is Kind.FOREACH and not site["function"].startswith("rdd-"):
        raise effects_would_repeat("Fetching a UDF's rows would run the foreach function again.")
    partition = wire["partition"] or 0
    wanted = (site["function"], site["first_step"], wire["index"])
    for start, window in _probe(session, checkpoint.job_context, "Fetch", wanted, [partition]):
        if _agrees(checkpoint, start, window):
            with session.lock:
                checkpoint.fill(start, window)
            if _STYLES.get(checkpoint.transformation) is Style.AGGREGATE:
                # Its key is found by its values, which were missing.
                fetch_whole_rows(session, checkpoint.job_context, "Fetch", [checkpoint])
            session.changed()
            return
    raise Refused(
        "The partition now holds other records at that place, so the input has changed or its "
        "order is not fixed. Run the job again with a smaller window.",
        slug="records-moved",
    )


def _probe(
    session: Session,
    job_context: JobContext,
    name: str,
    wanted: tuple[str, int, int | None],
    partitions: list[int],
) -> list[tuple[int, list[Packed]]]:
    fetched: list[tuple[int, list[Packed]]] = []
    function = wanted[0]

    def receive(report: Report) -> None:
        is_wanted = function in report["functions"] and report["partition"] in partitions
        if report["fetched"] and is_wanted:
            fetched.append(report["fetched"])

    is_rdd = function.startswith("rdd-")
    dropping = job_context.config.dropping if is_rdd else frozenset(job_context.job.graph.holders)
    with followed_scan(
        session, job_context, name, receive, wanted=wanted, dropping=dropping, checkpoints=0
    ) as config:
        if is_rdd:
            job_context.job.probe(config._replace(draining=frozenset()), function, partitions)
        else:  # a plan's partitions cannot be run one by one
            job_context.drain(config)
    return fetched


def _agrees(checkpoint: Captured, start: int, window: list[Packed]) -> bool:
    wire, sketch = checkpoint.wire, checkpoint.decoder.sketch
    if not start <= (wire["index"] or 0) < start + len(window):
        return False
    for index, old in enumerate(wire["window"], wire["window_start"]):
        if start <= index < start + len(window) and old[1] != UNSEEN:
            new = window[index - start]
            if old[0] != new[0] and not _begins(sketch(new), sketch(old), old[2] == TOO_LARGE):
                return False
    return True


def _begins(whole: Any, part: Any, shortened: bool) -> bool:
    """Whether two sketches can be of the same value. An object's repr may hold its address."""
    kind, name, text, children, size = part
    if text == f"<{name}>":
        return bool(name == whole[1])
    same_text = kind == "object" or (
        whole[2].startswith(text.removesuffix("…")) if shortened else whole[2] == text
    )
    pairs = zip(whole[3], children, strict=False) if name != "set" else ()
    return (
        (kind, name, size) == (whole[0], whole[1], whole[4])
        and same_text
        and all(_begins(new, old, shortened) for (_, new), (_, old) in pairs)
    )


def locate(session: Session, checkpoint: Captured) -> InputRecord | None:
    site = checkpoint.site
    if checkpoint.location is None and checkpoint.locatable:
        location = file_in(checkpoint)
        if checkpoint.may_be_read_from_file:
            location = _locate_row(session, checkpoint)
        elif site and sources.may_have_source(checkpoint.job_context.job, site["function"]):
            location = _locate(session, checkpoint, site)
        with session.lock:
            checkpoint.located(location)
        session.changed()
    return checkpoint.location


def locate_in_batch(session: Session) -> None:
    """A stream's record is of little use without its file, so the first of each group gets it."""
    failed = session.actions.failed
    if not (failed and failed.job_context.batch and failed.job_context.kind is Kind.READ):
        return
    with session.lock:
        firsts = [group.members[0] for group in session.failures.ranked() if group.members]
    for first in firsts[:_MOST_LOCATED]:
        with suppress(Refused, ReachesOutside):
            if first.job is failed.job:
                locate(session, first)


def _locate_row(session: Session, checkpoint: Captured) -> InputRecord | None:
    from spa_jupyter.debugging.scans.locating_rows import locate_row

    with session.lock:
        kept = (session.failures, session.ignored.groups, session.hits.groups)
        groups = (group for each in kept for group in each.by_signature.values())
        group = next((each for each in groups if checkpoint in each.members), None)
    peers = group.members if group else [checkpoint]
    if checkpoint.row is None:
        fetch_whole_rows(session, checkpoint.job_context, "Locate", peers, confined=True)
    column = group.offenders.column if group and group.offenders else None
    return locate_row(session, checkpoint, peers, column)


def _locate(session: Session, checkpoint: Captured, site: WireSite) -> InputRecord | None:
    job_context, function = checkpoint.job_context, site["function"]
    job = job_context.job
    require_running(job.context)
    partition, index = checkpoint.wire["partition"] or 0, checkpoint.wire["index"] or 0
    if checkpoint.record and checkpoint.record.missing == TOO_LARGE:
        fetch(session, checkpoint)
    source = sources.source_of(job, function, partition)
    record = checkpoint.record and checkpoint.live(checkpoint.record)
    if source is None:
        return None
    before = load_steps(job, function)[: site["first_step"]] if site["first_step"] else []
    aligned = not source.through_python and all(".parallelize." in step.closure for step in before)
    if source.is_file:
        if isinstance(record, Placeholder):
            return None
        with followed_scan(session, job_context, "Locate"):
            files = source.files_of(job)
            return line_of_record(files, source.partition, record, index if aligned else None)
    if not aligned:
        return None
    earlier = list(range(partition - source.partition, partition))
    wanted = (function, site["first_step"], None)
    counts = _probe(session, job_context, "Locate", wanted, earlier) if earlier else []
    return InputRecord(record, "collection", sum(count for count, _ in counts) + index)


def fetch_whole_rows(
    session: Session,
    job_context: JobContext,
    name: str,
    wanted: Iterable[Captured],
    confined: bool = False,
) -> None:
    """Finds each failing UDF's other columns, or an aggregate's key, by one job for each."""
    with (
        contained("fetch the whole rows"),
        suppress(Refused, ReachesOutside),
        armed_scan(session, job_context, name, checkpoints=0, confined=confined),
    ):
        _match_rows(job_context, wanted)


def _match_rows(job_context: JobContext, wanted: Iterable[Captured]) -> None:
    by_udf: dict[tuple[str, str, bool], list[Captured]] = defaultdict(list)
    for member in wanted:
        site, record = member.site, member.record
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
            find = group_keys if of_groups else whole_rows
            found = find(dataframe, is_udf, name, calls)
        for member, arguments, row in zip(members, calls, found, strict=True):
            given = _row_among(arguments, member)
            if given is not None and (row is None or tuple(row) == (given,)):
                row = given
            if row is not None:
                _give(member, row)


def _row_among(arguments: tuple[object, ...], member: Captured) -> Row | None:
    """A UDTF's `TABLE` argument is the whole row, as is that of `foreach` on Spark Connect."""
    site = member.site
    if site and (_STYLES[site["transformation"]] in _UDTFS or site["function_name"] == _FOREACH):
        given = [each for each in arguments if isinstance(each, Row)]
        return given[0] if len(given) == 1 else None
    return None


def _give(member: Captured, row: Row) -> None:
    member.found_row(member.decoder.values([("", WholePacker(0).record(row))])[0])
