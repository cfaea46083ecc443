import gc
import weakref
from operator import add

import pytest

from spa_jupyter.spark.definitions import definition_of


@pytest.mark.smoke
def test_only_the_outermost_call_is_recorded(spark, sc):
    left, right = sc.parallelize([(1, 2)], 2), sc.parallelize([(1, 3)], 2)
    frame = spark.range(1)
    for rdd, operation, parents in [
        (left, "parallelize", ()),
        (left.map(str).filter(bool).context.union([left, right]), "union", (left, right)),
        (left.join(right), "join", (left, right)),
        (left.groupWith(right, left), "groupWith", (left, right, left)),
        (left.sortByKey(numPartitions=1), "sortByKey", (left,)),
        (left.barrier().mapPartitions(iter), "mapPartitions", (left,)),
        (frame.rdd, "rdd", (frame,)),
    ]:
        definition = definition_of(rdd)
        assert (definition.operation, definition.parents) == (operation, parents)
        assert definition.file == __file__
    assert definition_of(left.reduceByKey(add)).arguments["func"] is add
    assert "c" not in definition_of(left).arguments


def test_stages_are_still_named_after_the_users_line(sc):
    assert __file__ in sc.parallelize([(1, 2)]).reduceByKey(add).toDebugString().decode()


def test_a_loop_that_checkpoints_lets_go_of_its_past(sc):
    rdd = sc.parallelize([(1, 2)], 1).mapValues(abs)
    first = weakref.ref(rdd)
    for _ in range(3):
        rdd = rdd.repartition(1).mapValues(abs)
        rdd.localCheckpoint()
    gc.collect()
    assert first() is None
