"""A checkpoint passes from plain Spark to Spa and back, as if the bad rows had never come."""

from contextlib import suppress

import pytest
from pyspark.errors import StreamingQueryException
from pyspark.sql import functions as F

import spa_jupyter as spa

# A reading is a value and a time in seconds. The bad one's time would make later rows late.
FILES = [("1@100", "2@104"), ("4@106", "bad@9000", "6@112"), ("8@113", "9@200")]
FAR_AHEAD = [FILES[0], ("4@106", "999@9000"), FILES[2]]


def by_udf(column="value"):
    return F.udf(lambda text: int(text), "int")(column)


def by_cast(column="value"):
    return F.col(column).cast("int")


def readings(spark, probes):
    parts = F.split("reading", "@")
    time = F.timestamp_seconds(parts[1].cast("long"))
    return probes.read(spark).select("probe", parts[0].alias("value"), time.alias("time"))


def watermarked(rows):
    return rows.withWatermark("time", "2 seconds")


def windowed(rows, value, *slide):
    return rows.groupBy(F.window("time", "10 seconds", *slide)).agg(F.sum(value))


def totals(rows, value):
    return rows.groupBy().agg(F.sum(value).alias("small"), F.sum(value * 1000).alias("large"))


def starter(probes, rows, mode, seen):
    writer = probes.writer(rows).outputMode(mode)
    return writer.foreachBatch(lambda batch, _: seen.extend(map(tuple, batch.collect()))).start


def plainly(start):
    start().awaitTermination()


def ignoring(start):
    with spa.debug(mode="ignore"):
        start().awaitTermination()


def skipping(start):
    with spa.debug() as run:
        query = start()
    with pytest.raises(StreamingQueryException):
        query.awaitTermination()
    run.skip(run.failures[0].checkpoints[0])
    run.resume().awaitTermination()


@pytest.fixture
def agrees(spark, probes):
    """The second file is read under Spa, and the others by plain Spark."""

    def agrees(query, mode="append", files=FILES, under_spa=ignoring):
        expected, seen = [], []
        (folder := probes.folder / "clean").mkdir()
        clean = type(probes)(folder)
        for each, run in zip(files, (plainly, under_spa, plainly), strict=True):
            clean.add(*(reading for reading in each if "bad" not in reading))
            probes.add(*each)
            run(starter(probes, query(readings(spark, probes)), mode, seen))
            plainly(starter(clean, query(readings(spark, clean)), mode, expected))
        assert sorted(seen) == sorted(expected) != []

    return agrees


@pytest.mark.parametrize(
    ("parse", "divide", "under_spa"),
    [
        pytest.param(by_cast, F.Column.__truediv__, ignoring, marks=pytest.mark.smoke),
        (by_cast, F.Column.__truediv__, skipping),
        (by_udf, lambda *both: F.udf(lambda a, b: a / b, "double")(*both), ignoring),
    ],
)
def test_totals_keep_their_places_in_the_state(agrees, parse, divide, under_spa):
    def ratio(rows):
        return totals(rows, parse()).select(divide(F.col("large"), F.col("small")))

    agrees(ratio, "complete", under_spa=under_spa)


def test_a_join_of_two_streams_stores_its_columns_in_their_order(agrees):
    def pairs(rows):
        left = rows.select(by_cast().alias("n"), (by_cast() % 2).alias("odd"), "value", "probe")
        right = rows.select((by_cast() % 2).alias("odd"), (by_cast() * 10).alias("tens"))
        return left.join(right, "odd").select("n", "value", "tens", F.substring("probe", 1, 1))

    agrees(pairs)


def test_a_stream_that_is_joined_to_itself_stays_one_source(agrees):
    def pairs(rows):
        left = rows.select("time", by_cast().alias("n"))
        right = rows.select(F.col("time").alias("same"), by_cast().alias("m"))
        return left.join(right, F.col("time") == F.col("same"))

    agrees(pairs)


@pytest.mark.parametrize(
    ("parse", "slide", "under_spa"),
    [
        pytest.param(by_cast, ["4 seconds"], ignoring, marks=pytest.mark.smoke),
        pytest.param(by_udf, ["4 seconds"], ignoring, marks=pytest.mark.smoke),
        (by_cast, [], skipping),
        (by_udf, [], ignoring),
        (by_udf, ["5 seconds"], skipping),
        (lambda column: F.udf(lambda text: text)(column).cast("int"), [], skipping),
    ],
)
def test_a_dropped_row_moves_no_watermark(agrees, parse, slide, under_spa):
    def query(rows):
        later = watermarked(rows).withColumn("text", F.trim("value")).where("probe > ''")
        return windowed(later, parse("text"), *slide)

    agrees(query, under_spa=under_spa)


def test_a_udf_of_a_key_stays_after_the_aggregate(agrees):
    def query(rows):
        groups = watermarked(rows).withColumn("key", F.lit("7")).groupBy("time", "key")
        return groups.agg(by_udf("key"), F.sum(by_udf()))

    agrees(query)


def test_a_udf_is_not_called_on_a_row_that_is_in_no_window(spark, probes):
    rows = readings(spark, probes.add("1@100", "bad@0"))
    rows = rows.withColumn("time", F.nullif("time", F.timestamp_seconds(F.lit(0))))
    query = windowed(watermarked(rows).withColumn("n", by_udf()), "n")
    with spa.debug(mode="ignore") as run:
        plainly(starter(probes, query, "update", seen := []))
    assert [total for _, total in seen] == [1] and run.ignored.count == 0


def test_a_row_that_a_udf_filters_out_moves_no_watermark(agrees):
    agrees(lambda rows: windowed(watermarked(rows).where(by_udf() < 50), F.lit(1)), files=FAR_AHEAD)


def test_a_row_with_nothing_to_explode_moves_no_watermark(agrees):
    def query(rows):
        values = F.when(F.col("value") != "999", F.array(by_cast()))
        exploded = watermarked(rows).withColumn("all", values).withColumn("n", F.explode("all"))
        return windowed(exploded, "n")

    agrees(query, files=FAR_AHEAD)


def small_ones(parse):
    if parse is by_cast:
        return F.filter(F.array(by_cast()), lambda n: n < 50)
    return F.udf(lambda text: [int(text)] * (int(text) < 50), "array<int>")("value")


@pytest.mark.parametrize(
    "remove",
    [
        lambda rows: rows.where(F.udf(lambda text, _: int(text), "int")("value", "time") < 50),
        lambda rows: rows.select("time", F.explode(small_ones(by_udf))),
        lambda rows: rows.select("time", F.explode(small_ones(by_cast))),
    ],
)
def test_a_row_that_spark_removes_after_the_watermark_still_moves_it(agrees, remove):
    agrees(lambda rows: windowed(remove(watermarked(rows)), F.lit(1)), files=FAR_AHEAD)


def test_a_row_that_has_moved_a_watermark_is_not_ignored(spark, probes):
    rows = watermarked(readings(spark, probes.add(*FILES[1])))
    with pytest.raises(StreamingQueryException, match="CAST_INVALID_INPUT"):
        ignoring(starter(probes, windowed(rows.union(rows), by_cast()), "update", []))


def with_ctes(spark, rows, query):
    rows.createOrReplaceTempView("first_probes")
    spark.readStream.load(format="rate").createOrReplaceTempView("ticks")
    ctes = "a AS (SELECT int(value) FROM first_probes), b AS (SELECT value FROM ticks)"
    return spark.sql(f"WITH {ctes} {query}")


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        (lambda s, rows: with_ctes(s, rows, "SELECT * FROM b UNION ALL SELECT * FROM a"), "source"),
        (lambda s, rows: with_ctes(s, rows, "SELECT * FROM a"), "source"),
        (
            lambda _, rows: totals(rows, by_cast()).selectExpr("if(false, small, large + 1)"),
            "other columns",
        ),
        (
            lambda _, rows: windowed(watermarked(rows).where("hour(time) < 9"), by_udf()),
            "watermark",
        ),
        (
            lambda _, rows: windowed(
                watermarked(rows).withColumn("n", by_udf()).where("hour(time) < 9"), "n"
            ),
            "watermark",
        ),
        (
            lambda s, rows: windowed(
                watermarked(rows).crossJoin(s.range(1)).where(by_udf() < 50), F.lit(1)
            ),
            "watermark",
        ),
    ],
)
def test_ignoring_is_refused_where_the_checkpoint_would_differ(spark, probes, query, reason):
    rows = query(spark, readings(spark, probes.add(*FILES[0])))
    with pytest.raises(spa.SpaError, match=f"did not start.*{reason}"):
        ignoring(starter(probes, rows, "update", []))
    assert not spark.streams.active and not probes.committed()


def test_a_skip_is_refused_where_the_checkpoint_would_differ(spark, probes):
    rows = totals(readings(spark, probes.add("1@1", "bad@2")), by_cast())
    seen = []
    with spa.debug() as run, suppress(StreamingQueryException):
        plainly(starter(probes, rows.selectExpr("if(false, small, large + 1)"), "complete", seen))
    group = run.failures[0]
    run.skip(group.checkpoints[0])
    with pytest.raises(spa.SpaError, match="did not start"):
        run.resume()
    assert not seen and not probes.committed()


def test_an_edit_that_would_swap_stored_totals_is_refused(spark, probes):
    probes.add("1@1").add("2@2").add("4@3")
    rows = totals(readings(spark, probes), by_cast()).selectExpr("large / (small - 3) AS ratio")
    writer = probes.writer(rows).outputMode("complete").format("memory").queryName("ratios")
    with spa.debug() as run, suppress(StreamingQueryException):
        writer.start().awaitTermination()
    with pytest.raises(spa.SpaError, match="same order"):
        run.edit(run.failures[0], "CASE WHEN small != 3 THEN large / (small - 3) END")
    run.edit(run.failures[0], "try_divide(large, small - 3)")
    run.resume().awaitTermination()
    assert spark.table("ratios").first().ratio == 1750
