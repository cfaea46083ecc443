"""An edited expression gives what plain Spark gives for the query that is written so."""

import re

import pytest
from pyspark.sql import functions as F

import spa_jupyter as spa

ROWS = [("tea", "4", 2), ("jam", "n/a", 1), ("tea", "6", 0), ("oil", "7", 1)]


@pytest.fixture
def items(session):
    items = session.createDataFrame(ROWS, "item string, price string, sold int")
    items.createOrReplaceTempView("items")
    yield items
    session.catalog.dropTempView("items")


def failed(action):
    with pytest.raises(Exception, match=r"CAST_|DIVIDE_|OVERFLOW"), spa.debug() as run:
        action()
    return run


def group_of(run, error_type="CAST_INVALID_INPUT"):
    assert run.failures  # which waits for the search that the error started
    return next(each for each in run.find_all() if each.error_type == error_type)


@pytest.mark.smoke
def test_an_edit_is_tried_and_resumed(items):
    prices = items.withColumn("n", F.col("price").cast("int")).select("item", "n")
    run = failed(prices.collect)
    group = group_of(run)
    assert [row.item for row in run.try_fix().still_failing] == ["jam"]

    run.edit(group, "cast(replace(price, '4', '5') AS int)")
    trial = run.try_fix()
    assert [row.item for row in trial.still_failing] == ["jam"]
    assert [row.price for row in trial.changed] == ["4"]

    run.edit(group, F.coalesce(F.expr("try_cast(price AS int)"), F.lit(0)))
    assert "1 cured, 0 still failing; 0 of 3 good records changed" in repr(run.try_fix())
    assert "coalesce" in run.changes()[0].diff
    assert [row.n for row in run.resume()] == [4, 0, 6, 7]
    with pytest.raises(Exception, match="CAST_INVALID_INPUT"):
        prices.collect()


@pytest.mark.parametrize(
    "query",
    [
        "SELECT item FROM items WHERE sold < 5 AND {} > 4",
        "SELECT {} % 2 AS odd, count(*) AS n FROM items GROUP BY {} % 2",
        "SELECT a.item, b.id FROM items a JOIN range(9) b ON {} = b.id",
        "WITH t AS (SELECT item, {} AS n FROM items) SELECT t.n, u.n FROM t JOIN t u USING (item)",
        "SELECT id FROM range(9) WHERE id IN (SELECT {} FROM items)",
        "SELECT item, sum({}) OVER (PARTITION BY item) AS total FROM items",
    ],
)
def test_an_expression_is_mended_in_each_clause(session, items, query):
    run = failed(session.sql(query.replace("{}", "cast(price AS int)")).collect)
    run.edit(group_of(run), "try_cast(price AS int)")
    expected = session.sql(query.replace("{}", "try_cast(price AS int)")).collect()
    assert sorted(run.resume(), key=repr) == sorted(expected, key=repr)


def test_a_resumed_write_meets_the_next_fault_and_keeps_the_first_edit(session, items, tmp_path):
    each = (F.col("price").cast("int") / F.col("sold")).alias("each")
    run = failed(lambda: items.select(each).coalesce(1).write.parquet(str(tmp_path / "out")))
    run.edit(group_of(run), "try_cast(price AS int)")
    with pytest.raises(Exception, match="DIVIDE_BY_ZERO"):
        run.resume()
    run.edit(group_of(run, "DIVIDE_BY_ZERO"), "try_divide(try_cast(price AS int), sold)")
    run.resume()
    written = session.read.parquet(str(tmp_path / "out")).collect()
    assert [row.each for row in written] == [2.0, None, None, 7.0]


@pytest.mark.parametrize(
    "query",
    [
        lambda items: items.groupBy("price").agg(F.max("sold") / F.min("sold")),
        "SELECT price, max(sold) / min(sold) FROM items GROUP BY price",
        "SELECT price, 1 FROM items GROUP BY price HAVING max(sold) / min(sold) > 0",
    ],
)
def test_an_expression_over_aggregates_is_tried_on_its_groups(session, items, query):
    run = failed((session.sql(query) if isinstance(query, str) else query(items)).collect)
    run.edit(group_of(run, "DIVIDE_BY_ZERO"), "try_divide(max(sold), min(sold))")
    assert len(run.try_fix().cured) == 1
    assert {price for price, spread in run.resume() if spread == 1} == {"4", "n/a", "7"}


def test_a_view_is_mended_for_the_run_and_stays_as_it_was(session, items):
    session.sql("CREATE TEMP VIEW numbers AS SELECT cast(price AS int) AS n FROM items")
    try:
        with spa.debug() as run:
            with pytest.raises(Exception, match="CAST_INVALID_INPUT"):
                session.sql("SELECT n FROM numbers").collect()
            run.edit(group_of(run), "try_cast(price AS int)")
            assert [row.n for row in run.resume()] == [4, None, 6, 7]
            assert session.table("numbers").agg(F.sum("n")).first()[0] == 17
        with pytest.raises(Exception, match="CAST_INVALID_INPUT"):
            session.table("numbers").collect()
    finally:
        session.catalog.dropTempView("numbers")


def test_an_equal_expression_beside_the_failing_one_is_left_alone(session, items):
    query = "SELECT {} AS n, IF(price <> 'n/a', cast(price AS int), 0) AS m FROM items"
    run = failed(session.sql(query.format("cast(price AS int)")).collect)
    run.edit(group_of(run), new := "try_cast(price AS int) + 100")
    assert run.resume() == session.sql(query.format(new)).collect()


def test_an_edit_that_does_not_fit_changes_nothing(items):
    run = failed(items.select(F.col("price").cast("int")).collect)
    group = group_of(run)
    for text in ("try_cast(prize AS int)", "try_cast(price AS", " ", 7):
        with pytest.raises(spa.SpaError, match=r"accept|Give a SQL|edit takes"):
            run.edit(group, text)
    assert run.changes() == []


@pytest.mark.parametrize("session", ["spark"], indirect=True)
class TestOnClassicSpark:
    @pytest.mark.parametrize(
        "query",
        [
            "SELECT item, {} AS n FROM items ORDER BY n",
            "SELECT item, sum(n * sold) / 4 AS total, max(n) AS most "
            "FROM (SELECT *, {} AS n FROM items) WHERE n > 2 GROUP BY item",
        ],
    )
    def test_later_steps_take_a_new_type(self, session, items, query):
        new = "try_cast(price AS double) + 0.5"
        run = failed(session.sql(query.format("cast(price AS int)")).collect)
        run.edit(group_of(run), new)
        assert len(run.try_fix().cured) == 1
        expected = session.sql(query.format(new)).collect()
        assert sorted(map(repr, run.resume())) == sorted(map(repr, expected))

    def test_a_new_type_is_refused_where_spark_has_planned_for_the_old(self, items):
        numbers = items.select(F.col("price").cast("int").alias("n"))
        uses = [numbers.where("n > 4.2"), numbers.union(items.select("sold"))]
        for action in (*(each.collect for each in uses), numbers.toPandas):
            run = failed(action)
            with pytest.raises(spa.SpaError, match=r"gives DOUBLE, and .* was planned for INT"):
                run.edit(group_of(run), "try_cast(price AS double)")

    def test_a_trial_hides_what_it_computes_from_a_secret(self, session):
        users = session.createDataFrame([("4711", 0), ("8156", 1)], "password string, n int")
        run = failed(users.selectExpr("(int(password) + 1) div n").collect)
        run.edit(group_of(run, "DIVIDE_BY_ZERO"), "(int(password) + 2) div greatest(n, 1)")
        trial = run.try_fix()
        assert len(trial.cured) == len(trial.changed) == 1
        assert not re.search("471[1-3]|815[6-8]", repr(trial) + repr(run._repr_mimebundle_()))

    def test_what_is_ignored_after_an_edit_is_named_by_its_own_cast(self, items):
        prices = items.withColumn("price", F.col("price").cast("double"))
        run = failed(prices.selectExpr("price / sold").collect)
        run.edit(group_of(run, "DIVIDE_BY_ZERO"), "try_divide(price, sold)")
        with pytest.warns(spa.SpaWarning, match="CAST_INVALID_INPUT in withColumn"):
            assert len(run.resume(ignore=50)) == 3

    def test_a_new_null_is_not_read_as_zero(self, session):
        sums = "(SELECT id + 9223372036854775806 AS n FROM range(3))"
        query = f"WITH t AS {sums} SELECT n, array(n) AS a FROM t GROUP BY ROLLUP (n)"
        run = failed(session.sql(query).collect)
        run.edit(group_of(run, "ARITHMETIC_OVERFLOW"), "try_add(id, 9223372036854775806)")
        mended = query.replace("id + 9223372036854775806", "try_add(id, 9223372036854775806)")
        assert sorted(run.resume(), key=repr) == sorted(session.sql(mended).collect(), key=repr)

    def test_a_sql_command_is_resumed(self, session, items, tmp_path):
        session.sql(f"CREATE TABLE mended (n int) USING parquet LOCATION '{tmp_path}'")
        try:
            run = failed(lambda: session.sql("INSERT INTO mended SELECT int(price) FROM items"))
            run.edit(group_of(run), "try_cast(price AS int)")
            run.resume()
            assert {row.n for row in session.table("mended").collect()} == {4, None, 6, 7}
        finally:
            session.sql("DROP TABLE mended")
