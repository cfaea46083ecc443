"""Counts the keys in one partition of a finished shuffle. It reads files, and runs no user code."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pyspark.serializers import BatchedSerializer
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from spa_jupyter.spark.classic.bridge import class_of
from spa_jupyter.spark.classic_names import RDD
from spa_jupyter.spark.hooks import routed

HeavyKey = tuple[Any, str, int]
"""A key, the name of its column if it has one, and how many records have it."""

_MOST_KEYS = 3
# These gather each key's values into a list before they shuffle.
_GATHERS = re.compile(r"groupBy|\w*[jJ]oin|cogroup|groupWith|subtract|intersection")


def heavy_keys(
    context: Any, dataset: Any, rdds: Iterable[int], partition: int, partitions: int
) -> list[HeavyKey]:
    """For a task of the stage with these RDDs. `dataset` is an RDD or a JVM `QueryExecution`.

    Empty unless it made that stage, and the stage's shuffle files are still there.
    """
    if context._jsc is None:
        return []
    find = _keys_of_rdd if isinstance(dataset, RDD) else _keys_of_query
    with routed(None):
        return find(context, dataset, set(rdds), partition, partitions)


def _keys_of_rdd(
    context: Any, dataset: Any, rdds: set[int], partition: int, partitions: int
) -> list[HeavyKey]:
    # A PipelinedRDD's own JVM half is made on demand, by pickling its functions.
    last = vars(dataset).get("_prev_jrdd") or dataset._jrdd
    waiting, seen = [last.rdd()], set()
    while waiting:
        values = waiting.pop()
        if (number := values.id()) in seen:
            continue
        seen.add(number)
        parents = [dependency.rdd() for dependency in _items(values.dependencies())]
        waiting += parents
        if number not in rdds or [class_of(each) for each in parents] != ["ShuffledRDD"]:
            continue
        (shuffled,) = parents
        shuffle = shuffled.dependencies().head()
        # `repartition` shuffles batches of records under keys of Spark's own.
        by_key = class_of(shuffled.partitioner().get()) == "PythonPartitioner"
        if by_key and values.getNumPartitions() == partitions and _is_whole(context, shuffle):
            gathers = bool(_GATHERS.match(shuffle.rdd().getCreationSite()))
            serializer = BatchedSerializer(context._unbatched_serializer)
            pairs: RDD[Any] = RDD(values.toJavaRDD(), context, serializer)
            found: list[HeavyKey] = context.runJob(pairs, _counter(gathers), [partition])
            return found
    return []


def _counter(gathers: bool) -> Callable[[Iterable[Any]], list[HeavyKey]]:
    most = _MOST_KEYS

    # A closure is pickled by value, so executors need no Spa to run it.
    def count(pairs: Iterable[Any]) -> list[Any]:
        counts: Counter[Any] = Counter()
        for key, value in pairs:
            # Keys that can be sorted need not be hashable.
            counts[key if key.__hash__ else repr(key)] += (
                len(value) if gathers and type(value) is list else 1
            )
            if len(counts) > 200_000:
                counts = Counter(dict(counts.most_common(20_000)))
        return [(key, "", number) for key, number in counts.most_common(most)]

    return count


def _keys_of_query(
    context: Any, query: Any, rdds: set[int], partition: int, partitions: int
) -> list[HeavyKey]:
    sides = []
    for reader, exchange in _shuffle_readers(query.executedPlan()):
        if class_of(exchange.outputPartitioning()) != "HashPartitioning":
            continue
        rows = reader.execute()
        if rows.id() not in rdds or rows.getNumPartitions() != partitions:
            continue
        if _is_whole(context, exchange.shuffleDependency()):
            kind = context._jvm.org.apache.spark.sql.execution.ShufflePartitionSpec
            only = context._gateway.new_array(kind, 1)
            only[0] = rows.partitions()[partition].spec()
            java = query.sparkSession()
            frame = java.internalCreateDataFrame(
                exchange.getShuffleRDD(only), exchange.schema(), False
            )
            sides.append(_heaviest(DataFrame(frame, _session(context)), exchange))
    return max(sides, key=lambda keys: keys[0][2] if keys else 0, default=[])


def _session(context: Any) -> Any:
    # The constructor would make itself the active session.
    return SparkSession._instantiatedSession or SparkSession(context)


def _heaviest(rows: Any, exchange: Any) -> list[HeavyKey]:
    # Names may repeat after a join, so the columns go by their ids.
    columns = {each.exprId().id(): each for each in _items(exchange.output())}
    rows = rows.toDF(*(f"c{id}" for id in columns))
    keys: list[Any] = []
    names = []
    for expression in _items(exchange.outputPartitioning().expressions()):
        text = expression.sql()
        read = {each.sql(): each.exprId().id() for each in _items(expression.references())}
        written = re.compile("|".join(rf"(?<![\w.]){re.escape(each)}(?![\w.(])" for each in read))
        by_id = written.sub(lambda name: f"c{read[name[0]]}", text) if read else text  # noqa: B023
        keys.append(F.expr(by_id).alias(f"key{len(keys)}"))
        names.append(text)
    counted = rows.groupBy(*keys).count().orderBy(F.desc("count"), *range(1, len(keys) + 1))
    return [
        (key[0] if len(key) == 1 else tuple(key), ", ".join(names), count)
        for *key, count in counted.limit(_MOST_KEYS).collect()
    ]


def _shuffle_readers(plan: Any, reader: Any = None) -> Iterator[tuple[Any, Any]]:
    """Each exchange, after the operator whose RDD reads it."""
    kind = class_of(plan)
    if kind == "ShuffleExchangeExec":
        yield reader or plan, plan
    if kind == "AdaptiveSparkPlanExec":
        yield from _shuffle_readers(plan.executedPlan())
    elif kind.endswith("QueryStageExec"):
        yield from _shuffle_readers(plan.plan(), reader)
    elif kind == "ReusedExchangeExec":
        yield from _shuffle_readers(plan.child(), reader)
    else:
        for child in _items(plan.children()):
            yield from _shuffle_readers(child, plan if kind == "AQEShuffleReadExec" else None)


def _is_whole(context: Any, dependency: Any) -> bool:
    """If not, reading the shuffle would run the user's functions again."""
    tracker = context._jsc.sc().taskScheduler().mapOutputTracker()
    available: int = tracker.getNumAvailableOutputs(dependency.shuffleId())
    return bool(available == dependency.rdd().getNumPartitions())


def _items(collection: Any) -> Iterator[Any]:
    rest = collection.iterator()
    while rest.hasNext():
        yield rest.next()
