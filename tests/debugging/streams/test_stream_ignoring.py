"""Each micro-batch is held to the limit before it is committed, and counted once."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from pyspark import TaskContext
from pyspark.sql import functions as F

import spa_jupyter as spa
from spa_jupyter.debugging.ignoring import ignored_records


def degrees(reading):
    return int(reading)


def with_udf(rows):
    return rows.withColumn("degrees", F.udf(degrees, "int")("reading"))


def with_cast(rows):
    return rows.withColumn("degrees", F.col("reading").cast("int"))


either = pytest.mark.parametrize("parse", [with_udf, with_cast])


def starter(spark, probes, rows, sink):
    """What starts the query, and what reads its output."""
    if sink == "parquet":
        return lambda: probes.to_parquet(rows), lambda: probes.written(spark)
    if sink == "memory":
        writer = rows.writeStream.trigger(availableNow=True).format("memory").queryName("clean")
        return writer.start, lambda: sorted(each.degrees for each in spark.table("clean").collect())
    seen = []

    def keep(batch, _):
        batch.count()  # a second action reads the same rows
        seen.extend(each.degrees for each in batch.collect())

    return probes.writer(rows).foreachBatch(keep).start, lambda: sorted(seen)


@pytest.mark.parametrize(
    ("parse", "sink"),
    [
        pytest.param(with_udf, "parquet", marks=pytest.mark.smoke),
        pytest.param(with_cast, "parquet", marks=pytest.mark.smoke),
        (with_udf, "foreachBatch"),
        (with_cast, "memory"),
    ],
)
def test_a_batch_over_the_limit_is_not_committed_and_counts_once(spark, probes, parse, sink):
    probes.add(1, 2, 3, "a").add(4, 5, 6, "a").add(7, "b", "c", 8).add(9)
    start, written = starter(spark, probes, parse(probes.read(spark)), sink)
    with spa.debug(mode="ignore", threshold=30) as run:
        query = start()
    with pytest.raises(spa.IgnoreLimitExceeded, match="2 of 4 records of batch 2 failed"):
        query.awaitTermination()
    assert written() == [1, 2, 3, 4, 5, 6]
    run.resume(ignore=50).awaitTermination()
    assert written() == list(range(1, 10))
    assert (run.ignored.count, run.ignored.total) == (4, 13)
    assert sorted(each.reading for each in run.ignored.to_spark().collect()) == list("aabc")
    assert "stopped: 4 batches, 13 rows read, 4 ignored" in repr(run)


def test_a_batch_that_a_fix_cures_counts_no_more(spark, probes):
    probes.add(1, 2, "a").add("b", "c", 3)
    rows = probes.read(spark).withColumn("degrees", F.udf(lambda r: int(r), "int")("reading"))
    with spa.debug(mode="ignore-and-debug", threshold=40) as run:
        query = probes.to_parquet(rows)
    with pytest.raises(spa.IgnoreLimitExceeded):
        query.awaitTermination()
    frame = run.failures[0].checkpoints[0].frames[-1]
    run.edit(frame, "lambda r: int(r, 16)")
    run.resume().awaitTermination()
    assert probes.written(spark) == [1, 2, 3, 11, 12]
    assert (run.ignored.count, run.ignored.total) == (1, 6)


@either
def test_a_task_that_is_tried_again_counts_once(spark, probes, parse):
    @F.udf("string")
    def shaky(probe):
        if probe == "0-3" and TaskContext.get().attemptNumber() == 0:
            raise SystemExit("the worker is lost")
        return probe

    probes.add(1, "a", 3)
    rows = parse(probes.read(spark)).withColumn("probe", shaky("probe"))
    with spa.debug(mode="ignore", threshold=50) as run:
        probes.to_parquet(rows).awaitTermination()
    assert (probes.written(spark), run.ignored.count) == ([1, 3], 1)


@either
def test_an_aggregate_of_a_joined_stream_lacks_only_the_bad_rows(spark, probes, parse):
    probes.add(1, "a", 2).add("b", 4, 8)
    known = spark.createDataFrame(
        [(f"{a}-{b}",) for a in (0, 1) for b in (1, 2, 3)], "probe string"
    )
    rows = parse(probes.read(spark)).join(known, "probe")
    rows = rows.withColumn("at", F.timestamp_seconds("degrees")).withWatermark("at", "1 hour")
    totals = rows.groupBy(F.window("at", "1 hour")).agg(F.sum("degrees").alias("total"))
    with spa.debug(mode="ignore", threshold=50) as run:
        writer = probes.writer(totals).format("memory").outputMode("complete")
        writer.start(queryName="sums").awaitTermination()
    assert (spark.table("sums").first().total, run.ignored.count) == (15, 2)


def test_old_batches_are_counted_and_not_kept(spark, probes, monkeypatch, tmp_path):
    monkeypatch.setattr(ignored_records, "MOST_BATCHES", 2)
    for number in range(5):
        probes.add(number, "a")
    with spa.debug(mode="ignore") as run:
        probes.to_parquet(with_udf(probes.read(spark))).awaitTermination()
    assert (run.ignored.count, run.ignored.total, len(run.ignored.records)) == (5, 10, 3)
    with pytest.raises(spa.SpaError, match="--rejects"):
        run.ignored.save(tmp_path / "rejects.jsonl", side_effects=True)


def test_a_sink_that_sends_rows_at_once_is_refused_a_limit(spark, probes):
    writer = probes.add(1, "a").writer(with_cast(probes.read(spark))).foreach(lambda row: None)
    refusal = pytest.raises(spa.SpaError, match="may send a batch's rows before they are counted")
    with refusal, spa.debug(mode="ignore", threshold=50):
        writer.start()
    with spa.debug(mode="ignore") as run:
        writer.start().awaitTermination()
    assert run.ignored.count == 1


def test_a_udf_under_a_limit_is_refused_at_the_start(spark, probes):
    with pytest.raises(spa.SpaError, match=r"did not start.*limit"), spa.debug(mode="ignore"):
        probes.to_parquet(with_udf(probes.add(1, "a").read(spark)).limit(5))
    assert not spark.streams.active


def test_ignoring_is_refused_on_connect(probes, connect):
    with pytest.raises(spa.SpaError, match="did not start"), spa.debug(mode="ignore"):
        probes.to_parquet(with_udf(probes.add(1).read(connect)))
    assert not connect.streams.active


KILLED = """
import os, signal, sys
from pyspark.accumulators import AccumulatorParam
from pyspark.sql import SparkSession, functions as F

spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", False).getOrCreate()
spark.sparkContext.setLogLevel("OFF")
jvm, wanted, driver = spark._jvm.ProcessHandle.current().pid(), sys.argv[1], os.getpid()

def phase(name):
    if name == wanted:
        os.kill(jvm, signal.SIGKILL)

class Ends(AccumulatorParam):
    def zero(self, value):
        return ""
    def addInPlace(self, old, new):
        if os.getpid() == driver:
            phase(f"after the task of {new}")
        return new

ends = spark.sparkContext.accumulator("", Ends())

@F.udf("int")
def degrees(reading):
    phase(f"in the task of {reading}")
    value = int(reading)
    ends.add(reading)
    return value

def keep(rows, batch):
    phase(f"before the write of batch {batch}")
    rows.write.mode("overwrite").parquet(f"batches/batch={batch}")
    phase(f"after the write of batch {batch}")

rows = spark.readStream.option("maxFilesPerTrigger", 1).json("in", "reading string")
def writer(name):
    parsed = rows.select(degrees("reading").alias("degrees"))
    return parsed.writeStream.trigger(availableNow=True).option("checkpointLocation", name)
writer("files").start("out", format="parquet").awaitTermination()
writer("function").foreachBatch(keep).start().awaitTermination()
for folder in ("out", "batches"):
    print(sorted(row.degrees for row in spark.read.parquet(folder).collect()))
"""


def test_rows_and_rejects_are_written_once_though_the_jvm_is_killed(probes_alone, tmp_path):
    probes_alone.add(1, "a").add("b", 2).add("c", 3)
    (tmp_path / "job.py").write_text(KILLED)
    command = [Path(sys.executable).with_name("spa"), "run", "--ignore", "50"]
    command += ["--rejects", "rejects.jsonl", "job.py"]
    phases = ["in the task of 2", "after the task of 3"]
    phases += ["before the write of batch 1", "after the write of batch 2", "never"]
    for phase in phases:
        job = subprocess.run([*command, phase], cwd=tmp_path, capture_output=True, text=True)
        assert bool(job.returncode) == (phase != "never"), job.stderr[-2000:]
    assert job.stdout.splitlines()[:2] == ["[1, 2, 3]"] * 2
    rejects = list(map(json.loads, (tmp_path / "rejects.jsonl").read_text().splitlines()))
    assert len({each["query"] for each in rejects}) == 2
    found = [(each["batch"], each["record"]["reading"]) for each in rejects]
    assert found == [(0, "a"), (1, "b"), (2, "c")] * 2


def test_a_row_is_dropped_for_both_readers_of_a_stream(spark, probes):
    rows = probes.add(1, "a", 3).read(spark)
    both = with_cast(rows).select("degrees").union(rows.select(F.lit(0)))
    with spa.debug(mode="ignore") as run:
        probes.to_parquet(both).awaitTermination()
    assert probes.written(spark) == [0, 0, 1, 3] and run.ignored.count == 1


@pytest.mark.parametrize(("second", "expected", "ignored"), [("8", [7, 8], 0), ("a", [7], 1)])
def test_a_stream_is_joined_to_a_table_without_duplicates(spark, probes, second, expected, ignored):
    given = [("0-1", "7"), ("0-1", "7"), ("0-2", second)]
    table = spark.createDataFrame(given, "probe string, reading string").dropDuplicates(["probe"])
    rows = probes.add(1, 2).read(spark).select("probe").join(with_cast(table), "probe")
    with spa.debug(mode="ignore") as run:
        probes.to_parquet(rows).awaitTermination()
    assert probes.written(spark) == expected and run.ignored.count == ignored


def test_a_condition_that_can_fail_joins_a_stream_to_a_table(spark, probes):
    floors = spark.range(2, 3).toDF("floor")
    rows = probes.add(1, "a", 3).read(spark).join(floors, F.expr("int(reading) >= floor"))
    with spa.debug(mode="ignore") as run:
        probes.to_parquet(rows).awaitTermination()
    assert probes.written(spark, "reading") == ["3"] and run.ignored.count == 1


IN_RANGE = "later BETWEEN time AND time + INTERVAL 1 SECOND"


@pytest.mark.parametrize(
    ("join", "parse"),
    [
        (lambda a, b: a.join(b, F.expr(f"key = other AND {IN_RANGE}")), with_udf),
        (lambda a, b: a.join(b, F.expr("key = other")).where(IN_RANGE), with_cast),
    ],
)
def test_a_join_of_two_streams_keeps_the_state_that_it_would(spark, probes, join, parse):
    """It must forget old rows, and go on from a checkpoint of plain Spark's."""
    time = F.expr("timestamp_seconds(100 * (1 + int(split(probe, '-')[0])))")

    def run_once():
        rows = probes.read(spark).select("*", F.lit("unread").alias("note"), time.alias("time"))
        left = rows.withColumn("key", F.col("probe")).withWatermark("time", "1 second")
        right = probes.read(spark).select(F.col("probe").alias("other"), time.alias("later"))
        joined = join(left, right.withWatermark("later", "1 second"))
        query = probes.to_parquet(parse(joined).select("degrees"))
        query.awaitTermination()
        return query.lastProgress["stateOperators"][0]["numRowsTotal"]

    probes.add(1, 2)
    held = run_once()
    probes.add(3, "a")
    with spa.debug(mode="ignore") as run:
        assert run_once() == held == 4
    assert probes.written(spark) == [1, 2, 3] and run.ignored.count == 1


def test_a_stream_is_made_distinct_by_its_own_columns(spark, probes):
    rows = with_cast(probes.add(1, 1, "a", 2).read(spark)).select("degrees").distinct()
    with spa.debug(mode="ignore") as run:
        probes.to_parquet(rows).awaitTermination()
    assert probes.written(spark) == [1, 2] and run.ignored.count == 1


@pytest.mark.parametrize("once", ["dropDuplicates", "dropDuplicatesWithinWatermark"])
def test_a_column_that_a_stream_never_computes_drops_no_row(spark, probes, once):
    rows = with_cast(probes.add(1, "a").read(spark))
    timed = rows.withColumn("time", F.timestamp_seconds(F.length("probe")))
    query = getattr(timed.withWatermark("time", "1 hour"), once)(["probe"]).select("probe")
    with spa.debug(mode="ignore") as run:
        probes.to_parquet(query).awaitTermination()
    assert probes.written(spark, "probe") == ["0-1", "0-2"] and run.ignored.count == 0
