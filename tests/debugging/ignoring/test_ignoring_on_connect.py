"""Ignoring errors in the JVM on Spark Connect. The oracle is plain Spark without the bad rows."""

import pytest
from pyspark.errors import PySparkException
from pyspark.sql import Window
from pyspark.sql import functions as F

import spa_jupyter as spa

pytestmark = pytest.mark.filterwarnings("ignore:.* ignored .* records")

# Rows 3 and 7 hold no number, and row 5 a zero.
ITEMS = """SELECT id, CASE id WHEN 3 THEN 'x' WHEN 7 THEN '' ELSE string(id % 3) END AS text,
    abs(id - 5) AS divisor, id % 2 AS odd FROM range(0, 10, 1, 2)"""


def number():
    return F.col("text").cast("int")


def keys(items):
    return items.sparkSession.range(5).toDF("key")


def sql(text):
    return lambda items: items.sparkSession.sql(text, items=items)


QUERIES = {
    "two columns": (lambda df: df.select(number(), F.col("id") / F.col("divisor")), [3, 5, 7]),
    "filter": (lambda df: df.filter((F.col("id") > 4) & (number() > 0)), [7]),
    "later filter": (lambda df: df.withColumn("n", number()).filter("id < 5"), [3]),
    "join key": (lambda df: df.join(keys(df), number() == F.col("key"), "left"), [3, 7]),
    "unused beneath a join": (
        lambda df: (
            df.withColumns({"unused": 1 / F.col("divisor"), "n": number()})
            .join(keys(df), F.col("odd") == F.col("key"))
            .select("id", F.col("n") * F.col("key"))
        ),
        [3, 7],
    ),
    "window": (lambda df: df.select(F.sum(number()).over(Window.orderBy("id"))), [3, 7]),
    "lambda": (lambda df: df.select(F.transform(F.array("divisor"), lambda e: 1 / e)), [5]),
    "map": (lambda df: df.select(F.create_map(F.lit(4), "id", "id", "id")), [4]),
    "group": (lambda df: df.groupBy("odd").agg(1 / F.min("divisor")), [1, 3, 5, 7, 9]),
    "group by": (sql("SELECT int(text), sum(1 / divisor) FROM {items} GROUP BY 1"), [3, 5, 7]),
    "subquery": (
        sql("SELECT id FROM range(9) WHERE id < (SELECT max(id / divisor) FROM {items})"),
        [5],
    ),
}


@pytest.fixture
def items(connect):
    return connect.sql(ITEMS)


def without(items, ids):
    rows = [row for row in items.collect() if row.id not in ids]
    return items.sparkSession.createDataFrame(rows, items.schema).repartition(2)


def texts(rows):
    return sorted(map(repr, rows))


@pytest.mark.parametrize("name", QUERIES)
def test_the_result_is_that_without_the_failing_rows(items, name):
    query, bad = QUERIES[name]
    with spa.debug(mode="ignore") as run:
        rows = query(items).collect()
    assert texts(rows) == texts(query(without(items, bad)).collect())
    assert (run.ignored.count, run.ignored.total) == (len(bad), 10)
    assert sorted(row.id for row in run.ignored.to_spark().collect()) == bad


@pytest.mark.smoke
def test_rejects_are_whole_and_have_their_own_errors(items):
    items.createOrReplaceTempView("items")
    items.sparkSession.sql("CREATE TEMP VIEW numbers AS SELECT int(text) AS n FROM items")
    with spa.debug(mode="ignore") as run:
        assert len(items.sparkSession.table("numbers").take(9)) == 8
    first = run.ignored.to_spark().orderBy("id").first()
    assert first[:5] == (3, "x", 2, 1, "CAST_INVALID_INPUT") and "'x'" in first._error


def test_equal_rejects_of_two_sources_both_count(connect, tmp_path):
    firsts = [connect.sql(ITEMS.replace("10", n)).coalesce(1).limit(4) for n in ("6", "7")]
    with spa.debug(mode="ignore") as run:
        rows = firsts[0].select(number()).union(firsts[1].select(number())).collect()
    assert (len(rows), run.ignored.count) == (8, 2)
    run.ignored.save(tmp_path / "rejects.jsonl")
    assert len((tmp_path / "rejects.jsonl").read_text().splitlines()) == 2


def test_more_rows_than_a_sample_holds_are_counted_exactly(connect):
    rows = connect.range(0, 24_000, 1, 2).selectExpr("id", "1 / (id % 2) a", "1 / (id % 3) b")
    with spa.debug(mode="ignore") as run:
        assert rows.agg(F.count("a"), F.count("b")).first() == (8_000, 8_000)
    assert (run.ignored.count, run.ignored.to_spark().count()) == (16_000, 16_000)


def test_keep_rows_leaves_a_null(items):
    with spa.debug(mode="ignore", keep_rows=True) as run:
        rows = items.select("id", number()).collect()
    assert rows == items.select("id", F.col("text").try_cast("int")).collect()
    assert run.ignored.count == 2


def test_a_udf_and_an_expression_drop_their_own_rows(items):
    inverse = F.udf(lambda divisor: 1 / divisor, "double")
    with spa.debug(mode="ignore") as run:
        rows = items.withColumn("a", inverse("divisor")).select("id", "a", number()).collect()
    assert (sorted(row.id for row in rows), run.ignored.count) == ([0, 1, 2, 4, 6, 8, 9], 3)


@pytest.mark.smoke
def test_a_write_is_held_to_the_limit(items, tmp_path):
    path, numbers = str(tmp_path / "out"), items.select(number())
    items.select("id").write.parquet(path)
    with pytest.raises(spa.IgnoreLimitExceeded), spa.debug(mode="ignore", threshold=10):
        numbers.write.parquet(path, mode="overwrite")
    assert items.sparkSession.read.parquet(path).count() == 10
    with spa.debug(mode="ignore", threshold=20) as run:
        numbers.write.parquet(path, mode="overwrite")
    assert (items.sparkSession.read.parquet(path).count(), run.ignored.count) == (8, 2)


def test_a_write_with_a_limit_is_checked_again_after_its_scan(connect, tmp_path):
    scanned = tmp_path / "scanned"

    def worse_the_second_time(id):
        if id % 2 == 0 and scanned.exists():
            raise ValueError(id)
        if id == 9:
            scanned.touch()
        return id

    rows = connect.range(0, 10, 1, 1).select(F.udf(worse_the_second_time, "long")("id")).limit(99)
    limited = spa.debug(mode="ignore", threshold=10)
    with pytest.raises(spa.IgnoreLimitExceeded, match="was written"), limited:
        rows.write.parquet(str(tmp_path / "out"))


def test_a_sql_command_is_held_to_the_limit(items):
    connect, query = items.sparkSession, "SELECT int(text) AS n FROM {items} WHERE id > :least"
    try:
        with spa.debug(mode="ignore") as run:
            connect.sql(f"CREATE TABLE kept USING parquet AS {query}", {"least": 4}, items=items)
        with pytest.raises(spa.IgnoreLimitExceeded), spa.debug(mode="ignore", threshold=10):
            connect.sql(f"INSERT OVERWRITE kept {query}", {"least": 0}, items=items)
        assert (connect.table("kept").count(), run.ignored.count) == (4, 1)
    finally:
        connect.sql("DROP TABLE IF EXISTS kept")


def test_only_lines_that_the_reader_would_refuse_are_dropped(connect, tmp_path):
    (tmp_path / "a.csv").write_text("oak,1,x\nelm,y,1\nash,0,1\nfir,2,2\n")
    trees = connect.read.csv(str(tmp_path), "name string, n int, m int", mode="FAILFAST")
    with spa.debug(mode="ignore") as run:
        rows = trees.select("name", 2 / F.col("n")).collect()
    assert (rows, run.ignored.count, run.ignored.total) == ([("oak", 2), ("fir", 1)], 2, 4)
    assert "elm,y,1" in run.ignored.records


def test_rows_that_cannot_be_dropped_are_refused_with_their_error(items):
    gap = 1 / (F.lag("divisor", 2).over(Window.orderBy("id")) - F.col("divisor"))
    with pytest.raises(spa.SpaError, match=r"(?s)DIVIDE_BY_ZERO.*window"), spa.debug(mode="ignore"):
        items.select(gap).collect()


def test_a_skipped_row_is_dropped_on_resume(items):
    with pytest.raises(PySparkException), spa.debug() as run:
        items.select("id", 1 / F.col("divisor")).collect()
    run.skip(run.find_all()[0].checkpoints[0])
    assert sorted(row.id for row in run.resume()) == [0, 1, 2, 3, 4, 6, 7, 8, 9]


def test_a_scope_ignores_upstream_whatever_is_read_and_no_further(items):
    inverse = F.udf(lambda id: 1 / id, "double")
    clean = spa.ignore_exceptions(items.withColumns({"n": number(), "i": inverse("id")}))
    assert clean.count() == 7
    with pytest.raises(PySparkException, match="DIVIDE_BY_ZERO"):
        clean.select(1 / F.col("divisor")).collect()
    with pytest.raises(spa.IgnoreLimitExceeded):
        spa.ignore_exceptions(items.select(number()), threshold=10).collect()


def test_a_watchpoint_sees_rows_and_changes_nothing(items):
    rows = items.withColumns({"unused": number(), "ratio": 1 / F.col("divisor")})
    watched = spa.watch(rows, "id / divisor > 3").filter("id != 5").select("id", "ratio")
    with spa.debug() as run:
        assert watched.collect() == rows.filter("id != 5").select("id", "ratio").collect()
    assert sorted(each.record.id for each in run.hits) == [4, 6, 7]


def test_a_factor_that_fails_is_named_without_the_product(items):
    with pytest.raises(PySparkException), spa.debug() as run:
        items.where("(id div divisor) % 7 != 0").collect()
    (group,) = run.find_all()
    run.edit(group, "id")
    assert sorted(row.id for row in run.resume()) == [1, 2, 3, 4, 5, 6, 8, 9]
