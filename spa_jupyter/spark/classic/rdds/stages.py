"""A pipeline's Python code as Spark holds it, to be run again.

A shuffle pickles the functions before it when it is defined. The variables that they read may have
changed since, so a replay takes them from those pickles and not from the notebook.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from spa_jupyter.executor.rdd.pipeline import DEFINITION, spark_name
from spa_jupyter.spark.classic.job_graph import JobGraph
from spa_jupyter.spark.classic.rdds.definitions import own_function
from spa_jupyter.spark.classic.rdds.graph import previous
from spa_jupyter.spark.classic_names import RDD, Broadcast
from spa_jupyter.spark.unpickling import BroadcastCopy, DriverUnpickler

Closure = Callable[[int, Iterable[Any]], Iterable[Any]]


class _ForNewJobs(DriverUnpickler):
    """What it loads can be sent to executors again, and leaves the user's accumulators alone."""

    def __init__(self, pickled: bytes, context: Any, function: Any) -> None:
        super().__init__(pickled, None)
        self._context, self._function = context, function

    def _accumulator(self, id: int, zero: object, param: Any) -> Any:
        return self._context.accumulator(zero, param)

    def _broadcast(self, id: int) -> Broadcast[Any]:
        java = next(each for each in self._function.broadcastVars() if each.id() == id)
        broadcast: Broadcast[Any] = BroadcastCopy(self._context, java.value())
        # With these two, pickling it attaches it to the new job.
        broadcast._jbroadcast = java
        broadcast._pickle_registry = self._context._pickled_broadcast_vars
        return broadcast


def code_of(context: Any, function: Any) -> Any:
    """The Python callable in one of the JVM's `PythonFunction`s."""
    pickled = bytes(function.command().toArray(context._jvm.scala.reflect.ClassTag.Byte()))
    command = _ForNewJobs(pickled, context, function).load()
    if isinstance(command, Broadcast):  # how PySpark sends a large closure
        command = _ForNewJobs(command.value, context, function).load()
    return command[0]


class PickledCode:
    def __init__(self) -> None:
        self._by_serial: dict[int, Closure] = {}
        self._read: set[str] = set()

    def add(self, rdd: "RDD[Any]") -> None:
        """Take in every stage behind this RDD."""
        if previous(rdd) is not None and not vars(rdd)["_jrdd_val"]:
            # Asking for its own JVM RDD would fix, for good, the values that its functions read.
            rdd = rdd.mapPartitions(iter)
        job = JobGraph.of(rdd.context, rdd._jrdd.rdd())
        for name in job.graph.holders:
            if name.startswith("rdd-") and name not in self._read:
                self._read.add(name)
                for closure in _closures(code_of(rdd.context, job.java.function(name))):
                    if (serial := serial_of(closure)) is not None:
                        self._by_serial.setdefault(serial, closure)

    def as_run(self, closure: Closure) -> Closure:
        return self._by_serial.get(serial_of(closure) or 0, closure)

    def rebuilt(self, rdd: "RDD[Any]") -> "RDD[Any]":
        """The same records, from the same caches and shuffle files, by the pickled functions."""
        parent = previous(rdd)
        if parent is None or rdd.is_cached or rdd.is_checkpointed:
            return rdd
        start = self.rebuilt(parent)
        on = start.barrier() if rdd._is_barrier() else start
        return on.mapPartitionsWithIndex(self.as_run(own_function(rdd)))


def serial_of(closure: Closure) -> int | None:
    noted = getattr(closure, DEFINITION, None) if spark_name(closure) else None
    return noted[0] if noted else None


def place_in_stage(rdd: "RDD[Any]") -> tuple[int, int]:
    """The id of the JVM RDD that a function applied to this RDD reads, and the steps between."""
    if previous(rdd) is None or rdd.is_cached or rdd.is_checkpointed:
        return rdd.id(), 0
    return vars(rdd)["_prev_jrdd"].id(), sum(1 for _ in _closures(vars(rdd)["func"]))


def _closures(stage: Closure) -> Iterator[Closure]:
    while spark_name(stage) == "PipelinedRDD.__init__.<locals>.pipeline_func":
        parts = inspect.getclosurevars(stage).nonlocals
        yield parts["func"]
        stage = parts["prev_func"]
    yield stage
