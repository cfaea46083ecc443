"""The whole rows behind the arguments that a UDF failed on."""

import io
import pickle

import numpy as np
import pytest
from pyspark import cloudpickle
from pyspark.sql import functions as F
from pyspark.sql.types import LongType

from spa_jupyter.spark.rows import matching, whole_rows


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


def test_matching_needs_no_spa_on_executors():
    pickled = cloudpickle.dumps(matching._keys([LongType()], False, "UTC"))
    imports_nothing = type("Strict", (pickle.Unpickler,), {"find_class": _not_spa})
    assert imports_nothing(io.BytesIO(pickled)).load()((np.int64(1),)) == (1,)


def _not_spa(self, module, name):
    assert not module.startswith("spa_jupyter")
    return pickle.Unpickler.find_class(self, module, name)
