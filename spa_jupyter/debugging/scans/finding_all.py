"""Scans a failed action's input, to count its failures and to name records that it could not."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from spa_jupyter.debugging.actions.isolation import UNASKED_SECONDS, AutomaticSearch, IsolationLevel
from spa_jupyter.debugging.actions.lifecycle import FailedAction
from spa_jupyter.debugging.failures.captured import Captured, JobContext
from spa_jupyter.debugging.failures.capturing import group_of, is_rows_fault
from spa_jupyter.debugging.failures.groups import Group, Groups
from spa_jupyter.debugging.failures.hints import asking_for_consent, hint_for
from spa_jupyter.debugging.ignoring.counts import KEPT_CHECKPOINTS, Counts, TaskReports
from spa_jupyter.debugging.ignoring.ignored_records import gather
from spa_jupyter.debugging.scans.fetch_and_locate import fetch_whole_rows
from spa_jupyter.debugging.scans.scanning import ReachesOutside, ScanFailed, followed_scan
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.capture.blame import CANNOT_CONFINE
from spa_jupyter.executor.udf.eval_types import ARGUMENT_RECORDS
from spa_jupyter.model.errors import Refused, effects_would_repeat
from spa_jupyter.model.failures import GroupKind
from spa_jupyter.spark.calls import Kind
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.compat.probes import require, works
from spa_jupyter.spark.plan.probes import NO_SCHEMA
from spa_jupyter.spark.rows import search as row_search
from spa_jupyter.spark.session import require_running

_KNOCK_ON = "Some may have failed only on the nulls that the scan left for an earlier UDF."


def find_all(session: Session, side_effects: bool) -> None:
    failed = session.actions.failed
    if failed is None:
        return
    job_context = failed.job_context
    if job_context.kind is Kind.FOREACH and not side_effects:
        raise effects_would_repeat(
            f"Finding all would call the {job_context.action} function again, and repeat its side "
            "effects. If that is safe, pass side_effects=True."
        )
    session.actions.stop_searches()
    if side_effects and failed.why_search_stopped == CANNOT_CONFINE:
        # No search can be confined there, so this is also how to let a resume ignore records.
        failed.needs_isolation(replace(failed.isolation_level, may_repeat_effects=True))
    _Search(session, failed, "Find all", runs_left=math.inf if side_effects else 1).run()


def isolate(session: Session, failed: FailedAction, blame: Callable[[Captured], None]) -> None:
    """Look for the record behind a failure that named none. It is brief, since nobody asked.

    `blame` is called if one is found, perhaps after this has returned.
    """
    cause, job = failed.cause, failed.job
    if cause is None or failed.call.kind is not Kind.READ or not failed.hides_record:
        return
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
    if is_rows_fault(cause.wire):
        session.actions.search_beside(automatic)
        automatic.run_beside(find_beside)
    else:
        automatic.run(find)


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
    found: list[Group] = field(default_factory=list)

    def run(self) -> None:
        failed, cause = self.failed, self.failed.cause
        job = failed.job
        if not (job.roots or failed.hides_record or (cause and cause.site)):
            return  # it failed before Spark was given anything
        require_running(job.context)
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
            if cause and is_rows_fault(cause.wire) and self._dataframe is not None:
                self._in_jvm(failed.error)
            else:
                self._in_python(replace(failed.isolation_level, isolating=True))
        except ReachesOutside as blocked:
            self._ask_for_consent(blocked.reason)
        self.session.changed()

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
    def _dataframe(self) -> Any:
        return self.failed.job.dataframe(self.failed.job_context.receiver)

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
        self.runs_left -= 1
        try:
            with followed_scan(
                session, scan, self.name, reports.receive, confined=confined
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
                self._in_jvm(stop.error)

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
                first = (each.members or [each.outline])[0]
                group.advise(group.advice or hint_for(first.wire, False, None))
                self.found.append(group)
            _doubt_knock_on_failures(session.failures, found, scan)
            if blocker:
                group = session.failures.add_failure(blocker)
                group.advise(hint_for(blocker.wire, False, None, searched=True))
                self.failed.search_stopped(blocker.wire.get("outside"))
            elif whole and counts.read_everything():
                session.failures.scanned_all(sum(counts.inputs().values()))

    def _in_jvm(self, error: BaseException) -> None:
        require(features.PLANS, self.failed.job.context)
        session, scan = self.session, self._scan(self.failed.isolation_level)
        if (dataframe := self._dataframe) is None:
            return
        if scan.action == "count":  # it computes no column that it does not need
            dataframe = dataframe.groupBy().count()
        # Its queries each run the UDFs beneath the failing step.
        confined = not self._has_consent
        with followed_scan(session, scan, self.name, checkpoints=0, confined=confined) as config:
            scan.job.arm(config)
            offenders = row_search.offending_rows(dataframe, error, check_time=self.check_time)
        groups = [group_of(each, scan) for each in offenders]
        for group in groups:
            group.advise(hint_for(group.outline.wire, session.options.mode.ignores, None))
        with session.lock:
            session.failures.retire_unnamed(scan.job, groups)
            session.failures.put(groups)
        self.found += groups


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
