"""What every `Plan` promises, on a classic session and on Connect."""

import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

from spa_jupyter.spark.datasets import plan_of
from spa_jupyter.spark.errors import JvmFault
from spa_jupyter.spark.plan.operators import Kind
from spa_jupyter.spark.plan.protocol import WantedRows, WantedUdf

SALES = [("a", 1), ("b", 0), ("a", 3)]


@pytest.fixture(params=["spark", "connect"])
def session(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def sales(session):
    return session.createDataFrame(SALES, "k string, v int")


def analyzed(dataframe):
    plan = plan_of(dataframe)
    if not plan.supports_analyzed_plan:
        pytest.skip(f"{type(plan).__name__} has no analyzed plan")
    return plan


def leaf_of(operator):
    return leaf_of(operator.children[0]) if operator.children else operator


def rows(dataframe):
    return sorted(map(tuple, dataframe.collect()))


def never(value):
    raise AssertionError("the UDF must not run")


@pytest.mark.smoke
def test_operators_lead_to_the_source_and_each_gives_its_own_rows(sales):
    report = sales.filter("v > 0").groupBy("k").agg(F.sum("v"))
    last = plan_of(report).operators()
    (kept,) = last.children
    assert (last.kind, last.name, last.key_count) == (Kind.GROUPING, "aggregate", 1)
    assert (kept.name, leaf_of(last).kind) == ("filter", Kind.SOURCE)
    assert (rows(last.frame), rows(kept.frame)) == ([("a", 4)], [("a", 1), ("a", 3)])
    assert last.computes(report) and not last.computes(sales)


def test_an_operator_carries_extra_columns_through_and_leaves_the_dataframe_as_it_was(sales):
    doubled = sales.select((sales.v * 2).alias("twice"))
    operator = plan_of(doubled).operators()
    tagged = operator.children[0].frame.withColumn("tag", F.upper("k"))
    assert rows(operator.over([tagged], ["tag"])) == [(0, "B"), (2, "A"), (6, "A")]
    assert rows(doubled.select("*")) == [(0,), (2,), (6,)]


def test_a_grouping_gives_the_key_of_each_group_and_of_each_input_row(sales):
    operator = plan_of(sales.groupBy(F.col("v") % 2).agg(F.max("v"))).operators()
    given = operator.children[0].frame
    assert [row.key for row in operator.with_keys(0, given, ["key"]).collect()] == [1, 0, 1]
    assert rows(operator.grouped([given], ["key"])) == [(0, 0, 0), (1, 3, 1)]


def test_a_plan_runs_on_other_leaves(session, sales):
    last = plan_of(sales.filter(sales.v > 0).select(sales.k)).operators()
    other = session.createDataFrame([("z", 9), ("y", 0)], sales.schema)
    assert rows(last.with_leaves({leaf_of(last): other})) == [("z",)]


def test_a_plan_can_be_used_again_after_spark_refused_a_rewrite(session, sales):
    operator = plan_of(sales.select(sales.v + 1)).operators()
    with pytest.raises(PySparkException):
        operator.over([session.range(1)], []).collect()
    assert rows(operator.over([operator.children[0].frame], [])) == [(1,), (2,), (4,)]


def test_a_subquery_is_a_link_whose_leaves_are_replaced_too(session):
    query = session.sql("SELECT id FROM range(4) WHERE id IN (SELECT id + 1 FROM range(2))")
    last = analyzed(query).operators()
    (link,) = last.links
    leaves = {leaf_of(last): session.range(9), leaf_of(link.operator): session.range(6, 7)}
    assert rows(last.with_leaves(leaves)) == [(7,)]


def test_what_a_plan_cannot_see_into_is_a_stop_that_says_why(session):
    plan = plan_of(session.sql("SELECT id + 1 FROM range(2)"))
    leaf = leaf_of(plan.operators())
    expected = (Kind.SOURCE, False) if plan.supports_analyzed_plan else (Kind.STOP, True)
    assert (leaf.kind, bool(leaf.caveat)) == expected


def test_an_operator_lists_its_udfs_with_their_arguments(sales):
    query = sales.select(F.udf(never)(sales.v + 1))
    (call,) = analyzed(query).operators().udf_calls()
    assert call.by_row and call.function().__name__ == "never" and b"never" in call.pickled
    assert rows(call.arguments(["given"], None).select("given")) == [(1,), (2,), (4,)]


def test_a_udfs_input_is_its_whole_rows_and_then_its_arguments(sales):
    plan = plan_of(sales.select(F.udf(never)(sales.v + 1)))
    (found,) = plan.udf_inputs(WantedUdf(None, "never"))
    assert (found.arguments, rows(found.rows)) == (1, [("a", 1, 2), ("a", 3, 4), ("b", 0, 1)])
    assert plan.udf_inputs(WantedUdf(lambda pickled: False, "never")) == []


def test_a_search_gives_whole_rows_and_can_be_ended(sales):
    plan = plan_of(sales.select(F.assert_true(sales.v > 0)))
    fault = JvmFault("USER_RAISED_EXCEPTION", "")
    (found,) = plan.failing_rows(WantedRows(fault, 10, lambda: None))
    assert (found.row.asDict(), found.doubt) == ({"k": "b", "v": 0}, None)

    def out_of_time():
        raise TimeoutError

    with pytest.raises(TimeoutError):
        plan.failing_rows(WantedRows(fault, 10, out_of_time))


def test_files_and_strict_readers_are_listed_with_the_columns_that_are_parsed(session, tmp_path):
    (file := tmp_path / "a.csv").write_text("a,1\n")
    strict = session.read.csv(str(file), "k string, v int", mode="FAILFAST")
    plan = plan_of(strict.select("v"))
    (read,) = plan.strict_reads()
    assert (read.format, read.used, read.schema.names) == ("csv", ["v"], ["k", "v"])
    (((listed,), _),) = plan.text_files(3)
    assert listed.endswith(str(file)) and leaf_of(plan.operators()).files.format == "csv"
    assert plan_of(session.read.csv(str(file), "k string")).strict_reads() == []


def test_the_text_names_every_column_or_says_that_it_does_not(session):
    narrow = plan_of(session.range(1).selectExpr("id AS only"))
    assert "only#" in narrow.explained() and "only#" in narrow.text().text
    assert narrow.text().all_words is None
    wide = plan_of(session.range(1).selectExpr(*(f"id AS c{n}" for n in range(60)))).text()
    assert "c59" in (wide.all_words() if wide.all_words else wide.text)


def test_a_suspect_is_tried_on_rows_in_both_orders(sales):
    query = sales.groupBy("k").agg(F.first("v"))
    (suspect,) = analyzed(query).suspects([query._jdf])
    assert (suspect.kind, suspect.columns) == ("node", ["k", "v"])
    trials = suspect.trials(suspect.inputs().where("k0 = 'a'").drop("k0"))
    assert list(map(rows, trials)) == [[("a", 1)], [("a", 3)]]
