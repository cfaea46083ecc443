"""A click on a step, a loss or a finding shows those rows."""

import pytest
from pyspark.sql import functions as F

import spa_jupyter as spa
from spa_jupyter.flow import browsing
from spa_jupyter.model.tables import PageRequest, RowQuery


def page(shown, part, **query):
    found = shown._browser.page(part.table, PageRequest(RowQuery(**query), 0, 500))
    previews = (row.value.preview for row in found.rows)
    return found.total, [[cell.text for _, cell in e.children] or e.text for e in previews]


def first_column(shown, part):
    total, rows = page(shown, part, sorted_by=0)
    assert total == len(rows)
    return [int(row[0]) for row in rows]


@pytest.mark.smoke
def test_each_step_and_loss_has_all_its_rows(session):
    rows = session.range(12).selectExpr("id % 10 AS k", "map('a', id % 10) AS `m.m`")
    kept = (
        rows.dropDuplicates(["k"]).filter("nullif(k, 1) > 0").join(session.range(8).toDF("k"), "k")
    )
    flow = spa.flow(kept.orderBy("k").limit(4))
    lost = {
        (step.name, side): first_column(flow, each)
        for step in flow._data.steps
        for side, each in enumerate(step.inputs)
        if each.lost
    }
    assert lost == {
        ("dropDuplicates", 0): [0, 1],
        ("filter", 0): [0, 1],
        ("inner join", 0): [8, 9],
        ("inner join", 1): [0, 1],
        ("limit", 0): [6, 7],
    }
    assert first_column(flow, flow._data.steps[-1]) == [2, 3, 4, 5]


def test_spark_sorts_and_searches_what_is_not_held_and_secrets_stay_hidden(
    spark, tmp_path, monkeypatch
):
    monkeypatch.setattr(browsing, "MOST_HELD", 30)
    columns = "id", "concat('hunter', id) AS password", "uuid() AS noise", "1000 + id AS pin_code"
    spark.range(40_000).selectExpr(*columns).write.parquet(str(tmp_path / "users"))
    users = spark.read.parquet(str(tmp_path / "users"))
    made = "id", "array(password) AS a", "password AS word", "length(password) AS n"
    flow = spa.flow(users.selectExpr(*made).filter("id >= 100"))
    last = flow._data.steps[-1]
    assert not last.previews

    total, rows = page(flow, last, sorted_by=0, descending=True)
    assert (total, len(rows), rows[0][0], rows[0][3]) == (39_900, 30, "39999", "11")
    assert page(flow, last, search="3999")[0] == 14
    assert page(flow, last, search="hunter1") == (0, [])
    assert page(flow, last.inputs[0])[0] == 100
    assert len(flow._data.steps[-1].inputs[0].previews) == 20
    assert "hunter" not in str(rows) + str(flow._repr_mimebundle_())


def test_a_finding_has_more_rows_than_its_records(spark, tmp_path):
    (tmp_path / "a.csv").write_text("".join(f"{n},x\n{n}\n" for n in range(150)))
    rows = spark.read.csv(str(tmp_path / "a.csv"), "id int, text string")
    rows = rows.withColumn("n", F.expr("try_cast(text AS int)"))
    flow, nulls = spa.flow(rows), spa.why_null(rows, "n")
    for found in (flow.findings, nulls, spa.why_not(rows.dropna(), "id < 75")):
        assert {page(found, each)[0] for each in found._data.findings} == {150}
    assert sorted(each.kind for each in flow.findings) == ["malformed", "nulled"]


def test_a_column_that_raises_is_left_out_if_the_query_never_computes_it(spark):
    rows = spark.range(3).withColumn("a", F.expr("raise_error('no')").cast("int"))
    flow = spa.flow(rows.filter("id > 0").select("id"))
    assert page(flow, flow._data.steps[2].inputs[0]) == (1, [["0"]])
