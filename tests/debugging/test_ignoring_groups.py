"""A group that is dropped counts as all its rows."""

import pandas as pd
import pytest
from pyspark.sql import Window
from pyspark.sql import functions as F

import spa_jupyter as spa

pytestmark = pytest.mark.filterwarnings("ignore:.* ignored .* of ")


def total(amounts):
    if min(amounts) < 0:
        raise ValueError("a refund")
    return sum(amounts)


def column_total(amounts: pd.Series) -> int:
    return total(amounts)


def totals(groups):
    return [total(amounts) for _, amounts in groups]


SALES = [(0, -1), *((0, 1) for _ in range(59)), *((shop, 1) for shop in range(1, 41))]
RDD_JOBS = {
    "mapValues": lambda sales: sales.groupByKey(1).mapValues(total),
    "later step": lambda sales: sales.groupByKey(1).mapValues(list).values().map(total),
    "cached": lambda sales: sales.groupByKey(1).cache().mapValues(total),
    "mapPartitions": lambda sales: sales.groupByKey(1).mapPartitions(totals),
    "cogroup": lambda sales: sales.cogroup(sales.context.emptyRDD(), 1).mapValues(
        lambda sides: total(sides[0])
    ),
}


@pytest.mark.parametrize("job", RDD_JOBS)
def test_an_rdds_group_counts_as_its_records(sc, job):
    with spa.debug(mode="ignore", threshold=60) as run:
        assert RDD_JOBS[job](sc.parallelize(SALES, 1)).count() == 40
    assert (run.ignored.count, run.ignored.total, len(run.ignored.records)) == (60, 100, 1)


def test_a_value_taken_out_of_a_group_counts_once(sc):
    amounts = sc.parallelize(SALES, 1).groupByKey(1).flatMap(lambda pair: pair[1])
    with spa.debug(mode="ignore", threshold=1) as run:
        assert amounts.map(lambda amount: total([amount])).count() == 99
    assert (run.ignored.count, run.ignored.total) == (1, 100)


@pytest.fixture
def sales(spark):
    columns = "greatest(id - 59, 0) AS shop", "if(id = 5, -1, 1) AS amount"
    return spark.range(0, 100, 1, 1).selectExpr("id", *columns)


@pytest.mark.smoke
def test_one_large_group_is_over_the_limit(sales):
    def summed(group):
        return pd.DataFrame({"n": [total(group["amount"])]})

    with (
        pytest.raises(spa.IgnoreLimitExceeded, match="60 of 100"),
        spa.debug(mode="ignore", threshold=10),
    ):
        sales.groupBy("shop").applyInPandas(summed, "n long").collect()


@pytest.mark.smoke
@pytest.mark.parametrize(("frames", "lost"), [("pair", 2), ("all", 60), ("pair all pair", 60)])
def test_a_window_counts_the_rows_that_lose_their_value(sales, frames, lost):
    shop = Window.partitionBy("shop").orderBy("id")
    spans = {"pair": (-1, 0), "all": (Window.unboundedPreceding, Window.unboundedFollowing)}
    columns = [
        F.pandas_udf(column_total, "long")("amount").over(shop.rowsBetween(*spans[frame]))
        for frame in frames.split()
    ]
    with spa.debug(mode="ignore") as run:
        sales.select(*columns).collect()
    assert (run.ignored.count, run.ignored.total) == (lost, 100)
