"""Takes the function of a PySpark stage apart, into the steps that the user wrote.

PySpark composes a stage from closures in `rdd.py`. They are recognised here by qualified name and
read through their free variables. One that is not recognised stays whole, as a PARTITION step, so
a change in PySpark costs the record and never the result.
"""

import types
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

from pyspark import BarrierTaskContext, TaskContext
from pyspark.resultiterable import ResultIterable

from ..paths import is_library, is_spark
from ..wire import WATCH, TaskConfig, Watch, WireSite

DEFINITION = "_spa_definition"
"""The attribute in which the driver notes (serial, operation, file, line) on Spark's closures."""
MERGES_PARTIALS = "._mergeCombiners"
MERGES = (MERGES_PARTIALS, ".groupByKey")
"""The first step after a shuffle."""
BY_KEY = (".combineLocally", ".combine", MERGES_PARTIALS, ".reducePartition")
MERGED_ON_DRIVER = tuple(f"RDD.{name}.<locals>.func" for name in ("reduce", "fold", "aggregate"))
COUNT = "RDD.count.<locals>.<lambda>"

_CAN_FAIL = (
    *BY_KEY,
    *MERGED_ON_DRIVER,
    ".add_shuffle_key",
    ".sortPartition",
    ".aggregatePartition",
    ".countPartition",
    ".topIterator",
    *(f"RDD.{name}.<locals>.<lambda>" for name in ("sum", "stats", "takeOrdered")),
    "RDD.histogram.<locals>.histogram",
    "RDD.saveAsTextFile.<locals>.func",
)
_FOREACH = "RDD.foreachPartition.<locals>.func"
_WITH_WRITER = ".func_with_open_process_close"
_HOLDERS = ("f", "agg", "mergeValue", "func", "seqFunc", "op", "seqOp")


class Shape(Enum):
    """How a step applies its function `f` to a value `v`."""

    MAP = "f(v)"
    FILTER = "v if f(v)"
    FLAT_MAP = "each x in f(v)"
    MAP_VALUES = "(v[0], f(v[1]))"
    FLAT_MAP_VALUES = "(v[0], x) for each x in f(v[1])"
    KEY_BY = "(f(v), v)"
    FOREACH = "f(v), and nothing comes out"
    UDF = "f(**v), by position where the parameters have no names"
    PARTITION = "f(partition index, iterator), once"


@dataclass(frozen=True)
class Step:
    name: str
    """The operation as the user called it: "map", "groupBy", "reduceByKey"."""
    shape: Shape
    function: Callable[..., Any]
    from_user: bool
    """False if Spark or another library handed the function to Spark."""
    closure: str = ""
    """For a PARTITION step of Spark's own, its qualified name in PySpark."""
    serial: int | None = None
    defined_at: tuple[str, int] | None = None

    @property
    def per_record(self) -> bool:
        return self.shape is not Shape.PARTITION

    @property
    def sees_users_records(self) -> bool:
        """Also true of Spark's own code in an operation that the user called, such as `keys`."""
        called = self.defined_at is not None and not is_library(self.defined_at[0])
        return self.from_user or called or spark_name(self.function).endswith(_CHECKS_SCHEMA)


class Run(NamedTuple):
    """Steps that share a guard."""

    steps: list[Step]
    sites: list[WireSite]

    @property
    def per_record(self) -> bool:
        return self.steps[0].per_record

    def takes(self, step: Step) -> bool:
        if not step.per_record:
            return continues(step, self.steps[-1])
        return self.steps[-1].per_record and (self.steps[0].from_user or not step.from_user)


_CHECKS_SCHEMA = "._create_dataframe.<locals>.prepare"
_ADAPTORS = {
    "RDD.mapValues.<locals>.map_values_fn": ("mapValues", Shape.MAP_VALUES),
    "RDD.flatMapValues.<locals>.flat_map_fn": ("flatMapValues", Shape.FLAT_MAP_VALUES),
    "RDD.keyBy.<locals>.<lambda>": ("keyBy", Shape.KEY_BY),
    "RDD.groupBy.<locals>.<lambda>": ("groupBy", Shape.KEY_BY),
}


def take_apart(stage: Callable[..., object]) -> list[Step]:
    """The steps of a `PipelinedRDD`'s function, in the order that a record meets them."""
    steps = []
    while spark_name(stage) == "PipelinedRDD.__init__.<locals>.pipeline_func":
        steps.append(_step(free_variable(stage, "func")))
        stage = free_variable(stage, "prev_func")
    if spark_name(stage).endswith(_WITH_WRITER):
        # It opens and closes the writer, and is given no row once `process` has had them all.
        process = free_variable(stage, "f").process
        steps.append(Step("foreach", Shape.PARTITION, stage, False, spark_name(stage)))
        steps.append(Step("foreach", Shape.FOREACH, process, True))
    else:
        steps.append(_step(stage))
    return steps[::-1]


def spark_name(function: object) -> str:
    """The qualified name of a function of PySpark's, or "" for anything else."""
    if type(function) is types.MethodType:
        function = function.__func__
    if type(function) is types.FunctionType and is_spark(function.__code__.co_filename):
        return function.__code__.co_qualname
    return ""


def watch_of(function: object) -> Watch | None:
    return vars(function).get(WATCH) if type(function) is types.FunctionType else None


def function_name(function: object) -> str:
    name = getattr(function, "__name__", None)
    return name if isinstance(name, str) else type(function).__name__


def made_by_library(function: object) -> bool:
    """A guess, where nobody saw who supplied it: users cannot name a library's closure."""
    if type(function) is not types.FunctionType:
        return False
    code = function.__code__
    if is_spark(code.co_filename):
        return True
    wraps_users = hasattr(function, "__wrapped__") and not made_by_library(function.__wrapped__)
    return is_library(code.co_filename) and "<" in code.co_qualname and not wraps_users


def free_variable(function: Any, name: str) -> Any:
    return function.__closure__[function.__code__.co_freevars.index(name)].cell_contents


def _step(closure: Callable[..., object]) -> Step:
    try:
        name, shape, function = _recognise(closure)
    except (ValueError, TypeError):  # a closure of the same name with other free variables
        name, shape, function = "mapPartitions", Shape.PARTITION, closure
    own = spark_name(function)
    from_user = not (own or made_by_library(function))
    serial = defined_at = None
    if spark_name(closure) and (definition := getattr(closure, DEFINITION, None)):
        serial, name, file, line = definition
        defined_at = (file, line)
        from_user = not is_library(file) and "<" not in own
        from_user = from_user and not (own and shape is Shape.PARTITION)
    if function is ResultIterable:
        from_user = False
    if watch_of(function):
        name = "watch"
    if shape is Shape.PARTITION:
        return Step(name, shape, closure, from_user, own, serial, defined_at)
    return Step(name, shape, function, from_user, "", serial, defined_at)


def _recognise(closure: Callable[..., object]) -> tuple[str, Shape, Callable[..., Any]]:
    kind = spark_name(closure)
    if kind in ("RDD.map.<locals>.func", "RDD.flatMap.<locals>.func"):
        function = free_variable(closure, "f")
        if adaptor := _ADAPTORS.get(spark_name(function)):
            return *adaptor, free_variable(function, "f")
        if kind == "RDD.map.<locals>.func":
            return "map", Shape.MAP, function
        return "flatMap", Shape.FLAT_MAP, function
    if kind.endswith(".func_without_process"):  # a stream's
        return "foreach", Shape.FOREACH, free_variable(closure, "f")
    if kind not in ("RDD.mapPartitions.<locals>.func", "RDDBarrier.mapPartitions.<locals>.func"):
        return "mapPartitionsWithIndex", Shape.PARTITION, closure
    inner = free_variable(closure, "f")
    if spark_name(inner) == "RDD.filter.<locals>.func":
        return "filter", Shape.FILTER, free_variable(inner, "f")
    if spark_name(inner) == "RDD.foreach.<locals>.processPartition":
        return "foreach", Shape.FOREACH, free_variable(free_variable(inner, "f"), "f")
    return "mapPartitions", Shape.PARTITION, inner


def can_isolate(step: Step, config: TaskConfig) -> bool:
    """Whether the step may be run again, to leave out the records that it fails on."""
    if step.per_record or not config.isolation or isinstance(TaskContext.get(), BarrierTaskContext):
        return False
    if step.closure == _FOREACH:
        return config.scanning  # the user has then agreed to its effects
    if step.name.startswith("tree") and not step.closure.endswith(".aggregatePartition"):
        return False  # its values stand for whole partitions
    allowed = step.sees_users_records or config.drop_in_libraries
    return allowed and (step.from_user or step.closure.endswith(_CAN_FAIL))


def may_catch(step: Step) -> bool:
    """Whether the step could catch an error of those before it, and read on."""
    return not step.closure.endswith((*_CAN_FAIL, COUNT))


def shuffles_partials(steps: list[Step]) -> bool:
    first, last = steps[0].closure, steps[-1].closure
    return first.endswith(".combineLocally") and last.endswith(".add_shuffle_key")


def runs_users_code(step: Step) -> bool:
    return step.from_user or bool(partition_function_name(step))


def continues(step: Step, before: Step) -> bool:
    """Whether both are Spark's parts of one operation, between which the values are not records."""
    same = (step.name, step.defined_at) == (before.name, before.defined_at)
    own = step.closure.endswith(_CAN_FAIL) and before.closure
    return bool(same and own and not before.closure.endswith(MERGES))


def partition_function_name(step: Step) -> str:
    """The name of the function that the user gave, which Spark's closures hold; or ""."""
    held: object = step.function
    for _ in range(6):
        if type(held).__name__ == "Aggregator":
            held = getattr(held, "mergeValue", None)
        if not spark_name(held):
            return function_name(held) if callable(held) else ""
        names, cells = held.__code__.co_freevars, held.__closure__ or ()  # type: ignore[attr-defined]
        inner = dict(zip(names, cells, strict=True))
        held = next((inner[name].cell_contents for name in _HOLDERS if name in inner), None)
    return ""
