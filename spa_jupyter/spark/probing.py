"""What a check needs of Spark's insides: other workers, a plan's suspects, and no traces left."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from pyspark import RDD, accumulators
from pyspark.sql import DataFrame

from spa_jupyter.spark.bridge import hushed, new_instance
from spa_jupyter.spark.definitions import definition_of, own_function
from spa_jupyter.spark.uses import Origin

_SEED = "PYTHONHASHSEED"


def lone_step(rdd: Any) -> tuple["RDD[Any]", Callable[..., Any]] | None:
    """The parent and the function of an RDD that is one step of a Python stage, and no more."""
    parent, definition = getattr(rdd, "prev", None), definition_of(rdd)
    if parent is None or (definition and definition.parents[:1] != (parent,)):
        return None
    return parent, own_function(rdd)


def is_barrier(rdd: Any) -> bool:
    return bool(getattr(rdd, "is_barrier", False))


def context_of(dataset: Any) -> Any:
    return dataset.context if isinstance(dataset, RDD) else dataset.sparkSession.sparkContext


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
def leaving_no_trace(context: Any) -> Iterator[Caches]:
    """Empty what the block's jobs cached, and take back what they added to accumulators."""
    # PySpark has no public list of accumulators.
    known = list(accumulators._accumulatorRegistry.values())
    registry = [each for each in known if isinstance(each, accumulators.Accumulator)]
    values = [deepcopy(each._value) for each in registry]
    caches = Caches(context)
    try:
        with hushed(context):
            yield caches
    finally:
        for each, value in zip(registry, values, strict=True):
            if repr(each._value) != repr(value):
                each._value = value
        caches.restore()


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


@dataclass(frozen=True)
class Suspect:
    """A part of a plan that may give another result. `Suspects.java` finds them."""

    number: int
    kind: str
    """An "expression", a "udf", or a "node" that may depend on the order of its rows."""
    name: str
    """Catalyst's class."""
    text: str
    code: str
    """Tells it from others of that text, but not from the copy that a self-join makes."""
    origin: int
    """Which of the DataFrames first had it."""
    columns: list[str]
    """Those that it reads."""
    keys: int
    """How many more columns its inputs have: those that put rows in one group."""
    after_shuffle: bool
    seed: int | None = None
    eval_type: int = 0
    keywords: Sequence[str] = ()
    """The names that a UDF's last arguments are passed by."""


class Plan:
    def __init__(self, dataframe: Any, origins: Sequence[Origin]) -> None:
        """`origins` are the DataFrames that it was made from, oldest first, and its own."""
        self._session = dataframe.sparkSession
        self._java = new_instance(context_of(dataframe), "Suspects", needs=("Plans",))
        for origin in origins:
            self._java.claim(origin.java)
        found = json.loads(self._java.find(dataframe._jdf))
        self.suspects = [Suspect(number, **entry) for number, entry in enumerate(found)]

    def inputs(self, suspect: Suspect) -> DataFrame:
        """Its columns as c0, c1..., and then its keys as k0, k1..."""
        names = [f"c{n}" for n in range(len(suspect.columns))]
        names += [f"k{n}" for n in range(suspect.keys)]
        return DataFrame(self._java.inputs(suspect.number), self._session).toDF(*names)

    def trials(self, suspect: Suspect, rows: Any) -> tuple[DataFrame, DataFrame]:
        """Runs `rows`, and gives the suspect's result for them in that order and in reverse."""
        forwards, backwards = self._java.trials(suspect.number, rows._jdf)
        return DataFrame(forwards, self._session), DataFrame(backwards, self._session)

    def function(self, suspect: Suspect) -> tuple[bytes, list[Any]]:
        """A UDF's pickle, and the JVM broadcasts that it reads."""
        command, broadcasts = self._java.function(suspect.number)
        return bytes(command), list(broadcasts)
