"""The whole rows behind the arguments that a UDF failed on."""

import io
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyspark import cloudpickle
from pyspark.sql import functions as F
from pyspark.sql.types import LongType

from spa_jupyter.spark.rows import group_keys, matching, whole_rows


@pytest.fixture(params=["spark", "connect"])
def shops(request):
    text = "SELECT id, IF(id % 3 = 0, NULL, id) AS code FROM range(0, 8, 1, 2)"
    return request.getfixturevalue(request.param).sql(text)


def district(*values):
    raise AssertionError("the failing UDF must not run")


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
    # A Connect client cannot tell that Spark moves the filter beneath the aggregate.
    assert found == [None if "connect" in type(shops).__module__ else {"id": 6}]


def test_a_rollups_subtotal_has_null_in_its_key(shops):
    groups = shops.withColumn("town", F.expr("id DIV 3")).rollup("town", "code")
    assert keys(groups, ["id"], [(pd.Series([6, 7]),)]) == [{"town": 2, "code": None}]


def test_a_computed_key_is_named_and_a_grand_total_has_none(shops):
    (key,) = keys(shops.groupBy(F.col("id") % 4), ["id"], [(pd.Series([1, 5]),)])
    assert list(key.values()) == [1]
    assert keys(shops.groupBy(), ["id"], [(pd.Series(range(8)),)]) == [None]


def test_matching_needs_no_spa_on_executors():
    pickled = cloudpickle.dumps(matching._keys([LongType()], False, "UTC"))
    imports_nothing = type("Strict", (pickle.Unpickler,), {"find_class": _not_spa})
    assert imports_nothing(io.BytesIO(pickled)).load()((np.int64(1),)) == (1,)


def _not_spa(self, module, name):
    assert not module.startswith("spa_jupyter")
    return pickle.Unpickler.find_class(self, module, name)
