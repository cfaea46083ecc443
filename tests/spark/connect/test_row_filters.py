"""Dropping rows on Spark Connect, where the client rewrites a plan that it cannot resolve."""

import pytest
from pyspark.errors import PythonException
from pyspark.sql import functions as F

import spa_jupyter as spa

pytestmark = pytest.mark.filterwarnings("ignore:.* ignored .* of ")


def inverse():
    return F.udf(lambda n: 1 / n, "double")("id")


def test_a_row_is_dropped_from_a_plan_of_many_steps(connect):
    rows = connect.range(4)
    for _ in range(60):
        rows = rows.where("id >= 0")
    with spa.debug(connect, mode="ignore") as run:
        assert rows.select(inverse()).collect() == [(1.0,), (0.5,), (1 / 3,)]
    assert run.ignored.count == 1


def test_a_star_in_sql_text_takes_in_none_of_spas_columns(connect):
    def query(first):
        return connect.range(first, 4).select(inverse(), F.expr("hash(*)"))

    expected = query(1).collect()
    with spa.debug(connect, mode="ignore"):
        assert query(1).collect() == expected
    with pytest.raises(PythonException), spa.debug(connect, mode="ignore"):
        query(0).collect()
