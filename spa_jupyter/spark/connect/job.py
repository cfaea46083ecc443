"""One action on Spark Connect. Its functions get their shells in the request, on its way out."""

import pickle
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

from pyspark import cloudpickle
from pyspark.errors import PySparkException

from spa_jupyter.executor.shell import ROW_FILTER
from spa_jupyter.executor.wire import TaskConfig
from spa_jupyter.model.faults import contained
from spa_jupyter.model.runs import StageProgress
from spa_jupyter.spark.calls import Submission, writes_before_it_ends
from spa_jupyter.spark.classic.job import Job
from spa_jupyter.spark.connect.client import part
from spa_jupyter.spark.connect.hooks import route_requests
from spa_jupyter.spark.connect.plan.requests import LIMITS, Function, Tree, decompress, id_of
from spa_jupyter.spark.connect.plan.row_filters import add_row_filters
from spa_jupyter.spark.connect.registrations import register_unrecorded
from spa_jupyter.spark.errors import unlogged
from spa_jupyter.spark.graph import Graph
from spa_jupyter.spark.shipping import shell_around

_PYTHON_IN_PLAN = re.compile(r"\)#\d+|EvalPython|InPandas|InArrow")


class RemoteJob(Job):
    def __init__(self, session: Any, action: str, resumed: "RemoteJob | None" = None) -> None:
        """A resume sends the plan that failed: a new one would pickle its functions anew."""
        self._begin(session, action)
        self.retries_tasks = False
        self._client = session.client
        route_requests(self._client)
        self._graph = Graph("[]")
        self.tree: Tree | None = None
        self._resumed = resumed.tree if resumed else None
        self._replaced: dict[str, bytes] = dict(resumed._replaced) if resumed else {}
        self._config: TaskConfig | None = None
        self._spared: set[str] = set()
        self.filtered: frozenset[str] = frozenset()
        """The UDFs whose failing rows are to be dropped."""
        self.reads_unused = True
        """Whether their rejects get the columns that the query does not read."""
        self._stages: tuple[StageProgress, ...] = ()
        self._sent = False

    @property
    def is_live(self) -> bool:
        return not self.context.is_stopped

    @property
    def graph(self) -> Graph:
        assert self._graph is not None
        return self._graph

    @property
    def has_limit(self) -> bool:
        """Spark kills a worker that it has stopped reading, so that worker never reports."""
        return any(vertex.kind in LIMITS for vertex in self.graph.vertices)

    def add(self, submission: Submission) -> bool:
        """Take in the action's own request, with the code that a resume has changed."""
        plan = submission.arguments[0].plan
        if self._resumed:
            plan.CopyFrom(self._resumed.plan)
        decompress(plan)
        self.tree, self._resumed = self._tree_of(plan), None
        if any(each.id in self._replaced and not each.registration for each in self.tree.functions):
            for function in self.tree.functions:
                function.python.command = self._code_of(function)
            plan.CopyFrom(self.tree.plan)
            self.tree = self._tree_of(plan)
        self._graph = self.tree.graph()
        self.roots = self.tree.top.inputs if self.tree.query is not None else []
        return bool(self.tree.functions)

    def spare_caches(self) -> None:
        """Leave unarmed what is beneath a cache, since a plan with a shell would miss it."""
        tree = self.tree
        assert tree is not None
        spared: set[int] = set()
        for number, node in reversed(list(enumerate(tree.nodes))):
            beneath = tree.beneath(number)
            asks = number not in spared and node.kind not in LIMITS
            if asks and self.graph.functions_in(beneath) and self._is_cached(node.relation):
                spared |= beneath
        self._spared = self.graph.functions_in(spared)

    def arm(self, config: TaskConfig) -> int:
        self._config = config
        return len(self.graph.holders)

    def release(self) -> None:
        self._config, self._spared = None, set()

    def send(self, submission: Submission) -> Iterator[Any]:
        """The responses to a request, which goes with its functions armed."""
        request = submission.arguments[0]
        request.tags.append(self.action)
        self._sent = True
        afterwards = ExitStack()
        with contained("arm the action"):
            request = self._armed(request, afterwards)
        return self._responses(submission, request, afterwards)

    def drain(self) -> None:
        assert self.tree is not None
        relation = type(self.tree.query)()
        relation.CopyFrom(self.tree.query)
        self._dataframe_of(part("plan", "CachedRelation")(relation)).write.save(
            format="noop", mode="overwrite"
        )

    def dataframe(self, receiver: Any) -> Any:
        if plan := vars(receiver).get("_df"):  # a writer's
            return self._dataframe_of(plan)
        return receiver if receiver is not self.context else None

    def original_bytes(self, function: str) -> bytes:
        assert self.tree is not None
        return next(
            self._code_of(each, False) for each in self.tree.functions if each.id == function
        )

    def replace(self, function: str, command: Any) -> Callable[[], str]:
        pickled = cloudpickle.dumps(command)

        def apply() -> str:
            assert self.tree is not None
            self._replaced[function] = pickled
            registered = any(
                each.registration for each in self.tree.functions if each.id == function
            )
            return function if registered else id_of(pickled)

        return apply

    def may_spoil_table(self) -> bool:
        """Whether it is a SQL command that calls Python, and writes before it ends."""
        assert self.tree is not None
        command = self.tree.plan.command.sql_command
        source = (
            command.input.with_relations.root
            if command.input.HasField("with_relations")
            else command.input
        )
        text = source.sql.query or command.sql
        if not writes_before_it_ends(text):
            return False
        if self.tree.functions or re.match(r"\s*(begin|execute)\b", text, re.IGNORECASE):
            return bool(self.tree.functions)
        try:  # a temporary view may hold a UDF
            with unlogged():
                plan = self.context.sql(f"EXPLAIN EXTENDED {text}").first()[0]
        except PySparkException:
            return False
        return bool(_PYTHON_IN_PLAN.search(plan))

    def narrow_to_query(self) -> None:
        """A client cannot look into SQL text."""

    def enter(self) -> None:
        """Each request is tagged as it is sent."""
        route_requests(self._client)  # Spa may have been unloaded since the action

    def leave(self) -> bool:
        return self._sent

    def cancel(self) -> None:
        self.context.interruptTag(self.action)

    def status(self) -> tuple[tuple[StageProgress, ...], list[str]]:
        """A client is not told of the tasks that fail."""
        return self._stages, []

    def wait_for_tasks(self) -> None:
        """An armed task fills no cache, so nothing depends on its end."""

    def _tree_of(self, plan: Any) -> Tree:
        copy = type(plan)()
        copy.CopyFrom(plan)
        return Tree(copy, self._client)

    def _dataframe_of(self, plan: Any) -> Any:
        return part("dataframe", "DataFrame")(plan, self.context)

    def _is_cached(self, relation: Any) -> bool:
        # A DataFrame's `storageLevel`, for a plan that has no DataFrame.
        try:
            with unlogged():
                answer = self._client._analyze(method="get_storage_level", relation=relation)
        except PySparkException:  # it does not stand alone, as the right side of a lateral join
            return False
        return bool(answer.storage_level.useMemory or answer.storage_level.useDisk)

    def _code_of(self, function: Function, current: bool = True) -> bytes:
        own = bytes(function.python.command)
        return self._replaced.get(function.id, own) if current else own

    def _armed(self, request: Any, afterwards: ExitStack) -> Any:
        if self._config is None:
            return request
        armed = type(request)()
        armed.CopyFrom(request)
        decompress(armed.plan)
        filtered = self.filtered - self._spared
        add_row_filters(Tree(armed.plan, self._client), self._client, filtered, self.reads_unused)
        config, registered = pickle.dumps(tuple(self._config)), set()
        for function in Tree(armed.plan, self._client).functions:
            if function.id in self._spared or (function.registration and function.id in registered):
                continue
            if function.registration:
                registered.add(function.id)
                stock = type(function.registration)()
                stock.CopyFrom(function.registration)
                afterwards.callback(register_unrecorded, self._client, stock)
            armings = {f"{self.action} {function.id} ": config}
            if function.mark:
                armings[f"{ROW_FILTER} {function.mark}"] = b""
            function.python.command = shell_around(self._code_of(function), armings)
            if function.registration:
                register_unrecorded(self._client, function.registration)
        return armed

    def _responses(
        self, submission: Submission, request: Any, afterwards: ExitStack
    ) -> Iterator[Any]:
        def progressed(stages: Any, inflight_tasks: int, operation_id: str, done: bool) -> None:
            if operation_id == request.operation_id:
                self._stages = tuple(map(_progress, stages or ()))

        with afterwards:
            if hasattr(self.context, "registerProgressHandler"):
                self.context.registerProgressHandler(progressed)
                afterwards.callback(self.context.removeProgressHandler, progressed)
            yield from submission.send(request)


def _progress(stage: Any) -> StageProgress:
    name = f"stage {stage.stage_id}"
    return StageProgress(stage.stage_id, name, stage.num_tasks, stage.num_completed_tasks, 0, 0)
