"""A row on which a UDF fails is dropped: the result is plain Spark's on the input without it."""

import json
from collections.abc import Iterator
from datetime import date
from decimal import Decimal

import pandas as pd
import pyspark
import pytest
from pyspark import TaskContext
from pyspark.sql import Row, Window
from pyspark.sql import functions as F

import spa_jupyter as spa

pytestmark = pytest.mark.filterwarnings("ignore:.* ignored .* of ")


@pytest.fixture(params=["spark", "connect"])
def session(request):
    return request.getfixturevalue(request.param)


def loans_in(session):
    """Of 40, those with the ids 0, 10, 20 and 30 have no number."""
    text = "if(id % 10 = 0, 'n/a', string(id * 20)) AS text"
    return session.range(0, 40, 1, 2).selectExpr("id", "concat('loan', id) AS name", text)


def to_int(text):
    return int(text)


def to_ints(texts: pd.Series) -> pd.Series:
    return texts.astype(int)


def to_int_batches(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
    return (texts.astype(int) for texts in batches)


def total(texts: pd.Series) -> int:
    return texts.astype(int).sum()


def score(column="text"):
    return F.udf(to_int, "int")(column)


def outcome(session, query, **options):
    """The rows, plain Spark's without the bad input, and the run."""
    loans = loans_in(session)
    with spa.debug(session, mode="ignore", **options) as run:
        found = query(loans).collect()
    clean = query(loans.where("id % 10 != 0").repartition(1)).collect()
    return sorted(map(repr, found)), sorted(map(repr, clean)), run


KINDS = {
    "pickled": lambda: F.udf(to_int, "int", useArrow=False),
    "arrow": lambda: F.udf(to_int, "int", useArrow=True),
    "nondeterministic": lambda: F.udf(to_int, "int").asNondeterministic(),
    "pandas": lambda: F.pandas_udf(to_ints, "long"),
    "iterator": lambda: F.pandas_udf(to_int_batches, "long"),
}


@pytest.mark.smoke
@pytest.mark.parametrize("kind", KINDS)
def test_later_code_never_takes_a_failure_for_a_null(session, kind):
    def decided(loans):
        return loans.select(F.when(KINDS[kind]()("text") > 600, "approve").otherwise("deny"))

    found, clean, run = outcome(session, decided)
    assert found == clean
    assert (run.ignored.count, run.ignored.total) == (4, 40)
    assert list(run.ignored.to_pandas()["row"]) == [
        {"id": id, "name": f"loan{id}", "text": "n/a"} for id in (0, 10, 20, 30)
    ]


def joined_on_it(loans):
    amounts = loans.sparkSession.range(0, 800, 40).toDF("amount")
    return loans.join(amounts, score() == F.col("amount"), "left")


def chained(loans):
    """Spark hands the list straight on, though a string is declared."""
    digits = F.udf(lambda text: list(str(int(text))), useArrow=False)
    return loans.select(F.udf(lambda found: len(found), "int", useArrow=False)(digits("text")))


QUERIES = {
    "a true null": lambda df: df.select(F.udf(lambda text: int(text) % 3 or None, "int")("text")),
    "a filter on null": lambda df: df.withColumn("n", score()).where("n IS NULL OR n > 300"),
    "a filter": lambda df: df.where(score().isNull() | (df.id > 5)),
    "a sort": lambda df: df.orderBy(score()).limit(3),
    "a limit": lambda df: df.select("id", score()).limit(38),
    "a key": lambda df: df.groupBy((score() % 3).alias("key")).count(),
    "an aggregate's argument": lambda df: df.agg(F.sum(score()), F.count("*")),
    "a window": lambda df: df.select(F.rank().over(Window.partitionBy(F.lit(1)).orderBy(score()))),
    "a join's condition": joined_on_it,
    "a chain": chained,
    "two kinds": lambda df: df.select("*", score(), KINDS["pandas"]()("text"), score() + 1),
    "two steps": lambda df: df.withColumn("a", score()).withColumn("b", score(F.col("a") + 1)),
    "again on more rows": lambda df: df.select(F.explode(F.array_repeat(score(), 9))).select(
        score("col")
    ),
    "again after a shuffle": lambda df: df.groupBy(df.id % 2).agg(
        F.pandas_udf(total, "long")(score())
    ),
    "a struct": lambda df: df.select(
        F.udf(lambda text: (date(2000, 1, 1), Decimal(int(text))), "d date, n decimal(9)")("text")
    ),
    "a pandas aggregate": lambda df: df.groupBy("id").agg(F.pandas_udf(total, "long")("text")),
    "a pandas window": lambda df: df.withColumn(
        "n", F.pandas_udf(total, "long")("text").over(Window.partitionBy("id"))
    ),
}


@pytest.mark.parametrize("name", QUERIES)
def test_the_result_is_that_of_the_input_without_the_rows(session, name):
    found, clean, run = outcome(session, QUERIES[name])
    assert found == clean
    assert (run.ignored.count, run.ignored.total) == (4, 40)


SQL = {
    "a comma join": "SELECT a.id FROM loans a, range(900) b WHERE score(a.text) = b.id",
    "over an aggregate": "SELECT id, score(max(text)) + 1 FROM loans GROUP BY id",
    "a subquery": "SELECT id, (SELECT count(*) FROM loans WHERE nvl(score(text), 0) >= 0) FROM range(1)",  # noqa: E501
    "a CTE": "WITH c AS (SELECT id, score(text) AS n FROM loans) SELECT nvl(n, -1) FROM c",
    "a union": "SELECT 1 UNION ALL SELECT score(text) FROM loans",
}


@pytest.mark.parametrize("name", SQL)
def test_sql_text_drops_them_too(spark, name):
    def query(loans):
        loans.createOrReplaceTempView("loans")
        return spark.sql(SQL[name])

    spark.udf.register("score", to_int, "int")
    found, clean, run = outcome(spark, query)
    assert (found, run.ignored.count) == (clean, 4)


def test_a_row_that_plain_spark_would_not_evaluate_is_kept(session):
    scored = loans_in(session).withColumn("n", score())
    with spa.debug(session, mode="ignore", threshold=0) as run:
        assert len(scored.select("id").collect()) == 40
        assert len(scored.where("text != 'n/a'").collect()) == 36
    assert run.ignored.count == 0


def test_keeping_the_row_wakes_no_column_that_spark_prunes(session, tmp_path):
    (tmp_path / "in.csv").write_text("1,x,5\n2,3,n/a\n")
    lines = session.read.csv(str(tmp_path), "id int, odd int, text string", mode="DROPMALFORMED")
    risky = loans_in(session).withColumn("bomb", F.expr("assert_true(id < 0)"))
    with spa.debug(session, mode="ignore"):
        assert lines.select(score()).collect() == [(5,)]
        assert len(risky.select(score()).collect()) == 36


def with_two_scores(loans):
    """One function makes both, and fails only for `n`."""
    parse = F.udf(to_int, "int")
    return loans.withColumn("n", parse("text")).withColumn("m", parse("id"))


NEVER_READ_N = {
    "a rollup": lambda df: df.rollup("m").count().count(),
    "an unpivot": lambda df: df.unpivot(["id", "n"], "m", "k", "v").select("v").collect(),
    "a quantile": lambda df: df.approxQuantile("m", [0.0], 0),
    "a pivot": lambda df: df.groupBy().pivot("m").count().collect(),
    "a count of sorted rows": lambda df: df.where("m >= 0").orderBy("n").count(),
    "a sum of sorted rows": lambda df: df.orderBy("n").agg(F.sum(score("id"))).collect(),
    "a replaced column": lambda df: df.withColumn("n", score("id")).select("n").collect(),
    "a field": lambda df: df.select(F.struct("m", "n").alias("both")).select("both.m").collect(),
}


@pytest.mark.parametrize("name", NEVER_READ_N)
def test_a_call_that_spark_prunes_drops_no_row(session, name):
    scored = with_two_scores(loans_in(session))
    with spa.debug(session, mode="ignore") as run:
        found = NEVER_READ_N[name](scored)
    assert (found, run.ignored.count) == (NEVER_READ_N[name](scored), 0)


def test_a_model_is_fitted_on_every_row_whose_inputs_are_good(spark):
    from pyspark.ml.feature import StringIndexer

    scored = with_two_scores(loans_in(spark))
    with spa.debug(mode="ignore"):
        models = [StringIndexer(inputCol=name, outputCol="index").fit(scored) for name in "mn"]
    assert [len(model.labels) for model in models] == [40, 36]


def test_a_rollup_wakes_no_column_that_spark_prunes(session):
    risky = loans_in(session).withColumn("bomb", F.expr("assert_true(id < 0)"))
    with spa.debug(session, mode="ignore"):
        assert len(risky.withColumn("n", score()).rollup("n").count().collect()) == 37


def test_each_reader_of_a_cte_has_its_own_rows(spark):
    loans_in(spark).createOrReplaceTempView("loans")
    spark.udf.register("score", to_int, "int")
    query = """
        WITH c AS (SELECT id, score(text) AS n FROM loans)
        SELECT count(n) FROM c WHERE id % 20 < 10 UNION ALL
        SELECT count(n) FROM c WHERE id % 20 >= 10"""
    with spa.debug(mode="ignore") as run:
        assert spark.sql(query).collect() == [(18,), (18,)]
    assert sorted(row["id"] for row in run.ignored.to_pandas()["row"]) == [0, 10, 20, 30]


def with_its_count(scored):
    return scored.crossJoin(scored.agg(F.count("*").alias("rows"))).agg(F.max("rows"), F.count("n"))


@pytest.mark.smoke
def test_no_reader_keeps_a_row_that_another_drops(session):
    scored = loans_in(session).withColumn("n", score())
    with spa.debug(session, mode="ignore") as run:
        assert with_its_count(scored.cache()).collect() == [(36, 36)]
    scored.unpersist()
    assert run.ignored.count == 4


def test_a_call_that_only_one_reader_makes_is_not_ignored(spark, failing):
    with failing(mode="ignore") as run:
        with_its_count(loans_in(spark).withColumn("n", score())).collect()
    assert "cache()" in run.failures[0].hint


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(n) FROM c UNION ALL SELECT count(id) FROM c",
        "SELECT sum(n) / (SELECT count(*) FROM c) FROM c",
        "SELECT n FROM c WHERE EXISTS (SELECT * FROM c d WHERE d.id = c.id + 1)",
    ],
)
def test_no_reader_of_a_cte_keeps_a_row_that_another_drops(spark, failing, query):
    loans_in(spark).createOrReplaceTempView("loans")
    spark.udf.register("score", to_int, "int")
    with failing(mode="ignore") as run:
        spark.sql(f"WITH c AS (SELECT id, score(text) AS n FROM loans) {query}").collect()
    assert "Not ignored" in run.failures[0].hint


def test_a_column_that_is_used_twice_in_one_branch_drops_its_rows(session):
    number = score()
    found, clean, _ = outcome(
        session, lambda df: df.withColumn("n", number).where(number > 100).select("id")
    )
    assert found == clean


def test_rows_that_fail_only_as_they_are_written_are_counted(connect, tmp_path):
    def fails_the_second_time(id):
        (tmp_path / str(id)).touch(exist_ok=id > 3)
        return id

    rows = connect.range(10).select(F.udf(fails_the_second_time, "long")("id"))
    with (
        pytest.raises(spa.IgnoreLimitExceeded, match=r"(?s)4 of 10 .*was written"),
        spa.debug(connect, mode="ignore", threshold=10),
    ):
        rows.write.parquet(str(tmp_path / "out"))


def test_a_row_is_dropped_whatever_its_other_columns_hold(session):
    odd = ("date'+10000-01-01' AS day", "map(array(1), 2) AS pairs", "struct(1 AS interval) AS s")
    rows = loans_in(session).selectExpr("text", *odd)
    with spa.debug(session, mode="ignore") as run:
        rows.select("*", score()).write.format("noop").mode("overwrite").save()
    first = run.ignored.to_pandas()["row"][0]
    assert first == {"text": "n/a", "day": 2932897, "pairs": "{[1] -> 2}", "s": {"interval": 1}}


@pytest.mark.smoke
def test_a_text_that_the_udf_was_given_is_in_its_rejects_row(spark):
    texts = "if(id = 1, null, concat('é', id)) AS a", "'x' AS b", "struct(date'2020-01-02') AS s"
    rows = spark.range(3).selectExpr("id", *texts)
    fails = F.udf(lambda b, id, a: int(b), "int", useArrow=False)
    with spa.debug(mode="ignore") as run:
        assert rows.select(fails("b", "id", "a")).collect() == []
    assert run.ignored.to_spark().select(rows.columns).collect() == rows.collect()


def test_keep_rows_holds_for_a_cache_that_was_planned_to_drop(spark):
    cached = loans_in(spark).where("id > 0 AND id != 10").withColumn("n", score()).cache()
    with spa.debug(mode="ignore"):
        cached.first()  # which reads only the clean partition
    with spa.debug(mode="ignore", keep_rows=True) as run:
        assert (cached.count(), run.ignored.count) == (38, 2)


def test_a_later_call_of_the_same_function_is_held_to_its_own_input(session):
    parse = F.udf(to_int, "int")
    one_row = session.range(1000).agg(F.concat(F.max(parse("id")), F.lit("?")).alias("text"))
    with (
        pytest.raises(spa.IgnoreLimitExceeded, match="1 of 1 "),
        spa.debug(session, mode="ignore", threshold=1),
    ):
        one_row.select(parse("text")).collect()


def test_an_unread_column_of_another_type_stops_nothing(session, tmp_path):
    loans_in(session).write.parquet(path := str(tmp_path / "in"))
    reader = session.read.schema("name int, text string")
    scores = reader.parquet(path).select(score())
    lenient = reader.option("ignoreCorruptFiles", True).parquet(path).select(score())
    with spa.debug(session, mode="ignore") as run:
        scores.write.parquet(out := str(tmp_path / "out"))
        assert run.ignored.count == 4
        assert len(scores.collect()) == len(lenient.collect()) == 36
    assert session.read.parquet(out).count() == 36


def test_the_rejects_are_saved_though_a_later_filter_took_some_rows(session, tmp_path):
    scored = loans_in(session).withColumn("n", KINDS["nondeterministic"]()("text"))
    with spa.debug(session, mode="ignore") as run:
        scored.where("id > 5").collect()
    run.ignored.save(tmp_path / "rejects.jsonl")
    assert len((tmp_path / "rejects.jsonl").read_text().splitlines()) == 4


@pytest.mark.parametrize("keep_rows", [False, True])
def test_each_partition_beneath_a_coalesce_counts(session, keep_rows):
    with spa.debug(session, mode="ignore", keep_rows=keep_rows) as run:
        loans_in(session).withColumn("n", score()).coalesce(1).collect()
    assert (run.ignored.count, run.ignored.total) == (4, 40)
    if not keep_rows:
        assert sorted(row["id"] for row in run.ignored.to_pandas()["row"]) == [0, 10, 20, 30]


def test_show_and_statistics_drop_rows(session, capsys):
    scored = loans_in(session).withColumn("n", score())
    with spa.debug(session, mode="ignore"):
        scored.show()
        assert scored.approxQuantile("n", [0.0], 0) == [20]
        assert scored.corr("id", "n") == pytest.approx(1)
    shown = capsys.readouterr().out
    assert "loan11" in shown
    assert "n/a" not in shown


def test_each_row_is_one_call(session, tmp_path):
    def logged(text):
        with open(tmp_path / "calls", "a") as file:
            file.write(".")
        return int(text)

    with spa.debug(session, mode="ignore"):
        loans_in(session).select(F.udf(logged, "int")("text").alias("n")).where("n > 0").collect()
    assert (tmp_path / "calls").stat().st_size == 40


@pytest.mark.smoke
def test_keep_rows_gives_a_null(session):
    with spa.debug(session, mode="ignore", keep_rows=True) as run:
        values = [row[0] for row in loans_in(session).select(score()).collect()]
    assert (len(values), values.count(None), run.ignored.count) == (40, 4, 4)


@pytest.mark.parametrize("keep_rows", [False, True])
def test_a_skipped_row_is_dropped(session, keep_rows):
    with pytest.raises(Exception, match="n/a"), spa.debug(session, keep_rows=keep_rows) as run:
        loans_in(session).select(score()).collect()
    run.skip(run.failures[0].checkpoints[0])
    values = [row[0] for row in run.resume()]
    assert (len(values), values.count(None)) == ((40, 4) if keep_rows else (36, 0))


def test_a_handler_drops_rows_whichever_columns_are_read(spark):
    scored = loans_in(spark).withColumn("n", score())
    assert spa.ignore_exceptions(scored).count() == 36
    assert spa.ignore_exceptions(scored).rdd.count() == 36
    assert spa.ignore_exceptions(scored, keep_rows=True).where("n IS NULL").count() == 4


def test_writes_leave_the_rows_out(session, tmp_path):
    scored = loans_in(session).withColumn("n", score())
    writer = scored.write.option("header", True).partitionBy("name")
    with spa.debug(session, mode="ignore"):
        writer.csv(str(tmp_path / "out"))
    assert session.read.csv(str(tmp_path / "out"), header=True).count() == 36
    with pytest.raises(Exception, match="n/a"):
        writer.csv(str(tmp_path / "strict"))


def test_a_cache_is_filled_once_and_serves_later_strict_actions(spark, tmp_path):
    def logged(id):
        with open(tmp_path / "calls", "a") as file:
            file.write(".")
        return id

    cached = spark.range(10).select(F.udf(logged, "long")("id").alias("n")).cache()
    with spa.debug(mode="ignore"):
        assert (cached.count(), cached.where("n > 4").count()) == (10, 5)
    assert len(cached.collect()) == 10
    assert (tmp_path / "calls").stat().st_size == 10


def test_a_cache_lacks_the_rows_only_while_ignoring(spark):
    cached = loans_in(spark).withColumn("n", score()).cache()
    with spa.debug(mode="ignore") as run:
        assert (cached.count(), len(cached.select("id").collect())) == (36, 36)
    assert run.ignored.count == 4
    with pytest.raises(Exception, match="n/a"):
        cached.count()


def test_a_plan_that_cannot_change_gives_no_null(spark, failing):
    planned = loans_in(spark).select(score()).rdd
    with failing(mode="ignore") as run:
        planned.collect()
    assert "keep_rows" in run.failures[0].hint
    run.skip(run.failures[0].checkpoints[0])
    with pytest.raises(spa.SpaError, match="cannot skip"):
        run.resume()


def test_a_fix_reaches_a_plan_that_drops_rows(spark):
    def parse(text):
        return int(text)

    with pytest.raises(spa.IgnoreLimitExceeded), spa.debug(None, "ignore-and-debug", 1) as run:
        loans_in(spark).select(F.udf(parse, "int")("text")).collect()
    run.edit(run.failures[0].checkpoints[0].frames[-1], "def parse(text):\n    return 1")
    assert run.resume() == [Row(1)] * 40


@pytest.mark.skipif(pyspark.__version__ < "4", reason="Spark 3.5 has no such pool")
def test_a_pool_of_threads_drops_the_right_rows(spark):
    spark.conf.set(setting := "spark.sql.execution.pythonUDF.arrow.concurrency.level", 4)
    try:
        found, clean, _ = outcome(spark, lambda df: df.select("id", KINDS["arrow"]()("text")))
    finally:
        spark.conf.unset(setting)
    assert found == clean


def test_the_rejects_file_has_the_whole_row(session, tmp_path):
    rows = loans_in(session).withColumn("password", F.concat(F.lit("hunter"), "name"))
    with spa.debug(session, mode="ignore") as run:
        rows.select(score()).collect()
    run.ignored.save(tmp_path / "rejects.jsonl")
    first = json.loads((tmp_path / "rejects.jsonl").read_text().splitlines()[0])
    assert first["record"] == {"text": "n/a"}
    assert first["row"] == {"id": 0, "name": "loan0", "text": "n/a", "password": "•••"}


def lost_once(text):
    """The worker dies on the last row, so the task is tried again and the action counts anew."""
    if text == "780" and TaskContext.get().attemptNumber() == 0:
        raise SystemExit("the worker is lost")
    return int(text)


OVER_A_CACHE = {
    "itself": lambda cached: cached,
    "another cache": lambda cached: cached.withColumn("m", F.col("n") + 1).cache(),
    "a UDF": lambda cached: cached.withColumn("m", F.udf(lambda n: n + 1, "int")("n")),
    "a limit": lambda cached: cached.limit(100),
}


@pytest.mark.parametrize("name", OVER_A_CACHE)
def test_a_cache_that_is_filled_again_after_a_retry_holds_no_ignored_row(spark, name):
    good = loans_in(spark).where("text != 'n/a'").withColumn("n", F.col("text").cast("int"))
    cached = loans_in(spark).withColumn("n", F.udf(lost_once, "int")("text")).cache()
    rows, expected = OVER_A_CACHE[name](cached), OVER_A_CACHE[name](good).collect()
    with spa.debug(mode="ignore", threshold=10) as run:
        assert rows.collect() == expected
        assert rows.collect() == expected
        assert cached.collect() == good.collect()
    assert run.ignored.count == 4
    for each in (rows, cached):
        with pytest.raises(Exception, match="n/a"):
            each.collect()


def test_a_cache_holds_no_ignored_row_after_a_write_with_a_retry(spark, tmp_path):
    good = loans_in(spark).where("text != 'n/a'").withColumn("n", F.col("text").cast("int"))
    cached = loans_in(spark).withColumn("n", F.udf(lost_once, "int")("text")).cache()
    with spa.debug(mode="ignore", threshold=10):
        for name in "ab":
            cached.write.parquet(str(tmp_path / name))
    for name in "ab":
        assert sorted(spark.read.parquet(str(tmp_path / name)).collect()) == good.collect()


def test_a_cache_that_is_emptied_before_an_action_can_still_drop_rows(spark, tmp_path):
    texts = spark.range(0, 6, 1, 2).selectExpr("id", "if(id = 1, 'n/a', string(id)) AS text")
    good = texts.where("id != 1").withColumn("n", F.col("text").cast("int")).collect()
    cached = texts.withColumn("n", F.udf(to_int, "int")("text")).cache()
    with spa.debug(mode="ignore"):
        assert list(cached.toLocalIterator()) == good
        cached.write.parquet(str(tmp_path / "out"))
    assert sorted(spark.read.parquet(str(tmp_path / "out")).collect()) == good


@pytest.mark.parametrize("reason", ["a retry", "the limit"])
def test_counting_leaves_no_null_in_a_cache_whose_plan_cannot_change(spark, reason):
    def check(row):
        if row.id == 11 and reason == "the limit":
            raise ValueError
        if row.id == 11 and TaskContext.get().attemptNumber() == 0:
            raise SystemExit("the worker is lost")
        return row

    # Only the second partition has rows with no number, and `first` does not read it.
    planned = loans_in(spark).where("id > 10").withColumn("n", score()).rdd
    cached = planned.map(check).cache()
    with spa.debug(mode="ignore", threshold=11):
        cached.first()
        with pytest.raises(Exception, match="n/a"):
            cached.collect()
    cached.unpersist()
