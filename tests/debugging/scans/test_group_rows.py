"""A grid reaches every record of a group, not only those that have checkpoints."""

import pytest
from pyspark.sql import functions as F

import spa_jupyter as spa
from spa_jupyter.api.run import Checkpoint
from spa_jupyter.debugging.scans import column_types
from spa_jupyter.debugging.scans.group_rows import _with_secret
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.tables import PageRequest, RowQuery
from spa_jupyter.notebook.panel.tables import RunTables
from spa_jupyter.sharing.trying_tests import tried_test
from spa_jupyter.spark.held_rows import HeldRow, HeldRows
from spa_jupyter.spark.row_values import row_of
from spa_jupyter.views.content.tables import page_json


def last_page(run, place, **changes):
    (group,) = run._data().all_groups
    query = {"sortedBy": place, "descending": True, "search": "", "start": 0, "count": 2}
    arguments = {"table": f"group {group.id}", "whole": False, **query, **changes}
    return RunTables().page(run._session, arguments)


def flights(spark):
    delay = "if(id % 2 = 0, cast(id AS string), concat('NA', id)) AS delay"
    return spark.range(600, numPartitions=2).selectExpr("id", "'UA' AS carrier", delay)


@pytest.mark.parametrize("session", ["spark", "connect"])
@pytest.mark.parametrize("in_python", [False, True])
def test_find_all_keeps_every_whole_row(request, session, in_python, failing):
    frame = flights(request.getfixturevalue(session))
    minutes = F.udf(lambda text: int(text), "int")("delay") if in_python else F.col("delay") + 1
    with failing() as run:
        frame.withColumn("minutes", minutes).collect()
    (group,) = run.find_all()
    assert len(group.checkpoints) == 100
    page = last_page(run, 0)
    assert (page["total"], page["reachable"]) == (300, 300)
    assert (page["columns"], page["atFault"]) == (["id", "carrier", "delay"], [2])
    assert [row["cells"] for row in page["rows"]] == [
        ["599", "'UA'", "'NA599'"],
        ["597", "'UA'", "'NA597'"],
    ]

    tables, session, asked = RunTables(), run._session, {"group": group._data().id}
    tables.name_types(session, asked)
    assert last_page(run, 0)["types"] == ["bigint", "string", "string"]
    id = tables.open(session, {**asked, "index": page["rows"][0]["index"]})["id"]
    opened = Checkpoint(session, group._group, session.checkpoint(id))
    assert (opened.row.id, len(group.checkpoints)) == (599, 100)
    assert [(each.id, each.replayable) for each in run._data().opened] == [(id, True)]
    with opened.replay() as stepper:
        assert "NA599" in str(stepper)


def test_types_reach_a_group_that_find_all_replaced_while_they_were_sought(
    spark, failing, monkeypatch
):
    with failing() as run:
        flights(spark).withColumn("minutes", F.col("delay") + 1).collect()
    (group,) = run.find_all()
    seek, scans = column_types._types, [run.find_all]

    def overtaken(query, rows):
        if scans:
            scans.pop()()
        return seek(query, rows)

    monkeypatch.setattr(column_types, "_types", overtaken)
    RunTables().name_types(run._session, {"group": group._data().id})
    assert run.failures[0]._group is not group._group
    assert last_page(run, 0)["types"] == ["bigint", "string", "string"]


def test_rejects_are_searched_and_masked(sc):
    users = [{"n": n, "password": f"Zq7pw{n}-K3xv", "age": "?"} for n in range(300)]
    with pytest.warns(spa.SpaWarning), spa.debug(mode="ignore") as run:
        sc.parallelize(users, 2).map(lambda user: int(user["age"])).collect()
    page = last_page(run, 0, search="29")
    assert [row["cells"] for row in page["rows"]] == [["299", "•••", "'?'"], ["298", "•••", "'?'"]]
    assert last_page(run, 0, search="k3xv")["rows"] == []
    asked = {"group": run._data().all_groups[0].id, "index": page["rows"][0]["index"]}
    id = RunTables().open(run._session, asked)["id"]
    assert "fails with ValueError" in tried_test(run._session, id).verdict
    assert "k3xv" not in repr(run._data().opened).lower()
    with pytest.raises(spa.SpaError, match="no such page"):
        last_page(run, -1)


def test_a_secret_column_under_another_name_is_masked_on_every_page():
    pins = (HeldRow(row_of(["id", "code"], [n, f"Zq7pw{n}-K3xv"]), str(n)) for n in range(200))
    rows = HeldRows([_with_secret(each, ("code",), "password") for each in pins], Masker())
    page = page_json(rows.page(PageRequest(RowQuery(), 150, 1)), False)
    assert (page["columns"], page["rows"][0]["cells"]) == (["id", "code"], ["150", "•••"])
    assert rows.page(PageRequest(RowQuery(search="k3xv"), 0, 1)).rows == ()
