"""The jobs that are measured, and their generated input."""

import gc
import json
import random
import sys
import time
from collections.abc import Callable
from operator import add
from pathlib import Path
from typing import Any

from pyspark import SparkContext, cloudpickle
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

PARTITIONS = 4
SIZES = (50_000, 500_000)
FIRST_CENTRES = [(0.0, 0.0), (5.0, 5.0), (15.0, 15.0), (40.0, 40.0)]
SHORT_HISTORY = {
    "spark.sql.shuffle.partitions": PARTITIONS,
    # Or Spark's own history of queries would be all that the JVM's memory shows.
    "spark.sql.ui.retainedExecutions": 10,
    "spark.ui.retainedJobs": 10,
    "spark.ui.retainedStages": 10,
}
_WORDS = [f"word{number}" for number in range(2000)]


def write_tweets(path: Path, count: int, malformed: float = 0.0) -> str:
    chance = random.Random(1)
    with path.open("w") as file:
        for number in range(count):
            place = [round(chance.gauss(number % 4 * 10, 3), 3) for _ in range(2)]
            text = " ".join(chance.choices(_WORDS, k=10))
            line = json.dumps({"id": number, "text": text, "place": place})
            file.write((line[:-9] if chance.random() < malformed else line) + "\n")
    return str(path)


def grep(sc: SparkContext, path: str) -> int:
    return sc.textFile(path, PARTITIONS).filter(lambda line: "word17 " in line).count()


def word_count(sc: SparkContext, path: str) -> dict[str, int]:
    words = sc.textFile(path, PARTITIONS).flatMap(lambda line: json.loads(line)["text"].split())
    return words.map(lambda word: (word, 1)).reduceByKey(add).collectAsMap()


def cheap_steps(numbers: Any) -> Any:
    numbers = numbers.map(lambda n: n + 1).filter(lambda n: n % 3)
    return numbers.flatMap(lambda n: [n, n + 1]).map(lambda n: n * 2)


def cheap_chain(sc: SparkContext, count: int) -> int:
    total: int = cheap_steps(sc.range(count, numSlices=PARTITIONS)).sum()
    return total


def grouped_tweets(sc: SparkContext, path: str) -> dict[int, int]:
    tweets = sc.textFile(path, PARTITIONS).map(json.loads).keyBy(lambda tweet: tweet["id"] % 1000)
    return tweets.groupByKey().mapValues(len).collectAsMap()


def nearest(centres: list[tuple[float, float]], point: list[float]) -> Any:
    distances = [(point[0] - x) ** 2 + (point[1] - y) ** 2 for x, y in centres]
    return distances.index(min(distances)), (*point, 1)


def next_centres(points: Any, centres: list[tuple[float, float]]) -> list[tuple[float, float]]:
    assigned = points.map(lambda point: nearest(centres, point))
    sums = assigned.reduceByKey(lambda a, b: tuple(map(add, a, b))).collect()
    return [(round(x / n, 6), round(y / n, 6)) for _, (x, y, n) in sorted(sums)]


def k_means(sc: SparkContext, path: str) -> list[tuple[float, float]]:
    points = sc.textFile(path, PARTITIONS).map(lambda line: json.loads(line)["place"]).cache()
    centres = FIRST_CENTRES
    for _ in range(3):
        centres = next_centres(points, centres)
    points.unpersist()
    return centres


def text_length(line: str) -> int:
    tweet = json.loads(line)
    return len(tweet["text"])


def total_length(sc: SparkContext, path: str) -> int:
    return sc.textFile(path, PARTITIONS).map(text_length).sum()


def total_length_by_hand(sc: SparkContext, path: str) -> int:
    def guarded(line: str) -> list[int]:
        try:
            return [text_length(line)]
        except Exception:
            return []

    return sc.textFile(path, PARTITIONS).flatMap(guarded).sum()


def or_null(function: Callable[[Any], int]) -> Callable[[Any], int | None]:
    def guarded(value: Any) -> int | None:
        try:
            return function(value)
        except Exception:
            return None

    return guarded


def sum_of_udf(rows: Any, function: Callable[[Any], Any], arrow: bool) -> int:
    applied = F.udf(function, "long", useArrow=arrow)(rows.columns[0])
    total: int = rows.select(F.sum(applied)).collect()[0][0]
    return total


def with_locals(sc: SparkContext, job: Callable[[], Any]) -> Any:
    """`tracebackWithLocals` is a setting for UDFs. It sets this, which any worker reads."""
    sc.environment["SPARK_TRACEBACK_WITH_LOCALS"] = "1"
    try:
        return job()
    finally:
        del sc.environment["SPARK_TRACEBACK_WITH_LOCALS"]


def live_memory(spark: Any) -> tuple[int, int]:
    """Python's blocks and the JVM's bytes, once their garbage is gone."""
    for _ in range(2):
        gc.collect()
        time.sleep(1.5)  # py4j and Spark's cleaner let go on threads of their own
        spark._jvm.System.gc()
    heap = spark._jvm.java.lang.management.ManagementFactory.getMemoryPoolMXBeans()
    pools = [each.getCollectionUsage() for each in heap if each.getType().name() == "HEAP"]
    return sys.getallocatedblocks(), sum(each.getUsed() for each in pools)


def start_spark(master: str = "local[2]", more: dict[str, Any] | None = None) -> SparkSession:
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    settings = {"spark.ui.enabled": False, "spark.ui.showConsoleProgress": False, **(more or {})}
    spark = SparkSession.builder.master(master).config(map=settings).getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    return spark
