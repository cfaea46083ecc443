"""What is known of the steps that see a whole partition, Spark's own combiners among them."""

from pyspark import BarrierTaskContext, TaskContext

from ..wire import TaskConfig
from .pipeline import Step, function_name, spark_name

MERGES_PARTIALS = "._mergeCombiners"
MERGES = (MERGES_PARTIALS, ".groupByKey")
"""The first step after a shuffle."""
BY_KEY = (".combineLocally", ".combine", MERGES_PARTIALS, ".reducePartition")
MERGED_ON_DRIVER = tuple(f"RDD.{name}.<locals>.func" for name in ("reduce", "fold", "aggregate"))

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
_HOLDERS = ("f", "agg", "mergeValue", "func", "seqFunc", "op", "seqOp")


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
