"""No other part of a query sees a dropped row: the result is that of the input without it."""

import pytest
from pyspark.sql import Window
from pyspark.sql import functions as F

import spa_jupyter as spa
from tests.debugging.ignoring.test_ignoring_in_joins import (
    amount,
    check,
    loans_in,
    offers,
    priced,
)

pytestmark = pytest.mark.filterwarnings("ignore:.* ignored .* of ")

BAD = [0, 10, 20, 30]


def sql(text):
    return lambda d: d.sparkSession.sql(text, loans=d, offers=offers(d))


def numbered(loans, by):
    return loans.withColumn("n", F.row_number().over(Window.partitionBy(by).orderBy("id")))


def above_average(loans):
    average = F.avg("id").over(Window.partitionBy("k"))
    return priced(loans.withColumn("average", average).where("id > average + 3"))


QUERIES = {
    "a limit": (lambda d: priced(d.coalesce(1).limit(10)), [0, 10]),
    "the top rows": (lambda d: priced(d.orderBy(F.desc("id")).limit(19)), [20, 30]),
    "each group's first": (
        lambda d: priced(numbered(d, F.expr("id div 20")).where("n = 1")),
        [0, 20],
    ),
    "a filter on a window": (above_average, [30]),
    "one of its duplicates": (
        lambda d: priced(
            d.coalesce(1).withColumn("half", F.expr("id div 20")).dropDuplicates(["half"])
        ),
        [0, 20],
    ),
    "a subquery that counts": (
        sql("FROM {loans} SELECT int(text), (SELECT count(*) FROM {loans})"),
        BAD,
    ),
    "a filter that two readers share": (
        lambda d: sql("FROM {loans} SELECT id, (SELECT count(*) FROM {loans})")(
            d.where(amount() > 0)
        ),
        BAD,
    ),
    "a share of a window's total": (
        lambda d: d.withColumn("all", F.sum("id").over(Window.partitionBy("k"))).select(
            amount() / F.col("all")
        ),
        BAD,
    ),
    "a subquery that chooses": (
        sql("FROM {loans} SELECT int(text) WHERE id > (SELECT avg(id) + 2 FROM {loans})"),
        [30],
    ),
    "a join with its own totals": (
        lambda d: d.join(d.where("k < 2").groupBy("k").count(), "k").select("count", amount()),
        [0, 10, 30],
    ),
    "a union with its other rows": (
        lambda d: d.where("id < 15").select(amount()).union(d.select("id")),
        [0, 10],
    ),
}


@pytest.mark.parametrize("name", QUERIES)
def test_the_result_is_that_of_the_input_without_the_rejects(session, name):
    run = check(session, *QUERIES[name])
    assert {each.text for each in run.ignored.to_spark().collect()} == {"n/a"}


@pytest.mark.smoke
@pytest.mark.parametrize("session", ["spark"], indirect=True)
def test_a_subquery_fails_only_on_the_outer_rows_that_have_a_partner(session):
    inner = "FROM {offers} SELECT 1 WHERE loan = id AND int(text) > least"
    query = sql(f"FROM {{loans}} SELECT id WHERE NOT EXISTS ({inner})")
    check(session, lambda loans: query(loans.localCheckpoint()), [0, 10])


@pytest.mark.parametrize("session", ["spark"], indirect=True)
def test_a_failing_row_that_comes_in_the_place_of_a_dropped_one_is_not_hidden(session):
    tens = loans_in(session).where("id % 10 = 0 OR id = 39")
    first = tens.withColumn("n", F.rank().over(Window.orderBy("id"))).where("n = 1")
    with pytest.raises(Exception, match="CAST_INVALID_INPUT"), spa.debug(mode="ignore") as run:
        priced(first).collect()
    assert "cache()" in run.failures[0].hint
    with spa.debug(mode="ignore") as run:
        assert priced(first.cache()).collect() == []
    first.unpersist()


@pytest.mark.parametrize("session", ["spark"], indirect=True)
def test_no_reader_of_a_file_sees_a_line_that_another_refuses(session, tmp_path):
    (tmp_path / "a.csv").write_text("1,5\n2,tall\n3,7\n")
    trees = session.read.csv(str(tmp_path), "id int, metres int", mode="FAILFAST")
    with spa.debug(mode="ignore") as run:
        rows = session.sql("FROM {t} SELECT metres, (SELECT count(*) FROM {t})", t=trees).collect()
    assert (rows, run.ignored.records) == ([(5, 2), (7, 2)], ["2,tall"])


@pytest.mark.parametrize("session", ["spark"], indirect=True)
def test_rows_that_two_readers_find_by_different_ways_all_count(session):
    """The outer query's reader finds 8, 6 and 4. The subquery's finds those after them too."""
    top = session.range(0, 10, 1, 1).orderBy(F.desc("id")).limit(7)
    odd = top.withColumn("n", F.expr("id + 1 div (id % 2)"))
    query = session.sql("SELECT id, n + (SELECT count(*) FROM {odd}) AS n FROM {odd}", odd=odd)
    with spa.debug(session, "ignore", threshold=100) as run:
        assert sorted(query.collect()) == [(n, n + 6) for n in (1, 3, 5, 7, 9)]
    assert run.ignored.count == 5
    assert sorted(row.id for row in run.ignored.to_spark().collect()) == [0, 2, 4, 6, 8]


@pytest.mark.parametrize("later", ["1 div b.id", "1 div b.id + p"])
@pytest.mark.parametrize(("others", "good", "bad"), [(4, 9, 1), (5, 12, 8)])
def test_columns_of_one_name_on_both_sides_of_a_join_count_apart(session, later, others, good, bad):
    """A row of a source that is read twice is dropped there. Otherwise each pair is a row."""
    one, other = (session.range(0, size, 1, 1) for size in (4, others))
    pairs = one.alias("a").crossJoin(other.alias("b")).withColumn("p", F.expr("1 div a.id"))
    with spa.debug(session, "ignore", threshold=100) as run:
        assert len(pairs.selectExpr("p", "p * 2", later).collect()) == good
    assert run.ignored.count == run.ignored.to_spark().count() == bad


@pytest.mark.parametrize("session", ["spark"], indirect=True)
def test_the_top_rows_by_two_orders_count_apart(session):
    rows = session.range(0, 12, 1, 1)
    first, last = (
        rows.orderBy(order).limit(5).selectExpr("id", "1 div (id % 4)")
        for order in (F.asc("id"), F.desc("id"))
    )
    with spa.debug(session, "ignore", threshold=100) as run:
        kept = [row.id for row in first.union(last).collect()]
    assert sorted(kept) == [1, 2, 3, 5, 6, 6, 7, 9, 10, 11]
    assert sorted(row.id for row in run.ignored.to_spark().collect()) == [0, 4, 8]
    assert run.ignored.count == 3


def halves(loans, value):
    return loans.where(f"{value} BETWEEN 0 AND 15").union(loans.where(f"{value} BETWEEN 16 AND 39"))


def padded(loans):
    return loans.selectExpr("id", "lpad(int(text), 3, '0') AS code")


REPLACED = {
    "a filter": lambda d: halves(d, "id").select("id", amount()),
    "a filter that fails": lambda d: halves(d, "int(text)"),
    "a column that fails": lambda d: padded(d.where("id < 15")).union(padded(d.where("id >= 15"))),
    "a renamed column": lambda d: d.selectExpr("id", "text AS said").where(
        "int(said) BETWEEN 0 AND 15"
    ),
}


@pytest.mark.parametrize("name", REPLACED)
def test_functions_that_spark_replaces_are_guarded_after_their_columns_change(session, name):
    """Spark brings only the replacement up to date, and not the arguments as they were written."""
    check(session, REPLACED[name], BAD)
