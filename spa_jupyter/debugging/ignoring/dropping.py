"""The ignoring side of one action: where it may drop, what it dropped, and if that was allowed."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from spa_jupyter.debugging.failures.captured import JobContext
from spa_jupyter.debugging.failures.decoding import Decoder
from spa_jupyter.debugging.ignoring.counts import Account, function_of
from spa_jupyter.debugging.ignoring.incomplete_caches import IncompleteCache, IncompleteCaches
from spa_jupyter.debugging.ignoring.limits import RUN, Limit, Scopes
from spa_jupyter.debugging.ignoring.losses import loss_under, raise_if_over
from spa_jupyter.debugging.ignoring.task_reports import Inbox
from spa_jupyter.debugging.scans.scanning import drain
from spa_jupyter.executor.wire import Override, Report
from spa_jupyter.model.errors import Refused
from spa_jupyter.model.ignoring import Loss
from spa_jupyter.model.options import NO_LIMIT
from spa_jupyter.spark.calls import Call, Kind, Submission, writes_before_it_ends
from spa_jupyter.spark.classic.job import Job, Obstacle
from spa_jupyter.spark.classic.outputs import Outputs
from spa_jupyter.spark.classic.plan.row_filters import unfiltered, with_row_filters

PERMANENT = "a checkpoint would make their loss permanent. Use persist(), or filter them out first"
UNCHECKED_COMMAND = (
    "Spa cannot count this SQL command's failing rows before it changes the table, so it was not "
    "run. Write its query as a DataFrame, or run it in debug mode."
)
UNSKIPPABLE = (
    "Spa cannot take a row out at the place where this UDF is called, so it cannot skip one. "
    "Substitute the record, filter the row out, or run again with keep_rows to get a null for it."
)
_BAKED = "the result would keep the loss where it cannot be counted. Filter them out first"
_UNCHECKED = "this SQL command would commit before they were counted. Use a DataFrame's write"
_UNREPORTED = "Spark stops Python under a limit before it can report them. Use a DataFrame action"
_PHYSICAL_LIMITS = ("LocalLimitExec", "CollectLimitExec", "GlobalLimitExec")


class Dropping:
    def __init__(
        self,
        call: Call,
        job: Job,
        threshold: float | None,
        keep_rows: bool,
        scopes: Scopes,
        incomplete_caches: IncompleteCaches,
    ) -> None:
        """`threshold` is None if the run itself ignores nothing."""
        self._call, self._job, self._threshold = call, job, threshold
        self._keep_rows, self._scopes, self._incomplete_caches = (
            keep_rows,
            scopes,
            incomplete_caches,
        )
        self._computes_first = False
        self.inbox = Inbox()
        self.limits: list[Limit] = []
        self.refusal: str | None = None
        """Why records that the user asked to have ignored are not."""
        self.tries_strictly = False
        """Whether it first runs with no dropping, since counting a partial read costs more."""
        self.has_run_before = False
        """Whether an earlier attempt at the action ran the user's code."""
        self.reads_unused = True
        """Whether the rejects get the columns that the query does not read."""
        self.held = ExitStack()
        self._obstacles: list[Obstacle] = []
        self._reads_part = False
        self.carried: list[Report] = []
        """The reports of earlier tasks whose work this action takes over."""
        self._overridden: frozenset[str] = frozenset()
        self._outputs: Outputs | None = None

    @property
    def functions(self) -> frozenset[str]:
        return frozenset(function for limit in self.limits for function in limit.functions)

    @property
    def nulling(self) -> frozenset[str]:
        """The UDFs that may leave a null in the place of a value."""
        keeping = (each for limit in self.limits if limit.keep_rows for each in limit.functions)
        return frozenset(keeping) | (self._overridden if self._keep_rows else frozenset())

    @property
    def draining(self) -> frozenset[str]:
        """The RDD functions that are fed, in their stage, by a worker that must get to report."""
        graph = self._job.graph
        fed = graph.downstream(graph.holding(self.functions), across_shuffles=False)
        return frozenset(each for each in graph.functions_in(fed) if each.startswith("rdd-"))

    @property
    def _checks_before_writing(self) -> bool:
        limited = any(limit.threshold < NO_LIMIT for limit in self.limits)
        return limited and self._call.kind is Kind.WRITE

    def receiver(self, has_overrides: bool) -> Any:
        """What to perform the action on."""
        receiver = self._call.receiver
        if self._job.add_dataframe(receiver) and (has_overrides or self._wanted()):
            return self._job.throwaway(receiver)
        return receiver

    def plan(
        self, submission: Submission, may_try_strictly: bool, overrides: list[Override]
    ) -> Submission:
        """Decide for the submission that the job has just taken in. Returns the one to send."""
        job, method = self._job, submission.method
        if overrides or self._wanted():
            job.narrow_to_query()
        self.limits = self._wanted()
        self._overridden = functions_at(job, overrides)
        self._computes_first = self._checks_before_writing and not job.sql
        filtered = (self.functions | self._overridden) - self.nulling
        if self.limits:
            self.refusal = self._reason_to_refuse()
            self.tries_strictly = (
                may_try_strictly and not self.refusal and bool(job.obstacles(method))
            )
            if self.refusal or self.tries_strictly:
                self.limits = []
                # A DataFrame's RDD runs later, and its plan cannot be changed then.
                filtered = filtered if self._call.name == "rdd" else self._overridden - self.nulling
        if filtered or self._computes_first:
            submission = job.on_root(with_row_filters(job, submission, filtered, self.reads_unused))
        if self.limits:
            self._spare_the_unreportable()
            self._obstacles += (obstacles := job.obstacles(method))
            self._reads_part |= method == "runJob" or not all(each.first for each in obstacles)
        lossy, claim = self.functions | self._overridden, frozenset[str]()
        if lossy:
            self._outputs = self._outputs or Outputs(job)
            if self._call.kind is not Kind.ITERATE and self._outputs.outlive_action(set(lossy)):
                claim = lossy
                self.held.callback(self._incomplete_caches.release, job)
        self.carried += self._incomplete_caches.before_reading(job, lossy, claim)
        if self._outputs:
            # A cache is filled by whole partitions, so its workers finish and report.
            self.held.enter_context(job.holding(each.dataset for each in self._obstacles))
            self._outputs.remember()
        return submission

    def require_safe(self, skipped: list[Override]) -> None:
        """Before anything runs. `skipped` are the records that the action is known to meet."""
        job = self._job
        if job.sql and writes_before_it_ends(job.sql[1]):
            unsafe = [e for e in self._wanted() if e.threshold < NO_LIMIT or not e.keep_rows]
            if unsafe and job.sql_may_call_python():
                raise Refused(UNCHECKED_COMMAND, slug="sql-command-unchecked")
        places = {each.place for each in skipped if each.replacement is None}
        if unfiltered(job, places - self.nulling):
            raise Refused(UNSKIPPABLE, slug="row-cannot-be-dropped")

    def before_sending(self, job_context: JobContext, decoder: Decoder, may_write: bool) -> None:
        self._job.compute_first(self._obstacles)
        if may_write and self._computes_first:
            self._count_before_writing(job_context, decoder)

    def _count_before_writing(self, job_context: JobContext, decoder: Decoder) -> None:
        """Compute the output onto disk and check it, since counts arrive only as tasks end."""
        root = self._job.root
        self.held.enter_context(self._job.holding([root]))
        self._job.plans.drain(root, False)
        raise_if_over(self.judge(job_context, decoder)[1], written=False)

    def recount(self, job_context: JobContext) -> None:
        """A failed attempt may have filled a cache. Its report is lost, and its retry had none."""
        job, outputs = self._job, self._outputs
        assert outputs is not None
        touched = job.graph.holding(self.functions)
        touched |= job.graph.downstream(touched)
        cached = [job.java.value(n) for n in sorted(touched) if job.graph.vertices[n].cached]
        if job.reads_dataframe and outputs.in_dataframe_cache(set(self.functions)):
            cached.append(job.root)
        if cached:
            outputs.forget(set(self.functions))
            job.arm(job_context.config._replace(scanning=True, hits=0))
        for dataset in cached:
            job.plans.drain(dataset, True)

    def judge(self, job_context: JobContext, decoder: Decoder) -> tuple[Account, list[Loss]]:
        account = self.account()
        losses = self.losses(account, job_context, decoder)
        if self._reads_part and any(loss.over for loss in losses):
            # One header among the first six lines is no 17% of the file.
            self._reads_part = False
            # What a DataFrame's action has read is held, and an RDD's is computed once more.
            confined = job_context.config.confined or (self.has_run_before and not self._obstacles)
            drain(
                job_context,
                job_context.config._replace(scanning=True, hits=0, confined=confined),
                [each.dataset for each in self._obstacles],
            )
            return self.judge(job_context, decoder)
        return account, losses

    def account(self) -> Account:
        return Account(self._job.graph, self._reports())

    def losses(self, account: Account, job_context: JobContext, decoder: Decoder) -> list[Loss]:
        found = (
            loss_under(limit, account, self._call, job_context, decoder) for limit in self.limits
        )
        return [loss for loss in found if loss]

    def keep_track(self, run: str) -> None:
        """After success: note what lacks records, for the next strict action to remove."""
        reports = self._reports()
        dropped = _dropped_in(reports) | self._overridden
        if self._outputs and dropped and self._outputs.outlive_action(dropped):
            for_good = not any(
                each.scope == RUN and each.functions & dropped for each in self.limits
            )
            inherited = not _dropped_in(self.inbox.reports)
            owner = None if for_good and not self._overridden else run
            self._incomplete_caches.add(
                IncompleteCache(self._job, self._outputs, dropped, reports, owner, inherited)
            )

    def keep_track_of_iterator(self, run: str) -> None:
        if self._outputs:
            functions = set(self.functions | self._overridden)
            self._incomplete_caches.add(
                IncompleteCache(self._job, self._outputs, functions, [], run, False, growing=True)
            )

    def clean_reports(self) -> list[Report]:
        return [report for report in self._reports() if report["source"] and not report["tallies"]]

    def take_back(self) -> None:
        """After a failure: tasks that died did not say what they had dropped."""
        if self._outputs:
            self._job.wait_for_tasks()
            self._outputs.forget(set(self.functions | self._overridden))

    def _wanted(self) -> list[Limit]:
        job = self._job
        if self._threshold is None and not self._scopes:
            return []
        return self._scopes.limits(
            job.context, job.graph, job.roots, self._threshold, self._keep_rows
        )

    def _reason_to_refuse(self) -> str | None:
        job, graph = self._job, self._job.graph
        holders = graph.holding(self.functions)
        touched = [graph.vertices[number] for number in holders | graph.downstream(holders)]
        if "heckpoint" in self._call.name or any(vertex.checkpointing for vertex in touched):
            return PERMANENT
        if self._call.kind is Kind.BAKE:
            return _BAKED
        if job.sql and self._checks_before_writing:
            return _UNCHECKED
        return None

    def _spare_the_unreportable(self) -> None:
        """A plan that has become an RDD cannot be held, so nothing may drop beneath its limits."""
        graph = self._job.graph
        limits = [vertex.number for vertex in graph.vertices if vertex.kind in _PHYSICAL_LIMITS]
        if spared := graph.functions_in(graph.upstream(limits)) & self.functions:
            self.refusal = _UNREPORTED
            self.limits = [replace(each, functions=each.functions - spared) for each in self.limits]

    def _reports(self) -> list[Report]:
        own = self.inbox.reports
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
