"""Under `%spa on`, what is not a failing job gives what it gives with Spa off."""

import re

import pytest

SET_UP = """
import warnings
from IPython.core.magic import register_cell_magic
from pyspark.sql import functions as F

sales = spark.range(0, 12, 1, 2).select("id", (F.col("id") % 3).alias("shop"))
sales.createOrReplaceTempView("sales")
halved = sales.select(F.udf(lambda n: n // 2, "long")("id").alias("half"))

@register_cell_magic
def sql(line, cell):
    return spark.sql(cell).toPandas()
"""
CELLS = {
    "explain": "halved.groupBy('half').count().explain(True); sales.explain('formatted')",
    "explain after an action": "halved.collect(); halved.explain(); halved.printSchema()",
    "time": "%%time\ntimed = halved.count()\ntimed",
    "timeit": "%timeit -q -n1 -r1 print(sales.count())",
    "sql": "%%sql\nSELECT shop, sum(id) AS total FROM sales GROUP BY shop ORDER BY shop",
    "sql command": "%%sql\nCREATE OR REPLACE TEMP VIEW few AS SELECT * FROM sales WHERE id < 2",
    "sql explain": "%%sql\nEXPLAIN SELECT shop FROM sales",
    "pandas-on-Spark": """
with warnings.catch_warnings(action="ignore"):
    import pyspark.pandas as ps
    frame = sales.pandas_api(index_col="id")
    def double(shop) -> int:
        return 2 * shop
    print(frame.shop.apply(double).sort_index().to_list(), frame.groupby("shop").size().sum())
""",
    "MLlib": """
from pyspark.ml import Pipeline
from pyspark.ml.feature import StringIndexer, VectorAssembler
from pyspark.ml.regression import LinearRegression

stages = [
    StringIndexer(inputCol="shop", outputCol="code"),
    VectorAssembler(inputCols=["code"], outputCol="features"),
    LinearRegression(labelCol="id", regParam=0.1),
]
model = Pipeline(stages=stages).fit(sales)
model.transform(sales).select("id", F.round("prediction", 6)).orderBy("id").show()
""",
}
# Ids of columns and plans, times, and the JVM's own log.
VARYING = re.compile(
    r"#\d+|plan_id=\d+|(CPU times|Wall time):.*|\r?\[Stage.*?\]|\r *|[\d/]{8} [\d:]{8} WARN.*\n"
)


def seen(cell):
    assert cell.status == "ok", cell.outputs
    assert not cell.panels
    values = [output["data"] for output in cell.of_type("execute_result")]
    printed = re.sub(r"(?m)^netlib.*\n", "", cell.printed)  # the JVM says it once
    return VARYING.sub("", printed), VARYING.sub("", str(values))


@pytest.fixture(scope="module")
def prepared(shared_kernel):
    assert shared_kernel.run(SET_UP).status == "ok"


@pytest.mark.parametrize("name", CELLS)
def test_a_cell_gives_what_it_gives_with_spa_off(kernel, prepared, name):
    plain = seen(kernel.run(CELLS[name]))
    kernel.run("%spa on")
    assert seen(kernel.run(CELLS[name])) == plain
    assert plain != ("", "[]")


def test_time_still_prints_its_times_and_keeps_its_names(kernel, prepared):
    kernel.run("%spa on")
    assert "Wall time:" in kernel.run("%%time\ncounted = sales.count()").printed
    assert kernel.value("counted") == "12"


@pytest.mark.parametrize(
    "cell",
    [
        "%%sql\nSELECT id, assert_true(id != 7) FROM sales",
        "%%time\nsales.select('id', F.assert_true(F.col('id') != 7)).collect()",
    ],
)
def test_a_failure_inside_another_magic_opens_on_its_row(kernel, prepared, cell):
    kernel.run("%spa on")
    assert kernel.run(cell).panels
    assert kernel.value("spa.last_run().failures[0].checkpoints[0].record.id") == "7"
