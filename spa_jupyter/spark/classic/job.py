"""One action's side in the JVM: its graph, its shells and its status."""

import json
import pickle
import re
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from py4j.java_gateway import JavaObject
from py4j.protocol import Py4JError
from pyspark import RDD
from pyspark.sql import DataFrame, SparkSession

from spa_jupyter.executor.wire import TaskConfig
from spa_jupyter.model.runs import StageProgress
from spa_jupyter.model.source import label_of
from spa_jupyter.spark.calls import Submission
from spa_jupyter.spark.classic.bridge import bridge_of, new_instance, tools_of
from spa_jupyter.spark.graph import Graph

_CALL_SITE = re.compile(r"(\w+) at (.+):(\d+)")
_SECONDS_FOR_TASKS_TO_DIE = 5.0


class Results(NamedTuple):
    """An action's last RDD in the JVM, and the view of it that keeps each task's result."""

    root: Any
    kept: Any

    def free(self) -> None:
        self.kept.unpersist(False)


class Job:
    def __init__(self, context: Any, action: str) -> None:
        """From here until `leave`, this thread's Spark jobs belong to the action."""
        self._begin(context, action)
        bridge = bridge_of(context)
        self.retries_tasks = bridge.retries_tasks
        self.java = bridge.java.job(action)

    @classmethod
    def none(cls, action: str) -> "Job":
        """For a failure that came before Spark was given anything."""
        job = cls.__new__(cls)
        job._begin(None, action)
        job._graph = Graph("[]")
        return job

    def _begin(self, context: Any, action: str) -> None:
        self.context = context
        self.action = action
        self.roots: list[int] = []
        self.sql: tuple[Any, str] | None = None
        """The session and text of a SQL command whose query has not been looked for."""
        self._command: Any = None
        """Its analyzed plan, once the query has been found."""
        self._graph: Graph | None = None
        self._pickles: dict[str, bytes] = {}
        self._entered = True
        self.turn = threading.RLock()
        """Held by whoever runs the job again."""
        self.patcher: object = None
        """Knows what has changed in the job's code, and lasts as long as the job."""
        self.is_deadly = False
        """Whether one of its records has killed or hung a worker."""

    @property
    def is_live(self) -> bool:
        return self.context is not None and self.context._jsc is not None

    @property
    def graph(self) -> Graph:
        if self._graph is None:
            self._graph = Graph(self.java.describe())
        return self._graph

    @property
    def root(self) -> Any:
        """The JVM's RDD or Dataset that was submitted last, or None."""
        return self.java.latestRoot()

    @property
    def reads_dataframe(self) -> bool:
        return bool(self.roots) and self.graph.vertices[self.roots[-1]].rdd is None

    @cached_property
    def plans(self) -> Any:
        return tools_of(self.context).plans()

    def dataframe(self, receiver: Any) -> Any:
        """The DataFrame that the action read, or None."""
        self.narrow_to_query()
        own = getattr(receiver, "_df", receiver)  # a writer's
        if self.sql or not self.reads_dataframe:
            return own if isinstance(own, DataFrame) else None
        # The public getter knows only the session of a thread that has used one.
        session: Any = getattr(own, "sparkSession", SparkSession._instantiatedSession)
        return DataFrame(self.root, session)

    def original_bytes(self, function: str) -> bytes:
        """The function as PySpark pickled it."""
        # A reply of over 8 KB from py4j waits 40 ms for TCP, and a resume asks many times.
        digest = self.java.digest(function)
        if digest not in self._pickles:
            self._pickles[digest] = bytes(self.java.originalBytes(function))
        return self._pickles[digest]

    def replace(self, function: str, command: Any) -> Callable[[], str]:
        """Pickle other code for a function. What is returned applies it, and gives its new id."""
        prepare = sys.modules[RDD.__module__]._prepare_for_python_RDD
        pickled, broadcasts, *_ = prepare(self.context, command)
        return lambda: str(self.java.replace(function, pickled, broadcasts))

    def add(self, submission: Submission) -> bool:
        """Take in the datasets that a submission names. False if there are none."""
        self._graph = None
        if submission.method == "sql":
            self.sql = submission.target, submission.arguments[0]
            self.roots.append(self.java.addCatalog(submission.target))
            return True
        named = [submission.target, *submission.arguments]
        numbers = [self.java.add(each) for each in named if isinstance(each, JavaObject)]
        self.roots += [number for number in numbers if number >= 0]
        return any(number >= 0 for number in numbers)

    def narrow_to_query(self) -> None:
        """Make a SQL command's query the root, in place of all that the command could name."""
        if self.sql and (command := self._commands.analyzed(*self.sql)) is not None:
            self.roots, self._command = [], command
            self.add_root(self._commands.queryOf(self.sql[0], command))
            self.sql = None

    def on_root(self, submission: Submission) -> Submission:
        """A SQL command then writes the very plan that was checked, and not a new one."""
        if submission.method != "sql" or self._command is None:
            return submission
        return replace(submission, send=lambda *_: self._commands.run(self._command, self.root))

    def sql_may_call_python(self) -> bool:
        """For a command whose query cannot be seen."""
        assert self.sql is not None
        session, text = self.sql
        names = set(self._commands.namesWithPython(session))
        words = set(re.findall(r"\w+", text.lower()))
        return bool(names if "execute" in words else names & words)

    @cached_property
    def _commands(self) -> Any:
        return new_instance(self.context, "Commands", ("Plans", "Marks"))

    def add_root(self, dataset: Any) -> None:
        self._graph = None
        self.roots.append(self.java.add(dataset))

    def arm(self, config: TaskConfig) -> int:
        count: int = self.java.arm(pickle.dumps(tuple(config)))
        return count

    def keep_results(self) -> Results:
        return Results(self.root, self.java.keepingResults())

    def enter(self) -> None:
        if not self._entered:
            self.java.enter()
        self._entered = True

    def leave(self) -> bool:
        """Whether any Spark job has started."""
        entered, self._entered = self._entered, False
        return entered and bool(self.java.leave())

    def release(self) -> None:
        self.java.release()

    def cancel(self) -> None:
        # After an interrupt, the JVM goes on closing py4j's connections for a moment.
        for last in (False, False, True):
            time.sleep(0.05)
            try:
                self.context.cancelJobsWithTag(self.action)
                break
            except Py4JError:
                if last:
                    raise
        # The scheduler acts a moment later, and until then the console bar counts the job as live.
        time.sleep(0.05)

    def status(self) -> tuple[tuple[StageProgress, ...], list[str]]:
        """The stages, and the errors of tasks that have failed since the last call."""
        stages, errors = json.loads(self.java.readStatus())
        return tuple(
            StageProgress(id, _stage_name(name), *rest) for id, name, *rest in stages
        ), errors

    def may_lack_reports(self) -> bool:
        """Whether some attempt at a task failed, or may have been killed for a speculative twin."""
        return bool(self.java.anyTaskUnfinished())

    def wait_for_tasks(self) -> None:
        """After a failure, the other tasks take a moment to die, and may still fill a cache."""
        give_up = time.monotonic() + _SECONDS_FOR_TASKS_TO_DIE
        while self.java.runningTasks() and time.monotonic() < give_up:
            time.sleep(0.02)

    @contextmanager
    def holding(self, datasets: Iterable[Any]) -> Iterator[None]:
        """Keep what is computed of these on disk, so that a second pass runs no user code."""
        held = []
        try:
            for dataset in datasets:
                if self.plans.hold(dataset):
                    held.append(dataset)
            yield
        finally:
            for dataset in held:
                self.plans.letGo(dataset)

    def probe(self, function: str, partitions: list[int] | None = None) -> None:
        """Run an RDD's function on its input, and keep nothing."""
        rdd = self.java.value(self.graph.holders[function][0])
        tools_of(self.context).inputs().probe(rdd, self.java.function(function), partitions)

    def renew(self, receiver: Any) -> bool:
        """A DataFrame would answer its next action with this action's error."""
        if isinstance(receiver, DataFrame):
            receiver._jdf = self.plans.fresh(receiver._jdf)
        if self.java.session() is not None:
            outputs = tools_of(self.context).outputs(self.java)
            outputs.replanUnbuiltCaches(sorted(self.graph.holders))
        return isinstance(receiver, DataFrame)

    def add_dataframe(self, receiver: Any) -> bool:
        if isinstance(receiver, DataFrame):
            self.add_root(receiver._jdf)
        return isinstance(receiver, DataFrame)

    def throwaway(self, dataframe: Any) -> Any:
        """An equal DataFrame. The user's own must not keep stages that lack records."""
        return DataFrame(self.plans.fresh(dataframe._jdf), dataframe.sparkSession)

    def obstacles(self, method: str, root: Any = None) -> list["Obstacle"]:
        """What must be held if each Python worker of a DataFrame's action is to be counted.

        Spark kills a worker that it has stopped reading, so that worker never reports. And under
        `coalesce`, several workers give the same partition's number.
        """
        if not (self.reads_dataframe and self.graph.holders) or self.sql:
            return []
        root = root or self.root
        listed = self.plans.obstacles(root)
        # By index: py4j ends an iteration with a Java exception, which takes PySpark 15 ms to read.
        pairs = (listed[n] for n in range(len(listed)))
        found = [Obstacle(pair[0], pair[1]) for pair in pairs]
        shows = method in ("showString", "htmlString", "isEmpty")
        return [*found, Obstacle(root, False)] if shows else found

    def compute_first(self, obstacles: list["Obstacle"]) -> None:
        for dataset, first in obstacles:
            if first:
                self.plans.drain(dataset, False)


class Obstacle(NamedTuple):
    dataset: Any
    first: bool
    """Whether it must be computed before the action. If not, the action may read only part."""


def _stage_name(name: str) -> str:
    site = _CALL_SITE.fullmatch(name)
    if not site:
        return name
    function, file, line = site.groups()
    return (
        function
        if file.endswith((".java", ".scala", ">"))
        else f"{function} at {label_of(file)} line {line}"
    )
