"""A group that is dropped counts as all its rows."""

import json
from collections.abc import Iterator
from operator import add

import pandas as pd
import pyspark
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


@pytest.mark.parametrize(
    "step",
    [lambda rdd: rdd.map(total), lambda rdd: rdd.mapPartitions(lambda it: list(map(total, it)))],
)
def test_a_glommed_partition_counts_as_its_records(sc, step):
    with spa.debug(mode="ignore") as run:
        assert step(sc.parallelize([-1, *[1] * 99], 2).glom()).collect() == [50]
    assert (run.ignored.count, run.ignored.total) == (50, 100)


def totals_by_shop(sc, texts):
    """The first map task joins its texts, which only the shuffle brings to a number."""
    numbers = [(shop, 1) for shop in range(100 - texts)]
    sales = sc.parallelize([(0, "1")] * texts, 1).union(sc.parallelize(numbers, 1))
    return sales.reduceByKey(add, 1)


@pytest.mark.smoke
def test_a_partial_result_counts_as_the_rows_in_it(sc):
    with (
        pytest.raises(spa.IgnoreLimitExceeded, match="60 of 100"),
        spa.debug(mode="ignore", threshold=10),
    ):
        totals_by_shop(sc, 60).collect()
    totals = totals_by_shop(sc, 90).coalesce(1)
    with spa.debug(mode="ignore", threshold=90) as run:
        assert totals.collectAsMap() == dict.fromkeys(range(10), 1)
    assert (run.ignored.count, run.ignored.total) == (90, 100)
    assert run.ignored.records == [(0, "1" * 90)]


def test_a_shuffle_with_counts_serves_an_unarmed_action(sc, tmp_path):
    totals = sc.parallelize(SALES, 2).reduceByKey(add)
    with spa.debug(mode="ignore"):
        totals.saveAsTextFile(str(tmp_path / "totals"))
    assert totals.collectAsMap() == {0: 58, **dict.fromkeys(range(1, 41), 1)}


def test_a_partial_result_of_uncounted_rows_is_not_ignored(sc, failing):
    totals = totals_by_shop(sc, 60)
    with pytest.raises(Exception, match="TypeError"):
        totals.collect()
    with failing(mode="ignore", threshold=10) as run:
        totals.collect()
    (group,) = run.failures
    assert "Not ignored: it is a partial result" in group.hint
    assert group.checkpoints[0].record == (0, "1" * 60)
    assert (len(run.resume(ignore=60)), run.ignored.count) == (40, 60)


def test_a_resume_counts_the_rows_of_a_partial_result(sc, failing):
    with failing() as run:
        totals_by_shop(sc, 60).collect()
    assert (len(run.resume(ignore=60)), run.ignored.count) == (40, 60)


def refusing_batches(batches: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    raise ValueError("too many")


def spoiling(group):
    group.drop(group.index[10:], inplace=True)
    raise ValueError("too many")


@pytest.mark.parametrize("function", [refusing_batches, spoiling])
def test_a_large_groups_reject_is_whole_or_refused(spark, tmp_path, function):
    if function is refusing_batches and pyspark.__version__ < "4.1":
        pytest.skip("no group comes as an iterator")
    path = tmp_path / "rejects.jsonl"
    with spa.debug(mode="ignore") as run:
        spark.range(0, 130_000, 1, 1).groupBy(F.lit("all")).applyInPandas(
            function, "id long"
        ).collect()
    with pytest.raises(spa.SpaError, match="side_effects=True"):
        run.ignored.save(path)
    assert not path.exists()
    run.ignored.save(path, side_effects=True)
    assert len(json.loads(path.read_text())["record"]["rows"]) == 130_000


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
