"""Unpickles executors' values and functions on the driver, without touching the notebook's own."""

import io
import pickle
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FunctionType
from typing import Any

from pyspark import Accumulator, TaskContext

from spa_jupyter import executor
from spa_jupyter.executor.paths import is_library
from spa_jupyter.executor.rdd.pipeline import Shape, Step, take_apart
from spa_jupyter.model.errors import Refused
from spa_jupyter.spark.backend import Job
from spa_jupyter.spark.classic_names import RDD, Broadcast
from spa_jupyter.spark.shipping import SHIPPED_PACKAGE

# What follows these is bytes for the JVM, not records.
_ENCODERS = ("RDD.partitionBy.<locals>.add_shuffle_key", "RDD.saveAsTextFile.<locals>.func")
_decrypting = threading.Lock()


class DriverUnpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, job: Job | None) -> None:
        super().__init__(io.BytesIO(pickled))
        self.accumulators: set[int] = set()
        """The ids of those that it has met."""
        self._job = job
        self._existing: list[type] = []

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(SHIPPED_PACKAGE.sub(executor.__name__, module), name)
        if not module.startswith("pyspark."):
            return found
        if name in ("_make_skeleton_class", "_make_skeleton_enum"):
            return partial(self._skeleton, found)
        if name == "_class_setstate":
            return partial(self._fill_class, found)
        return {"_from_id": self._broadcast, "_deserialize_accumulator": self._accumulator}.get(
            name, found
        )

    def _skeleton(self, make: Callable[..., type], *arguments: Any) -> type:
        # cloudpickle gives back the notebook's own class, if that is where this one came from.
        known = list(sys.modules[make.__module__]._DYNAMIC_CLASS_TRACKER_BY_ID.values())
        made = make(*arguments)
        if any(made is each for each in known):
            self._existing.append(made)
        return made

    def _fill_class(self, fill: Callable[[type, Any], Any], made: type, state: Any) -> Any:
        # Filling it would swap its methods for copies that no longer see the notebook's globals.
        return made if any(made is each for each in self._existing) else fill(made, state)

    def _accumulator(self, id: int, zero: object, param: Any) -> Accumulator[Any]:
        """One that can be added to, as on a worker, and that reaches nothing."""
        self.accumulators.add(id)
        accumulator: Accumulator[Any] = object.__new__(Accumulator)
        vars(accumulator).update(aid=id, accum_param=param, _value=zero, _deserialized=True)
        return accumulator

    def _broadcast(self, id: int) -> Broadcast[Any]:
        file = self._job and self._job.jvm and self._job.jvm.broadcast_file(id)
        if not (self._job and file):
            raise Refused(
                f"Broadcast {id} is no longer on the driver. Run the job again.",
                slug="broadcast-gone",
            )
        return _Reopened(self._job.context, file, id)


class BroadcastCopy(Broadcast[Any]):
    """A private copy of a broadcast's value. `file` is the JVM's `PythonBroadcast`."""

    def __init__(self, context: Any, file: Any) -> None:
        super().__init__(path=file.path())
        self._encrypted = file if context._encryption_enabled else None

    @property
    def value(self) -> Any:
        if self._encrypted and not hasattr(self, "_value"):
            with _decrypting:  # the JVM keeps one such server for each broadcast
                # PySpark has moved it from one module to another.
                connect = sys.modules[Broadcast.__module__].local_connect_and_auth
                stream, connection = connect(*self._encrypted.setupDecryptionServer())
                with connection, stream:
                    self._value = self.load(stream)
        return super().value


class _Reopened(BroadcastCopy):
    """It pickles as the original again."""

    def __init__(self, context: Any, file: Any, id: int) -> None:
        super().__init__(context, file)
        self._id = id

    def __reduce__(self) -> Any:
        return sys.modules[Broadcast.__module__]._from_id, (self._id,)


def load(pickled: bytes, job: Job | None) -> Any:
    return DriverUnpickler(pickled, job).load()


def load_command(job: Job, function: str) -> Any:
    """A fresh copy of what a function of the job unpickles to on a worker."""
    command = load(job.original_bytes(function), job)
    # That is how PySpark sends a large closure.
    return load(command.value, job) if isinstance(command, Broadcast) else command


def namespaces_in(dataset: Any) -> list[dict[str, Any]]:
    """The globals of the functions in an RDD's last stage, which an action pickles anew."""
    stage = getattr(dataset, "func", None) if isinstance(dataset, RDD) else None
    functions = (step.function for step in take_apart(stage) if step.from_user) if stage else ()
    own = (each for each in functions if type(each) is FunctionType)
    return [each.__globals__ for each in own if not is_library(each.__code__.co_filename)]


def load_steps(job: Job, function: str) -> list[Step]:
    return steps_of(function, load_command(job, function))


def steps_of(function: str, command: Any) -> list[Step]:
    if function.startswith("udf-"):
        is_udtf = isinstance(command, type)
        return [Step("udf", Shape.UDF, command if is_udtf else command[0], from_user=True)]
    steps = take_apart(command[0])
    return steps[: next((n for n, step in enumerate(steps) if step.closure in _ENCODERS), None)]


@contextmanager
def as_in_task(partition: int) -> Iterator[None]:
    """Let replayed code ask `TaskContext.get()` where it is."""
    context = object.__new__(TaskContext)
    vars(context).update(
        _partitionId=partition,
        _stageId=0,
        _attemptNumber=0,
        _taskAttemptId=0,
        _cpus=1,
        _localProperties={},
        _resources={},
    )
    # PySpark keeps the task's context on the class, and has no public setter.
    before, TaskContext._taskContext = TaskContext._taskContext, context
    try:
        yield
    finally:
        TaskContext._taskContext = before
