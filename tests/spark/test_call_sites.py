"""Which line made a step or an expression."""

import linecache

import pytest
from pyspark.sql import functions as F

from spa_jupyter.spark.call_sites import step_of, steps_to
from spa_jupyter.spark.classic.plan.call_sites import CallSites
from spa_jupyter.spark.classic.plan.nodes import Builder
from spa_jupyter.spark.classic.plan.optimizer import pushed_down
from spa_jupyter.spark.expression_sites import Clue, expression_site
from tests.cells import run_cell

PIPELINE = """
    items = spark.createDataFrame([("tea", "4", "2")], "item string, price string, sold string")
    share = F.col("price").cast("int") / F.col("sold").cast("int")
    priced = (
        items.filter("length(item) > 1")
        .withColumn("share", share)
        .where(F.upper("item") != "JAM")
    )
    priced.createOrReplaceTempView("priced")
    result = spark.sql('''
        SELECT url_decode(item) AS item
        FROM priced
        WHERE share % 2 = 0
    ''')
"""


def marked(site):
    line, _, column, end = site.positions
    return line, linecache.getline(site.file, line)[column:end]


def pipeline(spark):
    run_cell(PIPELINE, names := {"spark": spark, "F": F})
    return names


@pytest.mark.smoke
@pytest.mark.parametrize("session", ["spark", "connect"])
def test_an_expression_is_found_by_its_function_and_columns(session, request):
    steps = steps_to(step_of(pipeline(request.getfixturevalue(session))["result"]))

    def found(function, sql):
        return marked(expression_site(steps, Clue.of("", sql, function)))

    assert [step.name for step in steps][:3] == ["createDataFrame", "filter", "withColumn"]
    assert marked(steps[2].site) == (5, 'withColumn("share", share)')
    assert found("cast", "CAST(sold AS INT)") == (2, 'F.col("sold").cast("int")')
    assert found("divide", "(price / sold)")[1].startswith('F.col("price").cast("int") / F')
    assert found("url_decode", "url_decode(item)") == (10, "url_decode(item)")
    assert expression_site(steps, Clue.of("", "to_date(item)", "to_date")) is None


def test_a_node_keeps_its_line_when_the_optimizer_moves_it(spark):
    priced = pipeline(spark)["priced"]
    sites, plan = CallSites(priced), pushed_down(Builder(priced).plan_of(priced))
    project = next(node for node in plan.walk() if node.kind == "Project")
    assert str(sites.site_of(project)).startswith("withColumn, ")
    assert marked(sites.site_of(project.find("Cast")[0])) == (2, 'F.col("price").cast("int")')
    conditions = [each for node in plan.walk() for each in node.conditions]
    lines = {sites.site_of(each).line for each in conditions if each.kind != "IsNotNull"}
    assert lines == {4, 6}


@pytest.mark.smoke
def test_a_clause_of_sql_has_its_own_line_and_a_views_steps_have_theirs(spark):
    result = pipeline(spark)["result"]
    sites, plan = CallSites(result), Builder(result).plan_of(result)
    filters = [sites.site_of(node) for node in plan.walk() if node.kind == "Filter"]
    assert [site.line for site in filters] == [4, 6, 12]
    assert marked(filters[-1]) == (12, "share % 2 = 0")
