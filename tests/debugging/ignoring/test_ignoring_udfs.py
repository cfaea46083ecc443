import json

import pytest
from pyspark.sql import functions as F

import spa_jupyter as spa

pytestmark = pytest.mark.filterwarnings("ignore:.* ignored .* of ")


def check(n):
    """Fails on 7 of each 100."""
    if n % 100 < 7:
        raise ValueError(n)
    return n


GOOD = [n for n in range(200) if n % 100 >= 7]


@pytest.fixture
def check_udf(spark):
    return F.udf(check, "long")


@pytest.fixture
def checked(spark, check_udf):
    return spark.range(200, numPartitions=4).withColumn("n", check_udf("id"))


def figures(run):
    return run.ignored.count, run.ignored.total


@pytest.mark.smoke
@pytest.mark.parametrize("arrow", [False, True])
def test_a_failing_row_is_dropped_and_sparks_own_python_is_not_counted(spark, arrow):
    rows = spark.createDataFrame([(n,) for n in range(200)], "id long")
    with spa.debug(mode="ignore", threshold=7) as run:
        values = [
            row[0] for row in rows.select(F.udf(check, "long", useArrow=arrow)("id")).collect()
        ]
    assert values == GOOD
    assert (figures(run), run.ignored.records[0]) == ((14, 200), {"n": 0})


REEVALUATING = {
    "filter": lambda df, f: df.filter("n > 50").collect(),
    "null filter": lambda df, f: df.filter("n is null").collect(),
    "sort": lambda df, f: df.orderBy("n").collect(),
    "two columns": lambda df, f: df.withColumn("m", f(F.col("id") + 100)).collect(),
    "another udf": lambda df, f: (
        df.filter("n > 0").withColumn("s", F.udf(lambda n: str(n))("id")).collect()
    ),
    "coalesce": lambda df, f: df.coalesce(1).collect(),
    "filter, coalesce": lambda df, f: df.dropna().coalesce(1).toPandas(),
    "chained": lambda df, f: df.select(F.udf(lambda n: n + 1, "long")("n")).collect(),
    "two actions": lambda df, f: (df.collect(), df.toPandas()),
    "foreach": lambda df, f: df.groupBy("n").count().foreach(lambda row: None),
    "iterator": lambda df, f: list(df.toLocalIterator()),
    "rdd": lambda df, f: df.rdd.map(tuple).collect(),
}


@pytest.mark.parametrize("name", REEVALUATING)
def test_a_row_counts_once_however_often_spark_evaluates_it(checked, check_udf, name):
    with spa.debug(mode="ignore", threshold=7) as run:
        REEVALUATING[name](checked, check_udf)
    assert figures(run) == (14, 200)
    assert "UDF call" not in repr(run.ignored)


def test_a_count_that_cannot_be_exact_is_labelled(spark, check_udf):
    left = spark.range(200, numPartitions=1).select(check_udf("id").alias("n")).distinct()
    right = spark.range(300, numPartitions=1).select(check_udf("id").alias("n")).distinct()
    for keep_rows, figures in ((True, "35 of 500 UDF calls"), (False, "35 of 500 records")):
        with (
            pytest.warns(spa.SpaWarning, match=figures),
            spa.debug(mode="ignore", keep_rows=keep_rows),
        ):
            left.union(right).collect()


PARTIAL = {
    "show": lambda df: df.show(3),
    "take": lambda df: df.take(3),
    "limit": lambda df: df.limit(3).toPandas(),
}


@pytest.mark.parametrize("name", PARTIAL)
def test_a_partial_read_counts_the_partitions_that_it_touched(spark, checked, name):
    with spa.debug(mode="ignore") as run:
        PARTIAL[name](checked)
    assert figures(run) in ((7, 50), (14, 200))
    with spa.debug(mode="ignore", threshold=7) as run:
        PARTIAL[name](checked)
    assert figures(run) == (14, 200)
    with pytest.raises(spa.IgnoreLimitExceeded, match="14 of 200"), spa.debug(None, "ignore", 5):
        PARTIAL[name](checked)
    assert spark._jsparkSession.sharedState().cacheManager().isEmpty()


@pytest.mark.parametrize("action", ["collect", "show"])
def test_a_udf_after_a_limit_is_counted(spark, check_udf, action):
    with spa.debug(mode="ignore") as run:
        getattr(spark.range(200).limit(10).select(check_udf("id")), action)()
    assert figures(run) == (7, 10)


def test_a_udf_in_a_test_for_existence_is_counted(spark, checked):
    checked.createOrReplaceTempView("checked")
    with spa.debug(mode="ignore") as run:
        assert spark.sql("SELECT 1 WHERE EXISTS (SELECT 1 FROM checked WHERE n > 9)").count() == 1
    assert run.ignored.count in (7, 14)


def test_partitions_merged_in_an_rdd_are_all_counted(checked):
    with pytest.warns(spa.SpaWarning, match="14 of 200"), spa.debug(mode="ignore"):
        checked.rdd.coalesce(1).count()


def test_the_same_udf_on_other_values_counts_again(spark, check_udf):
    rows = spark.range(100)
    with spa.debug(mode="ignore") as run:
        for shift in (0, 1000):
            rows.select(check_udf(rows.id + shift)).collect()
    assert run.ignored.count == 14


def test_an_action_on_a_commands_result_does_not_run_the_command_again(spark, checked):
    checked.createOrReplaceTempView("checked")
    spark.sql("CREATE TABLE target (n long) USING parquet")
    with spa.debug(mode="ignore"):
        spark.sql("INSERT INTO target SELECT n FROM checked").collect()
    assert spark.table("target").count() == len(GOOD)
    spark.sql("DROP TABLE target")


def test_a_write_that_spark_would_skip_is_not_counted(checked, tmp_path):
    with spa.debug(mode="ignore", threshold=0) as run:
        checked.write.mode("ignore").parquet(str(tmp_path))
    assert run.ignored.count == 0


def test_secrets_in_a_column_or_a_local_stay_out_of_the_rejects(spark):
    def log_in(text):
        db_password = "pw-" + str(123456)
        raise ValueError(text, db_password)

    rows = spark.range(2).select(F.concat(F.lit("hunter"), "id").alias("password"))
    with spa.debug(mode="ignore") as run:
        rows.select(F.udf(log_in)("password")).collect()
    shown = repr(run) + str(run._repr_mimebundle_()) + run.ignored.to_pandas().to_json()
    assert [secret for secret in ("hunter0", "hunter1", "pw-123456") if secret in shown] == []


def test_a_limit_beneath_an_rdd_never_loses_rows_unsaid(checked, failing):
    with failing(mode="ignore") as run:
        checked.limit(3).rdd.collect()
    assert "Not ignored" in run.failures[0].hint


@pytest.mark.smoke
def test_a_write_over_the_limit_leaves_the_old_output(spark, checked, tmp_path):
    path = str(tmp_path / "out")
    spark.range(3).write.parquet(path)
    with pytest.raises(spa.IgnoreLimitExceeded), spa.debug(mode="ignore", threshold=5):
        checked.coalesce(1).write.mode("overwrite").parquet(path)
    assert spark.read.parquet(path).count() == 3
    with spa.debug(mode="ignore", threshold=7) as run:
        checked.write.mode("overwrite").parquet(path)
    assert spark.read.parquet(path).count() == len(GOOD)
    assert figures(run) == (14, 200)


def test_a_sql_write_over_the_limit_makes_no_table(spark, checked):
    checked.createOrReplaceTempView("checked")
    create = "CREATE TABLE kept USING parquet AS SELECT * FROM checked"
    with pytest.raises(spa.IgnoreLimitExceeded), spa.debug(mode="ignore", threshold=5):
        spark.sql(create)
    assert not spark.catalog.tableExists("kept")
    with spa.debug(mode="ignore", threshold=7) as run:
        spark.sql(create)
    assert (spark.table("kept").count(), figures(run)) == (len(GOOD), (14, 200))
    spark.sql("DROP TABLE kept")


KEEPING = {
    "cache": lambda df: df.cache(),
    "shuffle": lambda df: df.groupBy("n").count(),
    "cache after a shuffle": lambda df: df.groupBy("n").count().cache(),
    "broadcast": lambda df: df.sparkSession.range(9).join(F.broadcast(df), "id"),
}


@pytest.mark.parametrize("name", KEEPING)
def test_no_strict_action_reads_what_lacks_values(checked, name):
    kept = KEEPING[name](checked)
    with pytest.warns(spa.SpaWarning) as told, spa.debug(mode="ignore") as run:
        assert kept.collect() == kept.collect()
    assert sum(" ignored " in str(warning.message) for warning in told) == 2
    assert run.ignored.count == 14
    with pytest.raises(Exception, match="ValueError"):
        kept.collect()


def test_a_dataframe_planned_on_a_cache_does_not_see_ignored_rows_later(checked):
    planned = checked.cache().select("n")
    planned._jdf.queryExecution().executedPlan()
    with spa.debug(mode="ignore"):
        checked.count()
    with pytest.raises(Exception, match="ValueError"):
        planned.collect()
    assert checked.is_cached


def test_a_local_handler_covers_only_the_udfs_beneath_it(checked, check_udf):
    safe = spa.ignore_exceptions(checked, 7)
    with pytest.warns(spa.SpaWarning, match="14 of 200"):
        assert [row.n for row in safe.collect()] == GOOD
    with pytest.raises(Exception, match="ValueError"):
        safe.select(check_udf(F.col("id") - 7)).collect()
    with pytest.raises(Exception, match="ValueError"):
        checked.collect()
    with pytest.raises(spa.IgnoreLimitExceeded):
        spa.ignore_exceptions(checked, 1).collect()


def test_a_dataframes_handler_reaches_the_rdd_beneath_it(sc):
    rows = sc.range(200, numSlices=2).map(lambda n: (check(n),)).toDF("n long")
    assert spa.ignore_exceptions(rows).count() == len(GOOD)
    with pytest.raises(Exception, match="ValueError"):
        rows.count()


def test_many_rejected_rows_are_saved(spark, check_udf, tmp_path):
    with spa.debug(mode="ignore") as run:
        spark.range(30_000).select(F.sum(check_udf("id"))).collect()
    run.ignored.save(tmp_path / "rejects.jsonl")
    saved = [json.loads(line) for line in (tmp_path / "rejects.jsonl").read_text().splitlines()]
    assert [line["row"]["id"] for line in saved] == [n for n in range(30_000) if n % 100 < 7]


@pytest.fixture
def totals(spark, checked, check_udf):
    """A table with three rows."""
    checked.createOrReplaceTempView("checked")
    spark.udf.register("check", check_udf)
    spark.range(3).toDF("n").write.saveAsTable("totals")
    yield lambda: spark.catalog.refreshTable("totals") or spark.table("totals").count()
    spark.sql("DROP TABLE totals")


@pytest.mark.parametrize(
    "command",
    [
        "WITH c AS (SELECT check(id) AS n FROM range(200)) INSERT OVERWRITE totals SELECT n FROM c",
        "INSERT OVERWRITE totals WITH c AS (SELECT n FROM checked) SELECT n FROM c",
        "FROM checked INSERT OVERWRITE totals SELECT n",
        "FROM checked INSERT OVERWRITE totals SELECT n INSERT INTO totals SELECT id",
        "EXECUTE IMMEDIATE 'INSERT OVERWRITE totals SELECT n FROM checked'",
    ],
)
def test_an_overwrite_over_the_limit_keeps_the_old_rows(spark, totals, command):
    with pytest.raises(spa.SpaError), spa.debug(mode="ignore", threshold=1):
        spark.sql(command)
    assert totals() == 3
