"""What arming costs does not grow with a plan's size or a block's length."""

import gc
import threading
import weakref

import pytest
from py4j.java_gateway import JavaMember
from pyspark import accumulators
from pyspark.sql import functions as F

import spa_jupyter as spa
from spa_jupyter.spark.monkeypatches import replaced


def with_udf(session, steps, columns=1):
    rows = session.range(4, numPartitions=1).withColumn("n", F.udf(lambda n: 6 // n, "long")("id"))
    for number in range(steps):
        rows = rows.filter(f"id != {number + 10}")
    return rows.selectExpr("*", *(f"id + {number} AS c{number}" for number in range(columns)))


def calls_of(owner, name, work):
    stock, threads = getattr(owner, name), []

    def counting(*args, **kwargs):
        threads.append(threading.current_thread())
        return stock(*args, **kwargs)

    with replaced(owner, **{name: counting}):
        work()
    return threads.count(threading.current_thread())


def armed(action):
    with spa.debug():
        action()


@pytest.mark.smoke
def test_a_large_plan_takes_no_more_calls_into_the_jvm_than_a_small_one(spark):
    def calls(*size):
        rows = with_udf(spark, *size).filter("id > 0")
        return calls_of(JavaMember, "__call__", lambda: armed(rows.collect))

    calls(1, 1)  # it loads Spa's classes
    assert calls(30, 100) == calls(1, 1)


def test_a_client_does_not_ask_of_each_step_whether_it_is_cached(connect):
    rows = with_udf(connect, 30).filter("id > 0")
    assert calls_of(connect.client, "_analyze", lambda: armed(rows.collect)) <= 1


def test_a_cache_far_beneath_the_action_is_still_read(connect, tmp_path):
    log = tmp_path / "calls"

    def logged(number):
        with log.open("a") as file:
            file.write(".")
        return number

    rows = cached = connect.range(3).withColumn("n", F.udf(logged, "long")("id")).cache()
    cached.collect()
    for number in range(10):
        rows = rows.filter(f"n != {number + 10}")
    armed(rows.collect)
    cached.unpersist()
    assert log.read_text() == "..."


def test_a_block_keeps_nothing_of_its_finished_actions(spark):
    plans = []
    with spa.debug():
        channels = len(accumulators._accumulatorRegistry)
        for number in range(5):
            rows = spark.range(3, numPartitions=1).filter(f"id > {number}")
            rows.collect()
            plans.append(weakref.ref(rows._jdf))
        gc.collect()
        assert [each() for each in plans[:-1]] == [None] * 4
        assert len(accumulators._accumulatorRegistry) == channels


def test_a_bad_row_is_dropped_from_hundreds_of_casts(spark):
    texts = (f"if(id = 2 AND {n} = 7, 'x', string(id + {n})) AS t{n}" for n in range(210))
    source = spark.range(4, numPartitions=1).selectExpr(*texts).localCheckpoint()
    rows = source.selectExpr(*(f"to_number({name}, '999') AS {name}" for name in source.columns))
    expected = [tuple(range(first, first + 210)) for first in (0, 1, 3)]
    for query in (rows, spa.ignore_exceptions(rows)):
        with spa.debug(mode="ignore") as run:
            assert list(map(tuple, query.collect())) == expected
        assert run.ignored.count == 1
        assert run.ignored.records[0].t7 == "x"
