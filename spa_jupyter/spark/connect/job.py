"""`backend.Job` on Spark Connect. Functions get their shells in the request, on its way out."""

import pickle
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import chain, islice
from typing import Any

from pyspark import cloudpickle
from pyspark.errors import PySparkException

from spa_jupyter.executor.shell import ROW_FILTER
from spa_jupyter.executor.wire import TaskConfig
from spa_jupyter.model.errors import contained
from spa_jupyter.model.runs import StageProgress
from spa_jupyter.spark.backend import CONNECT, InputFiles, Job, Uncounted
from spa_jupyter.spark.call_sites import step_of
from spa_jupyter.spark.calls import Call, Kind, Submission
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.compat.probes import lack_of
from spa_jupyter.spark.connect.client import Message, await_reports, part
from spa_jupyter.spark.connect.definitions import register_unrecorded
from spa_jupyter.spark.connect.hooks import route_requests
from spa_jupyter.spark.connect.input_files import ConnectInputFiles
from spa_jupyter.spark.connect.inputs import ConnectInputs
from spa_jupyter.spark.connect.metrics import ConnectMetrics
from spa_jupyter.spark.connect.plan.nodes import copy_of, plan_id_of
from spa_jupyter.spark.connect.plan.requests import LIMITS, Function, Request, id_of
from spa_jupyter.spark.connect.plan.row_drops import ConnectRowDrops
from spa_jupyter.spark.connect.plan.row_filters import add_row_filters
from spa_jupyter.spark.connect.streams import ConnectStreaming
from spa_jupyter.spark.connect.watchpoints import add_watchpoints
from spa_jupyter.spark.connect.writes import ConnectDestination
from spa_jupyter.spark.errors import unlogged
from spa_jupyter.spark.graph import Graph
from spa_jupyter.spark.hooks import routed
from spa_jupyter.spark.inputs import Inputs
from spa_jupyter.spark.metrics import QueryMetrics
from spa_jupyter.spark.plan.edits import ExpressionEdit
from spa_jupyter.spark.report_channel import Channel
from spa_jupyter.spark.session import ThreadProperties
from spa_jupyter.spark.session_copies import interrupt_copies
from spa_jupyter.spark.shipping import shell_around
from spa_jupyter.spark.sql.text import Sql, writes_before_it_ends
from spa_jupyter.spark.streams import Streaming
from spa_jupyter.spark.writes import Destination

_PYTHON_IN_PLAN = re.compile(r"\)#\d+|EvalPython|InPandas|InArrow")
_CACHE_OR_CUT = re.compile(r"InMemoryRelation|more characters|^\s*$|Truncated plan")
_MOST_ASKED_SINGLY = 4
"""Steps of which the server is asked if they are cached. Planning the query once costs as much."""


class ConnectJob:
    backend = CONNECT
    retries_tasks = False
    jvm = None

    def __init__(self, session: Any, tag: str, earlier: Job | None = None) -> None:
        """A resume sends the plan that failed: a new one would pickle its functions anew."""
        self.context, self.tag = session, tag
        self.roots: list[int] = []
        resumed = earlier if isinstance(earlier, ConnectJob) else None
        self._client = session.client
        route_requests(self._client)
        self.graph = Graph("[]")
        self._request = Request(part("proto", "Plan")(), session)
        """The action's own, once it has been made. Until then it is empty."""
        self._resumed = resumed._request if resumed and resumed._request.plan.ListFields() else None
        self._replaced: dict[str, bytes] = dict(resumed._replaced) if resumed else {}
        self._is_edited: bool = resumed._is_edited if resumed else False
        self._config: TaskConfig | None = None
        self._stated: Any = None
        """A failed SQL command's query, once that has been asked for."""
        self._spared: set[str] = set()
        self._filtered: frozenset[str] = frozenset()
        """The UDFs whose failing rows are to be dropped."""
        self._reads_unused = True
        self._stages: tuple[StageProgress, ...] = ()
        self._operators: list[Any] = []
        """The metrics of the latest request."""
        self._sent = False
        self.row_drops: ConnectRowDrops | None = None
        self._own: Message = None
        """The message that the action is about to send."""

    @cached_property
    def streaming(self) -> Streaming:
        return ConnectStreaming(self.context)

    @property
    def is_live(self) -> bool:
        return not self.context.is_stopped

    @property
    def reads_dataframe(self) -> bool:
        return bool(self.roots)

    @property
    def hides_query(self) -> bool:
        return not self.roots

    def perform(self, call: Call, receiver: Any, submit: Callable[[Submission], Any]) -> Any:
        def with_first_read(records: Iterator[Any]) -> Iterator[Any]:
            with routed(submit):  # an iterator sends its request when it is first read
                first = list(islice(records, 1))
            yield from chain(first, records)

        with routed(submit):
            value = call.perform(receiver)
        return with_first_read(value) if call.kind is Kind.ITERATE else value

    def add(self, submission: Submission) -> bool:
        """Take in the action's own request, with the code that a resume has changed."""
        plan = submission.arguments[0].plan
        if self._resumed:
            plan.CopyFrom(self._resumed.plan)
        request, self._resumed = Request(copy_of(plan), self.context), None
        if request.roots and add_watchpoints(request.query):
            plan.CopyFrom(request.plan)
            request = Request(request.plan, self.context)
        if any(each.id in self._replaced and not each.registration for each in request.functions):
            for function in request.functions:
                function.python.command = self._code_of(function)
            plan.CopyFrom(request.plan)
            request = Request(request.plan, self.context)
        self._request, self.graph, self.roots = request, request.graph(), request.roots
        self._own, self.row_drops = submission.arguments[0], ConnectRowDrops(request, self._redraw)
        return bool(request.functions) or self.row_drops.may_fail()

    def reads(self, receiver: Any, dataset: Any) -> bool:
        return plan_id_of(dataset) in {node.relation.id for node in self._request.nodes}

    def uncounted(self, method: str) -> list[Uncounted]:
        vertices = self.graph.vertices if self._request.functions else []
        return [Uncounted(each, False) for each in vertices if each.kind in LIMITS]

    def destination(self, submission: Submission) -> Destination:
        return ConnectDestination(self.context, self._request)

    def input_files(self, started: float) -> InputFiles:
        return ConnectInputFiles(self._request, self.tag, started)

    def with_edits(self, submission: Submission, edits: Sequence[ExpressionEdit]) -> Submission:
        # Its modules need grpc, which a classic installation may lack.
        from spa_jupyter.spark.connect.plan.edits import apply_edits

        with routed(None):
            if self.roots and apply_edits(self._request.nodes[self.roots[0]].relation, edits):
                submission.arguments[0].plan.CopyFrom(self._request.plan)
                self._is_edited = True
                self.add(submission)
        return submission

    def drop_rows(
        self, submission: Submission, functions: frozenset[str], reads_unused: bool
    ) -> Submission:
        self._filtered, self._reads_unused = functions, reads_unused
        return submission

    def spare_caches(self) -> None:
        request, graph, spared = self._request, self.graph, set[int]()
        holders = graph.holding(graph.holders)
        asked = sorted(holders | graph.downstream(holders), reverse=True)
        asked = [each for each in asked if request.nodes[each].relation.kind not in LIMITS]
        if len(asked) > _MOST_ASKED_SINGLY and not self._may_read_cache():
            asked = []
        for number in asked:
            if number not in spared and request.nodes[number].relation.is_cached():
                spared |= request.beneath(number)
        self._spared = graph.functions_in(spared)

    def _may_read_cache(self) -> bool:
        # Planning would run a Python data source's code once more.
        if not self.roots or self.graph.vertices[-1].unconfinable:
            return True
        try:
            with unlogged():
                return bool(_CACHE_OR_CUT.search(self._request.query.explained()[1]))
        except PySparkException:  # the action is about to raise it
            return False

    def arm(self, config: TaskConfig) -> int:
        self._config = config
        return len(self.graph.holders)

    def release(self) -> None:
        self._config, self._spared = None, set()

    def send(self, submission: Submission) -> Iterator[Any]:
        """The responses to a request, which goes with its functions armed."""
        request = submission.arguments[0]
        if request is self._own and (guarded := self._guarded()):
            request.plan.CopyFrom(guarded.plan)
        request.tags.append(self.tag)
        self._sent = True
        afterwards = ExitStack()
        with contained("arm the action"):
            request = self._armed(request, afterwards)
        return self._responses(submission, request, afterwards)

    def probe(self, config: TaskConfig, function: str, partitions: list[int]) -> None:
        self.drain(config, "")  # a plan's partitions cannot be run one by one

    def drain(self, config: TaskConfig, action: str, parts: Sequence[Uncounted] = ()) -> None:
        self.arm(config)
        request = self._guarded() or self._request
        if self._request.functions or not self.graph.guarded:
            query = request.query.frame if self._stated is None else self._stated
            query.write.save(format="noop", mode="overwrite")

    def dataframe(self, receiver: Any) -> Any:
        if self._is_edited and self.roots:
            return self._request.query.frame
        if plan := vars(receiver).get("_df"):  # a writer's
            return part("dataframe", "DataFrame")(plan, self.context)
        return receiver if receiver is not self.context else self._stated

    def query_of_command(self) -> Any:
        if self._stated is None and (query := self._request.stated_query):
            self._stated, self.roots = query.frame, [len(self._request.nodes) - 1]
        return self._stated

    def inputs(self, call: Call) -> Inputs:
        return ConnectInputs(self.context, self._request, lambda: self.dataframe(call.receiver))

    def original_bytes(self, function: str) -> bytes:
        return next(bytes(e.python.command) for e in self._request.functions if e.id == function)

    def replace(self, function: str, command: object) -> Callable[[], str]:
        pickled = cloudpickle.dumps(command)

        def apply() -> str:
            self._replaced[function] = pickled
            is_registered = any(e.registration for e in self._request.functions if e.id == function)
            return function if is_registered else id_of(pickled)

        return apply

    def may_spoil_table(self) -> bool:
        text, calls_python = self._request.sql, bool(self._request.functions)
        if not writes_before_it_ends(text):
            return False
        if calls_python or Sql.of(text).words[:1] in (["BEGIN"], ["EXECUTE"]):
            return calls_python
        try:  # a temporary view may hold a UDF
            with unlogged():
                plan = self.context.sql(f"EXPLAIN EXTENDED {text}").first()[0]
        except PySparkException:
            return False
        return bool(_PYTHON_IN_PLAN.search(plan))

    def enter(self) -> None:
        """Each request is tagged as it is sent."""
        route_requests(self._client)  # Spa may have been unloaded since the action

    def leave(self) -> bool:
        sent, self._sent = self._sent, False
        return sent

    def metrics(self, receiver: Any) -> QueryMetrics | None:
        if not self._request.roots or lack_of(features.ROW_COUNTS, self.context):
            return None
        return ConnectMetrics(self._operators, self._request, step_of(receiver))

    def adopt_thread(self, properties: ThreadProperties) -> None:
        # A first column made with no active session takes the user's line out of all later errors.
        self.context._active_session.session = self.context

    def wait_for_reports(self) -> bool:
        await_reports(self._client)
        return True  # an armed task fills no cache, so its retry reports all that it did

    def cancel(self) -> None:
        self.context.interruptTag(self.tag)
        interrupt_copies(self.tag)

    def status(self) -> tuple[tuple[StageProgress, ...], list[str]]:
        """A client is not told of the tasks that fail."""
        return self._stages, []

    def outputs(self) -> None: ...
    def wait_for_tasks(self) -> None: ...

    def _redraw(self) -> None:
        self.graph = self._request.graph()

    def _guarded(self) -> Request | None:
        """The action's request, less the rows on which an expression fails, after a scan."""
        drops, config = self.row_drops, self._config
        if drops and config and drops.wants_scan(config):
            # These queries may run the user's functions again, and only the action's may count.
            unheard = Channel(lambda report: None)
            self.arm(config._replace(channel=unheard.id, scanning=True, hits=0, confined=True))
            try:
                with routed(self.send):
                    drops.scan(config)
            finally:
                unheard.close()
                self.arm(config)
        return drops.guarded if drops else None

    def _code_of(self, function: Function) -> bytes:
        return self._replaced.get(function.id) or bytes(function.python.command)

    def _armed(self, request: Message, afterwards: ExitStack) -> Message:
        is_as_added = request is self._own and not (self.row_drops and self.row_drops.guarded)
        if self._config is None or (is_as_added and not self._request.functions):
            return request
        armed = copy_of(request)
        if filtered := self._filtered - self._spared:
            add_row_filters(Request(armed.plan, self.context), filtered, self._reads_unused)
        config, registered = pickle.dumps(tuple(self._config)), set()
        for function in Request(armed.plan, self.context).functions:
            if function.id in self._spared or (function.registration and function.id in registered):
                continue
            if function.registration:
                registered.add(function.id)
                stock = copy_of(function.registration)
                afterwards.callback(register_unrecorded, self._client, stock)
            armings = {f"{self.tag} {function.id} ": config}
            if function.mark:
                armings[f"{ROW_FILTER} {function.mark}"] = b""
            function.python.command = shell_around(self._code_of(function), armings)
            if function.registration:
                register_unrecorded(self._client, function.registration)
        return armed

    def _responses(
        self, submission: Submission, request: Message, afterwards: ExitStack
    ) -> Iterator[Any]:
        def progressed(stages: Any, inflight_tasks: int, operation_id: str, done: bool) -> None:
            if operation_id == request.operation_id:
                self._stages = tuple(map(_progress, stages or ()))

        with afterwards:
            if hasattr(self.context, "registerProgressHandler"):
                self.context.registerProgressHandler(progressed)
                afterwards.callback(self.context.removeProgressHandler, progressed)
            self._operators = []
            for response in submission.send(request):
                if type(response).__name__ == "PlanMetrics":
                    self._operators.append(response)
                yield response


def _progress(stage: Any) -> StageProgress:
    name = f"stage {stage.stage_id}"
    return StageProgress(stage.stage_id, name, stage.num_tasks, stage.num_completed_tasks, 0, 0)
