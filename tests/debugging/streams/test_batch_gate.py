"""The listener that holds a batch back copes with every job of a stream."""

import pytest
from pyspark.sql import functions as F

import spa_jupyter as spa
from spa_jupyter.spark.datasets import new_job


def test_a_job_of_no_partitions_is_passed_by_and_the_limit_still_holds(spark, sc, probes, tmp_path):
    spark.range(9).selectExpr("int(id) AS degrees").write.parquet(str(tmp_path / "known"))
    rows = probes.add(1, 2).read(spark).withColumn("degrees", F.col("reading").cast("int"))
    timed = rows.withColumn("at", F.timestamp_seconds("degrees")).withWatermark("at", "0 seconds")
    # A batch that only moves the watermark has no partitions to broadcast to this join.
    joined = timed.hint("broadcast").join(spark.read.parquet(str(tmp_path / "known")), "degrees")
    counts = joined.groupBy(F.window("at", "1 second")).count()
    underway = new_job(sc, None)
    underway.leave()
    with spa.debug(mode="ignore", threshold=10):
        query = probes.writer(counts).trigger(processingTime="0 seconds").start(format="noop")
    query.processAllAvailable()
    assert probes.committed() == [0, 1]
    probes.add("--", 4)
    with pytest.raises(spa.IgnoreLimitExceeded):
        query.processAllAvailable()
    assert probes.committed() == [0, 1]
    assert underway.wait_for_reports()  # no listener has missed an event
