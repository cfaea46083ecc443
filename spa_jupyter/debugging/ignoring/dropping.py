"""The ignoring side of one action: where it may drop, what it dropped, and if that was allowed."""

import pickle
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

from spa_jupyter.debugging.failures.captured import JobContext
from spa_jupyter.debugging.ignoring.counts import Counts, TaskReports, function_of
from spa_jupyter.debugging.ignoring.ignored_records import RejectSink
from spa_jupyter.debugging.ignoring.incomplete_caches import IncompleteCache, IncompleteCaches
from spa_jupyter.debugging.ignoring.jvm_drops import skipped_rows
from spa_jupyter.debugging.ignoring.limits import RUN, Limit, Scopes, loss_under, raise_if_over
from spa_jupyter.executor.wire import Override, Report
from spa_jupyter.model.errors import Refused
from spa_jupyter.model.ignoring import Loss
from spa_jupyter.model.options import NO_LIMIT
from spa_jupyter.spark.backend import Job, Outputs, Uncounted
from spa_jupyter.spark.calls import Call, Kind, Submission
from spa_jupyter.spark.errors import unlogged
from spa_jupyter.spark.rejected_rows import DropRules, StepCount

PERMANENT = "a checkpoint would make their loss permanent. Use persist(), or filter them out first"
_UNSAFE_COMMAND = (
    "Spa cannot count this SQL command's failing rows before it changes the table, so it was not "
    "run. Write its query as a DataFrame, or run it in debug mode."
)
_UNSKIPPABLE = (
    "Spa cannot take a row out at the place where this UDF is called, so it cannot skip one. "
    "Substitute the record, filter the row out, or run again with keep_rows to get a null for it."
)
_IRREVERSIBLE = "the result would keep the loss where it cannot be counted. Filter them out first"
_UNCHECKED = "this SQL command would commit before they were counted. Use a DataFrame's write"
_UNSEEN = "a SQL command on Spark Connect cannot be counted first. Use a DataFrame's write"
_UNREPORTED = "Spark stops Python under a limit before it can report them. Use a DataFrame action"
_STREAM_WITH_LIMIT = "Spark stops Python under a limit before it can report them"
_SHOWING = ("showString", "htmlString", "isEmpty")
_PHYSICAL_LIMITS = ("LocalLimitExec", "CollectLimitExec", "GlobalLimitExec")


@dataclass(eq=False, repr=False)
class Dropping:
    call: Call
    job: Job
    scopes: Scopes
    incomplete_caches: IncompleteCaches
    threshold: float | None
    """None if the run itself ignores nothing."""
    keep_rows: bool
    reads_unused: bool
    has_run_before: bool
    """Whether an earlier attempt at the action ran the user's code."""
    carried: list[Report]
    """The reports of earlier tasks whose work this action takes over."""
    held: ExitStack
    """It ends with the attempt."""
    has_failed_in_jvm: bool = False
    """Whether an earlier attempt met a row on which an expression or a reader fails."""
    sink: RejectSink | None = None
    """It must have every reject, and those of a write before that begins."""
    reports: TaskReports = field(init=False)
    limits: list[Limit] = field(default_factory=list)
    refusal: str | None = None
    """Why records that the user asked to have ignored are not."""
    tries_strictly: bool = False
    """Whether it first runs with no dropping, since counting a partial read costs more."""
    _uncounted: list[Uncounted] = field(default_factory=list)
    _computes_first: bool = False
    _reads_part: bool = False
    _overridden: frozenset[str] = frozenset()
    _filtered: frozenset[str] = frozenset()
    """The functions whose failing rows the plan was rewritten to drop."""
    _outputs: Outputs | None = None
    _awaits_jvm_error: bool = False
    _carried_steps: list[StepCount] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.forget_reports()

    @property
    def has_work(self) -> bool:
        """Whether there is anything to count or hold, even if no Python runs."""
        return bool(self.limits) or self._computes_first

    @property
    def could_drop_in_jvm(self) -> bool:
        """Whether this attempt drops no row there, and another would."""
        if self.tries_strictly and self.job.graph.guarded.keys() - self.job.graph.holders.keys():
            return True
        drops = self.job.row_drops
        return self._awaits_jvm_error and drops is not None and drops.may_fail()

    @property
    def functions(self) -> frozenset[str]:
        return frozenset(function for limit in self.limits for function in limit.functions)

    @property
    def nulling(self) -> frozenset[str]:
        """The UDFs that may leave a null in the place of a value."""
        keeping = (each for limit in self.limits if limit.keep_rows for each in limit.functions)
        return frozenset(keeping) | (self._overridden if self.keep_rows else frozenset())

    @property
    def draining(self) -> frozenset[str]:
        """The RDD functions that are fed, in their stage, by a worker that must get to report."""
        graph = self.job.graph
        fed = graph.downstream(graph.holding(self.functions), across_shuffles=False)
        return frozenset(each for each in graph.functions_in(fed) if each.startswith("rdd-"))

    @property
    def needs_counting_scan(self) -> bool:
        """If nothing can be held, counts come with the last response: after a commit, or never."""
        kind = self.call.kind
        if not self.limits or self.job.backend.supports_outputs or kind is Kind.FOREACH:
            return False
        return kind is Kind.ITERATE or self._checks_before_writing or bool(self.job.uncounted(""))

    @property
    def _checks_before_writing(self) -> bool:
        return any(self._checks(limit.threshold) for limit in self.limits)

    def _checks(self, threshold: float | None) -> bool:
        is_limited = threshold is not None and (threshold < NO_LIMIT or self.sink is not None)
        return is_limited and self.call.kind is Kind.WRITE

    def receiver(self, has_overrides: bool) -> Any:
        """What to perform the action on."""
        receiver, jvm = self.call.receiver, self.job.jvm
        if jvm and jvm.add_dataframe(receiver) and (has_overrides or self._wanted()):
            return jvm.throwaway(receiver)
        return receiver

    def plan(
        self, submission: Submission, may_try_strictly: bool, overrides: list[Override]
    ) -> Submission:
        """Decide for the submission that the job has just taken in. Returns the one to send."""
        try:
            return self._plan(submission, may_try_strictly, overrides)
        except BaseException:
            self.limits = []
            raise

    def _plan(
        self, submission: Submission, may_try_strictly: bool, overrides: list[Override]
    ) -> Submission:
        job, method = self.job, submission.method
        may_try_strictly &= not self.has_failed_in_jvm
        if job.hides_query and job.jvm and (self._rules(overrides) or overrides or self._wanted()):
            job.jvm.narrow_to_query()
        elif job.hides_query and not (job.jvm or job.graph.holders) and self._rules(overrides):
            self._open_command()
        self.limits = self._wanted()
        self._overridden = functions_at(job, overrides)
        self._computes_first = self._checks_before_writing and not job.hides_query
        filtered = (self.functions | self._overridden) - self.nulling
        if self.limits:
            self.refusal = self._reason_to_refuse()
            self.tries_strictly = (
                may_try_strictly and not self.refusal and bool(job.uncounted(method))
            )
            if self.refusal or self.tries_strictly:
                self.limits = []
                # A DataFrame's RDD runs later, and its plan cannot be changed then.
                filtered = filtered if self.call.name == "rdd" else self._overridden - self.nulling
        self._filtered = filtered
        if filtered or self._computes_first:
            submission = job.drop_rows(submission, filtered, self.reads_unused)
        if rules := self._rules(overrides):
            submission = self._plan_for_jvm(submission, rules)
        if self.limits and job.graph.guarded.keys() - job.graph.holders.keys():
            is_limited = job.graph.vertices[job.roots[-1]].kind == "GlobalLimit"
            self._reads_part |= is_limited or method in _SHOWING
        if self.call.kind is Kind.STREAM:
            # Nothing of a stream can be held, or computed a second time.
            self._reads_part = False
            if self.limits and not all(each.compute_first for each in job.uncounted("")):
                self.refusal, self.limits = _STREAM_WITH_LIMIT, []
        elif job.backend.supports_outputs:
            if self.limits:
                self._spare_the_unreportable()
                # With a strict try allowed, it was just found to have none. Row filters add none.
                found = [] if may_try_strictly else job.uncounted(method)
                self._uncounted += found
                self._reads_part |= method == "runJob" or not all(e.compute_first for e in found)
            self._guard_outputs()
        return submission

    def _open_command(self) -> None:
        """A client can count the rows that fail in a SQL command's query, unless Python runs."""
        if not self.job.may_spoil_table():
            self.job.query_of_command()

    def _rules(self, overrides: list[Override]) -> DropRules | None:
        skipped, ignores = tuple(map(pickle.loads, skipped_rows(overrides))), self.threshold
        if ignores is None and not skipped:
            return None
        # A DataFrame keeps its RDD, which would then never read the cache.
        bypasses = self.call.kind is not Kind.IRREVERSIBLE
        rules = DropRules(ignores is not None, self.keep_rows, skipped, self.reads_unused, bypasses)
        return replace(rules, holds_caches=bypasses and not skipped)

    def _plan_for_jvm(self, submission: Submission, rules: DropRules) -> Submission:
        """An action that can be made again runs as it is until a row fails, which costs nothing."""
        job, drops, kind = self.job, self.job.row_drops, self.call.kind
        if drops is None or job.hides_query or not job.reads_dataframe:
            return submission
        has_failed = self.has_failed_in_jvm or drops.reads_held_cache(rules)
        if kind is Kind.READ and not has_failed:
            return self._as_it_is(submission)
        if kind is Kind.WRITE and job.jvm:
            submission = job.jvm.with_table_types(submission)
        if (kind is Kind.IRREVERSIBLE and self.call.name != "rdd") or not drops.may_fail():
            return submission
        checks = self._checks(self.threshold)
        if checks and job.backend.supports_outputs and not self._computes_first:
            self._computes_first = True
            submission = job.drop_rows(submission, frozenset(), self.reads_unused)
        if kind is Kind.WRITE and not has_failed:
            is_held = self._computes_first and job.backend.supports_outputs
            if is_held or (not checks and self._may_write_again(submission)):
                return self._as_it_is(submission)
        submission = drops.rewrite(submission, rules)
        if release := drops.held_caches():
            self.incomplete_caches.release_at_end(release)
        if not (self.refusal or self.tries_strictly):
            self.limits = self._wanted()
            if self.limits and (refusal := self._reason_to_refuse()):
                self.refusal, self.limits = refusal, []
        return submission

    def _as_it_is(self, submission: Submission) -> Submission:
        self._awaits_jvm_error = True
        self.held.enter_context(unlogged())  # or PySpark would print an error that is then ignored
        return submission

    def _may_write_again(self, submission: Submission) -> bool:
        """Whether this write, if it failed half way, would leave nothing behind."""
        destination = self.job.destination(submission)
        destination.starting()
        destination.stopped(committed=False)
        try:
            destination.check()
        except Refused:
            return False
        return True

    def _guard_outputs(self) -> None:
        """Note what is cached or shuffled already, and remove what lacks records that it needs."""
        job, lossy, claim = self.job, self.functions | self._overridden, frozenset[str]()
        if lossy:
            self._outputs = outputs = self._outputs or job.outputs()
            if outputs and self.call.kind is not Kind.ITERATE and outputs.outlive_action(lossy):
                claim = lossy
                self.held.callback(self.incomplete_caches.release, job)
        self.carried += self.incomplete_caches.before_reading(
            job, lossy, claim, on_removed=self._filter_caches
        )
        self._carried_steps = self.incomplete_caches.steps_behind(job) if self.limits else []
        if self._outputs:
            # A cache is filled by whole partitions, so its workers finish and report.
            self.held.enter_context(self._outputs.holding(e.dataset for e in self._uncounted))
            self._outputs.remember()

    def _filter_caches(self) -> None:
        if self.job.jvm:
            self.job.jvm.filter_caches(self._filtered, self.reads_unused)

    def _forget_nulls(self) -> None:
        """After a pass that only counts. It leaves a null where the plan cannot drop the row."""
        if self._outputs and self.job.jvm:
            self._outputs.forget(self.job.jvm.unfiltered(self.functions - self.nulling))

    def require_safe(self, skipped: list[Override]) -> None:
        """Before anything runs. `skipped` are the records that the action is known to meet."""
        wanted = self._wanted() if self.job.hides_query else []
        may_fail = any(each.threshold < NO_LIMIT or not each.keep_rows for each in wanted)
        if may_fail and self.job.may_spoil_table():
            raise Refused(_UNSAFE_COMMAND, slug="sql-command-unchecked")
        places = {each.place for each in skipped if each.replacement is None}
        if self.job.jvm and self.job.jvm.unfiltered(places - self.nulling):
            raise Refused(_UNSKIPPABLE, slug="row-cannot-be-dropped")

    def before_sending(self, job_context: JobContext, may_write: bool) -> None:
        """A write's output is computed onto disk and checked, as counts come only as tasks end."""
        if self._outputs:
            self._outputs.compute(each.dataset for each in self._uncounted if each.compute_first)
        if may_write and self._computes_first and (outputs := self.job.outputs()):
            self.held.enter_context(outputs.holding_result())
            self.check(job_context, written=False)

    def check(self, job_context: JobContext, written: bool) -> tuple[Counts, list[Loss]]:
        """Raises if too much was dropped."""
        counts, losses = self._measure_whole(job_context)
        raise_if_over(losses, written)
        return counts, losses

    def next_batch(self) -> None:
        """A stream's counts begin anew."""
        self.forget_reports()
        if self.limits and self.job.row_drops:
            self.job.row_drops.next_batch()

    def forget_reports(self) -> None:
        self.reports = TaskReports(keeps_all=self.sink is not None)

    def recount(self, job_context: JobContext) -> None:
        """A failed attempt may have filled a cache. Its report is lost, and its retry had none."""
        assert self._outputs is not None
        if cached := self._outputs.cached_after(self.functions):
            self._outputs.forget(self.functions)
            self._filter_caches()
            self.job.arm(job_context.config._replace(scanning=True, hits=0))
            self._outputs.compute(cached, all_columns=True)
            self._forget_nulls()

    def measure(self, job_context: JobContext) -> tuple[Counts, list[Loss]]:
        counts = Counts(self.job.graph, self._reports(), self._steps())
        if self.sink:
            self.sink(counts, job_context)
        losses = (loss_under(limit, counts, self.call, job_context) for limit in self.limits)
        return counts, [loss for loss in losses if loss]

    def _measure_whole(self, job_context: JobContext) -> tuple[Counts, list[Loss]]:
        """One header among the first six lines is no 17% of the file, so it may read the rest."""
        counts, losses = self.measure(job_context)
        if not (self._reads_part and any(loss.over for loss in losses)):
            return counts, losses
        self._reads_part = False
        # What a DataFrame's action has read is held, and an RDD's is computed once more.
        confined = job_context.config.confined or (self.has_run_before and not self._uncounted)
        config = job_context.config._replace(scanning=True, hits=0, confined=confined)
        job_context.drain(config, self._uncounted)
        if self.call.kind is not Kind.WRITE:  # which is yet to read what is held
            self._forget_nulls()
        return self.measure(job_context)

    def keep_track(self, run: str) -> None:
        """After success: note what lacks records, for the next strict action to remove."""
        reports, steps = self._reports(), self._steps()
        dropped = _dropped_in(reports) | self._overridden | {e.step for e in steps if e.dropped}
        if self._outputs and dropped and self._outputs.outlive_action(dropped):
            by_run = any(each.scope == RUN and each.functions & dropped for each in self.limits)
            inherited = not _dropped_in(self.reports.all)
            owner = run if by_run or self._overridden else None
            cache = IncompleteCache(self.job, self._outputs, dropped, reports, owner, inherited)
            self.incomplete_caches.add(replace(cache, steps=tuple(steps)))

    def keep_track_of_iterator(self, run: str) -> None:
        if self._outputs:
            functions = set(self.functions | self._overridden)
            self.incomplete_caches.add(
                IncompleteCache(self.job, self._outputs, functions, [], run, False, growing=True)
            )

    def clean_reports(self) -> list[Report]:
        return [report for report in self._reports() if report["source"] and not report["tallies"]]

    def take_back(self) -> None:
        """After a failure: tasks that died did not say what they had dropped."""
        if self._outputs:
            self.job.wait_for_tasks()
            self._outputs.forget(self.functions | self._overridden)

    def _wanted(self) -> list[Limit]:
        job, threshold = self.job, self.threshold
        if job.hides_query and not job.backend.supports_sql_commands and threshold is not None:
            return [Limit(RUN, threshold, frozenset(job.graph.guarded), self.keep_rows)]
        if threshold is None and not self.scopes:
            return []
        return self.scopes.limits(job, threshold, self.keep_rows)

    def _reason_to_refuse(self) -> str | None:
        job, graph = self.job, self.job.graph
        holders = graph.holding(self.functions)
        touched = [graph.vertices[number] for number in holders | graph.downstream(holders)]
        if "heckpoint" in self.call.name or any(vertex.checkpointing for vertex in touched):
            return PERMANENT
        if self.call.kind is Kind.IRREVERSIBLE:
            return _IRREVERSIBLE
        if job.hides_query and not job.backend.supports_sql_commands:
            return _UNSEEN
        if job.hides_query and self._checks_before_writing:
            return _UNCHECKED
        return None

    def _spare_the_unreportable(self) -> None:
        """A plan that has become an RDD cannot be held, so nothing may drop beneath its limits."""
        graph = self.job.graph
        limits = [vertex.number for vertex in graph.vertices if vertex.kind in _PHYSICAL_LIMITS]
        if spared := graph.functions_in(graph.upstream(limits)) & self.functions:
            self.refusal = _UNREPORTED
            self.limits = [replace(each, functions=each.functions - spared) for each in self.limits]

    def _steps(self) -> list[StepCount]:
        drops = self.job.row_drops if self.limits else None  # or the graph need not be read
        if drops is None or self.functions <= self.job.graph.holders.keys():
            return []
        found = (*self._carried_steps, *drops.counts())
        return list({(each.step, each.partition): each for each in found}.values())

    def _reports(self) -> list[Report]:
        own = self.reports.all
        seen = {(r["functions"], r["partition"]) for r in own}
        carried = {(r["functions"], r["partition"], r["fingerprint"]): r for r in self.carried}
        return own + [report for key, report in carried.items() if key[:2] not in seen]


def functions_at(job: Job, overrides: list[Override]) -> frozenset[str]:
    """The functions in which these records may be skipped."""
    if not overrides:
        return frozenset()
    graph, sources = job.graph, {each.place.partition("/")[0] for each in overrides}
    reading = (
        vertex.number
        for vertex in graph.vertices
        if vertex.kind == "PythonRDD" and str(graph.vertices[vertex.edges[0][0]].rdd) in sources
    )
    return frozenset(graph.functions_in(reading) | (sources & graph.holders.keys()))


def _dropped_in(reports: list[Report]) -> set[str]:
    tallies = (tally for report in reports for tally in report["tallies"])
    return {function_of(group) for tally in tallies for group in tally["groups"].values()}
