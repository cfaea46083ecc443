import gc
import weakref
from operator import add

import pytest

import spa_jupyter as spa
from spa_jupyter.spark.classic.rdds.definitions import definition_of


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


class Model:
    weight = 2


def test_a_dataframe_holds_the_closures_of_its_rdd_only_while_it_lives(spark, sc):
    def build():
        model = Model()
        pairs = sc.parallelize(range(4), 1).map(lambda n: (n, n * model.weight))
        return weakref.ref(model), pairs.toDF("k int, n int").filter("n > 0").groupBy("k").count()

    model, counts = build()
    gc.collect()
    assert [each.value for each in spa.trace(counts, "k = 3").inputs()] == [3]
    del counts
    gc.collect()
    assert model() is None


def test_a_trace_reaches_an_rdd_through_a_view_of_a_deleted_dataframe(spark, sc):
    doubled = sc.parallelize(range(4), 1).map(lambda n: (n * 2,))
    spark.createDataFrame(doubled, "n int").createTempView("doubled")
    del doubled
    gc.collect()
    try:
        assert [each.value for each in spa.trace(spark.table("doubled"), "n = 6").inputs()] == [3]
    finally:
        spark.catalog.dropTempView("doubled")
