"""What `spa doctor --spark` tries. It is run as a copy, so that it counts as a user's own code.

Each trial says whether the feature gave the right answer.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pyspark.sql.functions import udf

import spa_jupyter as spa
from spa_jupyter.spark.backend import backend_of
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.errors import SPARK_ERRORS


def parse(text: str) -> int:
    return int(text)


def texts(spark: Any) -> Any:
    return spark.createDataFrame([("1",), ("x",), ("3",)], "text string")


def parsed(spark: Any) -> Any:
    return texts(spark).select(udf(parse, "long")("text").alias("number"))


def asserted(spark: Any) -> Any:
    return texts(spark).selectExpr("assert_true(text != 'x')")


def has_rdds(spark: Any) -> bool:
    return backend_of(spark).supports_rdds


def failed(spark: Any, dataset: Any) -> spa.Run:
    with suppress(*SPARK_ERRORS), spa.debug(spark) as run:
        dataset.collect()
    return run


def first_failure(run: spa.Run) -> spa.Checkpoint:
    return run.failures[0].checkpoints[0]


def notes(spark: Any) -> bool:
    with spa.debug(spark) as run:
        numbers = spark.sparkContext.parallelize(["1"], 1).map(parse)
        longer = numbers.map(str)
        numbers.cache()  # too late for `longer`
        longer.collect()
    numbers.unpersist()
    return bool(run.findings)


def debugging(spark: Any) -> bool:
    if has_rdds(spark):  # only a task that succeeds can say what its worker lacks
        with spa.debug(spark):
            spark.sparkContext.parallelize(["1"], 1).map(parse).collect()
    return bool(failed(spark, asserted(spark)).failures)


def rdd_records(spark: Any) -> bool:
    numbers = spark.sparkContext.parallelize(["1", "x"], 1).filter(bool).map(parse)
    return bool(first_failure(failed(spark, numbers)).record == "x")


def udf_records(spark: Any) -> bool:
    with spa.debug(spark):
        spark.range(1).select(udf(parse, "long")("id")).collect()
    return bool(first_failure(failed(spark, parsed(spark))).record == {"text": "x"})


def stepping(spark: Any) -> bool:
    with first_failure(failed(spark, parsed(spark))).replay() as stepper:
        return bool(stepper.evaluate("text") == "x")


def scans(spark: Any) -> bool:
    (group,) = failed(spark, parsed(spark)).find_all()
    return group.exact and group.count == 1


def ignoring(spark: Any) -> bool:
    with spa.debug(spark, mode="ignore") as run:
        rows = parsed(spark).collect()
    return (sorted(rows), run.ignored.count) == ([(1,), (3,)], 1)


def resuming(spark: Any) -> bool:
    run = failed(spark, parsed(spark))
    run.substitute(first_failure(run), {"text": "2"})
    return sorted(run.resume()) == [(1,), (2,), (3,)]


def plans(spark: Any) -> bool:
    run = failed(spark, asserted(spark))
    return [each.record for each in run.find_all()[0].checkpoints] == [{"text": "x"}]


def lineage(spark: Any) -> bool:
    counts = texts(spark).selectExpr("upper(text) as upper").groupBy("upper").count()
    return len(spa.trace(counts, "upper = 'X'").inputs()) == 1


def checks(spark: Any) -> bool:
    return bool(spa.check(spark.range(3).selectExpr("id", "current_timestamp()")))


def slow_runs(spark: Any) -> bool:
    with spa.debug(spark, name="spa doctor") as run:
        texts(spark).collect()
    return run.explain().delay > 0


TRIALS: dict[features.Feature, Callable[[Any], bool]] = {
    features.DATASET_NOTES: notes,
    features.DEBUGGING: debugging,
    features.RDD_RECORDS: rdd_records,
    features.UDF_RECORDS: udf_records,
    features.STEPPING: stepping,
    features.SCANS: scans,
    features.IGNORING: ignoring,
    features.RESUMING: resuming,
    features.PLANS: plans,
    features.LINEAGE: lineage,
    features.CHECKS: checks,
    features.SLOW_RUNS: slow_runs,
}
NEED_RDDS = (features.DATASET_NOTES, features.RDD_RECORDS, features.CHECKS)
