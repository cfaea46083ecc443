import re
import threading
import uuid
import warnings
from datetime import date
from operator import add

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from py4j.java_gateway import JavaMember
from pyspark import RDD
from pyspark.sql import functions as F

import spa_jupyter as spa
from spa_jupyter.debugging.debugger import Debugger
from spa_jupyter.debugging.failures import capturing
from spa_jupyter.debugging.session import Options
from spa_jupyter.model.errors import InternalFault
from spa_jupyter.spark.classic.job import ClassicJob

STEPS = [
    lambda rdd: rdd.map(lambda n: n * 3 % 11),
    lambda rdd: rdd.filter(lambda n: n % 3),
    lambda rdd: rdd.flatMap(lambda n: range(n % 3)),
    lambda rdd: rdd.flatMap(lambda n: (n + k for k in range(2))),
    lambda rdd: rdd.keyBy(lambda n: n % 4).mapValues(abs).reduceByKey(add, 2).values(),
    lambda rdd: rdd.groupBy(lambda n: n % 2, 2).flatMapValues(sorted).values(),
    lambda rdd: rdd.mapPartitions(lambda ns: [sum(ns)]),
    lambda rdd: rdd.mapPartitionsWithIndex(lambda split, ns: (n + split for n in ns)),
    lambda rdd: rdd.glom().map(len),
    lambda rdd: rdd.union(rdd.map(lambda n: -n)).coalesce(2),
    lambda rdd: rdd.sample(False, 0.6, seed=1),
    lambda rdd: rdd.zipWithUniqueId().map(sum),
    lambda rdd: rdd.sortBy(lambda n: -n, numPartitions=2),
]
ACTIONS = [RDD.collect, RDD.count, RDD.sum, lambda rdd: rdd.take(3), lambda rdd: rdd.top(2)]


@settings(max_examples=25)
@given(
    numbers=st.lists(st.integers(-20, 20), max_size=30),
    steps=st.lists(st.sampled_from(STEPS), min_size=1, max_size=4),
    action=st.sampled_from(ACTIONS),
    mode=st.sampled_from(["debug", "ignore", "ignore-and-debug"]),
)
def test_a_random_pipeline_gives_the_same_result(sc, numbers, steps, action, mode):
    def job():
        rdd = sc.parallelize(numbers, 2)
        for step in steps:
            rdd = step(rdd)
        return action(rdd)

    with spa.debug(mode=mode, threshold=0):
        armed = job()
    assert armed == job()


def test_stop_iteration_is_an_error_and_not_the_end_of_the_data(sc):
    with pytest.raises(Exception, match="StopIteration"), spa.debug():
        sc.range(5).map(lambda n: next(iter(range(n)))).count()


@pytest.mark.parametrize(
    "merge",
    [
        lambda rdd, stop: rdd.keyBy(bool).reduceByKey(stop).count(),
        lambda rdd, stop: rdd.reduce(stop),
        lambda rdd, stop: rdd.aggregate(0, stop, add),
        lambda rdd, stop: rdd.fold(0, lambda a, b: next(stop(a, b) for _ in [0])),
    ],
)
def test_stop_iteration_in_a_reducer_is_the_error_that_it_is_unarmed(sc, merge):
    def error():
        with pytest.raises(Exception, match="StopIteration") as raised:
            merge(sc.range(4, numSlices=1), lambda a, b: next(iter(())))
        return set(re.findall(r"^[\w.]*RuntimeError: .*\S", str(raised.value), re.MULTILINE))

    with spa.debug():
        armed = error()
    assert armed == error() != set()


@pytest.mark.smoke
@pytest.mark.parametrize("megabytes", [1, 512])
def test_a_combiner_gives_the_same_totals_whether_or_not_it_spills(sc, megabytes):
    pairs = sc.range(5000, numSlices=1).flatMap(lambda n: (n, -n)).keyBy(lambda n: n % 7)
    totals = pairs.mapValues(abs)
    totals._memory_limit = lambda: megabytes
    with spa.debug():
        found = totals.reduceByKey(add, 1).collectAsMap()
    expected = dict.fromkeys(range(7), 0)
    for n in range(-4999, 5000):
        expected[n % 7] += abs(n)
    assert found == expected


@pytest.mark.smoke
def test_pickled_udfs_are_called_in_the_order_that_they_are_unarmed(spark):
    def query():
        def numbered(*arguments):
            import builtins

            calls = vars(builtins).setdefault(name, [])
            calls.append(arguments)
            return f"{len(calls)} {arguments}"

        name = uuid.uuid4().hex
        text, day = F.udf(numbered, useArrow=False), F.udf(date.fromordinal, "date", useArrow=False)
        rows = spark.range(1, 251, numPartitions=1).withColumn("day", F.expr("current_date()"))
        runs.append(rows.select(text(), text("day", "id"), day("id"), text(text("id"))).collect())
        runs.append(rows.select(day("id")).collect())

    runs = []
    with spa.debug():
        query()
    query()
    assert runs[:2] == runs[2:]


@pytest.mark.parametrize("use_unicode", [True, False])
def test_text_is_read_as_it_is_unarmed(sc, tmp_path, use_unicode):
    path = tmp_path / "lines.txt"
    path.write_bytes("é漢😀\r\n\n\0\n".encode() + b"\xff\xfe\n" + b"x" * 200_000)
    lines = sc.textFile(str(path), 2, use_unicode).map(lambda line: (type(line).__name__, line[:]))
    lines = lines.mapValues(lambda line: line if isinstance(line, str) else bytes(line))
    with spa.debug():
        armed = lines.collect()
    assert len(armed) == 5
    assert armed == lines.collect()


def test_code_that_catches_an_upstream_error_reads_on(sc):
    def tolerant(numbers):
        while True:
            try:
                yield next(numbers)
            except ZeroDivisionError:
                yield "bad"
            except StopIteration:
                return

    rdd = sc.range(-2, 3, numSlices=1).map(lambda n: 4 // n).mapPartitions(tolerant)
    with spa.debug():
        assert rdd.collect() == [-2, -4, "bad", 4, 2]


def test_a_shuffle_keeps_the_values_that_it_was_defined_with(sc):
    rdd = sc.parallelize([("k", 0)], 1)
    for step in (1, 100, 100):
        rdd = rdd.map(lambda pair: ("k", pair[1] + step)).reduceByKey(add)
    step = 0
    with spa.debug():
        assert rdd.collect() == [("k", 201)]


@pytest.mark.smoke
def test_caches_and_shuffles_made_before_arming_are_still_hit(spark, sc):
    calls = sc.accumulator(0)
    count = lambda n: calls.add(1) or n
    cached = sc.range(10).map(count).cache()
    shuffled = sc.range(10).keyBy(count).reduceByKey(add)
    counting = F.udf(count, "long")
    frame = lambda: spark.range(10).select(counting("id"))
    cached.count(), shuffled.count(), frame().cache().count()
    for mode in ("debug", "ignore"):
        with spa.debug(mode=mode):
            assert (cached.sum(), shuffled.count(), len(frame().collect())) == (45, 10, 10)
    assert calls.value == 30
    cached.unpersist()


def test_a_cache_made_while_armed_is_hit_afterwards(spark, sc):
    calls = sc.accumulator(0)
    counting = F.udf(lambda n: calls.add(1) or n, "long")
    with spa.debug():
        spark.range(10).select(counting("id")).cache().count()
    spark.range(10).select(counting("id")).collect()
    assert calls.value == 10


def test_the_users_job_group_and_call_site_are_left_alone(sc):
    sc.setJobGroup("mine", "a description")
    with spa.debug():
        sc.range(3).count()
    (job,) = sc.statusTracker().getJobIdsForGroup("mine")
    (stage,) = sc.statusTracker().getJobInfo(job).stageIds
    assert sc.statusTracker().getStageInfo(stage).name.startswith(f"count at {__file__}:")
    assert list(sc.getJobTags()) == []
    for name in ("spark.jobGroup.id", "spark.job.description", "spark.job.interruptOnCancel"):
        sc.setLocalProperty(name, None)


def test_an_mllib_fit_gives_the_same_model(spark, sc):
    from pyspark.ml.linalg import Vectors, VectorUDT
    from pyspark.ml.regression import LinearRegression
    from pyspark.mllib.clustering import KMeans

    def fit():
        points = sc.range(20, numSlices=2).map(lambda n: [n % 2 * 10.0 + n / 10])
        centres = KMeans.train(points, 2, maxIterations=2, seed=1).clusterCenters
        vector = F.udf(lambda n: Vectors.dense(n), VectorUDT())
        rows = spark.range(20).select(vector("id").alias("features"), F.expr("2 * id label"))
        return sorted(map(list, centres)), LinearRegression().fit(rows).coefficients.tolist()

    with spa.debug() as run:
        armed = fit()
    assert (armed, run.failures) == (fit(), [])


@pytest.mark.filterwarnings("ignore")
def test_a_pandas_on_spark_job_gives_the_same_frame(spark):
    def job():
        frame = spark.range(30).selectExpr("id", "id % 3 AS kind").pandas_api()
        frame["square"] = frame["id"].apply(lambda n: n * n)
        return frame.groupby("kind").sum().sort_index().to_pandas()

    with spa.debug():
        armed = job()
    assert armed.equals(job())


@pytest.mark.smoke
def test_after_disarming_a_failure_is_stock_sparks_again(sc, failing):
    rdd = sc.parallelize([0], 1).map(lambda n: 1 // n)
    with pytest.raises(Exception, match="ZeroDivisionError") as before:
        rdd.collect()
    with pytest.raises(type(before.value), match="ZeroDivisionError") as armed, spa.debug():
        rdd.collect()
    with pytest.raises(type(before.value)) as after:
        rdd.collect()
    assert type(after.value) is type(before.value)
    assert type(armed.value).__name__ == type(before.value).__name__
    assert "spa-sealed" not in str(armed.value) + str(after.value)


def test_closing_the_last_block_restores_all_that_was_hooked():
    hooked = lambda: (RDD.collect.__code__, JavaMember.__call__, threading.Thread.start)
    debugger, before = Debugger(), hooked()
    session = debugger.new_session(Options())
    debugger.open(session)
    assert not set(hooked()) & set(before)
    debugger.close(session, None)
    assert hooked() == before


def test_a_batch_of_a_stream_that_is_not_armed_can_be_debugged(spark, tmp_path):
    spark.range(4).write.parquet(str(tmp_path / "in"))
    inverse, runs = F.udf(lambda n: 4 // n, "long"), []

    def each_batch(batch, number):
        # The stream has planned the batch already, so its row cannot be dropped.
        ignoring = spa.debug(mode="ignore", keep_rows=True)
        with ignoring as run, warnings.catch_warnings(action="ignore"):
            runs.append((run, sorted(row[0] or 0 for row in batch.collect())))

    stream = spark.readStream.schema("id long").parquet(str(tmp_path / "in")).select(inverse("id"))
    writer = stream.writeStream.trigger(availableNow=True)
    writer.foreachBatch(each_batch).start().awaitTermination()
    ((run, values),) = runs
    assert (values, run.ignored.records) == ([0, 1, 2, 4], [{"n": 0}])


@pytest.mark.parametrize(
    ("owner", "name"), [(ClassicJob, "__init__"), (ClassicJob, "arm"), (capturing, "unseal_all")]
)
def test_a_fault_inside_spa_gives_a_warning_and_the_users_own_error(
    sc, monkeypatch, faults, owner, name
):
    monkeypatch.setattr(owner, name, lambda *arguments: arguments[99])
    with pytest.warns(InternalFault, match="IndexError"), spa.debug():
        with pytest.raises(Exception, match="ZeroDivisionError"):
            sc.parallelize([0], 1).map(lambda n: 1 // n).count()
        assert sc.range(4).sum() == 6
    faults.clear()
