"""The debugger through a Spark Connect client, which has no SparkContext and no JVM."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from pyspark.errors import PythonException
from pyspark.sql import Row
from pyspark.sql import functions as F

import spa_jupyter as spa
from spa_jupyter.spark.connect import client
from spa_jupyter.spark.connect.job import ConnectJob
from spa_jupyter.spark.session import ThreadProperties

pytestmark = pytest.mark.filterwarnings("ignore::spa_jupyter.SpaWarning")


def parse(text):
    return int(text)


@pytest.fixture
def texts(connect):
    rows = [(1, "10"), (2, "x"), (3, "30"), (4, "y")]
    return connect.createDataFrame(rows, "id int, text string").coalesce(1)


@pytest.fixture
def parsed(texts):
    return texts.select(F.udf(parse, "int")("text").alias("n"))


def values(rows):
    return [row.n for row in rows]


def test_a_failure_is_captured_found_stepped_through_and_resumed(connect, texts):
    def parse(text):  # its own, as the edit is for good
        return int(text)

    parsed = texts.select(F.udf(parse, "int")("text").alias("n"))
    with pytest.raises(PythonException, match="invalid literal") as caught, spa.debug() as run:
        parsed.collect()
    assert "spa-sealed" not in str(caught.value)
    assert run.failures[0].checkpoints[0].record == {"text": "x"}
    [group] = run.find_all()
    assert (group.count, group.exact) == (2, True)
    assert [each.row for each in group.checkpoints] == [Row(id=2, text="x"), Row(id=4, text="y")]
    checkpoint = group.checkpoints[0]
    assert checkpoint.replay().frames[-1].locals == {"text": "x"}
    run.edit(checkpoint.frames[-1], "def parse(text):\n    return len(text)")
    assert values(run.resume()) == [2, 1, 2, 1]


@pytest.mark.parametrize(
    "read", [lambda df: df.collect(), lambda df: df.take(9), lambda df: list(df.toLocalIterator())]
)
def test_ignored_rows_are_counted_however_they_are_read(read, connect, parsed):
    with spa.debug(connect, mode="ignore") as run:
        assert values(read(parsed)) == [10, 30]
    assert (run.ignored.count, run.ignored.total) == (2, 4)


def test_a_write_over_the_limit_commits_nothing(connect, parsed, tmp_path):
    with pytest.raises(spa.IgnoreLimitExceeded), spa.debug(connect, "ignore", 10) as run:
        parsed.write.json(str(tmp_path / "out"))
    assert not (tmp_path / "out").exists()
    run.resume(ignore=50)
    assert (tmp_path / "out" / "_SUCCESS").exists()


def test_a_registered_function_is_armed_for_the_action_alone(connect, texts):
    connect.udf.register("parse", parse, "int")
    texts.createOrReplaceTempView("texts")
    query = connect.sql("SELECT parse(text) AS n FROM texts")
    with pytest.raises(PythonException), spa.debug(connect, mode="ignore") as run:
        query.collect()
    assert "keep_rows" in run.failures[0].hint
    with spa.debug(connect, mode="ignore", keep_rows=True) as run:
        assert values(query.collect()) == [10, None, 30, None]
    assert run.ignored.count == 2
    with pytest.raises(PythonException):
        query.collect()


def test_an_overwrite_that_cannot_be_counted_first_is_not_run(connect, parsed, tmp_path):
    (tmp_path / "old.csv").write_text("1")
    parsed.createOrReplaceTempView("parsed")
    with pytest.raises(spa.SpaError, match="was not run"), spa.debug(connect, "ignore", 1):
        connect.sql(f"INSERT OVERWRITE DIRECTORY '{tmp_path}' USING csv SELECT n FROM parsed")
    assert (tmp_path / "old.csv").exists()


def test_a_result_is_withheld_while_another_query_may_hold_its_counts(connect, parsed, monkeypatch):
    monkeypatch.setattr(client, "_SECONDS_FOR_OTHER_QUERIES", 0.1)
    with spa.debug(connect, mode="ignore"):
        parsed.collect()
    rows = connect.range(0, 4, 1, 4).toLocalIterator()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(next, rows).result()
    with pytest.raises(spa.SpaError, match="Another thread"), spa.debug(connect, mode="ignore"):
        parsed.collect()
    assert len(list(rows)) == 3
    with spa.debug(connect, mode="ignore"):
        assert values(parsed.collect()) == [10, 30]


def test_an_earlier_cache_is_still_read(connect, texts, tmp_path):
    log = tmp_path / "calls"

    def noting(id):
        with log.open("a") as file:
            file.write("x")
        return id

    cached = texts.select(F.udf(noting, "int")("id").alias("n")).cache()
    cached.collect()
    with spa.debug(connect):
        assert values(cached.filter("n > 2").collect()) == [3, 4]
    cached.unpersist()
    assert log.read_text() == "xxxx"


def test_a_failure_beneath_a_cache_is_still_tied_to_its_row(connect, parsed):
    with pytest.raises(PythonException), spa.debug(connect) as run:
        parsed.cache().collect()
    parsed.unpersist()
    assert [each.record["text"] for each in run.failures[0].checkpoints] == ["x", "y"]


def test_an_error_in_the_jvm_names_its_rows(connect, texts):
    with pytest.raises(Exception, match="CAST_INVALID_INPUT"), spa.debug(connect) as run:
        texts.select(F.col("text").cast("int")).collect()
    [group] = run.find_all()
    assert [each.row.id for each in group.checkpoints] == [2, 4]


def test_a_table_functions_row_is_ignored(connect):
    @F.udtf(returnType="n int")
    class Parts:
        def eval(self, text):
            yield (int(text),)

    with spa.debug(connect, mode="ignore") as run:
        assert Parts(F.lit("x")).collect() == []
    assert run.ignored.count == 1


def test_a_row_that_a_later_filter_spares_is_not_blamed(connect, texts):
    query = texts.select(F.col("text").cast("int").alias("n"), (F.col("id") * 2).alias("twice"))
    with pytest.raises(Exception, match="CAST_INVALID_INPUT"), spa.debug(connect) as run:
        query.filter("twice < 5").collect()
    (group,) = run.failures
    assert ([each.row.id for each in group.checkpoints], group.count, group.exact) == ([2], 1, True)


def test_a_lateral_join_is_armed(connect, texts):
    @F.udtf(returnType="n int")
    class Parts:
        def eval(self, text):
            yield (int(text),)

    with pytest.raises(PythonException), spa.debug(connect) as run:
        texts.lateralJoin(Parts(F.col("text").outer())).collect()
    assert run.failures[0].checkpoints[0].record == {"text": "x"}


def test_foreach_ignores_a_row_and_sees_each_once(connect, texts, tmp_path):
    log = tmp_path / "calls"

    def send(row):
        with log.open("a") as file:
            file.write(str(row.id))
        int(row.text)

    with spa.debug(connect, mode="ignore") as run:
        texts.foreach(send)
    assert (run.ignored.count, log.read_text()) == (2, "1234")


def test_the_row_that_foreach_failed_on_is_whole(connect, texts):
    with pytest.raises(PythonException), spa.debug(connect) as run:
        texts.foreach(lambda row: int(row.text))
    [group] = run.find_all(side_effects=True)
    assert [each.row for each in group.checkpoints] == [Row(id=2, text="x"), Row(id=4, text="y")]


def test_find_all_searches_the_query_of_a_sql_command(connect, tmp_path):
    with pytest.raises(Exception, match="DIVIDE_BY_ZERO"), spa.debug(connect) as run:
        connect.sql(f"INSERT OVERWRITE DIRECTORY '{tmp_path}' USING csv SELECT 1/id FROM range(3)")
    assert [each.record for each in run.find_all()[0].checkpoints] == [Row(id=0)]
    assert not list(tmp_path.glob("part*"))


def test_errors_name_the_users_line_though_a_search_made_the_first_column(connect, monkeypatch):
    monkeypatch.setattr("pyspark.errors.utils._enable_debugging_cache", None, raising=False)
    with ThreadPoolExecutor(1) as search:
        search.submit(ConnectJob(connect, "search").adopt_thread, ThreadProperties()).result()
        search.submit(F.col, "id").result()
    with pytest.raises(Exception, match="== DataFrame =="):
        connect.range(2).select(1 / F.col("id")).collect()


def test_the_search_beneath_a_cache_shows_no_failure_of_its_own_making(connect, texts):
    cached = texts.select(F.udf(abs, "int")(F.udf(parse, "int")("text"))).cache()
    with pytest.raises(PythonException), spa.debug(connect) as run:
        cached.collect()
    cached.unpersist()
    assert [(group.error_type, group.count) for group in run.failures] == [("ValueError", 2)]
