import pdb
import random
import sys
from operator import add

import pytest
from pyspark import TaskContext
from pyspark.sql import functions as F

import spa_jupyter as spa
from spa_jupyter.debugging.replays import offer_post_mortem


def parse(line):
    name, price = line.split(",")
    return name, int(price)


def first(run):
    return run.failures[0].checkpoints[0]


@pytest.mark.smoke
def test_a_failure_is_stepped_and_mended_with_no_spark_job(sc, failing):
    with failing() as run:
        sc.parallelize(["a,1", "b,?", "a,2"], 1).map(parse).reduceByKey(add).collect()
    jobs = sc._jsc.sc().dagScheduler().numTotalJobs()
    with first(run).replay() as stepper:
        assert (stepper.index, stepper.transformation) == (1, "map")
        assert isinstance(stepper.step_over().step_over().error, ValueError)
        stepper.step_back().evaluate("price = '5'")
        assert stepper.step_over().error is None
        assert stepper.to_action_result() == [("a", 3), ("b", 5)]
    assert sc._jsc.sc().dagScheduler().numTotalJobs() == jobs


def test_replay_sees_broadcasts_and_the_task_and_adds_to_no_accumulator(sc, failing):
    rates, seen = sc.broadcast({"eur": 2}), sc.accumulator(0)

    def convert(currency):
        seen.add(1)
        partition = TaskContext.get().partitionId()
        return rates.value[currency] + partition

    with failing() as run:
        sc.parallelize(["eur", "eur", "eur", "usd"], 2).map(convert).sum()
    before, stepper = seen.value, first(run).replay()
    assert stepper.step_over().step_over().frames[-1].locals["partition"] == 1
    assert isinstance(stepper.step_over().error, KeyError)
    assert stepper.to_action_result() == 3
    assert stepper.restart().evaluate("rates.value") == {"eur": 2}
    assert (seen.value, TaskContext.get()) == (before, None)


def test_a_udf_is_stepped_row_by_row(spark, failing):
    def share(part, whole):
        return part // whole

    with failing() as run:
        spark.range(-2, 2, numPartitions=1).select(F.udf(share)(F.lit(4), "id")).collect()
    stepper = first(run).replay()
    assert stepper.frames[-1].locals == {"part": 4, "whole": 0}
    assert isinstance(stepper.step_over().error, ZeroDivisionError)
    assert stepper.to_action_result()[:2] == [-2, -4]


def test_replay_fetches_a_large_record_and_loads_a_large_closure(sc, failing):
    table, blob = random.Random(0).randbytes(2_000_000), random.Random(1).randbytes(90_000)
    with failing() as run:
        sc.parallelize([blob], 1).map(lambda data: table[len(data) * 100]).collect()
    assert first(run).replay().evaluate("data, len(table)") == (blob, 2_000_000)


def test_post_mortem_opens_in_the_executors_frame(spark, sc, monkeypatch):
    for name in ("last_type", "last_value", "last_exc", "last_traceback"):
        monkeypatch.setattr(sys, name, None, raising=False)
    with pytest.raises(Exception, match="ValueError") as raised, spa.debug(spark) as run:
        sc.parallelize(["b,?"], 1).map(parse).collect()
    offer_post_mortem(run._session, raised.value)
    debugger = pdb.Pdb()
    debugger.reset()
    debugger.setup(None, sys.last_traceback)
    assert debugger.curframe.f_locals["price"] == "?"
