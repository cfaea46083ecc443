"""What a run makes of errors inside the JVM, and of a UDF's whole rows."""

import threading
import time

import pyspark
import pytest
from pyspark.sql import Row
from pyspark.sql import functions as F

import spa_jupyter as spa
from spa_jupyter.debugging.actions import isolation
from spa_jupyter.spark.rows import search as row_search


@pytest.fixture
def rooms(spark):
    before = spark.conf.get("spark.sql.ansi.enabled")
    spark.conf.set("spark.sql.ansi.enabled", True)
    beds = [("hall", "2"), ("attic", "-"), ("study", "1"), ("cellar", "")]
    yield spark.createDataFrame(beds, "room string, beds string")
    spark.conf.set("spark.sql.ansi.enabled", before)


@pytest.mark.smoke
def test_a_failed_cast_names_its_rows(rooms, failing):
    with failing() as run:
        rooms.select(F.col("beds").cast("int")).collect()
    [group] = run.failures
    assert (group.error_type, group.count, group.exact) == ("CAST_INVALID_INPUT", 2, True)
    assert sorted(each.row.room for each in group.checkpoints) == ["attic", "cellar"]
    assert "try_cast" in group.hint


def test_a_malformed_line_is_located(spark, failing, tmp_path):
    (tmp_path / "trees.csv").write_text("oak,3\nash,tall,4\nelm,5\n")
    with failing() as run:
        spark.read.csv(str(tmp_path), "tree string, metres int", mode="FAILFAST").collect()
    [checkpoint] = run.find_all()[0].checkpoints
    assert (checkpoint.record, checkpoint.locate().line) == ("ash,tall,4", 2)


def test_find_all_fetches_the_columns_that_a_udf_was_not_given(rooms, failing):
    with failing() as run:
        rooms.select(F.udf(lambda beds: int(beds), "int")("beds")).collect()
    assert run.failures[0].checkpoints[0].row is None
    found = [each.row for each in run.find_all()[0].checkpoints]
    assert found == [Row(room="attic", beds="-"), Row(room="cellar", beds="")]


def test_a_column_that_does_not_exist_is_no_failure_of_a_row(spark, rooms, failing):
    with failing() as run:
        spark.sql("CREATE TABLE nothing USING json AS SELECT absent")
    assert [each.record for each in run.failures[0].checkpoints] == [spa.NO_RECORD]


def test_a_count_blames_no_column_that_it_leaves_out(rooms, failing):
    with failing() as run:
        unused = rooms.repartition(2).withColumn("unused", F.col("room").cast("int"))
        unused.filter(F.col("beds").cast("int") > 0).count()
    assert sorted(each.row.room for each in run.failures[0].checkpoints) == ["attic", "cellar"]


@pytest.mark.skipif(pyspark.__version__ < "4", reason="Spark 3.5 gives this error no class")
@pytest.mark.parametrize("kind", ["spark", "connect"])
@pytest.mark.parametrize(
    "read",
    [
        lambda reader, path: reader.json(path),
        lambda reader, path: reader.format("json").load(path),
        lambda reader, path: reader.load([path], "JSON"),
        lambda reader, path: reader.format("json").option("path", path).load(),
    ],
    ids=["json", "load", "load a list", "load by option"],
)
def test_json_that_fails_as_its_schema_is_inferred_is_located(kind, read, request, tmp_path):
    session = request.getfixturevalue(kind)
    (tmp_path / "trees.json").write_text('{"n": 1}\n{"n": "tall"}\n{"n": 3\n{"n": /**/ 4}\n')
    with pytest.raises(Exception, match=r"(?i)malformed"), spa.debug(session) as run:
        read(session.read.options(mode="FAILFAST", allowComments=True), str(tmp_path)).collect()
    assert run.failures[0].checkpoints[0].record == '{"n": 3'
    [group] = run.find_all()
    assert (group.count, group.exact, group.checkpoints[0].locate().line) == (1, True, 3)


def test_loading_other_files_gives_sparks_own_result_or_error(spark, tmp_path):
    spark.range(3).write.parquet(str(tmp_path / "good"))
    (tmp_path / "bad.parquet").write_text("no footer")
    with spa.debug() as run:
        assert spark.read.load(str(tmp_path / "good")).count() == 3
        with pytest.raises(Exception, match="PATH_NOT_FOUND"):
            spark.read.load(str(tmp_path / "absent"))
    assert run.failures == []
    with pytest.raises(Exception, match=r"(?i)footer"), spa.debug():
        spark.read.load(str(tmp_path / "bad.parquet"))


@pytest.mark.skipif(pyspark.__version__ < "4", reason="Spark 3.5 has no Python data sources")
def test_a_python_data_source_keeps_its_frames(spark):
    from pyspark.sql.datasource import DataSource, DataSourceReader

    def setting(options, name):
        return options[name]

    class Feed(DataSource, DataSourceReader):
        def schema(self):
            return setting(self.options, "columns")

        def reader(self, schema):
            return self

        def read(self, partition):
            yield (setting(self.options, "first"),)

    spark.dataSource.register(Feed)
    with pytest.raises(Exception, match="in setting") as caught, spa.debug() as run:
        spark.read.format("Feed").load()
    assert run.failures == [] and not hasattr(caught.value, "_render_traceback_")
    with pytest.raises(Exception, match="KeyError") as caught, spa.debug():
        spark.read.format("Feed").load(columns="name string").collect()
    _, *places = caught.value._render_traceback_()
    functions = [each.partition(",")[0].strip() for each in places]
    assert functions == ["in setting", "in read", "under collect"]


def test_an_insert_into_a_directory_is_searched(spark, rooms, failing, tmp_path):
    with failing() as run:
        spark.sql(f"INSERT OVERWRITE DIRECTORY '{tmp_path}' USING csv SELECT 1/id FROM range(3)")
    assert [each.row for each in run.find_all()[0].checkpoints] == [Row(id=0)]


@pytest.mark.parametrize("kind", ["spark", "connect"])
def test_a_table_argument_is_the_whole_row(kind, request):
    session = request.getfixturevalue(kind)

    @F.udtf(returnType="n long")
    class Inverse:
        def eval(self, row):
            yield (1 // row.id,)

    session.udtf.register("inverse", Inverse)
    with pytest.raises(Exception, match="ZeroDivisionError"), spa.debug(session) as run:
        session.sql("SELECT * FROM inverse(TABLE(SELECT id, 7 AS m FROM range(3)))").collect()
    assert [each.row.asDict() for each in run.find_all()[0].checkpoints] == [{"id": 0, "m": 7}]


def test_a_search_that_nobody_asked_for_ends_though_time_ran_out_before_its_job(
    spark, rooms, failing, monkeypatch
):
    monkeypatch.setattr(isolation, "UNASKED_SECONDS", 0)
    monkeypatch.setattr(row_search, "offending_rows", after_a_second(row_search.offending_rows))
    with failing() as run:
        # Short tasks, since Spark's range does not notice a kill while it yields row by row.
        spark.range(0, 10**9, 1, 2000).filter("1 / id < 0").collect()
    assert [each.record for each in run.failures[0].checkpoints] == [spa.NO_RECORD]
    # It needs both cores at once.
    assert spark.sparkContext.parallelize([1, 2], 2).barrier().mapPartitions(list).sum() == 3


def after_a_second(function):
    """It is not told of the time, so only the cancelling of its job can end it."""
    return lambda *arguments, **_: time.sleep(1) or function(*arguments)


def test_the_error_does_not_wait_for_a_slow_search_but_the_failures_do(rooms, failing, monkeypatch):
    error_was_raised, search = threading.Event(), row_search.offending_rows

    def slow(*arguments, **options):
        assert error_was_raised.wait(60)
        return search(*arguments, **options)

    monkeypatch.setattr(row_search, "offending_rows", slow)
    with failing() as run:
        rooms.select(F.col("beds").cast("int")).collect()
    error_was_raised.set()
    assert sorted(each.row.room for each in run.failures[0].checkpoints) == ["attic", "cellar"]


def test_a_search_that_would_fill_a_cache_does_not_outlast_the_error(rooms, failing, monkeypatch):
    monkeypatch.setattr(isolation, "_SECONDS_THE_ERROR_WAITS", 0)
    beds = rooms.select(F.udf(lambda text: text)("beds").cast("int")).cache()
    with failing() as run:
        beds.collect()
    assert [each.record for each in run.failures[0].checkpoints] == [spa.NO_RECORD]
    assert run.find_all()[0].count == 2
