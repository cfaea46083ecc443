"""Spark's own error stands once in a cell's output, and stays at hand after later cells."""

ITEMS = """
from pyspark.sql import functions as F
spark.conf.set("spark.sql.ansi.enabled", True)
items = spark.sql("FROM VALUES ('tea', '4'), ('jam', 'n/a') AS items(item, price) SELECT *")
def priced(rows):
    return rows.withColumn("cents", F.col("price").cast("int") * 100)
"""


def test_a_failed_cast_is_told_once_at_the_cell_that_holds_its_line(kernel):
    kernel.run(ITEMS)
    defined = int(kernel.value("len(In) - 2"))
    cell = kernel.run("%%spadebug -o run\npriced(items).collect()")
    assert cell.error == f"CAST_INVALID_INPUT at cell {defined + 2} line 2. The panel explains it."
    assert "cannot be cast" in cell.outputs[-1]["evalue"] and not cell.printed
    assert kernel.value("str(run).count('cannot be cast')") == "1"
    assert f"in withColumn, cell {defined} line " in kernel.value("repr(run.failures[0])")


def test_a_refused_query_has_a_panel_and_neither_log_nor_stack(kernel):
    kernel.run(ITEMS)
    cell = kernel.run("%%spadebug\nitems.count()\npriced(items.drop('price')).collect()")
    assert cell.error.startswith("UNRESOLVED_COLUMN") and ", called from cell " in cell.error
    assert "\n" not in cell.error and not cell.printed
    assert "`price` was dropped by drop at cell" in cell.panel["group"]["hint"]
    assert cell.outputs[-1]["ename"] == "AnalysisException"


def test_last_keeps_the_failure_after_a_later_cell_succeeds(kernel):
    kernel.run(ITEMS)
    kernel.run("%%spadebug\npriced(items).collect()")
    assert kernel.run("%%spadebug\nitems.count()").status == "ok"
    assert kernel.run("%spa last").panel["run"]["headline"]["subject"] == "CAST_INVALID_INPUT"
    assert kernel.value("spa.last_run().failures") == "[]"


def test_a_row_that_cannot_enter_or_leave_spark_is_told_once(kernel):
    made = "spark.createDataFrame([(1, 5), (2, 'hun' + 'ter2')], 'id int, password int')"
    cell = kernel.run(f"%%spadebug\n{made}")
    assert cell.error.endswith("line 2. The panel explains it.") and "\n" not in cell.error
    assert "hunter2" not in str(cell.outputs)
