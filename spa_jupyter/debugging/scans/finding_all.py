"""Scans a failed action's input, to count its failures and to name records that it could not."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from spa_jupyter.debugging.actions.isolation import UNASKED_SECONDS, AutomaticSearch, IsolationLevel
from spa_jupyter.debugging.actions.lifecycle import FailedAction
from spa_jupyter.debugging.failures.captured import Captured, JobContext
from spa_jupyter.debugging.failures.capturing import group_of, is_rows_fault
from spa_jupyter.debugging.failures.groups import MOST_MEMBERS, Group, Groups
from spa_jupyter.debugging.failures.hints import asking_for_consent, hint_for
from spa_jupyter.debugging.ignoring.counts import KEPT_CHECKPOINTS, Counts, TaskReports
from spa_jupyter.debugging.ignoring.ignored_records import gather
from spa_jupyter.debugging.scans.boundary_searches import BoundarySearch
from spa_jupyter.debugging.scans.fetch_and_locate import fetch_whole_rows, locate_in_batch
from spa_jupyter.debugging.scans.group_rows import MOST_FOUND, keep_scanned
from spa_jupyter.debugging.scans.heavy_keys import weigh_keys, weigh_keys_unasked
from spa_jupyter.debugging.scans.scanning import (
    ReachesOutside,
    ScanFailed,
    armed_scan,
    followed_scan,
)
from spa_jupyter.debugging.scans.udf_failures import udf_failures
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.capture.blame import CANNOT_CONFINE
from spa_jupyter.executor.udf.eval_types import ARGUMENT_RECORDS
from spa_jupyter.model.errors import Refused, effects_would_repeat
from spa_jupyter.model.failures import GroupKind
from spa_jupyter.spark.call_sites import with_step
from spa_jupyter.spark.calls import Kind
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.compat.probes import require, works
from spa_jupyter.spark.datasets import dataframe_under, plan_of
from spa_jupyter.spark.hooks import routed
from spa_jupyter.spark.plan.probes import NO_SCHEMA
from spa_jupyter.spark.rows import search as row_search
from spa_jupyter.spark.secret_inputs import query_of
from spa_jupyter.spark.session import require_running
from spa_jupyter.spark.unreadable_files import is_file_failure

_WIDEST_AWAITED = 40
_KNOCK_ON = "Some may have failed only on the nulls that the scan left for an earlier UDF."


def find_all(session: Session, side_effects: bool) -> None:
    if session.search_local_rows(math.inf):
        session.changed()
        return
    failed = session.actions.failed
    if failed is None:
        return
    job_context = failed.job_context
    is_of_files = failed.cause and failed.cause.wire.get("boundary") == "file"
    batch = job_context.batch if failed.cause and failed.cause.function == "foreach" else None
    if (batch or job_context.kind is Kind.FOREACH) and not (side_effects or is_of_files):
        name = "foreach" if batch else job_context.action
        raise effects_would_repeat(
            f"Finding all would call the {name} function again, and repeat its side "
            "effects. If that is safe, pass side_effects=True."
        )
    session.actions.stop_searches()
    if failed.cause and failed.cause.shortage:
        require(features.PLANS, failed.job.context)
        weigh_keys(session, failed, "Find all", lambda: None, is_asked=True)
        return
    if side_effects and failed.why_search_stopped == CANNOT_CONFINE:
        # No search can be confined there, so this is also how to let a resume ignore records.
        failed.needs_isolation(replace(failed.isolation_level, may_repeat_effects=True))
    runs = math.inf if side_effects else 1
    with failed.job.streaming.through_foreach(batch.id) if batch else nullcontext():
        _Search(session, failed, "Find all", runs_left=runs, is_asked=True).run()
    locate_in_batch(session)


def isolate(session: Session, failed: FailedAction, blame: Callable[[Captured], None]) -> None:
    """Look for the record behind a failure that named none. It is brief, since nobody asked.

    `blame` is called if one is found, perhaps after this has returned.
    """
    cause, job = failed.cause, failed.job
    if cause and cause.shortage:
        weigh_keys_unasked(session, failed)
        return
    query = (
        query_of(job, failed.job_context.receiver) if cause and is_rows_fault(cause.wire) else None
    )
    if query is not None and works(features.PLANS, job.context):
        failed.note_settings(plan_of(query).settings())
    if cause is None or not failed.hides_record:
        return
    boundary = cause.wire.get("boundary")
    if failed.job_context.kind not in (Kind.READ, Kind.WRITE) and boundary != "file":
        return
    if boundary == "source":
        return  # to read it again may have effects
    suspects, partition = cause.wire.get("suspects", ()), cause.wire["partition"]
    if "outside" in cause.wire or ("suspects" in cause.wire and failed.job_context.config.dropping):
        return  # the action's own guards have searched
    if any(function.startswith("udf-") for function in suspects):
        return  # its task has looked already
    if not works(features.PLANS if is_rows_fault(cause.wire) else features.SCANS, job.context):
        return
    only = (suspects[0], partition) if suspects and partition is not None else None
    automatic = AutomaticSearch(job)
    search = _Search(session, failed, "Isolating the record", only, check_time=automatic.check_time)

    def find() -> None:
        search.run()
        # Nobody asked for other failures, which may be of the scan's own making.
        kind = cause.wire["error_type"]
        others = (each for each in search.found if each.outline.wire["error_type"] != kind)
        doubted = [each for each in others if each.advice == _KNOCK_ON]
        found = (group for group in search.found if group not in doubted)
        members = [member for group in found for member in group.members if member.record]
        alike = (each for each in members if each.wire["error_type"] == kind)
        with session.lock:
            session.failures.remove_if(lambda group: group in doubted)
            if members and session.actions.failed is failed:
                blame(next(alike, members[0]))

    def find_beside() -> None:
        job.adopt_thread(failed.properties)
        outputs = job.outputs() if job.graph.holders else None
        if outputs and outputs.outlive_action(job.graph.holders):
            automatic.end_before_the_error()
        try:
            find()
        finally:
            session.changed()  # or the panel would go on showing its progress

    session.changed()
    if boundary or is_rows_fault(cause.wire):
        session.actions.search_beside(automatic)
        # A search that runs Python code may have to end before the error, so it gets its second.
        automatic.run_beside(find_beside, waits=bool(job.graph.holders) or not _is_wide(query))
    else:
        automatic.run(find)


def _is_wide(query: Any) -> bool:
    """Its rows would come too late for the error's few lines, which could not hold one anyway."""
    return query is not None and plan_of(query).is_wider_than(_WIDEST_AWAITED)


@dataclass(eq=False, repr=False)
class _Search:
    session: Session
    failed: FailedAction
    name: str
    only: tuple[str, int] | None = None
    """An RDD's function and one of its partitions."""
    runs_left: float = 0
    """How often a record may go through the user's code with its side effects."""
    check_time: Callable[[], None] = lambda: None
    is_asked: bool = False
    found: list[Group] = field(default_factory=list)
    _skips_files: bool = False
    """Whether files that cannot be read have been named, and scans now pass over them."""

    def run(self) -> None:
        failed, cause = self.failed, self.failed.cause
        job = failed.job
        if not (job.roots or failed.hides_record or (cause and cause.site)):
            return  # it failed before Spark was given anything
        require_running(job.context)
        try:
            if self._boundary.run():
                self.found += self._boundary.found
                self.session.changed()
                if cause and cause.wire["boundary"] == "file":
                    self._past_files(failed.error)
                return
        except ReachesOutside as blocked:
            self._ask_for_consent(blocked.reason)
            self.session.changed()
            return
        if cause and "boundary" in cause.wire and not self._searches_expressions:
            raise Refused(
                f"Spa could not tie this {cause.wire['error_type']} to any row.",
                slug="rows-not-found",
            )
        job.query_of_command()
        if job.jvm and not job.roots and failed.call.name in ("read.json", "read.load"):
            job.jvm.add_json_reader(failed.call, f"{NO_SCHEMA.names[0]} string")
        if not job.roots:
            raise Refused(
                f"Spa cannot see the input of this {failed.call.name} call, so it cannot search "
                "it. Run its query alone, as a DataFrame.",
                slug="nothing-to-scan",
            )
        if job.jvm:
            job.jvm.narrow_to_query()
        try:
            if self._searches_expressions and self._dataframe is not None:
                self._in_jvm_and_files(failed.error)
                if self._checks_limits:
                    self.found = self._boundary.with_limits_named(self.found)
                self._in_udfs_too()
            else:
                self._in_python(replace(failed.isolation_level, isolating=True))
        except ReachesOutside as blocked:
            self._ask_for_consent(blocked.reason)
        self.session.changed()

    def _past_files(self, error: BaseException) -> None:
        """Searches what can be read. The files stand as the answer, whatever comes of it."""
        job = self.failed.job
        if not self.is_asked or self.failed.job_context.kind is Kind.FOREACH:
            return
        if job.roots and job.reads_dataframe and works(features.PLANS, job.context):
            self._skips_files = True
            with _unless_refused():
                self._in_jvm(error)
            self._in_udfs_too()
            self.session.changed()

    def _names_files(self, error: BaseException, searched: Sequence[Group] = ()) -> bool:
        if works(features.BOUNDARIES, self.failed.job.context):
            with _unless_refused():
                return self._boundary.name_files(error, searched)
        return False

    def _in_jvm_and_files(self, error: BaseException) -> None:
        """A file that cannot be read ends a search for rows, which is then made without it."""
        try:
            groups = self._in_jvm(error)
        except Refused as refusal:
            self.check_time()
            if _was_stopped(refusal) or not self._names_files(error):
                raise
        else:
            if not any(each.offenders and each.offenders.is_unfinished for each in groups):
                if self.is_asked and groups:
                    self._skips_files = self._names_files(error, groups)
                return
            if not self._names_files(error):
                return
        self._skips_files = True
        self._in_jvm(error)

    def _ask_for_consent(self, reason: str) -> None:
        session, cause = self.session, self.failed.cause
        with session.lock:
            self.failed.search_stopped(reason)
            if group := cause and session.failures.by_signature.get(cause.wire["signature"]):
                group.advise(asking_for_consent(group.advice, reason))

    @property
    def _has_consent(self) -> bool:
        return self.runs_left == math.inf

    @property
    def _searches_expressions(self) -> bool:
        cause = self.failed.cause
        return bool(cause and is_rows_fault(cause.wire)) or self._boundary.needs_expression_search

    @cached_property
    def _boundary(self) -> BoundarySearch:
        scan, confined = self._scan(self.failed.isolation_level), not self._has_consent
        return BoundarySearch(self.session, self.failed, self.name, scan, confined, self.check_time)

    @cached_property
    def _checks_limits(self) -> bool:
        """Whether a write's query is searched together with the limits of its table."""
        is_wanted = self.runs_left > 0 or self._boundary.needs_expression_search
        return is_wanted and self._boundary.checked_query is not None

    @property
    def _dataframe(self) -> Any:
        if self._searches_expressions and self._checks_limits:
            return self._boundary.checked_query
        failed = self.failed
        dataframe = failed.job.dataframe(failed.job_context.receiver)
        if dataframe is None and self._searches_expressions:
            return dataframe_under(failed.job_context.receiver)
        return dataframe and with_step(dataframe, failed.cause.step if failed.cause else None)

    def _scan(self, isolation_level: IsolationLevel) -> JobContext:
        job_context = self.failed.job_context
        config = isolation_level.applied_to(job_context.config)._replace(
            dropping=frozenset(job_context.job.graph.holders),
            drop_in_libraries=True,
            checkpoints=KEPT_CHECKPOINTS,
            may_repeat_effects=self._has_consent,
        )
        return replace(job_context, config=config)

    def _in_python(self, isolation_level: IsolationLevel) -> None:
        session, scan, reports = self.session, self._scan(isolation_level), TaskReports()
        stop, confined = None, self.runs_left <= 0
        rejects = MOST_FOUND if self.is_asked else 0
        self.runs_left -= 1
        try:
            with followed_scan(
                session, scan, self.name, reports.receive, confined=confined, rejects=rejects
            ) as config:
                if self.only is None:
                    scan.drain(config)
                else:
                    function, partition = self.only
                    config = config._replace(isolation=UNASKED_SECONDS)
                    scan.job.probe(config, function, [partition])
        except ScanFailed as error:
            if error.failure is None or error.was_stopped:
                raise
            if (more := isolation_level.after(error.failure, error.error)) != isolation_level:
                self.failed.needs_isolation(more)
                self._in_python(more)
                return
            stop = error
        self._enter(scan, reports, stop.failure if stop else None)
        if self.only is None and any(g.outline.function.startswith("udf-") for g in self.found):
            members = [member for group in self.found for member in group.members]
            fetch_whole_rows(session, scan, self.name, members, confined=not self._has_consent)
        if stop and stop.failure and is_rows_fault(stop.failure.wire):
            with suppress(Refused):
                self._in_jvm_and_files(stop.error)
                self._in_udfs_too()
        elif stop and is_file_failure(stop.error) and self._names_files(stop.error):
            self._past_files(stop.error)

    def _in_udfs_too(self) -> None:
        """A task that an expression fails reports nothing, so UDFs get a scan that none can."""
        session, scan = self.session, self._scan(self.failed.isolation_level)
        has_udfs = any(each.startswith("udf-") for each in scan.job.graph.holders)
        if not (self.is_asked and has_udfs and self._dataframe is not None):
            return
        with suppress(Refused):
            query = self._query(scan)
            if self._skips_files:
                with routed(None), row_search.probing():
                    query = plan_of(query).past_unreadable_files()
            groups = udf_failures(session, scan, self.name, query, self._has_consent)
            for each in groups:
                with session.lock:
                    group = session.failures.of(each.outline, GroupKind.FAILURE)
                    group.take_scan(each, True)
                    group.set_exact(each.exact and not self._skips_files)
                    first = (each.members or [each.outline])[0]
                    group.advise(group.advice or hint_for(first.wire, False, None))
                self.found.append(group)
            if members := [member for group in groups for member in group.members]:
                with session.lock:
                    _doubt_failures_on_null(self.found)
                kept = [session.failures.find(each.id) or each for each in members]
                fetch_whole_rows(session, scan, self.name, kept, confined=not self._has_consent)

    def _query(self, scan: JobContext) -> Any:
        """A DataFrame's count computes no column that it does not need."""
        is_count = scan.action == "count" and dataframe_under(scan.receiver) is None
        return self._dataframe.groupBy().count() if is_count else self._dataframe

    def _enter(self, scan: JobContext, reports: TaskReports, blocker: Captured | None) -> None:
        session = self.session
        counts = Counts(scan.job.graph, [*reports.all, *self.failed.reports])
        found = Groups()
        for entry in counts.entries.values():
            gather(found, entry, scan, GroupKind.FAILURE)
        whole = counts.exact and blocker is None and self.only is None
        with session.lock:
            session.failures.retire_unnamed(scan.job, found.by_signature.values())
            for each in found.ranked():
                group = session.failures.of(each.outline, GroupKind.FAILURE)
                group.take_scan(each, whole)
                keep_scanned(group, counts.entries.values())
                first = (each.members or [each.outline])[0]
                group.advise(group.advice or hint_for(first.wire, False, None))
                self.found.append(group)
            _doubt_knock_on_failures(session.failures, found, scan)
            if blocker:
                group = session.failures.add_failure(blocker)
                group.advise(hint_for(blocker.wire, False, None, searched=True))
                self.failed.search_stopped(blocker.wire.get("outside"))
            elif whole and counts.read_everything():
                session.failures.scanned_all(read := sum(counts.inputs().values()))
                failing = sum(group.data().count for group in found.ranked())
                later = counts.later_stages(scan.config.dropping)
                self.failed.fix.counted([(failing, read), *(each[:2] for each in later)])

    def _in_jvm(self, error: BaseException) -> list[Group]:
        require(features.PLANS, self.failed.job.context)
        session, scan = self.session, self._scan(self.failed.isolation_level)
        if self._dataframe is None:
            return []
        dataframe = self._query(scan)
        # Its queries each run the UDFs beneath the failing step.
        confined, reports = not self._has_consent, TaskReports()
        with armed_scan(
            session, scan, self.name, reports.receive, checkpoints=0, confined=confined
        ):
            offenders = row_search.offending_rows(
                dataframe,
                error,
                limit=MOST_FOUND if self.is_asked else MOST_MEMBERS,
                check_time=self.check_time,
                settings=self.failed.settings,
                every_kind=self.is_asked,
                skips_unreadable=self._skips_files,
            )
        groups = [group_of(each, scan) for each in offenders]
        ignores = session.options.mode.ignores
        for group in groups:
            group.advise(hint_for(group.outline.wire, ignores, scan.why_no_row_drops))
        if any(tally["groups"] for report in reports.all for tally in report["tallies"]):
            _doubt_failures_on_null(groups)
        with session.lock:
            session.failures.retire_unnamed(scan.job, groups)
            session.failures.put(groups)
        self.found += groups
        return groups


def _was_stopped(refusal: Refused) -> bool:
    return isinstance(refusal, ScanFailed) and refusal.was_stopped


@contextmanager
def _unless_refused() -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        if _was_stopped(refusal):
            raise


def _doubt_failures_on_null(groups: list[Group]) -> None:
    """Those of expressions, once a UDF is known to fail: a scan leaves a null in its place."""
    for group in groups:
        values = (value for value, _ in group.offenders.values) if group.offenders else ()
        # A row's own `in` looks among its names.
        if any(None in (tuple(each) if isinstance(each, tuple) else (each,)) for each in values):
            group.set_exact(False)
            group.advise(_KNOCK_ON)


def _doubt_knock_on_failures(failures: Groups, found: Groups, job_context: JobContext) -> None:
    """A scan leaves a null where a UDF fails, and a later UDF can fail on that."""
    graph = job_context.job.graph
    outlines = (group.outline for group in found.by_signature.values())
    of_udfs = [each for each in outlines if each.transformation in ARGUMENT_RECORDS]
    failing = {each.function for each in of_udfs}
    for outline in of_udfs:
        holders = graph.holding([outline.function])
        earlier = graph.functions_in(holders | graph.upstream(holders)) - {outline.function}
        group = failures.by_signature[outline.wire["signature"]]
        arguments = (value for member in group.members for value in member.arguments)
        if earlier & failing and any(value.preview.type == "NoneType" for value in arguments):
            group.set_exact(False)
            group.advise(_KNOCK_ON)
