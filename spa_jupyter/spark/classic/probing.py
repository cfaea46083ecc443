"""Runs a check's jobs, on other workers too, and leaves no trace of them."""

import sys
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from pyspark import cloudpickle

from spa_jupyter.executor.isolation.reruns import users_accumulators
from spa_jupyter.spark.classic.bridge import new_instance, own_jobs_quiet
from spa_jupyter.spark.classic.dataset_history import origin_of
from spa_jupyter.spark.classic.job import ClassicJob
from spa_jupyter.spark.classic_names import RDD, Broadcast
from spa_jupyter.spark.unpickling import DriverUnpickler

_SEED = "PYTHONHASHSEED"


class Caches:
    """As they are when this is made."""

    def __init__(self, context: Any) -> None:
        self._java = new_instance(context, "Caches")
        self._java.note(context._jsc.sc())

    def is_empty(self, java_dataset: Any) -> bool:
        """Whether it is marked as cached, and holds nothing."""
        return bool(self._java.isEmpty(java_dataset))

    def restore(self) -> None:
        self._java.restore()


@contextmanager
def leaving_no_trace(context: Any, dataset: Any) -> Iterator[Caches]:
    """Empty what the block's jobs cached, and take back what the dataset's code counted."""
    caches = Caches(context)
    try:
        with counting_nothing(context, dataset), own_jobs_quiet(context):
            yield caches
    finally:
        caches.restore()


@contextmanager
def counting_nothing(context: Any, dataset: Any) -> Iterator[None]:
    """Take back what the dataset's code adds to accumulators in the block.

    Other accumulators are left alone, as another thread's job may be adding to them.
    """
    registry = users_accumulators()
    if registry and (used := _accumulators_of(context, dataset)) is not None:
        registry = [each for each in registry if each.aid in used]
    values = [deepcopy(each._value) for each in registry]
    try:
        yield
    finally:
        for each, value in zip(registry, values, strict=True):
            if repr(each._value) != repr(value):
                each._value = value


def _accumulators_of(context: Any, dataset: Any) -> set[int] | None:
    """The ids of those that its functions hold. None if that cannot be told."""
    found: set[int] = set()
    job = ClassicJob(context, f"spa-check-{uuid.uuid4().hex}")
    job.leave()
    try:
        # Asking for an RDD's own JVM RDD would fix, for good, the values that its functions read.
        java = dataset.mapPartitions(iter)._jrdd if isinstance(dataset, RDD) else dataset._jdf
        job.java.add(java)
        pickles = list(map(job.original_bytes, job.graph.holders))
        if (origin := origin_of(dataset)) and origin.reduction:
            pickles.append(cloudpickle.dumps(origin.reduction.arguments))
        for pickled in pickles:
            unpickler = DriverUnpickler(pickled, job)
            if isinstance(unpickler.load(), Broadcast):
                return None  # how PySpark sends a large closure
            found |= unpickler.accumulators
    except Exception:
        return None
    return found


@contextmanager
def accumulator(context: Any, param: Any) -> Iterator[Any]:
    """Of dicts, emptied afterwards: PySpark keeps every accumulator for good."""
    made = context.accumulator({}, param)
    try:
        yield made
    finally:
        made.value = {}


def in_other_pythons(
    context: Any, tasks: Sequence[Callable[..., Any]], broadcasts: Sequence[Any]
) -> list[Any]:
    """Each task's one record. The first runs in a usual worker, the rest under other hash seeds.

    Spark keeps a pool of workers for each environment, so this changes no setting.
    """
    # An RDD's own way to the JVM takes the environment from the context, for every RDD alike.
    prepare = sys.modules[RDD.__module__]._prepare_for_python_RDD
    jvm, source, serializer = context._jvm, context.parallelize([0], 1), context.serializer
    usual = context.environment.get(_SEED, "0")
    seeds = [usual, *(seed for seed in map(str, range(1, len(tasks) + 1)) if seed != usual)]
    rdds: list[RDD[Any]] = []
    needed = list(broadcasts)
    for task, seed in zip(tasks, seeds, strict=False):
        command = (task, None, source._jrdd_deserializer, serializer)
        pickled, more, environment, includes = prepare(context, command)
        needed += more  # the first hears of those inside the code that was pickled beforehand
        function = jvm.SimplePythonFunction(
            bytearray(pickled),
            {**environment, _SEED: seed},
            includes,
            context.pythonExec,
            context.pythonVer,
            needed,
            context._javaAccumulator,
        )
        java = jvm.PythonRDD(source._jrdd.rdd(), function, False, False).asJavaRDD()
        rdds.append(RDD(java, context, serializer))
    return list(context.union(rdds).collect())
