"""`backend.Job` on classic Spark, where the driver's JVM is at hand."""

import json
import pickle
import re
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from spa_jupyter.executor.wire import TaskConfig
from spa_jupyter.model.runs import StageProgress
from spa_jupyter.model.source import label_of
from spa_jupyter.spark.backend import (
    CLASSIC,
    FinishedStages,
    InputFiles,
    JvmPart,
    Outputs,
    Results,
    Uncounted,
)
from spa_jupyter.spark.call_sites import step_of
from spa_jupyter.spark.calls import Call, Submission
from spa_jupyter.spark.classic.bridge import bridge_of, new_instance, quiet_console, tools_of
from spa_jupyter.spark.classic.dataset_history import ancestors, origin_of
from spa_jupyter.spark.classic.finished_stages import finished_stages
from spa_jupyter.spark.classic.input_files import ClassicInputFiles
from spa_jupyter.spark.classic.inputs import ClassicInputs
from spa_jupyter.spark.classic.job_graph import JobGraph
from spa_jupyter.spark.classic.metrics import ClassicMetrics
from spa_jupyter.spark.classic.outputs import ClassicOutputs
from spa_jupyter.spark.classic.plan.edits import with_edits
from spa_jupyter.spark.classic.plan.row_drops import ClassicRowDrops
from spa_jupyter.spark.classic.plan.row_filters import filter_caches, unfiltered, with_row_filters
from spa_jupyter.spark.classic.streams import ClassicStreaming
from spa_jupyter.spark.classic.writes import ClassicDestination, with_table_types
from spa_jupyter.spark.classic_names import RDD, JavaObject, Py4JError, SparkContext
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.compat.probes import lack_of, works
from spa_jupyter.spark.errors import SPARK_ERRORS, interrupt_behind, unlogged
from spa_jupyter.spark.hooks import routed
from spa_jupyter.spark.inputs import Inputs
from spa_jupyter.spark.metrics import QueryMetrics
from spa_jupyter.spark.plan.edits import ExpressionEdit
from spa_jupyter.spark.rejected_rows import RowDrops
from spa_jupyter.spark.session import ThreadProperties, activate
from spa_jupyter.spark.sql.commands import written_query
from spa_jupyter.spark.sql.text import words_in, writes_before_it_ends
from spa_jupyter.spark.streams import Streaming
from spa_jupyter.spark.writes import Destination

_CALL_SITE = re.compile(r"(\w+) at (.+):(\d+)")
_SECONDS_FOR_TASKS_TO_DIE = 5.0


class ClassicJob(JobGraph):
    backend = CLASSIC

    def __init__(self, context: Any, tag: str) -> None:
        super().__init__(context, tag)
        self.retries_tasks = bridge_of(context).retries_tasks
        self._command: Any = None
        """The analyzed plan of a SQL command, once its query has been found."""
        self._stated: Submission | None = None
        """A SQL command, as it was given."""
        self._pickles: dict[str, bytes] = {}
        self._added: Any = None
        self._entered = True
        self._row_drops = ClassicRowDrops(self, self._on_own_query)

    @property
    def jvm(self) -> JvmPart:
        return self

    @cached_property
    def streaming(self) -> Streaming:
        return ClassicStreaming(self)

    @property
    def row_drops(self) -> RowDrops | None:
        return self._row_drops if works(features.PLANS, self.context) else None

    @property
    def hides_query(self) -> bool:
        return self.sql is not None

    def perform(self, call: Call, receiver: Any, submit: Callable[[Submission], Any]) -> Any:
        try:
            with routed(submit):
                return call.perform(receiver)
        except Exception as error:
            if interrupt := interrupt_behind(error):
                raise interrupt from None
            raise

    def dataframe(self, receiver: Any) -> Any:
        self.narrow_to_query()
        # A DataFrame would fetch its schema, to look for a column of that name.
        own = receiver if isinstance(receiver, DataFrame) else getattr(receiver, "_df", receiver)
        if self.sql or not self.reads_dataframe:
            return own if isinstance(own, DataFrame) else None
        # The public getter knows only the session of a thread that has used one.
        session: Any = getattr(own, "sparkSession", SparkSession._instantiatedSession)
        return DataFrame(self._row_drops.as_written(), session)

    def original_bytes(self, function: str) -> bytes:
        # A reply of over 8 KB from py4j waits 40 ms for TCP, and a resume asks many times.
        digest = self.java.digest(function)
        if digest not in self._pickles:
            self._pickles[digest] = bytes(self.java.originalBytes(function))
        return self._pickles[digest]

    def replace(self, function: str, command: object) -> Callable[[], str]:
        prepare = sys.modules[RDD.__module__]._prepare_for_python_RDD
        pickled, broadcasts, *_ = prepare(self.context, command)
        return lambda: str(self.java.replace(function, pickled, broadcasts))

    def add(self, submission: Submission) -> bool:
        self._graph = None
        if self._is_latest(submission):
            self.roots.append(self.roots[-1])
            return True
        if submission.method == "sql":
            self.sql, self._stated = (submission.target, submission.arguments[0]), submission
            self.roots.append(self.java.addCatalog(submission.target))
            return True
        named = [submission.target, *submission.arguments]
        numbers = [self.java.add(each) for each in named if isinstance(each, JavaObject)]
        self.roots += [number for number in numbers if number >= 0]
        return any(number >= 0 for number in numbers)

    def _is_latest(self, submission: Submission) -> bool:
        """Whether it names only the Dataset that `add_dataframe` has just taken in."""
        added, self._added = self._added, None
        is_alone = not any(isinstance(each, JavaObject) for each in submission.arguments)
        return added is not None and submission.target is added and is_alone

    def narrow_to_query(self) -> None:
        if self.sql and (command := self._commands.analyzed(*self.sql)) is not None:
            self.roots, self._command = [], command
            self.add_root(self._commands.queryOf(self.sql[0], command))
            self.sql = None

    def query_of_command(self) -> Any:
        if not (self._stated and (stated := written_query(self._stated.arguments[0]))):
            return None
        self.narrow_to_query()
        try:
            with unlogged():
                query = self._stated.send(stated.text, *self._stated.arguments[1:])
        except SPARK_ERRORS:  # as when it names a DataFrame, whose view has gone by now
            return None
        if self.sql:  # one with parameters
            self.roots, self.sql = [], None
            self.add_root(query)
        session: Any = SparkSession._instantiatedSession
        return DataFrame(query, session)

    def inputs(self, call: Call) -> Inputs:
        return ClassicInputs(self, call, lambda: self.dataframe(call.receiver))

    def add_json_reader(self, call: Call, schema: str) -> None:
        with routed(lambda submission: submission):  # nothing is sent
            reading = call.perform(None)
        paths = next(iter(reading.arguments), None)
        if (dataset := self.plans.jsonWithSchema(reading.target, paths, schema)) is not None:
            self.add(replace(reading, target=dataset, arguments=()))

    def reads(self, receiver: Any, dataset: Any) -> bool:
        last = origin_of(receiver)
        return last is not None and origin_of(dataset) in ancestors(last)

    def may_spoil_table(self) -> bool:
        if not (self.sql and writes_before_it_ends(self.sql[1])):
            return False
        session, text = self.sql
        names = set(self._commands.namesWithPython(session))
        words = words_in(text)
        return bool(names if "execute" in words else names & words)

    def destination(self, submission: Submission) -> Destination:
        return ClassicDestination(self, submission)

    def outputs(self) -> Outputs:
        return ClassicOutputs(self)

    def with_edits(self, submission: Submission, edits: Sequence[ExpressionEdit]) -> Submission:
        self.narrow_to_query()
        if self.sql or not self.reads_dataframe:
            return submission
        return self._on_own_query(with_edits(self, submission, edits))

    def drop_rows(
        self, submission: Submission, functions: frozenset[str], reads_unused: bool
    ) -> Submission:
        return self._on_own_query(with_row_filters(self, submission, functions, reads_unused))

    def _on_own_query(self, submission: Submission) -> Submission:
        if submission.method != "sql" or self._command is None:
            return submission
        # The command then writes the very plan that was checked, and not a new one.
        return replace(submission, send=lambda *_: self._commands.run(self._command, self.root))

    def with_table_types(self, submission: Submission) -> Submission:
        return with_table_types(self, submission)

    def filter_caches(self, functions: Iterable[str], reads_unused: bool) -> None:
        filter_caches(self, functions, reads_unused)

    def unfiltered(self, functions: Iterable[str]) -> frozenset[str]:
        return unfiltered(self, functions)

    def spare_caches(self) -> None:
        """A shell appears only when a task is serialized, so an armed plan hits them."""

    @cached_property
    def _commands(self) -> Any:
        return new_instance(self.context, "Commands")

    def arm(self, config: TaskConfig) -> int:
        self._row_drops.allow(config)
        count: int = self.java.arm(pickle.dumps(tuple(config)))
        return count

    def keep_results(self) -> Results:
        return Results(self.root, self.java.keepingResults())

    def finished_stages(self, earlier: FinishedStages | None) -> FinishedStages | None:
        return finished_stages(self, earlier)

    def send(self, submission: Submission) -> Any:
        return submission.send(*submission.arguments)

    def enter(self) -> None:
        if not self._entered:
            self.java.enter()
        self._entered = True

    def leave(self) -> bool:
        entered, self._entered = self._entered, False
        return entered and bool(self.java.leave())

    def release(self) -> None:
        self.java.release()

    def cancel(self) -> None:
        # After an interrupt, the JVM goes on closing py4j's connections for a moment.
        for last in (False, False, True):
            time.sleep(0.05)
            try:
                self.context.cancelJobsWithTag(self.tag)
                break
            except Py4JError:
                if last:
                    raise
        # The scheduler acts a moment later, and until then the console bar counts the job as live.
        time.sleep(0.05)

    def quiet_console(self) -> AbstractContextManager[None]:
        return quiet_console(self.context)

    def status(self) -> tuple[tuple[StageProgress, ...], list[str]]:
        stages, errors = json.loads(self.java.readStatus())
        progress = tuple(StageProgress(id, _stage_name(name), *rest) for id, name, *rest in stages)
        return progress, errors

    def wait_for_reports(self) -> bool:
        return not self.java.anyTaskUnfinished()  # those of finished tasks come before the result

    def wait_for_tasks(self) -> None:
        give_up = time.monotonic() + _SECONDS_FOR_TASKS_TO_DIE
        while self.java.runningTasks() and time.monotonic() < give_up:
            time.sleep(0.02)

    def metrics(self, receiver: Any) -> QueryMetrics | None:
        if isinstance(receiver, (RDD, SparkContext)) or lack_of(features.ROW_COUNTS, self.context):
            return None
        return ClassicMetrics.of(self, step_of(receiver))

    def adopt_thread(self, properties: ThreadProperties) -> None:
        properties.apply()
        activate(self.java.session())

    def drain(self, config: TaskConfig, action: str, parts: Sequence[Uncounted] = ()) -> None:
        root = self.graph.vertices[self.roots[-1]]
        if root.kind == "PythonRDD":
            self.probe(config, root.functions[0], None)
            return
        self.arm(config)
        outputs = self.outputs()
        if parts:
            outputs.compute(each.dataset for each in parts)
        elif self.reads_dataframe:
            whole = self.plans.withoutLimit(self.root)
            parts = self.uncounted("", whole)
            with outputs.holding(each.dataset for each in parts):
                outputs.compute(each.dataset for each in parts if each.compute_first)
                outputs.compute([whole], all_columns=action not in ("count", "isEmpty"))
        else:
            outputs.compute([self.root], all_columns=True)

    def probe(self, config: TaskConfig, function: str, partitions: list[int] | None) -> None:
        self.arm(config._replace(probe=function))
        rdd = self.java.value(self.graph.holders[function][0])
        tools_of(self.context).inputs().probe(rdd, self.java.function(function), partitions)

    def broadcast_file(self, id: int) -> Any:
        return tools_of(self.context).inputs().broadcast(self.java, id)

    def input_files(self, started: float) -> InputFiles:
        self.narrow_to_query()
        return ClassicInputFiles(self)

    def registered_types(self) -> dict[str, str]:
        if self.sql or not any(function.startswith("udf-") for function in self.graph.holders):
            return {}
        return dict(json.loads(tools_of(self.context).inputs().registeredTypes(self.java)))

    def renew(self, receiver: Any) -> bool:
        if isinstance(receiver, DataFrame):
            receiver._jdf = self.plans.fresh(receiver._jdf)
        if self.java.session() is not None:
            outputs = tools_of(self.context).outputs(self.java)
            outputs.replanUnbuiltCaches(sorted(self.graph.holders))
        return isinstance(receiver, DataFrame)

    def replanned(self, submission: Submission) -> Submission:
        if submission.method != "javaToPython":
            return submission
        fresh = self.plans.fresh(submission.target)
        return replace(submission, target=fresh, send=fresh.javaToPython)

    def add_dataframe(self, receiver: Any) -> bool:
        if isinstance(receiver, DataFrame):
            self.add_root(receiver._jdf)
            self._added = receiver._jdf
        return isinstance(receiver, DataFrame)

    def throwaway(self, dataframe: Any) -> Any:
        return DataFrame(self.plans.fresh(dataframe._jdf), dataframe.sparkSession)

    def uncounted(self, method: str, root: Any = None) -> list[Uncounted]:
        if not (self.reads_dataframe and self.graph.holders) or self.sql:
            return []
        root = root or self.root
        listed = self.plans.obstacles(root)
        # By index: py4j ends an iteration with a Java exception, which takes PySpark 15 ms to read.
        pairs = (listed[n] for n in range(len(listed)))
        found = [Uncounted(pair[0], pair[1]) for pair in pairs]
        shows = method in ("showString", "htmlString", "isEmpty")
        return [*found, Uncounted(root, False)] if shows else found


def _stage_name(name: str) -> str:
    site = _CALL_SITE.fullmatch(name)
    if not site:
        return "query" if name.startswith("$") else name  # a Scala closure, under AQE
    function, file, line = site.groups()
    is_in_jvm = file.endswith((".java", ".scala", ">"))
    return function if is_in_jvm else f"{function} at {label_of(file)} line {line}"
