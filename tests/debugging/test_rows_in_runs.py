"""What a run makes of errors inside the JVM, and of a UDF's whole rows."""

import pytest
from pyspark.sql import Row
from pyspark.sql import functions as F

import spa_jupyter as spa


@pytest.fixture
def rooms(spark):
    before = spark.conf.get("spark.sql.ansi.enabled")
    spark.conf.set("spark.sql.ansi.enabled", True)
    rows = [("hall", "2"), ("attic", "-"), ("study", "1"), ("cellar", "")]
    yield spark.createDataFrame(rows, "room string, beds string")
    spark.conf.set("spark.sql.ansi.enabled", before)


@pytest.mark.smoke
def test_a_failed_cast_names_its_rows_and_is_not_ignored(rooms, failing):
    with failing(mode="ignore") as run:
        rooms.select(F.col("beds").cast("int")).collect()
    [group] = run.failures
    assert (group.error_type, group.count, group.exact) == ("CAST_INVALID_INPUT", 2, True)
    assert sorted(each.row.room for each in group.checkpoints) == ["attic", "cellar"]
    assert "try_cast" in group.hint
    assert "Not ignored" in group.hint
    assert run.ignored.count == 0


def test_a_write_is_searched_only_when_asked(rooms, failing, tmp_path):
    with failing() as run:
        rooms.selectExpr("int(beds) AS beds").write.json(str(tmp_path / "out"))
    assert [each.record for each in run.failures[0].checkpoints] == [spa.NO_RECORD]
    assert "try_cast" in run.failures[0].hint
    [group] = run.find_all()
    assert group.count == 2
    assert not list(tmp_path.glob("out/part*"))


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
    rows = [each.row for each in run.find_all()[0].checkpoints]
    assert rows == [Row(room="attic", beds="-"), Row(room="cellar", beds="")]


def test_a_column_that_does_not_exist_is_no_failure_of_a_row(spark, rooms, failing):
    with failing() as run:
        spark.sql("CREATE TABLE nothing USING json AS SELECT absent")
    assert run.failures == []


def test_a_count_blames_no_column_that_it_leaves_out(rooms, failing):
    with failing() as run:
        unused = rooms.repartition(2).withColumn("unused", F.col("room").cast("int"))
        unused.filter(F.col("beds").cast("int") > 0).count()
    assert sorted(each.row.room for each in run.failures[0].checkpoints) == ["attic", "cellar"]
