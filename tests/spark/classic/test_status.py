from pyspark.sql import functions as F

import spa_jupyter as spa
from spa_jupyter.spark.classic.bridge import new_instance
from spa_jupyter.spark.datasets import new_job
from tests.scripts import run_script

JOB = """
from pyspark import TaskContext
from pyspark.sql import SparkSession
import spa_jupyter as spa

spark = SparkSession.builder.master("local[1,2]").config(map={
    "spark.ui.enabled": False,
    "spark.ui.retainedTasks": 1,
    "spark.ui.retainedStages": 1,
    "spark.ui.retainedJobs": 1,
    "spark.scheduler.listenerbus.eventqueue.capacity": 1,
}).getOrCreate()
spark.sparkContext.setLogLevel("OFF")

def flaky(numbers):
    numbers, task = list(numbers), TaskContext.get()
    if task.partitionId() == 0 and task.attemptNumber() == 0:
        raise ConnectionError  # the cache is filled by now, so the retry reads no bad record
    return numbers

numbers = spark.sparkContext.parallelize(["x"] * 9 + ["1"] * 31, 4).map(int).cache()
try:
    with spa.debug(spark, mode="ignore", threshold=1) as run:
        numbers.mapPartitions(flaky).repartition(2).repartition(2).count()
except spa.IgnoreLimitExceeded as error:
    print(error)

with spa.debug(spark, name="many tasks") as run:
    spark.range(50, numPartitions=50).collect()
print(run.explain()._data.run.metrics["tasks"], "tasks")
spark.stop()
"""


def test_counts_hold_when_spark_forgets_tasks_and_drops_events(tmp_path):
    job = run_script(JOB, tmp_path)
    assert "9 of 40" in job.stdout
    assert float(job.stdout.splitlines()[-1].split()[0]) == 50


def test_a_listeners_fault_makes_no_later_action_compute_twice(spark, sc, tmp_path):
    def logged(number):
        with open(tmp_path / "calls", "a") as file:
            file.write(".")
        return number

    underway = new_job(sc, None)
    underway.leave()
    faulty = new_instance(sc, "BatchGate")
    faulty.open(sc._jsc.sc(), None)  # with no action, it throws at each job's start
    try:
        spark.range(1).collect()
    finally:
        faulty.close()
    assert not underway.wait_for_reports()
    cached = spark.range(10).select(F.udf(logged, "long")("id")).cache()
    with spa.debug(mode="ignore"):
        cached.collect()
    assert (tmp_path / "calls").stat().st_size == 10
