"""Lineage on real SQL."""

from itertools import count

import pytest

import spa_jupyter as spa
from benchmarks import tpch
from spa_jupyter.spark.datasets import plan_of
from spa_jupyter.spark.graph import in_order

COMMAS = [
    "SELECT * FROM region, supplier, nation WHERE s_nationkey = n_nationkey "
    "AND n_regionkey = r_regionkey",
    "SELECT * FROM region, nation LEFT JOIN supplier ON s_nationkey = n_nationkey "
    "WHERE n_regionkey = r_regionkey AND s_acctbal IS NULL OR n_regionkey = r_regionkey",
    "SELECT * FROM region, supplier JOIN nation ON s_nationkey = n_nationkey "
    "AND n_regionkey = r_regionkey",
    "SELECT * FROM (SELECT * FROM region, nation) WHERE n_regionkey = r_regionkey",
    "SELECT * FROM region WHERE EXISTS (SELECT 1 FROM supplier, nation "
    "WHERE s_nationkey = n_nationkey AND n_regionkey = r_regionkey AND s_acctbal > 9900)",
]


def operators_of(query):
    def parts(operator):
        return [*operator.children, *(link.operator for link in operator.links)]

    return in_order([plan_of(query).operators()], parts)


@pytest.mark.parametrize("text", [2, 8, 19, *COMMAS], ids=count())
def test_no_comma_runs_as_a_cross_join(tpch_spark, text):
    query = tpch_spark.sql(tpch.queries().get(text, text))
    operators = operators_of(query)
    joins = [each for each in operators if each.name.endswith("join")]
    assert joins
    for join in joins:
        plan = join.frame._jdf.queryExecution().executedPlan().toString()
        assert "Cartesian" not in plan and "NestedLoop" not in plan
    assert sorted(operators[-1].frame.collect()) == sorted(query.collect())


def test_joins_that_change_places_keep_the_order_of_their_columns(tpch_spark):
    region, supplier, nation = map(tpch_spark.table, ("region", "supplier", "nation"))
    joined = region.join(supplier).join(nation)
    query = joined.where("s_nationkey = n_nationkey AND n_regionkey = r_regionkey")
    trace = spa.trace(query, "s_suppkey = 7")
    assert trace.data.collect() == query.where("s_suppkey = 7").collect()
    assert len(trace.inputs()) == 3


def test_a_correlated_subquery_over_four_tables_leads_to_the_offers_that_it_compared(tpch_spark):
    query = tpch_spark.sql(tpch.queries()[2])
    part = query.first().p_partkey
    inputs = spa.trace(query, f"p_partkey = {part}").inputs()
    offers = tpch_spark.sql(
        "SELECT partsupp.* FROM partsupp, supplier, nation, region WHERE s_suppkey = ps_suppkey "
        "AND s_nationkey = n_nationkey AND n_regionkey = r_regionkey AND r_name = 'EUROPE' "
        f"AND ps_partkey = {part}"
    )
    traced = [each.value for each in inputs if "partsupp" in each.file]
    assert sorted(traced) == sorted(offers.collect())
