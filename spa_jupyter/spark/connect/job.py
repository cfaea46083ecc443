"""`backend.Job` on Spark Connect. Functions get their shells in the request, on its way out."""

import pickle
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, islice
from typing import Any

from pyspark import cloudpickle
from pyspark.errors import PySparkException

from spa_jupyter.executor.shell import ROW_FILTER
from spa_jupyter.executor.wire import TaskConfig
from spa_jupyter.model.errors import contained
from spa_jupyter.model.runs import StageProgress
from spa_jupyter.spark.backend import CONNECT, InputFiles, Job, Uncounted
from spa_jupyter.spark.calls import Call, Kind, Submission
from spa_jupyter.spark.connect.client import Message, await_reports, part
from spa_jupyter.spark.connect.definitions import register_unrecorded
from spa_jupyter.spark.connect.hooks import route_requests
from spa_jupyter.spark.connect.input_files import ConnectInputFiles
from spa_jupyter.spark.connect.plan.nodes import copy_of, plan_id_of
from spa_jupyter.spark.connect.plan.requests import LIMITS, Function, Request, id_of
from spa_jupyter.spark.connect.plan.row_filters import add_row_filters
from spa_jupyter.spark.connect.writes import ConnectDestination
from spa_jupyter.spark.errors import unlogged
from spa_jupyter.spark.graph import Graph
from spa_jupyter.spark.hooks import routed
from spa_jupyter.spark.session import ThreadProperties
from spa_jupyter.spark.shipping import shell_around
from spa_jupyter.spark.sql_text import Sql, writes_before_it_ends
from spa_jupyter.spark.writes import Destination

_PYTHON_IN_PLAN = re.compile(r"\)#\d+|EvalPython|InPandas|InArrow")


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
        self._config: TaskConfig | None = None
        self._spared: set[str] = set()
        self._filtered: frozenset[str] = frozenset()
        """The UDFs whose failing rows are to be dropped."""
        self._reads_unused = True
        self._stages: tuple[StageProgress, ...] = ()
        self._sent = False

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
        if any(each.id in self._replaced and not each.registration for each in request.functions):
            for function in request.functions:
                function.python.command = self._code_of(function)
            plan.CopyFrom(request.plan)
            request = Request(request.plan, self.context)
        self._request, self.graph, self.roots = request, request.graph(), request.roots
        return bool(request.functions)

    def reads(self, receiver: Any, dataset: Any) -> bool:
        return plan_id_of(dataset) in {node.relation.id for node in self._request.nodes}

    def uncounted(self, method: str) -> list[Uncounted]:
        return [Uncounted(each, False) for each in self.graph.vertices if each.kind in LIMITS]

    def destination(self, submission: Submission) -> Destination:
        return ConnectDestination(self.context, self._request)

    def input_files(self, started: float) -> InputFiles:
        return ConnectInputFiles(self._request, self.tag, started)

    def drop_rows(
        self, submission: Submission, functions: frozenset[str], reads_unused: bool
    ) -> Submission:
        self._filtered, self._reads_unused = functions, reads_unused
        return submission

    def spare_caches(self) -> None:
        spared: set[int] = set()
        for number, node in reversed(list(enumerate(self._request.nodes))):
            beneath = self._request.beneath(number)
            asks = number not in spared and node.relation.kind not in LIMITS
            if asks and self.graph.functions_in(beneath) and node.relation.is_cached():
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
        self._request.query.frame.write.save(format="noop", mode="overwrite")

    def dataframe(self, receiver: Any) -> Any:
        if plan := vars(receiver).get("_df"):  # a writer's
            return part("dataframe", "DataFrame")(plan, self.context)
        return receiver if receiver is not self.context else None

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

    def adopt_thread(self, properties: ThreadProperties) -> None:
        # A first column made with no active session takes the user's line out of all later errors.
        self.context._active_session.session = self.context

    def wait_for_reports(self) -> bool:
        await_reports(self._client)
        return True  # an armed task fills no cache, so its retry reports all that it did

    def cancel(self) -> None:
        self.context.interruptTag(self.tag)

    def status(self) -> tuple[tuple[StageProgress, ...], list[str]]:
        """A client is not told of the tasks that fail."""
        return self._stages, []

    def outputs(self) -> None: ...
    def wait_for_tasks(self) -> None: ...

    def _code_of(self, function: Function) -> bytes:
        return self._replaced.get(function.id) or bytes(function.python.command)

    def _armed(self, request: Message, afterwards: ExitStack) -> Message:
        if self._config is None:
            return request
        armed, filtered = copy_of(request), self._filtered - self._spared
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
            yield from submission.send(request)


def _progress(stage: Any) -> StageProgress:
    name = f"stage {stage.stage_id}"
    return StageProgress(stage.stage_id, name, stage.num_tasks, stage.num_completed_tasks, 0, 0)
