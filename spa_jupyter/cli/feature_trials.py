"""What `spa doctor --spark` tries. It is run as a copy, so that it counts as a user's own code.

Each trial gives the feature's answer, and the right one.
"""

from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from io import StringIO
from typing import Any

from pyspark.sql.functions import udf

from spa_jupyter.api.checks import check
from spa_jupyter.api.debugging import debug
from spa_jupyter.api.flow import flow
from spa_jupyter.api.lineage import trace
from spa_jupyter.api.run import Checkpoint, Run
from spa_jupyter.spark.backend import backend_of
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.errors import SPARK_ERRORS

Answers = tuple[object, object]

_SECONDS_FOR_A_BATCH = 120


def parse(text: str) -> int:
    return int(text)


def texts(spark: Any) -> Any:
    return spark.createDataFrame([("1",), ("x",), ("3",)], "text string")


def parsed(spark: Any) -> Any:
    return texts(spark).select(udf(parse, "long")("text").alias("number"))


def converted(spark: Any) -> Any:
    spark.conf.set("spark.sql.ansi.enabled", "true")  # the session is the doctor's own
    return texts(spark).selectExpr("cast(text as int)")


def failed(spark: Any, dataset: Any) -> Run:
    with suppress(*SPARK_ERRORS), debug(spark) as run:
        dataset.collect()
    return run


def first_failure(run: Run) -> Checkpoint:
    return run.failures[0].checkpoints[0]


def notes(spark: Any) -> Answers:
    with debug(spark) as run:
        numbers = spark.sparkContext.parallelize(["1"], 1).map(parse)
        longer = numbers.map(str)
        numbers.cache()  # too late for `longer`
        longer.collect()
    numbers.unpersist()
    return len(run.findings), 1


def debugging(spark: Any) -> Answers:
    if backend_of(spark).supports_rdds:  # only a task that succeeds can say what its worker lacks
        with debug(spark):
            spark.sparkContext.parallelize(["1"], 1).map(parse).collect()
    return len(failed(spark, converted(spark)).failures), 1


def rdd_records(spark: Any) -> Answers:
    numbers = spark.sparkContext.parallelize(["1", "x"], 1).filter(bool).map(parse)
    return first_failure(failed(spark, numbers)).record, "x"


def udf_records(spark: Any) -> Answers:
    with debug(spark):
        spark.range(1).select(udf(parse, "long")("id")).collect()
    return first_failure(failed(spark, parsed(spark))).record, {"text": "x"}


def stepping(spark: Any) -> Answers:
    with first_failure(failed(spark, parsed(spark))).replay() as stepper:
        return stepper.evaluate("text"), "x"


def scans(spark: Any) -> Answers:
    return [(each.count, each.exact) for each in failed(spark, parsed(spark)).find_all()], [(1, 1)]


def ignoring(spark: Any) -> Answers:
    with debug(spark, mode="ignore") as run:
        rows = parsed(spark).collect()
    return (sorted(rows), run.ignored.count), ([(1,), (3,)], 1)


def resuming(spark: Any) -> Answers:
    run = failed(spark, parsed(spark))
    run.substitute(first_failure(run), {"text": "2"})
    return sorted(run.resume()), [(1,), (2,), (3,)]


def keeping_stages(spark: Any) -> Answers:
    shuffled = spark.range(0, 3, 1, 2).selectExpr("if(id = 1, 'x', '1') as text").repartition(1)
    run = failed(spark, shuffled.select(udf(parse, "long")("text")))
    run.substitute(first_failure(run), {"text": "2"})
    with redirect_stdout(StringIO()) as said:
        run.resume()
    return said.getvalue().partition(".")[0], "Resumed collect, keeping 2 finished tasks"


def plans(spark: Any) -> Answers:
    (group,) = failed(spark, converted(spark)).find_all()
    return [each.record for each in group.checkpoints], [("x",)]


def mending(spark: Any) -> Answers:
    run = failed(spark, converted(spark))
    run.edit(run.find_all()[0], "cast(replace(text, 'x', '2') as int)")
    return sorted(run.resume()), [(1,), (2,), (3,)]


def boundaries(spark: Any) -> Answers:
    with suppress(TypeError, ValueError, *SPARK_ERRORS), debug(spark) as run:
        spark.createDataFrame([(1,), ("x",), (3,)], "number int")
    return first_failure(run).record, ("x",)


def lineage(spark: Any) -> Answers:
    counts = texts(spark).selectExpr("upper(text) as upper").groupBy("upper").count()
    return len(trace(counts, "upper = 'X'").inputs()), 1


def flows(spark: Any) -> Answers:
    return [step.rows for step in flow(texts(spark).filter("text != 'x'")).steps], [3, 2]


def checks(spark: Any) -> Answers:
    return len(check(spark.range(3).selectExpr("id", "current_timestamp()"))), 1


def row_counts(spark: Any) -> Answers:
    with debug(spark) as run:
        spark.range(3).filter("id > 0").collect()
    return repr(run).split(", ")[1:3], ["3 rows in", "2 out"]


def streams(spark: Any) -> Answers:
    rows = spark.readStream.format("rate-micro-batch").option("rowsPerBatch", 3).load()
    dirty = rows.selectExpr("if(value = 1, 'x', '1') as text")
    with debug(spark) as run:
        query = dirty.select(udf(parse, "long")("text")).writeStream.start(format="noop")
    try:
        with suppress(*SPARK_ERRORS):
            query.awaitTermination(_SECONDS_FOR_A_BATCH)
    finally:
        query.stop()
    return (first_failure(run).batch, first_failure(run).record), (0, {"text": "x"})


def slow_runs(spark: Any) -> Answers:
    with debug(spark, name="spa doctor") as run:
        texts(spark).collect()
    return run.explain().delay > 0, True


TRIALS: dict[features.Feature, Callable[[Any], Answers]] = {
    features.DATASET_NOTES: notes,
    features.DEBUGGING: debugging,
    features.RDD_RECORDS: rdd_records,
    features.UDF_RECORDS: udf_records,
    features.STEPPING: stepping,
    features.SCANS: scans,
    features.IGNORING: ignoring,
    features.RESUMING: resuming,
    features.KEEPING_STAGES: keeping_stages,
    features.PLANS: plans,
    features.MENDING: mending,
    features.BOUNDARIES: boundaries,
    features.LINEAGE: lineage,
    features.FLOW: flows,
    features.CHECKS: checks,
    features.ROW_COUNTS: row_counts,
    features.STREAMS: streams,
    features.SLOW_RUNS: slow_runs,
}
NEED_RDDS = (features.DATASET_NOTES, features.RDD_RECORDS, features.KEEPING_STAGES, features.CHECKS)
