import pytest
from pyspark.sql import Window
from pyspark.sql import functions as F

import spa_jupyter as spa


@pytest.fixture
def tables(session):
    orders = [
        (1, "C1", "10"),
        (2, "C1", "20"),
        (3, "C2", None),
        (4, "c3 ", "5"),
        (5, "C4", "-1"),
        (6, "C5", "7"),
        (7, "C6", "1"),
        (8, "C7", "n/a"),
    ]
    people = [(f"C{n}", "gone" if n == 5 else None if n == 6 else "north") for n in range(1, 9)]
    return (
        session.createDataFrame(orders, "id int, who string, text string").withColumn(
            "amount", F.expr("try_cast(text AS int)")
        ),
        session.createDataFrame(people, "customer string, region string"),
    )


@pytest.fixture
def report(tables):
    orders, people = tables
    kept = orders.filter("id > 0 AND amount > 0").withColumnRenamed("who", "customer")
    joined = kept.join(people.filter("region IS DISTINCT FROM 'gone'"), "customer").distinct()
    totals = joined.groupBy("customer", "region").agg(F.sum("amount").alias("total"))
    return totals.orderBy(F.desc("total")).limit(1)


@pytest.mark.parametrize(
    ("condition", "kind", "first", "said"),
    [
        ("customer = 'C2'", "filtered", [3], "`amount > 0` was null"),
        ("customer = 'c3 '", "join_unmatched", [4], "'C3', which differs only in case and spaces"),
        ("customer = 'C5'", "join_unmatched", [6], "dropped earlier, by the filter"),
        ("customer = 'C6' AND total > 0", "filtered", ["C6"], "after the limit"),
        ("customer = 'C8'", "join_unmatched", ["C8"], "no partner on the left"),
        ("customer = 'c1'", "not_in_source", [], "The nearest value is 'C1'"),
    ],
)
def test_why_not_names_the_step_the_rows_and_the_reason(report, condition, kind, first, said):
    (finding,) = spa.why_not(report, condition)
    assert (finding.kind, [each[0] for each in finding.records]) == (kind, first)
    assert finding.count == len(first) and said in finding.message


def test_rows_that_are_there_were_not_lost(tables):
    found = spa.why_not(tables[0].filter("amount > 0"), F.col("who") == "C1")
    assert found == [] and "the result has 2 such rows" in repr(found)


def origins(found):
    return sorted(((e.kind, e.count, [row[0] for row in e.records]) for e in found), key=str)


@pytest.mark.smoke
def test_why_null_splits_the_nulls_by_their_origin(tables):
    orders, people = tables
    joined = orders.join(people, orders.who == people.customer, "left").filter("id > 1")
    labelled = joined.select("id", F.concat("region", F.col("amount").cast("string")).alias("a.b"))
    assert origins(spa.why_null(labelled, "a.b")) == [
        ("join_unmatched", 1, [4]),
        ("null_in_source", 1, ["C6"]),
        ("null_in_source", 1, [3]),
        ("nulled", 1, [8]),
    ]


def test_why_null_follows_an_aggregate_and_a_union(tables):
    orders, people = tables
    totals = orders.groupBy("who").agg(F.sum(F.when(F.col("id") != 7, F.col("amount"))).alias("n"))
    both = totals.unionByName(people.limit(2).select("region"), allowMissingColumns=True)
    found = spa.why_null(both.orderBy("who"), "n")
    assert sorted((each.kind, each.count) for each in found) == [
        ("null_in_source", 1),
        ("nulled", 1),
        ("nulled", 1),
        ("nulled", 2),
    ]


def test_an_or_over_both_sides_of_a_join_is_followed_down_each(tables):
    orders, people = tables
    joined = orders.filter("id != 1").join(people, orders.who == people.customer)
    for condition in ("id = 1 OR region = 'x'", (F.col("id") == 1) | (F.col("region") == "x")):
        assert origins(spa.why_not(joined, condition)) == [("filtered", 1, [1])]


def test_a_limit_that_keeps_some_of_the_rows_loses_the_others(tables):
    first = tables[0].orderBy("id").limit(1)
    assert origins(spa.why_not(first, "who = 'C1'")) == [("filtered", 1, [2])]


def test_why_not_follows_an_explode(session):
    given = [(1, ["a", "b"]), (2, ["b", "b"]), (3, []), (4, ["c"])]
    posts = session.createDataFrame(given, "id int, tags array<string>").filter("id IN (1, 3)")
    tags = posts.select("id", F.posexplode("tags").alias("place", "tag"))
    assert origins(spa.why_not(tags, "tag = 'b' AND place = 0")) == [("filtered", 1, [2])]
    (empty,) = spa.why_not(tags, "id = 3 AND tag = 'a'")
    assert "nothing to explode" in empty.message


def test_why_not_follows_a_rollup_to_its_subtotals(tables):
    totals = tables[0].filter("id != 3").rollup("who", "text").count()
    assert origins(spa.why_not(totals, "who = 'C2' AND text IS NULL")) == [("filtered", 1, [3])]
    totals = tables[0].filter("id != 6").cube(F.upper("who").alias("w"), "text").count()
    assert origins(spa.why_not(totals, "w = 'C5' AND text IS NULL")) == [("filtered", 1, [6])]


def test_why_not_follows_a_condition_on_both_sides_of_a_join(session):
    sales = session.range(6).selectExpr("id", "id * 10 AS paid").filter("id NOT IN (1, 3)")
    prices = session.range(5).selectExpr("id AS item", "25 AS price").filter("item != 4")
    joined = sales.join(prices, F.col("id") == F.col("item"))
    found = origins(spa.why_not(joined, "paid > price"))
    assert found == [("filtered", 1, [3]), ("filtered", 1, [4])]
    assert origins(spa.why_not(joined, "id = 5 AND paid > price")) == [("join_unmatched", 1, [5])]


def test_why_not_takes_a_condition_that_reads_its_operand_twice(tables):
    found = spa.why_not(tables[0].filter("nullif(id, 2) > 0"), "id BETWEEN 2 AND 3")
    assert origins(found) == [("filtered", 1, [2])] and "was null" in found[0].message


def test_why_not_does_not_clear_the_steps_that_it_cannot_reach(spark):
    rows = spark.range(5).filter("id > 3").select(F.count("*").alias("n"))
    (finding,) = spa.why_not(rows, "n = 2")
    assert "cannot follow these values further back" in finding.message
    with pytest.raises(spa.SpaError, match="names no column"):
        spa.why_not(rows, "true")


def test_the_lookalike_of_a_secret_is_masked(spark):
    users = spark.createDataFrame([("ann", "hunter2x")], "name string, password string")
    tried = spark.createDataFrame([("Hunter2x",)], "word string")
    found = spa.why_not(users.join(tried, users.password == tried.word), "name = 'ann'")
    assert "The nearest is" in repr(found) and "unter2" not in repr(found)


AMOUNTS = [("null_in_source", 1, [3]), ("nulled", 1, [8])]


def test_why_null_follows_windows(tables):
    orders, order = tables[0], Window.orderBy("id")
    change = orders.select((F.col("id") - F.lead("amount").over(order)).alias("n"))
    assert origins(spa.why_null(change, "n")) == [*AMOUNTS, ("nulled", 1, [8])]
    sums = orders.selectExpr("sum(amount) OVER (PARTITION BY who) AS n")
    assert origins(spa.why_null(sums, "n")) == AMOUNTS


def test_why_null_follows_what_is_packed_and_unpacked(tables):
    packed = tables[0].select(
        F.struct("id", F.struct("amount").alias("inner")).alias("s"),
        F.when(F.col("id") != 1, F.array("amount", F.lit(0), "amount")).alias("some"),
        F.array("amount", F.col("id"), F.expr("nullif(id, 3)")).alias("all"),
    )
    packed = packed.filter("s.id > 0").withColumnRenamed("s", "t")
    assert origins(spa.why_null(packed.select("t.inner.amount"), "amount")) == AMOUNTS
    found = spa.why_null(packed.select(F.explode("all").alias("n")), "n")
    assert origins(found) == [AMOUNTS[0], ("nulled", 1, [3]), AMOUNTS[1]]
    found = spa.why_null(packed.select(F.posexplode_outer("some").alias("p", "n")), "n")
    assert [each.count for each in found] == [4, 1] and "held a null" in found[0].message
    stacked = tables[0].selectExpr("stack(2, 'a', amount, 'b', id) AS (name, n)")
    assert origins(spa.why_null(stacked, "n")) == AMOUNTS


def test_why_null_tells_a_subtotal_from_a_null_key(tables):
    found = spa.why_null(tables[0].rollup("who", "amount").count(), "amount")
    assert [each.count for each in found] == [8, 1, 1] and "subtotals" in found[0].message
    assert origins(found[1:]) == AMOUNTS


@pytest.mark.parametrize("session", ["spark"], indirect=True)
def test_why_null_follows_subqueries(session, tables):
    query = session.sql(
        """SELECT 1 + (SELECT sum(amount) FROM {o} o WHERE o.who = customer) AS own,
        (SELECT max(amount) FROM {o} WHERE id = 8) AS same FROM {p}""",
        o=tables[0],
        p=tables[1],
    )
    assert origins(spa.why_null(query, "own")) == [("join_unmatched", 2, ["C3", "C8"]), *AMOUNTS]
    assert origins(spa.why_null(query, "same")) == [("nulled", 8, [8])]


def test_why_null_sees_through_nullif_and_into_a_sources_struct(session):
    rows = session.createDataFrame([(1, (None,)), (2, (0,)), (3, (1,))], "id int, s struct<n: int>")
    found = spa.why_null(rows.selectExpr("id", "nullif(s.n, 0) AS n"), "n")
    assert origins(found) == [("null_in_source", 1, [1]), ("nulled", 1, [2])]
