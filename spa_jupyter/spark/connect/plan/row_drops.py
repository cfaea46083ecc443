"""`RowDrops` on Spark Connect. The plan gets its filters just before it is sent, after a scan."""

from collections.abc import Callable

from pyspark.errors import PySparkException

from spa_jupyter.executor.capture.packing import UNLIMITED
from spa_jupyter.executor.wire import TaskConfig
from spa_jupyter.model.errors import Refused, contained
from spa_jupyter.spark.calls import Submission
from spa_jupyter.spark.connect.plan.guarding import Guards
from spa_jupyter.spark.connect.plan.markers import RUN, step_id
from spa_jupyter.spark.connect.plan.nodes import attribute
from spa_jupyter.spark.connect.plan.requests import Request
from spa_jupyter.spark.errors import is_cancellation, is_task_failure, unlogged
from spa_jupyter.spark.rejected_rows import DropRules, RowDrops, StepCount

_OF_COLUMNS = ("approx_quantile", "cov", "corr", "crosstab", "freq_items")


class ConnectRowDrops(RowDrops):
    def __init__(self, request: Request, on_rewrite: Callable[[], None]) -> None:
        self._request, self._on_rewrite = request, on_rewrite
        self._rules = DropRules(ignores=False)
        self._counts: list[StepCount] = []
        self._has_scanned = False
        self.guarded: Request | None = None
        """The request to send in place of the action's, if any row is to be dropped."""

    def may_fail(self) -> bool:
        """Only a scan can tell, since a view may hide anything."""
        return bool(self._request.roots or self._request.stated_query)

    def rewrite(self, submission: Submission, rules: DropRules) -> Submission:
        self._rules = rules
        self._request.drops_rows = rules.ignores
        self._on_rewrite()
        return submission

    def reads_held_cache(self, rules: DropRules) -> bool:
        return False

    def held_caches(self) -> None: ...

    def counts(self) -> list[StepCount]:
        return self._counts

    def wants_scan(self, config: TaskConfig) -> bool:
        is_asked = any(each.startswith(step_id(RUN.number)) for each in config.dropping)
        is_asked = is_asked or bool(self._rules.skipped)
        return is_asked and self.may_fail() and not self._has_scanned

    def scan(self, config: TaskConfig) -> None:
        """If Spa's own queries fail, the action goes as it is, and raises its own error."""
        self._has_scanned = True
        stop: Exception | None = None
        with contained("find the rows that are to be dropped"), unlogged():
            try:
                self._scan(Guards(self._rules, config.dropping, config.rejects == UNLIMITED))
            except Refused as refusal:
                stop = refusal
            except PySparkException as error:
                stop = error if is_cancellation(error) or is_task_failure(error) else None
        if stop:
            raise stop

    def _scan(self, guards: Guards) -> None:
        if stated := self._request.stated_query:
            if guarded := guards.added_to(stated):
                self.guarded, self._counts = self._request.writing(guarded), guards.counts
            return
        request = self._request.copy()
        query = request.query
        if query.kind in _OF_COLUMNS:  # the server runs these as it reads them
            names = (
                list(query.body.cols)
                if hasattr(query.body, "cols")
                else [query.body.col1, query.body.col2]
            )
            query = query.input
            read = [attribute(each) for each in dict.fromkeys(names)]
            query.become(query.new("project", input=query, expressions=read))
        if guarded := guards.added_to(query):
            query.become(guarded)
            self.guarded, self._counts = request.copy(), guards.counts
