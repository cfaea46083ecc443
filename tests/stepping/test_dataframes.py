"""Stepping along a DataFrame's steps, on both back ends."""

import datetime
import decimal
import json

import pytest
from pyspark.errors import PySparkException
from pyspark.sql import Window
from pyspark.sql import functions as F

import spa_jupyter as spa
from spa_jupyter.model import spa_file
from spa_jupyter.spark.classic_names import Py4JJavaError

SALES = [(1, "north", "90", 5, 2), (2, "south", "40", 3, 3), (3, "north", "12", 4, 0)]
COLUMNS = "id int, region string, revenue string, sold int, returned int"
REGIONS = [("north", "Ada"), ("south", "Bo"), ("south", "Cy")]


@pytest.fixture
def classic(spark):
    before = spark.conf.get("spark.sql.ansi.enabled")
    spark.conf.set("spark.sql.ansi.enabled", "true")
    yield spark
    spark.conf.set("spark.sql.ansi.enabled", before)


def sales_of(session, rows=SALES):
    return session.createDataFrame(rows, COLUMNS)


def failed(frame):
    with pytest.raises((PySparkException, Py4JJavaError)), spa.debug(frame.sparkSession) as run:
        frame.collect()
    return run


def replay(frame):
    return failed(frame).failures[0].checkpoints[0].replay()


def starred(stepper):
    return [line.split()[1] for line in repr(stepper).splitlines() if line.startswith("* ")]


def per_unit(sales):
    priced = sales.withColumn("revenue", F.col("revenue").cast("int")).filter("sold > 0")
    return priced.withColumn("unit", F.col("revenue") / (F.col("sold") - F.col("returned")))


@pytest.mark.smoke
def test_it_opens_at_the_failing_step_and_moves_along_the_steps(session):
    stepper = replay(per_unit(sales_of(session)))
    assert stepper.rows == [(2, "south", 40, 3, 3)] and stepper.frames == []
    assert stepper.values["sold - returned"] == 0
    assert stepper.values["revenue / (sold - returned)"] is stepper.error
    assert "DIVIDE_BY_ZERO" in str(stepper.error)
    assert 'withColumn("unit", F.col("revenue")' in repr(stepper)
    assert "sold - returned -> 0" in repr(stepper)
    assert stepper.evaluate("try_divide(revenue, sold + 1)") == 10
    with pytest.raises(PySparkException, match="nope"):
        stepper.evaluate("nope + 1")
    assert stepper.next_transformation().error

    assert stepper.step_back().transformation == "filter"
    assert stepper.values == {"sold > 0": True, "sold": 3} and stepper.error is None
    assert starred(stepper) == ["revenue"]
    assert stepper.step_back().rows == [SALES[1]] and stepper.evaluate("revenue") == "40"
    assert stepper.step_back().step_back().transformation == "createDataFrame"
    assert stepper.next_transformation().step_over().step_into().error
    stepper.close()
    with pytest.raises(spa.SpaError, match="closed"):
        stepper.step_back()


def test_a_join_shows_the_partners_and_tells_columns_of_one_name_apart(session):
    sales = sales_of(session).alias("s")
    regions = session.createDataFrame(REGIONS[:2], "region string, boss string").alias("r")
    joined = sales.join(regions, sales.region == regions.region)
    ratio = F.length(regions.region) / F.expr("s.sold - s.returned")
    stepper = replay(joined.select(sales.region, ratio.alias("x")))
    assert stepper.rows == [(*SALES[1], "south", "Bo")]
    assert stepper.evaluate("concat(r.boss, s.id)") == "Bo2"
    assert stepper.step_back().rows == [SALES[1], ("south", "Bo")]
    assert True in stepper.values.values() and "Partners, 1 row" in repr(stepper)
    assert starred(stepper.next_transformation()) == ["region", "boss"]


def test_a_join_fails_on_its_key_or_on_a_pair(session):
    sales, numbers = sales_of(session, [(1, "n", "x", 2, 2)]), session.range(2, 3).toDF("n")
    stepper = replay(sales.join(numbers, sales.revenue.cast("long") == numbers.n))
    assert stepper.rows == [(1, "n", "x", 2, 2)] and "join" in stepper.transformation
    assert "CAST_INVALID_INPUT" in str(stepper.error)
    stepper = replay(sales.join(numbers, 1 / (sales.sold - numbers.n) > 0))
    assert stepper.rows == [(1, "n", "x", 2, 2), (2,)] and stepper.values["sold - n"] == 0
    assert stepper.step_back().rows == [(1, "n", "x", 2, 2)]


def test_a_group_fails_on_its_totals(session):
    rows = [*SALES, (4, "south", "1", 1, 1)]
    ratio = F.count("id") / F.sum(F.col("sold") - F.col("returned"))
    stepper = replay(sales_of(session, rows).groupBy("region").agg(ratio.alias("ratio")))
    assert sorted(stepper.rows) == [rows[1], rows[3]] and stepper.error
    assert (stepper.values["count(id)"], stepper.values["sum(sold - returned)"]) == (2, 0)
    assert stepper.evaluate("sum(sold)") == 4
    first = stepper.evaluate("id")
    assert {first, stepper.next_record().evaluate("id")} == {2, 4}


def test_sql_text_is_stepped_through_and_an_untaken_branch_shows_no_error(session):
    sales_of(session).createOrReplaceTempView("stepped")
    query = """
        SELECT CASE WHEN sold > 9 THEN CAST(region AS INT) ELSE sold / (sold - returned) END AS x
        FROM stepped WHERE id > 1"""
    stepper = replay(session.sql(query))
    assert stepper.values["sold - returned"] == 0 and stepper.values["sold > 9"] is False
    assert "CAST(region AS INT)" not in stepper.values
    assert "CAST(region AS INT) -> not evaluated" in repr(stepper)
    assert stepper.step_back().values["id > 1"] is True


def test_into_enters_a_udf_and_comes_back(session):
    def net(sold, returned):
        left = sold - returned
        return int(left)

    ratio = 1 / F.udf(net, "int", useArrow=False)("sold", "returned")
    stepper = replay(sales_of(session).select("id", ratio.alias("x")))
    assert stepper.values["net(sold, returned)"] == 0
    assert stepper.step_into().frames[-1].locals == {"sold": 3, "returned": 3}
    assert stepper.rows is stepper.values is None
    assert stepper.step_over().evaluate("left + 1") == 1
    assert stepper.step_back().step_back().rows == [SALES[1]]
    assert stepper.step_into().step_out().step_out().rows == [SALES[1]]


def test_back_from_a_failure_in_a_udf_goes_out_to_its_step(session):
    def share(sold, returned):
        return sold // (sold - returned)

    shares = F.udf(share, "int", useArrow=False)("sold", "returned")
    stepper = replay(sales_of(session).filter("id < 9").withColumn("share", shares))
    assert stepper.step_over().error and stepper.step_back().rows is None
    assert stepper.step_back().rows == [SALES[1]] and "ZeroDivisionError" in repr(stepper)
    assert stepper.step_back().values["id < 9"] is True
    assert stepper.next_transformation().step_into().frames[-1].locals["sold"] == 3


def test_back_takes_the_side_of_a_join_that_the_failing_columns_come_from(session):
    nets = sales_of(session).select("region", (F.col("sold") - F.col("returned")).alias("net"))
    regions = session.createDataFrame(REGIONS[:2], "region string, boss string")
    stepper = replay(regions.join(nets, "region", "left").select("boss", 1 / F.col("net")))
    assert stepper.step_back().rows == [REGIONS[1], ("south", 0)]
    assert stepper.step_back().values["sold - returned"] == 0


def test_a_part_of_a_lambda_has_a_value_for_each_element_and_keeps_a_secret(classic):
    rows = classic.createDataFrame(
        [([3, 1], [4711], ("ann", "hunter2-opal"))],
        "sizes array<int>, password array<int>, user struct<name:string, token:string>",
    )
    stepper = replay(
        rows.selectExpr(
            "transform(sizes, x -> 6 / (x - 1))",
            "filter(sizes, y -> CASE WHEN y > 1 THEN 6 / (y - 1) > 0 END)",
            "transform(password, p -> p + 1)",
            "reverse(user.token)",
            "upper(user.name)",
        )
    )
    assert stepper.values["x - 1"] == [2, 0] and "DIVIDE_BY" in str(stepper.values["6 / (x - 1)"])
    assert stepper.values["y > 1"] == [True, False] and "y - 1" not in stepper.values
    assert "ANN" in repr(stepper) and "4712" not in repr(stepper) and "lapo" not in repr(stepper)


def test_a_row_is_traced_back_past_a_step_that_fails_too(session):
    rows = [(1, "x", "y", 1, 1), (2, "z", "2", 1, 1)]
    cast = sales_of(session, rows).withColumn("region", F.col("region").cast("int"))
    run = failed(cast.withColumn("revenue", F.col("revenue").cast("int")))
    run.find_all()
    (group,) = (each for each in run.failures if "'y'" in each.message)
    stepper = group.checkpoints[0].replay()
    assert "'y'" in str(stepper.error)
    assert stepper.step_back().rows == [rows[0]] and "'x'" in str(stepper.error)


def test_a_trace_takes_an_input_to_the_result(session):
    regions = session.createDataFrame(REGIONS, "region string, boss string")
    joined = sales_of(session).filter("id < 3").join(regions, "region")
    report = joined.groupBy("region").agg(F.sum("sold").alias("total"))
    stepper = spa.trace(report, "region = 'south'").replay()
    assert (stepper.transformation, stepper.rows) == ("filter", [SALES[1]])
    assert sorted(stepper.next_transformation().rows[1:]) == REGIONS[1:]
    assert stepper.to_action_result() == [("south", 6)]
    assert stepper.step_back().values["sum(sold)"] == 6


def test_a_traced_row_ends_where_it_is_dropped_or_fails(classic):
    sales = sales_of(classic)
    stepper = spa.trace(sales, "id = 3", to=sales.filter("returned > 0").select("id")).replay()
    assert stepper.next_transformation().values["returned > 0"] is False
    assert "goes no further" in repr(stepper)
    stepper = failed(per_unit(sales)).failures[0].checkpoints[0].trace().replay()
    assert stepper.rows == [SALES[1]]
    assert stepper.next_transformation().next_transformation().values["sold - returned"] == 0


@pytest.mark.smoke
def test_windows_generators_unions_and_moved_filters(classic):
    sales = sales_of(classic)
    gap = F.col("sold") / (F.col("id") - F.min("id").over(Window.partitionBy("region")) - 2)
    stepper = replay(sales.withColumn("gap", gap))
    assert stepper.evaluate("id") == 3 and stepper.error
    assert sorted(row.id for row in stepper.step_back().rows) == [1, 3]

    parts = sales.limit(0).union(sales).select("id", F.explode(F.array("sold", "returned")))
    stepper = replay(parts.select("id", 1 / F.col("col")))
    assert stepper.rows == [(3, 0)] and stepper.step_back().rows == [SALES[2]]

    joined = sales.join(
        classic.createDataFrame(REGIONS[:2], "region string, boss string"), "region"
    )
    stepper = replay(joined.filter("1 / returned > 0"))
    assert stepper.transformation == "filter" and stepper.evaluate("boss") == "Ada"


def test_a_step_with_a_window_or_a_rollup_does_not_hide_a_failure(session):
    sales, number = sales_of(session), F.col("region").cast("int")
    rank = F.rank().over(Window.partitionBy("sold").orderBy("id"))
    stepper = replay(sales.filter("id = 2").select("id", "sold", number).withColumn("rank", rank))
    assert stepper.values["region"] == "south" and stepper.step_back().rows == [SALES[1]]
    stepper = replay(sales.filter("id = 2").rollup("sold").agg(F.sum(number)))
    assert stepper.values["region"] == "south" and stepper.error


@pytest.mark.parametrize("period", ["make_interval(0, 1)", "make_ym_interval(0, 1)"])
def test_a_part_that_python_cannot_hold_does_not_hide_the_others(session, period):
    due = f"date_add(DATE'2024-01-01' + {period}, int(sold div (sold - returned)))"
    stepper = replay(sales_of(session).selectExpr(f"{due} AS due"))
    assert stepper.values["sold - returned"] == 0
    assert "DIVIDE_BY_ZERO" in str(stepper.error)


def test_odd_names_and_types_keep_their_values(session):
    moment = datetime.datetime(2024, 3, 1, 12, 0, 0, 5)
    row = ("x", moment, decimal.Decimal("1.50"), {"k": [1, None]}, (None, b"\0"), None)
    schema = (
        "`a.b c` string, t timestamp, d decimal(4,2), m map<string,array<int>>, "
        "s struct<p:int,q:binary>, n date"
    )
    frame = session.createDataFrame([row], schema).filter("d > 1")
    stepper = replay(
        frame.select(F.col("`a.b c`").cast("int"), F.transform("m.k", lambda v: v + 1))
    )
    assert stepper.evaluate("struct(t, d, m, s, n)") == row[1:]
    assert stepper.values["`a.b c`"] == "x" and [2, None] in stepper.values.values()
    assert stepper.step_back().rows == [row]


def test_a_udf_with_side_effects_is_not_run_again_to_go_back(classic, tmp_path):
    log = tmp_path / "calls"

    def noted(sold):
        with open(log, "a") as file:
            file.write(".")
        return sold

    sales = sales_of(classic).withColumn("sold", F.udf(noted, "int", useArrow=False)("sold"))
    run = failed(sales.select(1 / (F.col("sold") - F.col("returned"))))
    run.find_all(side_effects=True)
    calls = log.read_text()
    stepper = run.failures[0].checkpoints[0].replay()
    assert stepper.values["sold - returned"] == 0
    with pytest.raises(spa.SpaError, match=r"trace\(\).replay\(\)"):
        stepper.step_back()
    assert log.read_text() == calls


def test_a_replay_is_saved_and_hides_what_comes_of_a_secret(classic, tmp_path):
    users = classic.createDataFrame(
        [("ann", "hunter2-opal", 0)], "name string, password string, n int"
    )
    renamed = users.select("name", "n", F.reverse("password").alias("p"), "password")
    run = failed(renamed.select(F.length(F.upper(F.substring("password", 1, 6))) / F.col("n")))
    stepper = run.failures[0].checkpoints[0].replay()
    assert "HUNTER" in stepper.values.values()
    assert stepper.evaluate("substr(password, 9)") == "opal"
    shown = [repr(stepper), stepper._repr_mimebundle_(), repr(stepper.step_back())]
    stepper.step_back()
    run.save(tmp_path / "run.spa")
    (saved,) = spa_file.read(tmp_path / "run.spa").run.recordings
    assert len(saved.stepper.recording) == 3 and saved.stepper.console
    shown += [repr(saved), spa.load(tmp_path / "run.spa")._repr_mimebundle_()]
    text = json.dumps(shown).lower()
    assert "'ann'" in text and "divide_by_zero" in text
    assert not [
        word for word in ("hunter", "opal", "lapo") if f"{word}'" in text or f"'{word}" in text
    ]


def test_a_secret_stays_hidden_under_another_name_and_type(classic):
    users = classic.createDataFrame([("4711", 0)], "password string, n int")
    renamed = users.select("n", (F.col("password").cast("int") + 1).alias("code"))
    stepper = replay(renamed.select((F.col("code") * 2) / F.col("n")))
    stepper.step_back().next_transformation()
    assert stepper.values["code * 2"] == 9424
    assert "9424" not in repr(stepper) and "4712" not in repr(stepper) and "n = 0" in repr(stepper)


def test_a_wide_step_shows_its_failing_column_first_and_has_every_value(classic):
    ratios = [
        (F.col("sold") / (F.col("returned") + (n - 50))).alias(f"c{n}") for n in range(50, 110)
    ]
    stepper = replay(sales_of(classic, SALES[2:]).select(*reversed(ratios)))
    assert "AS c50 -> raises DIVIDE_BY_ZERO" in repr(stepper).partition("\n  | ")[0]
    assert [stepper.values[f"sold / (returned + {n})"] for n in (1, 40, 59)] == [4, 0.1, 4 / 59]


def test_without_data_a_replay_keeps_only_code_and_types(classic):
    stepper = replay(per_unit(sales_of(classic)))
    spa.configure(data=False)
    try:
        shown = repr(stepper) + json.dumps(stepper.step_back()._repr_mimebundle_())
    finally:
        spa.configure(data=True)
    assert "sold - returned -> <int>" in shown
    assert "south" not in shown and "= 40" not in shown


def test_the_row_of_a_failed_write_is_stepped_through(classic, tmp_path):
    per_unit(sales_of(classic)).createOrReplaceTempView("written")
    writes = [
        lambda: classic.table("written").write.parquet(str(tmp_path / "files")),
        lambda: classic.sql(
            f"CREATE TABLE stepped_units USING parquet LOCATION '{tmp_path}/t' AS TABLE written"
        ),
    ]
    for write in writes:
        with pytest.raises((PySparkException, Py4JJavaError)), spa.debug(classic) as run:
            write()
        stepper = run.failures[0].checkpoints[0].replay()
        assert stepper.values["sold - returned"] == 0
        assert stepper.step_back().step_back().rows == [SALES[1]]
