"""The whole rows behind the arguments that a UDF failed on."""

import io
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyspark import cloudpickle
from pyspark.sql import Window
from pyspark.sql import functions as F
from pyspark.sql.types import LongType

from spa_jupyter.spark.datasets import plan_of
from spa_jupyter.spark.plan.probes import in_small_groups
from spa_jupyter.spark.rows.udf_rows import _keys, group_keys, whole_rows


@pytest.fixture(params=["spark", "connect"])
def shops(request):
    text = "SELECT id, IF(id % 3 = 0, NULL, id) AS code FROM range(0, 8, 1, 2)"
    return request.getfixturevalue(request.param).sql(text)


def district(*values):
    raise AssertionError("the failing UDF must not run")


def if_analyzed(shops, answer):
    """Only the analyzed plan shows that Spark moves a later filter beneath the call."""
    return answer if plan_of(shops).supports_analyzed_plan else None


def ids(query, records, is_udf=None):
    return [row and row.id for row in whole_rows(query, is_udf, "district", records)]


@pytest.mark.smoke
def test_equal_arguments_get_distinct_rows_that_no_filter_spares(shops):
    query = shops.withColumn("d", F.udf(district)("code")).filter("id > 0").select("d")
    found = ids(query, [(None,), (4,), (None,), (None,)], lambda command: b"district" in command)
    assert found == [3, 4, 6, None]


def test_values_from_pandas_and_nested_values_match(shops):
    udf = F.pandas_udf(district, "int")
    query = shops.filter(udf("code", F.array("id"), F.create_map(F.lit("k"), "id")) > 0)
    records = [(np.nan, np.array([3]), {"k": 3}), (np.float64(4), np.array([4]), [("k", 4)])]
    assert ids(query, records) == [3, 4]


def test_a_call_that_spark_leaves_out_names_no_row(shops):
    udf = F.udf(district)
    query = shops.select(udf("id").alias("unused"), udf(F.col("id") - 1).alias("d")).select("d")
    assert ids(query, [(4,)]) == [5]


def test_an_unused_column_that_spark_still_computes_names_its_row(shops):
    exploded = shops.withColumn("d", F.explode(F.udf(district, "array<int>")("id")))
    assert ids(exploded.select("code"), [(4,)]) == [4]
    named = shops.select(F.udf(district)("id").alias("d"), F.upper("d").alias("e"))
    assert ids(named.select("e"), [(4,)]) == [4]


def test_a_row_that_dropna_may_spare_is_not_named(shops):
    query = shops.withColumn("d", F.udf(district)(F.col("id") % 7)).dropna(subset=["code"])
    assert ids(query, [(0,)]) == [if_analyzed(shops, 7)]


def test_a_udf_in_sql_text_is_found(shops):
    shops.sparkSession.udf.register("district", district)
    assert ids(shops.sparkSession.sql("SELECT district(id + 1) FROM range(5)"), [(3,)]) == [2]


def others(shops):
    return shops.sparkSession.range(8).selectExpr("id AS key", "id * 10 AS rate")


def test_an_outer_joins_condition_spares_no_row_of_the_side_that_it_keeps(shops):
    left, right = shops.withColumn("d", F.udf(district)("code")), others(shops)
    query = left.join(right, (left.id == right.key) & (left.id > 4), "left")
    assert ids(query, [(2,), (7,)]) == [2, 7]


def test_a_udf_over_both_sides_of_a_joins_condition_gets_the_pair(shops):
    right = others(shops)
    matches = F.udf(district, "boolean")(shops.code, right.rate)
    query = shops.join(right, (shops.id == right.key) & matches)
    (row,) = whole_rows(query, None, "district", [(None, 30)])
    assert row.asDict() == {"id": 3, "code": None, "key": 3, "rate": 30}


def test_an_argument_that_varies_names_no_row(shops):
    assert ids(shops.select(F.udf(district)(F.rand() > 2)), [(False,)]) == [None]


def total(*columns: pd.Series) -> int:
    raise AssertionError("the failing aggregate must not run")


def keys(groups, arguments, records, then=lambda query: query):
    query = then(groups.agg(F.pandas_udf(total, "long")(*arguments).alias("n"), F.lit(1)))
    return [key and key.asDict() for key in group_keys(query, None, "total", records)]


@pytest.mark.smoke
def test_an_aggregates_group_is_known_by_its_rows_in_any_order(shops):
    groups = shops.withColumn("town", F.expr("id DIV 3")).groupBy("town")
    records = [
        (pd.Series([5, np.nan, 4]), pd.Series([5, 3, 4])),
        (pa.array([7, None]), pa.array([7, 6])),
        (pd.Series([np.nan, 4, 5]), pd.Series([5, 3, 4])),
    ]
    assert keys(groups, ["code", "id"], records) == [{"town": 1}, {"town": 2}, None]


def test_equal_groups_get_distinct_keys_and_none_that_a_filter_spares(shops):
    groups, null = shops.groupBy("id"), (pd.Series([np.nan]),)
    assert sorted(key["id"] for key in keys(groups, ["code"], [null] * 3)) == [0, 3, 6]
    found = keys(groups, ["code"], [null], lambda query: query.filter("id > 4"))
    assert found == [if_analyzed(shops, {"id": 6})]


def test_a_filter_on_a_windows_key_spares_groups(shops):
    def last(query):
        rank = F.rank().over(Window.partitionBy("id").orderBy("n"))
        return query.withColumn("rank", rank).filter("id > 4")

    found = keys(shops.groupBy("id"), ["code"], [(pd.Series([np.nan]),)], last)
    assert found == [if_analyzed(shops, {"id": 6})]


def test_groups_that_differ_only_in_order_are_not_told_apart(shops):
    # The values are 0, 1 in the first of these groups, and 1, 0 in the second.
    groups = shops.filter("id < 4").groupBy(F.expr("id DIV 2").alias("pair"))
    value, rising, falling = F.expr("int(id IN (1, 2))"), pd.Series([0, 1]), pd.Series([1, 0])
    assert keys(groups, [value], [(falling,)]) == [None]
    assert keys(groups, [value], [(falling,), (rising,)]) == [None, None]


def test_an_aggregate_that_spark_leaves_out_names_no_key(shops):
    udf = F.pandas_udf(total, "long")
    both = shops.groupBy("id").agg(udf("id").alias("unused"), udf(F.col("id") - 1).alias("n"))
    (key,) = group_keys(both.select("n"), None, "total", [(pd.Series([4]),)])
    assert key.id == 5


def test_only_groups_of_a_wanted_size_are_gathered(shops):
    kept = in_small_groups(shops, [F.col("id") < 3], 3)
    assert (kept.columns, sorted(row.id for row in kept.collect())) == (["id", "code"], [0, 1, 2])


def test_a_rollups_subtotal_has_null_in_its_key(shops):
    groups = shops.withColumn("town", F.expr("id DIV 3")).rollup("town", "code")
    assert keys(groups, ["id"], [(pd.Series([6, 7]),)]) == [{"town": 2, "code": None}]


def test_a_computed_key_is_named_and_a_grand_total_has_none(shops):
    (key,) = keys(shops.groupBy(F.col("id") % 4), ["id"], [(pd.Series([1, 5]),)])
    assert list(key.values()) == [1]
    aliased = shops.groupBy((F.col("id") % 4).alias("ssn"))
    assert keys(aliased, ["id"], [(pd.Series([1, 5]),)]) == [{"ssn": 1}]
    assert keys(shops.groupBy(), ["id"], [(pd.Series(range(8)),)]) == [None]


def test_matching_needs_no_spa_on_executors():
    pickled = cloudpickle.dumps(_keys([LongType()], False, "UTC"))
    imports_nothing = type("Strict", (pickle.Unpickler,), {"find_class": _not_spa})
    assert imports_nothing(io.BytesIO(pickled)).load()((np.int64(1),)) == (1,)


def _not_spa(self, module, name):
    assert not module.startswith("spa_jupyter")
    return pickle.Unpickler.find_class(self, module, name)
