import pytest
from pyspark.sql import functions as F

import spa_jupyter as spa


def ratio(part, whole):
    return part // whole


@pytest.fixture(params=[False, True], ids=["pickled", "arrow"])
def ratio_udf(request, spark):
    return F.udf(ratio, "long", useArrow=request.param)


@pytest.fixture
def parts(spark):
    return spark.range(20, numPartitions=2).select("id", (F.col("id") - 13).alias("whole"))


def culprit(run):
    (group,) = run.failures
    (checkpoint,) = group.checkpoints
    return checkpoint


@pytest.mark.smoke
def test_record_is_a_dict_of_the_udfs_arguments(parts, ratio_udf, failing):
    with failing(window=4) as run:
        parts.select(ratio_udf("id", "whole")).collect()
    checkpoint = culprit(run)
    assert (checkpoint.record, checkpoint.arguments) == ({"part": 13, "whole": 0}, (13, 0))
    assert (checkpoint.partition, checkpoint.index, checkpoint.window_start) == (1, 3, 1)
    assert [row["part"] for row in checkpoint.window[:3]] == [11, 12, 13]
    assert checkpoint.frames[0].locals == {"part": 13, "whole": 0}
    assert checkpoint.locate() is None


ACTIONS = {
    "show": lambda df, path: df.show(),
    "toPandas": lambda df, path: df.toPandas(),
    "toLocalIterator": lambda df, path: list(df.toLocalIterator()),
    "tail": lambda df, path: df.tail(9),
    "foreach": lambda df, path: df.foreach(lambda row: None),
    "write": lambda df, path: df.write.parquet(path),
    "aggregate": lambda df, path: df.groupBy("r").count().count(),
    "rdd": lambda df, path: df.rdd.map(tuple).collect(),
    "quantile": lambda df, path: df.approxQuantile("r", [0.5], 0.1),
    "cache": lambda df, path: df.cache().count(),
    "checkpoint": lambda df, path: df.localCheckpoint(),
    "pandas on Spark": lambda df, path: df.pandas_api()["r"].sum(),
}


@pytest.mark.filterwarnings("ignore:.*(PYARROW_IGNORE_TIMEZONE|ansi|index_col)")
@pytest.mark.parametrize("name", ACTIONS)
def test_every_action_is_captured(parts, failing, tmp_path, name):
    ratios = parts.select(F.udf(ratio, "long")("id", "whole").alias("r"))
    with failing() as run:
        ACTIONS[name](ratios, str(tmp_path / "out"))
    assert culprit(run).record == {"part": 13, "whole": 0}
    assert [(group.count, group.exact) for group in run.find_all(True)] == [(1, True)]
    assert not (tmp_path / "out" / "_SUCCESS").exists()


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT ratio(id, whole) FROM parts",
        "SELECT (SELECT max(ratio(id, whole)) FROM parts)",
        "CREATE TABLE ratios USING parquet AS SELECT ratio(id, whole) AS r FROM parts",
    ],
)
def test_a_udf_is_captured_from_sql(spark, parts, failing, statement):
    spark.udf.register("ratio", ratio, "long")
    parts.createOrReplaceTempView("parts")
    with failing() as run:
        spark.sql(statement).collect()
    assert culprit(run).record == {"part": 13, "whole": 0}
    assert [(group.count, group.exact) for group in run.find_all()] == [(1, True)]
    assert not spark.catalog.tableExists("ratios")


def test_a_dataframe_that_has_already_failed_is_captured_and_left_stock(parts, failing):
    totals = parts.groupBy(F.udf(ratio, "long")("id", "whole")).count()
    with pytest.raises(Exception, match="ZeroDivisionError"):
        totals.collect()
    with failing() as run:
        totals.collect()
    assert culprit(run).arguments == (13, 0)
    with pytest.raises(Exception, match="ZeroDivisionError") as raised:
        totals.collect()
    assert "spa-sealed" not in str(raised.value)


def test_a_pandas_udf_has_frames_and_no_record(parts, failing):
    @F.pandas_udf("long")
    def first_label(ids):
        size = len(ids)
        return ids["no such label"]

    with failing() as run:
        parts.coalesce(1).select(first_label("id")).collect()
    assert culprit(run).record is spa.NO_RECORD
    assert culprit(run).frames[0].locals["size"] == 20


def test_a_jvm_error_is_named_by_its_class_and_shown_in_short(spark, parts):
    with pytest.raises(Exception, match="no way") as raised, spa.debug(spark) as run:
        parts.select(F.raise_error(F.lit("no way"))).collect()
    (group,) = run.failures
    assert group.error_type in ("USER_RAISED_EXCEPTION", "RuntimeException")
    (frame,) = group.checkpoints[0].frames
    assert (group.count, frame.function, frame.file) == (20, "select", __file__)
    shown = raised.value._render_traceback_()
    assert len(shown) <= 5 and f"  in select, test_capture_udfs.py line {frame.line}" in shown


def test_a_mistake_in_a_query_is_reported_and_shown_in_short(spark, parts):
    with pytest.raises(Exception, match="nowhere") as raised, spa.debug(spark) as run:
        spark.sql("INSERT INTO nowhere SELECT 1")
    assert [group.error_type for group in run.failures] == ["TABLE_OR_VIEW_NOT_FOUND"]
    assert "`nowhere` cannot be found" in raised.value._render_traceback_()[0]
    assert not [entry for entry in raised.traceback if "spa_jupyter" in str(entry.path)]
