"""A trace on Spark Connect puts each operator of the client's plan on other rows."""

import gc

import pytest
from pyspark.sql import functions as F

import spa_jupyter as spa

QUERIES = {
    "toDF": (lambda df, other: df.toDF("a", "b").drop("a"), "b = 2", [2]),
    "distinct": (lambda df, other: df.select("k").distinct(), "k = 'a'", [1, 2]),
    "dropDuplicates": (lambda df, other: df.dropDuplicates(["k"]), "k = 'a'", [1, 2]),
    "union": (lambda df, other: df.union(other).selectExpr("*"), "k = 'b'", [3, 7]),
    "an anti join": (lambda df, other: df.join(other, df.k == other.k, "anti"), "v = 1", [1]),
    "a semi join": (lambda df, other: df.join(other, df.k == other.k, "semi"), "v = 3", [3, 7]),
    "replace": (lambda df, other: df.replace({0: 5, 1: 9}).dropna(), "v = 9", [1]),
    "a computed key": (
        lambda df, other: df.groupBy((df.v % 2).alias("n")).count(),
        "n = 1",
        [1, 3],
    ),
}


@pytest.mark.parametrize("name", QUERIES)
def test_a_row_leads_to_its_inputs(connect, name):
    query, condition, expected = QUERIES[name]
    rows = connect.createDataFrame([("a", 1), ("a", 2), ("b", 3)], "k string, v int")
    other = connect.createDataFrame([("b", 7)], "k string, v int")
    trace = spa.trace(query(rows, other), condition)
    assert sorted(each.value[1] for each in trace.inputs()) == expected


def test_a_trace_keeps_the_checkpoint_that_it_stops_at(connect):
    with pytest.warns(spa.SpaWarning, match="on Spark Connect"):
        trace = spa.trace(connect.range(3).localCheckpoint().select(F.col("id") + 1))
        gc.collect()
        assert sorted(each.value.id for each in trace.inputs()) == [0, 1, 2]
