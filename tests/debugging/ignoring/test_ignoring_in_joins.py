"""Joins, windows and unions: each row that Spark fails on is dropped, and counts once."""

import pytest
from pyspark.sql import Window
from pyspark.sql import functions as F

import spa_jupyter as spa

pytestmark = pytest.mark.filterwarnings("ignore:.* ignored .* of ")


def loans_in(session, without=()):
    """Of 40, those with the ids 0, 10, 20 and 30 have no number."""
    ids = session.range(0, 40, 1, 2).where(~F.col("id").isin(-1, *without))
    return ids.selectExpr("id", "id % 3 AS k", "if(id % 10 = 0, 'n/a', string(id * 20)) AS text")


def offers(loans):
    """Two for each of the loans 0, 2, 4, 6, 8 and 10."""
    rows = ", ".join(f"({n % 12}, {n * 9})" for n in range(0, 24, 2))
    return loans.sparkSession.sql(f"SELECT * FROM VALUES {rows} AS offers(loan, least)")


def amount():
    return F.col("text").cast("int")


def priced(loans):
    return loans.withColumn("amount", amount())


def offered(kind, condition=lambda: amount() > F.col("least")):
    return lambda d: d.join(offers(d), (F.col("id") == F.col("loan")) & condition(), kind)


def check(session, query, dropped):
    with spa.debug(mode="ignore") as run:
        rows = query(loans_in(session)).collect()
    expected = query(loans_in(session, dropped)).collect()
    assert sorted(map(repr, rows)) == sorted(map(repr, expected))
    assert sorted(row.id for row in run.ignored.to_spark().collect()) == dropped
    assert run.ignored.count == len(dropped)
    return run


QUERIES = {
    "inner": (offered("inner"), [0, 10]),
    "left": (offered("left"), [0, 10]),
    "anti": (offered("anti"), [0, 10]),
    "one side of a full join": (offered("full", lambda: amount() > 100), [0, 10]),
    "guarded": (offered("left", lambda: (F.col("least") < 9) | (amount() > 0)), [0, 10]),
    "guarded by the partner": (
        lambda d: offers(d).join(
            d, F.expr("id = loan AND if(least < 110, true, int(text) > least)"), "left"
        ),
        [10],
    ),
    "a column that a broadcast join puts off": (
        lambda d: priced(d).join(F.broadcast(offers(d)), F.col("id") == F.col("loan")),
        [0, 10],
    ),
    "a column before a shuffle": (
        lambda d: priced(d).join(offers(d).hint("merge"), F.col("id") == F.col("loan")),
        [0, 10, 20, 30],
    ),
    "a window before the cast": (
        lambda d: priced(
            d.withColumn("rank", F.rank().over(Window.partitionBy("k").orderBy("id")))
        ),
        [0, 10, 20, 30],
    ),
    "each branch of a union": (
        lambda d: priced(d).where("id < 5").union(priced(d).where("id > 5")),
        [0, 10, 20, 30],
    ),
}


@pytest.mark.parametrize("name", QUERIES)
def test_the_rejects_are_the_rows_that_plain_spark_needs_removed(session, name):
    check(session, *QUERIES[name])


@pytest.mark.parametrize("session", ["spark"], indirect=True)
def test_not_exists_keeps_a_row_that_it_never_evaluates(session):
    inner = "FROM {o} SELECT 1 WHERE loan = id AND int(text) > least"
    text = f"FROM {{d}} SELECT id, 1 / (id - 7) WHERE id NOT IN (0, 10) AND NOT EXISTS ({inner})"
    check(session, lambda d: session.sql(text, d=d.localCheckpoint(), o=offers(d)), [7])


def test_keep_rows_counts_a_row_once_whatever_its_partners(session):
    loans = loans_in(session)
    with spa.debug(mode="ignore", keep_rows=True) as run:
        rows = offered("left")(loans).collect()
    lenient = offered("left", lambda: F.expr("try_cast(text AS int) > least"))
    assert sorted(map(repr, rows)) == sorted(map(repr, lenient(loans).collect()))
    assert (run.ignored.count, run.ignored.total) == (2, 40)


def test_actions_on_different_rows_each_have_their_rejects(session):
    loans = priced(loans_in(session))
    with spa.debug(mode="ignore") as run:
        loans.where("id < 15").collect()
        loans.where("id > 15").collect()
    assert sorted(row.id for row in run.ignored.records) == [0, 10, 20, 30]
