"""A row on which one of Spark's own expressions fails is dropped, and plain Spark is the oracle."""

import json

import pytest
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import Row, Window
from pyspark.sql import functions as F

import spa_jupyter as spa

pytestmark = pytest.mark.filterwarnings("ignore:.* ignored .* of ")

BAD = [0, 10, 20, 30]


@pytest.fixture(autouse=True)
def ansi(spark):
    before = spark.conf.get("spark.sql.ansi.enabled")
    spark.conf.set("spark.sql.ansi.enabled", "true")
    yield
    spark.conf.set("spark.sql.ansi.enabled", before)
    spark.catalog.clearCache()


def loans_in(spark, clean=False):
    """Of 40, those with the ids 0, 10, 20 and 30 have no number."""
    text = "if(id % 10 = 0, 'n/a', string(id * 20)) AS text"
    ids = spark.range(0, 40, 1, 2)
    ids = ids.where("id % 10 != 0") if clean else ids
    return ids.selectExpr("id", "concat('loan', id) AS name", "id % 3 AS k", text)


def amount():
    return F.col("text").cast("int")


def priced(loans):
    return loans.withColumn("amount", amount())


def rates(loans):
    return loans.sparkSession.range(0, 800, 40).selectExpr("id AS step", "id % 7 AS rate")


def sql(text):
    return lambda loans: loans.sparkSession.sql(text, loans=loans, rates=rates(loans))


def in_order(rows):
    return sorted(map(repr, rows))


def ignoring(action, **options):
    with spa.debug(mode="ignore", **options) as run:
        return action(), run


def ids_of(run):
    return sorted(record["id"] for record in run.ignored.records)


QUERIES = {
    "column": priced,
    "filter": lambda d: d.where(amount() > 100),
    "filter on the column": lambda d: priced(d).where("amount between 100 and 500"),
    "nullif": lambda d: d.selectExpr("id", "nullif(cast(text as int), 40)"),
    "join key": lambda d: d.join(rates(d), amount() == F.col("step"), "left"),
    "join with no key": lambda d: d.join(rates(d), amount() < F.col("step")),
    "cross join": lambda d: priced(d).hint("shuffle_replicate_nl").crossJoin(rates(d)),
    "aggregate": lambda d: d.groupBy("k").agg(F.sum(amount()), F.count("*")),
    "group key": lambda d: d.groupBy(amount() % 3).count(),
    "rollup": lambda d: d.rollup("k").agg(F.max(amount())),
    "window": lambda d: d.withColumn("s", F.sum(amount()).over(Window.partitionBy("k"))),
    "sort": lambda d: priced(d).orderBy("amount"),
    "top": lambda d: d.orderBy(amount().desc()).limit(5),
    "explode": lambda d: d.select("id", F.explode(F.array(amount(), F.lit(1)))),
    "lambda": lambda d: d.select("id", F.transform(F.array("text"), lambda t: t.cast("int"))),
    "map": lambda d: d.selectExpr("id", "str_to_map(concat('n/a:1,', text, ':2'))['n/a']"),
    "own check": lambda d: d.where(F.assert_true(F.col("text") != "n/a").isNull()),
    "argument of a UDF": lambda d: d.select(F.udf(lambda n: n + 1, "int")(amount())),
    "result of a UDF": lambda d: d.select(F.udf(lambda t: t)("text").cast("int")),
    "self-join": lambda d: (p := priced(d)).join(p.groupBy("k").count(), "k"),
    "in": sql("SELECT * FROM {rates} WHERE step IN (SELECT int(text) FROM {loans})"),
    "scalar": sql("SELECT step, step / (SELECT avg(int(text)) FROM {loans}) FROM {rates}"),
    "exists": sql(
        "FROM {rates} SELECT * WHERE EXISTS (SELECT 1 FROM {loans} WHERE int(text) = step)"
    ),
    "outer row": sql(
        "FROM {loans} SELECT * WHERE EXISTS (SELECT 1 FROM {rates} WHERE int(text) = step)"
    ),
    "cte": sql(
        "WITH p AS (SELECT k, int(text) n FROM {loans}) FROM p SELECT k, sum(n) GROUP BY k"
        " HAVING max(n) > 0"
    ),
}


@pytest.mark.parametrize("name", QUERIES)
def test_the_result_is_that_of_the_input_without_the_rows(spark, name):
    query = QUERIES[name]
    rows, run = ignoring(query(loans_in(spark)).collect)
    assert in_order(rows) == in_order(query(loans_in(spark, clean=True)).collect())
    assert ids_of(run) == BAD
    assert run.ignored.count == 4
    assert {record["name"] for record in run.ignored.records} == {f"loan{id}" for id in BAD}


@pytest.mark.smoke
def test_each_failing_expression_is_a_group_and_a_row_counts_once(spark):
    shares = priced(loans_in(spark)).withColumn("share", F.col("amount") / F.col("k"))
    with spa.debug(mode="ignore-and-debug") as run:
        rows = shares.select("id", "share").collect()
    assert [row.id for row in rows] == [id for id in range(40) if id % 10 and id % 3]
    assert (run.ignored.count, run.ignored.total) == (40 - len(rows), 40)
    groups = {group.error_type: group for group in run.failures}
    # Spark looks at a divisor first, so either may claim the rows that fail in both.
    assert groups.keys() == {"CAST_INVALID_INPUT", "DIVIDE_BY_ZERO"}
    assert groups["CAST_INVALID_INPUT"].checkpoints[0].row["text"] == "n/a"


@pytest.mark.parametrize(
    ("spare", "dropped"),
    [
        (lambda d: d.drop("amount"), []),
        (lambda d: d.select("id", F.when(F.col("id") > 15, F.col("amount"))), [20, 30]),
        (lambda d: d.where("id % 20 = 0"), [0, 20]),
        (lambda d: d.orderBy("amount").groupBy().count(), []),
    ],
)
def test_a_row_that_spark_would_not_evaluate_is_not_dropped(spark, spare, dropped):
    spared = spare(priced(loans_in(spark))).selectExpr("to_json(struct(*)) AS row")
    failing = spark.range(99, 100).selectExpr("string(1 / (id - 99))")
    rows, run = ignoring(spared.union(failing).collect)
    assert ids_of(run) == [*dropped, 99]
    lenient = loans_in(spark).where(~F.col("id").isin(dropped))
    lenient = lenient.withColumn("amount", F.expr("try_cast(text AS int)"))
    assert [list(json.loads(row[0]).values()) for row in rows] == [
        [each for each in row if each is not None] for row in spare(lenient).collect()
    ]


def test_a_transformer_drops_the_rows_that_it_refuses(spark):
    loans = loans_in(spark).withColumn("amount", F.expr("try_cast(text AS int)"))
    features = VectorAssembler(inputCols=["k", "amount"], outputCol="v").transform(loans)
    rows, run = ignoring(features.collect)
    assert (len(rows), ids_of(run)) == (36, BAD)


def test_local_rows_are_counted_once(spark):
    local = spark.sql("SELECT id, int(text) FROM VALUES (1, '5'), (2, 'x'), (3, '7') t(id, text)")
    rows, run = ignoring(local.collect)
    assert ([row.id for row in rows], ids_of(run), run.ignored.total) == ([1, 3], [2], 3)


def test_a_wrong_constant_is_no_rows_fault(spark):
    with pytest.raises(Exception, match="CAST_INVALID_INPUT"):
        ignoring(spark.range(3).selectExpr("id + int('x')").collect)


def test_udfs_and_expressions_share_one_count(spark):
    checked = F.udf(lambda id: 1 // (id % 7), "int")
    both = priced(loans_in(spark)).repartition(3).withColumn("c", checked("id"))
    rows, run = ignoring(both.collect)
    assert sorted(row.id for row in rows) == [id for id in range(40) if id % 10 and id % 7]
    assert (run.ignored.count, run.ignored.total) == (40 - len(rows), 40)
    rejects = run.ignored.to_spark().collect()
    assert sorted(row.id for row in [*rows, *rejects]) == list(range(40))


def test_later_actions_count_a_row_once(spark):
    loans = priced(loans_in(spark))
    with spa.debug(mode="ignore", threshold=10) as run:
        assert [row.id for row in loans.take(2)] == [1, 2]
        assert len(list(loans.toLocalIterator())) == 36
        assert loans.agg(F.count("amount")).first()[0] == 36
        assert loans.rdd.count() == 36
        assert loans.count() == 40
    assert (run.ignored.count, run.ignored.total) == (4, 40)
    for strict in (loans.collect, loans.rdd.count):
        with pytest.raises(Exception, match="CAST_INVALID_INPUT"):
            strict()


def test_no_cache_keeps_the_loss(spark):
    cached = priced(loans_in(spark)).cache()
    assert ignoring(cached.count)[0] == 36
    with pytest.raises(Exception, match="CAST_INVALID_INPUT"):
        cached.count()


def test_a_cache_serves_the_runs_later_actions(spark, tmp_path):
    log = tmp_path / "calls"

    def checked(id):
        with open(log, "a") as file:
            file.write(".")
        return 1 // (id - 7)

    held = spark.sparkContext._jsc.getPersistentRDDs().size()
    drawn = priced(loans_in(spark)).withColumn("c", F.udf(checked, "int")("id"))
    cached = drawn.withColumn("draw", F.expr("uuid()")).cache()
    with spa.debug(mode="ignore", threshold=13) as run:
        rows = cached.collect()
        log.write_text("")
        assert (len(rows), in_order(cached.collect())) == (35, in_order(rows))
        assert cached.join(cached.select("id"), "id").count() == 35
        assert log.read_text() == ""
    assert (run.ignored.count, run.ignored.total) == (5, 40)
    with pytest.raises(spa.IgnoreLimitExceeded):
        ignoring(cached.count, threshold=12)
    with pytest.raises(Exception, match=r"CAST_INVALID_INPUT|ZeroDivision"):
        cached.count()
    cached.unpersist()
    assert spark.sparkContext._jsc.getPersistentRDDs().size() <= held


def test_keep_rows_gives_nulls(spark):
    twice = priced(loans_in(spark)).repartition(2).withColumn("again", amount() + 1)
    rows, run = ignoring(twice.collect, keep_rows=True)
    assert sorted(row.id for row in rows if row.amount is row.again is None) == BAD
    assert (len(rows), run.ignored.count) == (40, 4)


class TestWrites:
    @pytest.mark.smoke
    def test_over_the_limit_nothing_is_written(self, spark, tmp_path):
        path = str(tmp_path / "out")
        spark.range(3).write.parquet(path)
        write = priced(loans_in(spark)).write.mode("overwrite")
        with pytest.raises(spa.IgnoreLimitExceeded, match="4 of 40 records"):
            ignoring(lambda: write.parquet(path), threshold=9)
        assert spark.read.parquet(path).count() == 3
        _, run = ignoring(lambda: write.parquet(path), threshold=10)
        assert (spark.read.parquet(path).count(), ids_of(run)) == (36, BAD)

    def test_with_no_limit_each_good_row_is_written_once(self, spark, tmp_path):
        path = str(tmp_path / "out")
        _, run = ignoring(lambda: priced(loans_in(spark)).write.partitionBy("k").json(path))
        assert (spark.read.json(path).count(), ids_of(run)) == (36, BAD)

    @pytest.mark.parametrize("threshold", [10, 100])
    def test_sql_commands_and_a_tables_own_types(self, spark, tmp_path, threshold):
        loans_in(spark).createOrReplaceTempView("jvm_loans")
        wide = "SELECT id, if(text = 'n/a', 1000, 1) AS small FROM jvm_loans"
        create = f"CREATE TABLE jvm_small USING parquet LOCATION '{tmp_path}/t' AS "
        try:
            with spa.debug(mode="ignore", threshold=threshold) as run:
                spark.sql(create + "SELECT id, tinyint(length(int(text))) small FROM jvm_loans")
                spark.sql(f"INSERT INTO jvm_small {wide}")
                spark.sql(wide).write.insertInto("jvm_small")
            assert spark.table("jvm_small").count() == 3 * 36
            assert set(ids_of(run)) == set(BAD)
        finally:
            spark.sql("DROP TABLE IF EXISTS jvm_small")

    @pytest.mark.parametrize("threshold", [20, 100])
    @pytest.mark.parametrize("how", ["insertInto", "saveAsTable", "sql"])
    def test_a_value_too_long_or_too_wide_for_the_table(self, spark, tmp_path, how, threshold):
        columns = "id long, name varchar(6), share decimal(3, 1)"
        spark.sql(f"CREATE TABLE jvm_narrow ({columns}) USING parquet LOCATION '{tmp_path}/t'")
        name = "if(id = 3, 'far too long', name) AS name"
        rows = loans_in(spark).selectExpr("id", name, "if(text = 'n/a', 1000, 1) AS share")
        writes = {
            "insertInto": lambda: rows.write.insertInto("jvm_narrow"),
            "saveAsTable": lambda: rows.write.saveAsTable("jvm_narrow", mode="append"),
            "sql": lambda: spark.sql("INSERT INTO jvm_narrow SELECT * FROM {rows}", rows=rows),
        }
        try:
            with pytest.raises(spa.IgnoreLimitExceeded):
                ignoring(writes[how], threshold=12)
            _, run = ignoring(writes[how], threshold=threshold)
            assert (spark.table("jvm_narrow").count(), ids_of(run)) == (35, sorted([3, *BAD]))
        finally:
            spark.sql("DROP TABLE jvm_narrow")


class TestStrictReaders:
    @pytest.fixture
    def trees(self, spark, tmp_path):
        for wood, lines in {"a": "1,oak,5\n2,elm,tall\n3,ash,7\n", "b": "4,fir\n5,yew,9\n"}.items():
            (tmp_path / f"wood={wood}").mkdir()
            (tmp_path / f"wood={wood}" / "trees.csv").write_text(lines)
        return spark.read.csv(str(tmp_path), "id int, kind string, metres int", mode="FAILFAST")

    @pytest.mark.smoke
    def test_malformed_lines_are_dropped(self, trees):
        rows, run = ignoring(trees.collect)
        assert sorted(map(tuple, rows)) == [
            (1, "oak", 5, "a"),
            (3, "ash", 7, "a"),
            (5, "yew", 9, "b"),
        ]
        assert (sorted(run.ignored.records), run.ignored.total) == (["2,elm,tall", "4,fir"], 5)
        rejects = run.ignored.to_spark().select("_corrupt_record", "_error_type").collect()
        assert sorted(rejects)[0] == ("2,elm,tall", "MALFORMED_RECORD_IN_PARSING")

    def test_only_lines_that_spark_would_refuse_are(self, trees):
        rows, run = ignoring(trees.where("wood = 'a' and metres > 5").collect)
        assert ([row.id for row in rows], run.ignored.records) == ([3], ["2,elm,tall"])
        rows, run = ignoring(trees.selectExpr("id", "1 / (id - 5)").collect)
        assert (sorted(row.id for row in rows), ids_of(run)) == ([1, 2, 3, 4], [5])

    def test_json(self, spark, tmp_path):
        (tmp_path / "a.json").write_text('{"id": 1}\n{"id": \n{"id": "x"}\n{"id": 4}\n')
        strict = spark.read.json(str(tmp_path), "id int", mode="FAILFAST")
        rows, run = ignoring(strict.collect)
        assert ([row.id for row in rows], run.ignored.count) == ([1, 4], 2)

    def test_an_unreadable_file_is_never_ignored(self, spark, tmp_path):
        loans_in(spark).write.parquet(path := str(tmp_path / "t"))
        loans = spark.read.parquet(path)
        next((tmp_path / "t").glob("*.parquet")).write_bytes(b"PAR1" * 400)
        with pytest.raises(Exception, match=r"(?i)parquet") as raised:
            ignoring(lambda: list(priced(loans).toLocalIterator()))
        assert "CAST_INVALID_INPUT" not in str(raised.value)


class TestHandler:
    def test_it_covers_what_is_upstream_and_no_more(self, spark):
        good = spa.ignore_exceptions(priced(loans_in(spark)), threshold=10)
        assert (good.count(), spa.last_run().ignored.count) == (36, 4)
        assert good.rdd.map(len).count() == 36
        with pytest.raises(Exception, match="DIVIDE_BY_ZERO"):
            good.selectExpr("amount / k").collect()
        rows, run = ignoring(good.selectExpr("amount / k").collect)
        assert (len(rows), run.ignored.count) == (24, 16)

    def test_a_cache_hides_no_loss_from_the_limit(self, spark):
        strict = spa.ignore_exceptions(priced(loans_in(spark)), threshold=5).cache()
        for _ in range(2):
            with pytest.raises(spa.IgnoreLimitExceeded):
                strict.count()
        good = spa.ignore_exceptions(priced(loans_in(spark))).cache()
        for _ in range(2):
            assert (good.count(), spa.last_run().ignored.count) == (36, 4)


class TestAfterAFailure:
    def test_a_resume_ignores(self, spark, failing):
        with failing() as run:
            priced(loans_in(spark)).collect()
        assert (len(run.resume(ignore=10)), ids_of(run)) == (36, BAD)

    def test_only_skipped_rows_are_dropped(self, spark, failing):
        loans = spark.createDataFrame([(1, "5"), (2, "n/a"), (3, "n/a")], "id int, text string")
        with failing() as run:
            priced(loans).collect()
        first, second = run.find_all()[0].checkpoints
        run.skip(first)
        with pytest.raises(Exception, match="CAST_INVALID_INPUT"):
            run.resume()
        assert run.failures[0].checkpoints[0].record == second.record
        assert [group.count for group in run.find_all()] == [1]
        run.skip(second)
        assert run.resume() == [Row(id=1, text="5", amount=5)]

    def test_the_failure_after_a_skip_can_be_stepped_through_and_mended(self, spark, failing):
        loans = loans_in(spark).where("id < 3").withColumn("text", amount())
        with failing() as run:
            loans.select("id", (F.col("text") / (F.col("id") - 1)).alias("share")).collect()
        assert run.failures
        run.skip(next(e for e in run.find_all() if "CAST" in e.error_type).checkpoints[0])
        with pytest.raises(Exception, match="DIVIDE_BY_ZERO"):
            run.resume()
        assert run.failures[0].checkpoints[0].replay().rows == [(1, "loan1", 1, 20)]
        run.edit(run.failures[0], "try_divide(text, id - 1)")
        assert run.resume() == [(1, None), (2, 40)]
