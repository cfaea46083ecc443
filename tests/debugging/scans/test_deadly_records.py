"""Records that kill or hang their worker."""

import ctypes
import os
import re
import time

import pytest
from pyspark.sql import functions as F

import spa_jupyter as spa


def fragile(n):
    if n == 3:
        os._exit(7)
    if n == 5:
        ctypes.string_at(0)
    return n


def test_a_crash_is_tied_to_its_record_and_never_replayed_here(sc, failing):
    with failing() as run:
        sc.parallelize(range(10), 1).map(fragile).sum()
    [group] = run.find_all()
    assert (group.error_type, group.count, group.exact) == ("WorkerCrashed", 2, True)
    assert [each.record for each in group.checkpoints] == [3, 5]
    assert "exited with 7" in group.message
    with pytest.raises(spa.SpaError, match="kernel"):
        group.checkpoints[0].replay()
    assert run.resume(ignore=50) == 37


def test_crashes_are_ignored_in_a_partitions_function(spark, sc):
    with spa.debug(spark, mode="ignore") as run, pytest.warns(spa.SpaWarning):
        total = sc.parallelize(range(4), 1).mapPartitions(lambda ns: map(fragile, ns)).sum()
    assert (total, run.ignored.records) == (3, [3])


def test_crashes_are_ignored_in_a_udf(spark):
    with spa.debug(spark, mode="ignore") as run, pytest.warns(spa.SpaWarning):
        rows = spark.range(0, 5, 1, 1).select(F.udf(fragile, "long")("id")).collect()
    assert [row[0] for row in rows] == [0, 1, 2, 4]
    assert run.ignored.records == [{"n": 3}]


def stubborn(text):
    while text == "loop":
        try:
            time.sleep(0.01)
        except Exception:
            continue
    return re.fullmatch("(a+)+", text) is not None


def test_a_hang_fails_at_the_timeout_with_its_frames(sc, failing):
    texts = ["a", "loop", "a" * 60 + "b", "aa"]
    with failing(record_timeout=0.5) as run:
        sc.parallelize(texts, 1).map(stubborn).collect()
    [checkpoint] = run.failures[0].checkpoints
    assert (run.failures[0].error_type, checkpoint.record) == ("RecordTimeout", "loop")
    assert checkpoint.frames[0].function == "stubborn"
    with pytest.raises(spa.SpaError, match="kernel"):
        checkpoint.replay()
    assert run.resume(ignore=50) == [True, True]
    assert run.ignored.records == texts[1:3]


def test_many_quick_calls_are_no_hang(spark, sc):
    def paced(ns):
        for n in ns:
            time.sleep(0.05)
            yield n

    with spa.debug(spark, record_timeout=1):
        assert sc.parallelize(range(30), 1).map(abs).mapPartitions(paced).count() == 30


@pytest.mark.parametrize("seconds", [0, -1, "5", float("nan"), True])
def test_a_timeout_must_be_a_positive_number(seconds):
    with pytest.raises(spa.SpaError, match="record timeout"):
        spa.debug(record_timeout=seconds)


def test_a_crash_is_tied_to_its_row_in_a_batch(spark, failing):
    with failing() as run:
        batched = F.pandas_udf(lambda ns: ns.map(fragile), "long")
        spark.range(0, 5, 1, 1).select(batched("id")).collect()
    assert [each.record for each in run.find_all()[0].checkpoints] == [{"ns": 3}]


def test_reading_neighbours_does_not_reach_a_crash_that_the_job_would_not(sc, failing):
    numbers = sc.parallelize(range(5), 1).mapPartitions(lambda ns: map(fragile, ns))
    with failing() as run:
        numbers.map(lambda n: 1 / (n - 1)).count()
    [group] = run.failures
    assert (group.error_type, group.checkpoints[0].record) == ("ZeroDivisionError", 1)


def test_a_skipped_crash_still_keeps_the_window_out_of_the_kernel(sc, failing):
    with failing() as run:
        sc.parallelize(range(5), 1).map(lambda n: 1 / (fragile(n) - 4)).collect()
    [crash] = [group for group in run.find_all() if group.error_type == "WorkerCrashed"]
    run.skip(crash.checkpoints[0])
    with pytest.raises(Exception, match="ZeroDivisionError"):
        run.resume()
    [group] = [group for group in run.failures if group.error_type == "ZeroDivisionError"]
    with pytest.raises(spa.SpaError, match="kernel"):
        group.checkpoints[-1].replay()


def test_a_foreach_that_crashes_is_not_ignored_by_calling_it_twice(sc, failing):
    with failing() as run:
        sc.parallelize(range(5), 1).foreach(fragile)
    with pytest.raises(spa.SpaError, match="twice"):
        run.resume(ignore=50)
