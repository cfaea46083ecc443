"""A DataFrame's resume keeps finished stages and map tasks, and gives what a fresh run would."""

from pathlib import Path

import pytest

import spa_jupyter as spa
from tests.cells import run_cell

# Four partitions of five. The last fails, once the other three have finished.
SET_UP = """
    import time
    from pyspark.sql import functions as F

    def noted(n):
        if n == 19:
            time.sleep(0.5)
        with open(LOG, "a") as log:
            log.write(f"{n // 5} ")
        return "n/a" if n == 19 else str(n)

    def parse(text):
        return int(text)

    texts = spark.range(0, 20, 1, 4).select(
        (F.col("id") % 3).alias("key"), F.udf(noted)("id").alias("text")
    )
    parsed = F.udf(parse, "int")("text").alias("n")
"""
FIX = """
    def parse(text):
        return 1000 if text == "n/a" else int(text) + 100
"""
FRESH = sum(range(19)) + 1900 + 1000
MIXED = sum(range(19)) + 400 + 1000
EVERY_TASK = [0, 1, 2, 3]


class Notebook:
    def __init__(self, spark, folder):
        self.log, self.out = folder / "tasks.log", str(folder / "out")
        self.names = {"__name__": "__main__", "spark": spark, "LOG": str(self.log), "OUT": self.out}
        self.run(SET_UP)

    def run(self, source):
        run_cell(source, self.names)

    def fail(self, source):
        with pytest.raises(Exception, match=r"Error|CAST_|DIVIDE_"), spa.debug() as run:
            self.run(source)
        assert run.failures
        self.log.write_text("")
        return run

    def tasks(self):
        """The partitions of the source that have been computed since the failure."""
        return sorted(set(map(int, self.log.read_text().split())))


@pytest.fixture
def notebook(spark, tmp_path):
    return Notebook(spark, tmp_path)


def total(rows):
    return sum(row[-1] for row in rows)


@pytest.mark.smoke
@pytest.mark.parametrize(
    ("shuffled", "scope", "tasks"),
    [
        ("repartition(2)", None, []),
        ("orderBy('text')", None, []),
        ("repartition(2)", "all", EVERY_TASK),
    ],
)
def test_the_stages_before_a_mended_udf_are_kept(notebook, capsys, shuffled, scope, tasks):
    run = notebook.fail(f"texts.{shuffled}.select(parsed).collect()")
    notebook.run(FIX)
    assert total(run.resume(scope)) == FRESH
    assert notebook.tasks() == tasks
    assert f"keeping {4 - len(tasks)} finished tasks" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("scope", "tasks", "expected", "said"),
    [
        (None, EVERY_TASK, FRESH, "The old code's 3 finished tasks ran again"),
        pytest.param(
            "failed", [3], MIXED, "old code's results from 3 finished", marks=pytest.mark.smoke
        ),
    ],
)
def test_the_old_codes_map_tasks_are_kept_only_if_asked(
    notebook, capsys, scope, tasks, expected, said
):
    run = notebook.fail("texts.groupBy('key').agg(F.sum(parsed)).collect()")
    notebook.run(FIX)
    assert "3 finished tasks" in repr(run.try_fix())
    notebook.log.write_text("")
    assert total(run.resume(scope)) == expected
    assert notebook.tasks() == tasks
    assert said in capsys.readouterr().out


@pytest.mark.smoke
@pytest.mark.parametrize(("scope", "tasks"), [("failed", [3]), (None, EVERY_TASK)])
def test_a_collect_keeps_its_last_stages_tasks_only_if_asked(notebook, capsys, scope, tasks):
    notebook.run("keys = spark.range(3).withColumnRenamed('id', 'key').hint('broadcast')")
    run = notebook.fail("texts.join(keys, 'key').select(parsed).collect()")
    notebook.run(FIX)
    expected = [n + 100 * (n // 5 in tasks) for n in range(19)]
    assert [row.n for row in run.resume(scope)] == [*expected, 1000]
    assert notebook.tasks() == tasks
    assert ("all of it ran again" in capsys.readouterr().out) == (scope is None)


@pytest.mark.parametrize(
    "write",
    [
        "sums.write.parquet(OUT)",
        "sums.createOrReplaceTempView('sums'); "
        'spark.sql(f"INSERT OVERWRITE resumed_sums SELECT * FROM sums")',
    ],
)
def test_a_write_keeps_its_map_tasks(notebook, spark, write):
    notebook.run("sums = texts.groupBy('key').agg(F.sum(parsed).alias('n'))")
    if "INSERT" in write:
        spark.sql(
            f"CREATE TABLE resumed_sums (key long, n long) USING parquet LOCATION '{notebook.out}'"
        )
    try:
        run = notebook.fail(write)
        notebook.run(FIX)
        run.resume("failed")
        assert total(spark.read.parquet(notebook.out).collect()) == MIXED
        assert notebook.tasks() == [3]
    finally:
        spark.sql("DROP TABLE IF EXISTS resumed_sums")


def test_a_stage_whose_remaining_tasks_give_no_rows_is_not_taken_to_be_empty(notebook):
    notebook.run("keys = spark.range(3).withColumnRenamed('id', 'key').hint('merge')")
    run = notebook.fail("texts.select('key', parsed).where('n < 15').join(keys, 'key').collect()")
    notebook.run(FIX)
    assert total(run.resume("failed")) == sum(range(15))
    assert notebook.tasks() == [3]


def test_a_later_resume_with_no_scope_redoes_what_an_earlier_one_kept(notebook):
    notebook.run("def check(n):\n    return n // 0")
    sums = "texts.groupBy('key').agg(F.sum(parsed).alias('n'))"
    run = notebook.fail(f"{sums}.select(F.udf(check, 'long')('n')).collect()")
    notebook.run(FIX)
    with pytest.raises(Exception, match="ZeroDivisionError"):
        run.resume("failed")
    notebook.run("def check(n):\n    return n")
    assert total(run.resume()) == FRESH


def test_what_read_a_changed_file_runs_again(notebook, tmp_path):
    Path(source := tmp_path / "texts.csv").write_text("1\nn/a\n")
    run = notebook.fail(
        f"spark.read.csv('{source}', 'text string').repartition(2).select(parsed).collect()"
    )
    source.write_text("1\n222\n3\n")
    assert total(run.resume("failed")) == 226


def test_nothing_is_kept_from_before_a_setting_changed(notebook, spark):
    run = notebook.fail("texts.repartition(2).select(parsed).collect()")
    notebook.run(FIX)
    spark.conf.set("spark.sql.legacy.timeParserPolicy", "LEGACY")
    try:
        assert total(run.resume()) == FRESH
    finally:
        spark.conf.unset("spark.sql.legacy.timeParserPolicy")
    assert notebook.tasks() == EVERY_TASK


def test_an_accumulator_and_an_observation_count_each_row_once(notebook, spark):
    notebook.names.update(seen=spark.sparkContext.accumulator(0))
    notebook.run("def counted(key):\n    seen.add(1)\n    return key")
    counted = "texts.withColumn('key', F.udf(counted)('key'))"
    run = notebook.fail(f"{counted}.repartition(2).select('key', parsed).collect()")
    notebook.run(FIX)
    run.resume()
    assert notebook.names["seen"].value == 20

    notebook.run(SET_UP)
    run = notebook.fail(
        "texts.observe('rows', F.count('*')).repartition(2).select(parsed).collect()"
    )
    notebook.run(FIX)
    run.resume()
    assert notebook.tasks() == EVERY_TASK


@pytest.mark.parametrize(
    ("query", "scope", "tasks", "expected"),
    [
        ("texts.repartition(2).select(cast)", None, [], FRESH),
        ("texts.groupBy('key').agg(F.sum(cast))", None, EVERY_TASK, FRESH),
        ("texts.groupBy('key').agg(F.sum(cast))", "failed", [3], MIXED),
        ("texts.select(cast)", "failed", [3], MIXED),
    ],
)
def test_a_mended_expression_follows_the_same_rule(notebook, query, scope, tasks, expected):
    notebook.run("cast = F.col('text').cast('int')")
    run = notebook.fail(f"{query}.collect()")
    run.edit(run.find_all(side_effects=True)[0], "nvl(try_cast(text AS int) + 100, 1000)")
    notebook.log.write_text("")
    assert total(run.resume(scope)) == expected
    assert notebook.tasks() == tasks


def test_an_edit_that_reads_another_column_keeps_the_old_tasks_if_asked(notebook, spark, tmp_path):
    for number in range(4):  # Spark reads the largest file first
        lines = "1,10\n" * (9 - number) + "n/a,7\n" * (number == 3)
        (tmp_path / f"{number}.csv").write_text(lines if number == 3 else lines * 2)
    notebook.run(f"rows = spark.read.csv('{tmp_path}/*.csv', 'text string, other int')")
    spark.conf.set("spark.sql.files.minPartitionNum", 4)
    try:
        run = notebook.fail("rows.agg(F.sum(F.col('text').cast('int'))).collect()")
        run.edit(run.failures[0], "nvl(try_cast(text AS int), other) + 100")
        assert total(run.resume("failed")) < 54 * 101 + 107  # what a fresh run gives
    finally:
        spark.conf.unset("spark.sql.files.minPartitionNum")


def test_both_sides_of_a_join_and_a_subquery_are_kept(notebook, spark):
    notebook.run("texts.createOrReplaceTempView('texts')")
    query = """SELECT /*+ MERGE(a) */ a.text FROM texts a JOIN texts b ON a.text = upper(b.text)
        WHERE a.key <= (SELECT max(length(text)) FROM texts) UNION ALL SELECT 'n/a'"""
    notebook.names["joined"] = spark.sql(query)
    run = notebook.fail("joined.select(parsed).collect()")
    notebook.run(FIX)
    assert total(run.resume()) == FRESH
    assert notebook.tasks() == []


def test_a_row_added_to_a_broadcast_table_reaches_all_tasks_or_none(notebook, spark):
    spark.sql(f"CREATE TABLE resumed_keys (key long) USING parquet LOCATION '{notebook.out}'")
    try:
        spark.sql("INSERT INTO resumed_keys VALUES (1)")
        notebook.run("joined = texts.join(spark.table('resumed_keys').hint('broadcast'), 'key')")
        run = notebook.fail("joined.agg(F.count(parsed)).collect()")
        spark.sql("INSERT INTO resumed_keys VALUES (0), (2)")
        notebook.run(FIX)
        assert total(run.resume("failed")) in (7, 20)
    finally:
        spark.sql("DROP TABLE resumed_keys")
