"""The rows behind an error inside the JVM, on a classic session and on Connect."""

import gzip

import pytest
from pyspark.errors import PySparkException
from pyspark.sql import Window
from pyspark.sql import functions as F

from spa_jupyter.model.errors import Refused
from spa_jupyter.spark.classic_names import Py4JJavaError
from spa_jupyter.spark.datasets import plan_of
from spa_jupyter.spark.errors import describe
from spa_jupyter.spark.rows.search import offending_rows
from spa_jupyter.spark.secret_inputs import SecretInputs

# Rows 3 and 7 hold no number, row 5 a zero, and row 9 a null.
ITEMS = """SELECT id, CASE id WHEN 3 THEN 'x' WHEN 7 THEN '' WHEN 9 THEN NULL ELSE '12' END AS text,
    abs(id - 5) AS divisor, id % 2 AS odd FROM range(0, 10, 1, 2)"""


@pytest.fixture
def session(session):
    session.sql(ITEMS).createOrReplaceTempView("items")
    yield session
    session.catalog.dropTempView("items")


def error_of(query):
    with pytest.raises((PySparkException, Py4JJavaError)) as raised:
        query.collect()
    return raised.value


def search(query, **options):
    return offending_rows(query, error_of(query), **options)


def ids(groups):
    return sorted(offender.row.id for group in groups for offender in group.rows)


def number():
    return F.col("text").cast("int")


def others(items):
    return items.sparkSession.range(5).selectExpr("id AS key", "id * 2 AS weight")


COLUMN_QUERIES = {
    "guard": (lambda items: items.select(F.when(F.col("id") > 4, number())), [7]),
    "coalesce": (lambda items: items.select(F.coalesce(F.when(F.col("id") > 4, 0), number())), [3]),
    "later filter": (lambda items: items.withColumn("n", number()).filter("id < 5"), [3]),
    "filter on the result": (lambda items: items.withColumn("n", number()).filter("n > 0"), [3, 7]),
    "and": (lambda items: items.filter((F.col("id") > 4) & (number() > 0)), [7]),
    "unused column": (
        lambda items: items.withColumn("n", number()).select(F.col("id") / F.col("divisor")),
        [5],
    ),
    "implicit cast": (lambda items: items.filter(F.col("text") > 3), [3, 7]),
    "index": (lambda items: items.selectExpr("array(1, 2)[id div 4] AS n"), [8, 9]),
    "raise_error": (
        lambda items: items.select(F.when(F.col("id") == 2, F.raise_error("text"))),
        [2],
    ),
    "overflow": (lambda items: items.select(F.col("id") + (2**63 - 9)), [9]),
    "lambda": (
        lambda items: items.select(F.transform(F.array("divisor"), lambda each: 1 / each)),
        [5],
    ),
    "aggregate": (lambda items: items.groupBy("odd").agg(F.max(number())), [3, 7]),
    "sort": (lambda items: items.orderBy(number()), [3, 7]),
    "window": (
        lambda items: items.select(F.sum(number()).over(Window.partitionBy("odd").orderBy("id"))),
        [3, 7],
    ),
    "join key": (lambda items: items.join(others(items), number() == F.col("key")), [3, 7]),
    "join condition": (
        lambda items: items.join(
            others(items), (F.col("id") == F.col("key")) & (number() > F.col("weight"))
        ),
        [3],
    ),
    "after a udf": (
        lambda items: items.select(F.udf(lambda text: text)("text").cast("int")),
        [3, 7],
    ),
}
SQL_QUERIES = {
    "case": ("SELECT CASE WHEN id < 5 THEN CAST(text AS INT) END n FROM items", [3]),
    "where": ("SELECT id / divisor FROM items i WHERE i.odd = 1 AND id BETWEEN 1 AND 8", [5]),
    "cte": (
        "WITH a AS (SELECT * FROM items), b AS (SELECT int(text) n FROM a) SELECT * FROM b",
        [3, 7],
    ),
    "subquery": ("SELECT * FROM range(3) WHERE id < (SELECT max(id / divisor) FROM items)", [5]),
    "date": ("SELECT to_date(concat('2024-02-', 22 + id), 'yyyy-MM-dd') FROM items", [8, 9]),
    "group by": ("SELECT odd, sum(CAST(text AS INT)) FROM items WHERE id > 4 GROUP BY odd", [7]),
}


@pytest.mark.parametrize("name", COLUMN_QUERIES)
def test_only_rows_that_spark_evaluates_are_named(session, name):
    query, guilty = COLUMN_QUERIES[name]
    groups = search(query(session.table("items")))
    assert ids(groups) == guilty
    assert [(group.count, group.exact) for group in groups] == [(len(guilty), True)]


def ratio():
    return F.col("id") / F.col("divisor")


def culprit():
    return (1 / (F.col("id") - 8)).alias("b")


def nonzero():
    return F.col("divisor") != 0


# Each has a column `a` that would fail on row 5, had Spark computed it there.
SPARING_QUERIES = {
    "overwritten": lambda df: df.withColumn("a", 1 / (F.col("id") - 8)),
    "dropped": lambda df: df.drop("a").select("*", culprit()),
    "selected, then not": lambda df: df.select("a", "id").select(culprit()),
    "guard": lambda df: df.select(F.when(nonzero(), F.col("a")), culprit()),
    "guard two steps on": lambda df: (
        df.withColumn("c", F.col("a") + 1)
        .withColumn("ok", nonzero())
        .select(F.when(F.col("ok"), F.col("c")), culprit())
    ),
    "null operand": lambda df: df.select(F.when(nonzero(), 1) + F.col("a"), culprit()),
    "guard in a filter": lambda df: df.filter(F.when(nonzero(), F.col("a")) >= 0).select(
        "a", culprit()
    ),
    "guard over a union": lambda df: df.union(df.filter("id < 0")).select(
        F.when(nonzero(), F.col("a")), culprit()
    ),
    "count of all": lambda df: df.agg(F.count("*"), F.max(culprit())),
}
DOUBTFUL_QUERIES = {
    "guard in text": lambda df: df.select(F.expr("if(divisor = 0, 0, a)"), culprit()),
    "guard by a udf": lambda df: df.select(
        F.when(F.udf(lambda n: n != 0, "boolean")("divisor"), F.col("a")), culprit()
    ),
    "renamed": lambda df: df.withColumnRenamed("a", "z").select(culprit()),
    "subquery": lambda df: df.sparkSession.sql(
        "SELECT if(d = 0, 0, a), 1 / (id - 8) FROM (SELECT id, divisor d, 1 / divisor a FROM items)"
    ),
}


@pytest.mark.parametrize("name", SPARING_QUERIES)
def test_a_column_that_a_later_step_spares_is_innocent(session, name):
    groups = search(SPARING_QUERIES[name](session.table("items").withColumn("a", ratio())))
    assert (ids(groups), [group.exact for group in groups]) == ([8], [True])


@pytest.mark.parametrize("name", DOUBTFUL_QUERIES)
def test_a_row_that_may_be_spared_is_not_exact_and_hides_no_other(session, name):
    groups = search(DOUBTFUL_QUERIES[name](session.table("items").withColumn("a", ratio())))
    assert ids(group for group in groups if group.exact) == [8]


def test_a_row_that_dropna_spares_is_never_named_as_certain(session):
    items = session.table("items").withColumn("kept", F.nullif("id", F.lit(3)))
    (group,) = search(items.withColumn("n", number()).dropna(subset=["kept"]))
    assert (ids([group]), group.exact) in [([7], True), ([3, 7], False)]


@pytest.mark.parametrize(
    "later",
    [
        lambda df: df.select(F.when(F.col("id") > 2, F.col("a"))),
        lambda df: df.select(F.when(nonzero(), F.col("a")), "a"),
        lambda df: df.repartition(2).select(F.when(nonzero(), F.col("a"))),
        lambda df: df.withColumn("a", F.col("a") * 2),
    ],
    ids=["weak guard", "used twice", "after a shuffle", "overwritten from itself"],
)
def test_a_column_that_a_later_step_does_not_spare_is_blamed(session, later):
    groups = search(later(session.table("items").withColumn("a", ratio())))
    assert (ids(groups), [group.exact for group in groups]) == ([5], [True])


def test_a_row_is_named_though_a_column_that_is_not_used_fails_on_it_too(session):
    query = session.table("items").withColumn("a", ratio()).withColumn("a", 1 / F.col("divisor"))
    assert ids(search(query)) == [5]


def test_a_lateral_alias_is_followed(session):
    twice = (F.col("divisor") * 2).alias("twice")
    assert ids(search(session.table("items").select(twice, F.col("id") / F.col("twice")))) == [5]


def test_sql_text_over_a_dataframe_argument_is_searched(session):
    items = session.sql(ITEMS)
    assert ids(search(session.sql("SELECT id / divisor FROM {items}", items=items))) == [5]


@pytest.mark.parametrize("name", SQL_QUERIES)
def test_rows_are_named_in_sql_text(session, name):
    text, guilty = SQL_QUERIES[name]
    assert ids(search(session.sql(text))) == guilty


@pytest.mark.smoke
def test_each_error_is_a_group_of_whole_rows_with_its_own_hint(session):
    query = session.table("items").select(number(), F.col("id") / F.col("divisor"))
    casts, divisions = search(query)
    assert (casts.error_class, divisions.error_class) == ("CAST_INVALID_INPUT", "DIVIDE_BY_ZERO")
    assert "try_cast" in casts.hint and "try_divide" in divisions.hint
    assert "CAST(" in casts.expression
    first = min(casts.rows, key=lambda offender: offender.row.id)
    assert first.row.asDict() == {"id": 3, "text": "x", "divisor": 2, "odd": 1}
    assert "'x'" in first.message
    assert session.conf.get("spark.sql.subexpressionElimination.enabled") == "true"


def test_local_data_is_evaluated_before_a_later_filter(session):
    local = session.sql("SELECT * FROM VALUES (1, 'x'), (2, '2') AS t(id, text)")
    if not plan_of(local).supports_analyzed_plan:  # it cannot see that VALUES is local data
        local = session.createDataFrame(local.collect())
    assert ids(search(local.withColumn("n", number()).filter("id = 2"))) == [1]


def test_a_cache_is_filled_before_a_later_filter(session):
    cached = session.sql(ITEMS).withColumn("n", F.expr("assert_true(id != 3)").isNull()).cache()
    try:
        assert ids(search(cached.filter("id > 4"))) == [3]
    finally:
        cached.unpersist()


def test_a_sum_that_overflows_names_its_group(session):
    large = (F.col("odd") * 2**62).alias("large")
    (group,) = search(
        session.table("items").select("odd", large).groupBy("odd").agg(F.sum("large"))
    )
    assert [offender.row.asDict() for offender in group.rows] == [{"odd": 1, "rows": 5}]
    assert "try_sum" in group.hint


def test_an_expression_over_aggregates_names_its_group(session):
    (group,) = search(session.table("items").groupBy("odd").agg(F.count("id") / F.min("divisor")))
    assert [tuple(offender.row) for offender in group.rows] == [(1, 5, 0)]


def test_rows_that_a_limit_may_spare_are_not_exact(session):
    (group,) = search(session.table("items").select(number()).limit(5), limit=1)
    assert (group.exact, len(group.rows)) == (False, 1)
    assert "limit" in group.hint


def test_an_error_that_no_row_causes_is_refused(session):
    error = error_of(session.table("items").select(number()))
    with pytest.raises(Refused, match="No row fails"):
        offending_rows(session.range(3), error)


def test_an_error_describes_its_expression(session):
    fault = describe(error_of(session.sql("SELECT id, id / divisor FROM items")))
    assert (fault.error_class, fault.expression) == ("DIVIDE_BY_ZERO", "id / divisor")
    assert fault.message.startswith("Division by zero") and "ansi.enabled" in fault.hint


@pytest.mark.parametrize(
    "message", ["Disk full", "\nError from python worker:\n  No module named x"]
)
def test_an_error_with_no_class_keeps_its_message(message):
    text = f"Job aborted\nCaused by: org.apache.spark.SparkException: {message}\n\tat a.B.c(B.java)"
    fault = describe(RuntimeError(text))
    assert (fault.error_class, fault.message) == ("SparkException", message.strip())


def places(group):
    return [(each.file.rpartition("/")[2], each.line, each.row) for each in group.rows]


@pytest.mark.smoke
def test_malformed_csv_has_its_file_and_line(session, tmp_path):
    (tmp_path / "a b.csv").write_bytes(b"\xef\xbb\xbfname,n\r\noak,1\r\n\r\nelm,x\r\nelm,x\r\n")
    (tmp_path / "c.csv.gz").write_bytes(gzip.compress(b"name,n\nash,1,2\nfir,3"))
    trees = session.read.csv(str(tmp_path), "name string, n int", header=True, mode="FAILFAST")
    (group,) = search(trees)
    assert places(group) == [
        ("a b.csv", 4, "elm,x"),
        ("a b.csv", 5, "elm,x"),
        ("c.csv.gz", 2, "ash,1,2"),
    ]
    assert group.rows[0].file == str(tmp_path / "a b.csv")
    assert (group.error_class, group.count) == ("MALFORMED_RECORD_IN_PARSING", 3)
    assert "PERMISSIVE" in group.hint


def test_a_record_that_the_reader_skips_is_innocent(session, tmp_path):
    (tmp_path / "a.csv").write_text("oak,x,1\nelm,y,1\nelm,1,z\n")
    trees = session.read.csv(str(tmp_path), "name string, n int, m int", mode="FAILFAST")
    (group,) = search(trees.filter(F.col("name") == "elm").select("n"))
    assert places(group) == [("a.csv", 2, "elm,y,1")]


def test_lines_are_counted_across_the_splits_of_a_file(session, tmp_path):
    lines = [f'{{"n": {number}}}' for number in range(300)]
    lines[250] = '{"n": '
    (tmp_path / "a.json").write_text("\n".join(lines))
    session.conf.set("spark.sql.files.maxPartitionBytes", 1000)
    try:
        (group,) = search(session.read.json(str(tmp_path), "n int", mode="FAILFAST"))
    finally:
        session.conf.unset("spark.sql.files.maxPartitionBytes")
    assert places(group) == [("a.json", 251, '{"n": ')]


def wide(session, columns=30):
    """Row 3 fails in the first column, rows 4 and 5 in the last."""
    texts = [f"if(id = 3 AND {n} = 0, 'x', string(id + {n})) AS c{n}" for n in range(columns - 1)]
    last = f"if(id IN (4, 5), 'y', '1') AS c{columns - 1}"
    rows = session.range(0, 10, 1, 2).selectExpr("id", *texts, last)
    return rows.selectExpr("id", *(f"cast(c{n} AS int) AS n{n}" for n in range(columns)))


@pytest.mark.smoke
def test_a_wide_step_names_each_column_that_fails(session):
    groups = search(wide(session))
    assert [(ids([group]), group.exact) for group in groups] == [([4, 5], True), ([3], True)]
    assert "c29" in groups[0].expression and "c0" in groups[1].expression
    assert len(groups[0].rows[0].row) == 31


def test_wide_aggregates_and_guards_are_searched(session):
    rows = wide(session)
    numbers = rows.columns[1:]
    assert ids(search(rows.groupBy("id").agg(*map(F.max, numbers)))) == [3, 4, 5]
    assert ids(search(rows.select(*(F.when(F.col("id") > 4, F.col(n)) for n in numbers)))) == [5]


@pytest.mark.smoke
@pytest.mark.parametrize(
    "value",
    ["int(text) * int(text)", "nullif(int(text), 1)", "int(text) BETWEEN 1 AND 2"],
)
def test_a_repeated_subexpression_stays_inside_the_probe(session, value):
    before = sorted(session.sql("SET").collect())

    def check():
        assert sorted(session.sql("SET").collect()) == before

    query = session.sql(ITEMS).selectExpr("id", f"{value} AS a", f"{value} AS b")
    assert ids(search(query, check_time=check)) == [3, 7]


@pytest.mark.parametrize("name", ["password", "colour"])
def test_a_wide_plans_secret_column_is_known_though_a_view_renames_it(session, name):
    session.sql(f"SELECT {name} AS c FROM VALUES ('x') t({name})").createOrReplaceTempView("one")
    try:
        query = session.table("one").selectExpr(*(f"int(c) AS n{n}" for n in range(120)))
        assert SecretInputs(query).computes_on_secrets() == (name == "password")
    finally:
        session.catalog.dropTempView("one")
