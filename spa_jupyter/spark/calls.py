"""Which calls into PySpark run jobs, and what sort of action each is."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from spa_jupyter.model.streams import Batch
from spa_jupyter.spark.classic_names import JavaObject
from spa_jupyter.spark.sql.text import may_be_command


class Kind(Enum):
    READ = auto()
    ITERATE = auto()
    """Its jobs run as its result is read."""
    WRITE = auto()
    FOREACH = auto()
    STREAM = auto()
    """It starts a streaming query."""
    IRREVERSIBLE = auto()
    """What it computes stays inside its result, where nothing can take it back."""


@dataclass(frozen=True)
class Call:
    """One action as the user made it. It may hand work to the JVM several times, or never."""

    name: str
    kind: Kind
    file: str
    line: int
    receiver: Any
    perform: Callable[[Any], Any]
    """Takes the receiver, or one that stands in for it."""
    batch: Batch | None = None
    """For an action inside `foreachBatch`."""


@dataclass(frozen=True)
class Submission:
    """One call into the JVM that may start jobs."""

    method: str
    target: Any
    """None for a static method."""
    arguments: tuple[Any, ...]
    send: Callable[..., Any]
    """Takes the arguments."""

    @property
    def collects_rdd(self) -> bool:
        return self.method == "collectAndServe"


def _kinds(**names: str) -> dict[str, Kind]:
    return {name: Kind[kind] for kind, listed in names.items() for name in listed.split()}


_SAVES = (
    "saveAsTextFile saveAsPickleFile saveAsSequenceFile saveAsHadoopFile saveAsHadoopDataset "
    "saveAsNewAPIHadoopFile saveAsNewAPIHadoopDataset"
)
_WRITES = "save insertInto saveAsTable json parquet text csv xml orc jdbc"
_TABLE_WRITES = "create replace createOrReplace append overwrite overwritePartitions"

BOUNDARIES: dict[str, dict[str, Kind]] = {
    "RDD": _kinds(
        READ="collect collectWithJobGroup collectAsMap count countByKey countByValue reduce "
        "reduceByKeyLocally treeReduce fold aggregate treeAggregate max min sum stats histogram "
        "mean variance stdev sampleStdev sampleVariance top takeOrdered take takeSample first "
        "isEmpty lookup countApproxDistinct sortBy sortByKey zip zipWithIndex",
        ITERATE="toLocalIterator",
        WRITE=_SAVES,
        FOREACH="foreach foreachPartition",
        IRREVERSIBLE="countApprox sumApprox meanApprox",
    ),
    "SparkContext": _kinds(READ="runJob"),
    "DataFrame": _kinds(
        READ="collect toPandas _to_pandas toArrow show take head first tail count isEmpty",
        ITERATE="toLocalIterator",
        FOREACH="foreach foreachPartition",
    ),
    "DataFrameWriter": _kinds(WRITE=_WRITES),
    "DataFrameWriterV2": _kinds(WRITE=_TABLE_WRITES),
    "MergeIntoWriter": _kinds(WRITE="merge"),
}
"""PySpark's methods that are actions. They may span several submissions, and read their results."""

_LONE_SUBMISSIONS = _kinds(
    READ="showString htmlString collectAsArrowToPython approxQuantile corr cov crosstab freqItems "
    "pivot transpose fit evaluate colStats",
    IRREVERSIBLE="javaToPython toJavaRDD checkpoint localCheckpoint",
)
_INNER_SUBMISSIONS = frozenset(
    "collectAndServe collectAndServeWithJobGroup runJob toLocalIteratorAndServe saveAsObjectFile "
    "sumApprox meanApprox collectToPython tailToPython toPythonIterator count isEmpty merge "
    "start toTable "
    f"{_SAVES} {_WRITES} {_TABLE_WRITES}".split()
)
STREAM_STARTS = _kinds(STREAM="start toTable")
_READS = ("json", "csv", "xml", "parquet", "orc")
SHOWN_AS = {
    "start": "writeStream.start",
    "toTable": "writeStream.toTable",
    "_to_table": "collect",
    "_to_pandas": "toPandas",
    "_show_string": "show",
    "_repr_html_": "show",
    "showString": "show",
    "htmlString": "show",
    "javaToPython": "rdd",
    "toJavaRDD": "rdd",
}


def may_stop_early(method: str) -> bool:
    """Whether a submission can be a DataFrame's, and so have a limit."""
    return method not in ("collectAndServe", "runJob")


def submits(method: str) -> bool:
    """Whether a JVM method of this name, called during an action, may start that action's jobs."""
    return method in _INNER_SUBMISSIONS or method in _LONE_SUBMISSIONS


def lone_action(method: str, arguments: tuple[Any, ...]) -> tuple[str, Kind] | None:
    """The name and kind of the action that a JVM call is when it is made outside any other."""
    if method in _LONE_SUBMISSIONS:
        return SHOWN_AS.get(method, method), _LONE_SUBMISSIONS[method]
    if method == "sql" and arguments and may_be_command(str(arguments[0])):
        return "sql", Kind.WRITE
    if method in _READS and any(isinstance(a, JavaObject) for a in arguments):
        return f"read.{method}", Kind.READ  # to infer a schema
    # MLlib's RDD API.
    return ("train", Kind.READ) if method.startswith("train") and arguments else None
