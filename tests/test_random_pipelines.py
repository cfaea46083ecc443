"""Random pipelines with a planted fault, against plain Spark. `make deep` tries many more.

A pipeline is the text of a notebook's cell, over pairs `(k, v)`. One step in it calls `parse`,
which fails on some values.
"""

import linecache
import os
from dataclasses import dataclass
from itertools import count

import pytest
from hypothesis import Phase, given, note, settings
from hypothesis import strategies as st

import spa_jupyter as spa

pytestmark = pytest.mark.filterwarnings("ignore::spa_jupyter.SpaWarning")

EXAMPLES = settings(
    max_examples=int(os.environ.get("SPA_ORACLE_EXAMPLES", 6)), phases=[Phase.generate]
)

IMPORTS = """
from collections.abc import Iterator
from operator import add
import pandas as pd
from pyspark.sql import Window, functions as F
def columns(values: pd.Series) -> pd.Series:
    return values.map(parse).astype("int64")
def batches(values: Iterator[pd.Series]) -> Iterator[pd.Series]:
    return (each.map(parse).astype("int64") for each in values)
def tables(frames):
    return (each.assign(v=each.v.map(parse).astype("int64")) for each in frames)
"""
SOUND = "def parse(v):\n    return v + 1"
FAULTY = "def parse(v):\n    return v + 1 + 0 // int(v % 5 != 3)"
MENDED = "def parse(v):\n    return v * 3"


@dataclass(frozen=True)
class Api:
    source: str
    steps: tuple[str, ...]
    parsing: tuple[str, ...]
    without_bad: str


RDDS = Api(
    "spark.sparkContext.range(0, {rows}, 1, {partitions}).map(lambda n: (n % 7, n))",
    (
        "data.mapValues(lambda v: v * 2 + 1)",
        "data.filter(lambda pair: pair[0] != 2)",
        "data.flatMap(lambda pair: [pair, (pair[0] + 1, pair[1] + 2)])",
        "data.reduceByKey(add, 2)",
        "data.groupByKey(2).mapValues(max)",
        "data.distinct(2)",
        "data.union(data)",
        "data.sortByKey(numPartitions=2)",
        "data.coalesce(1)",
        "data.cache()",
        "data.join(data.reduceByKey(min, 1), 2).mapValues(sum)",
    ),
    (
        "data.mapValues(lambda v: parse(v))",
        "data.flatMap(lambda pair: [(pair[0], parse(pair[1]))] * 2)",
        "data.mapPartitions(lambda pairs: [(k, parse(v)) for k, v in pairs])",
    ),
    "data.filter(lambda pair: pair[1] % 5 != 3)",
)
DATAFRAMES = Api(
    'spark.range(0, {rows}, 1, {partitions}).selectExpr("id % 7 AS k", "id AS v")',
    (
        'data.withColumn("v", F.col("v") * 2 + 1)',
        'data.where("k != 2")',
        'data.where("v IS NULL OR v > 4")',
        'data.withColumn("v", F.coalesce("v", F.lit(-1)))',
        'data.select("k", F.explode(F.array("v", F.col("v") + 2)).alias("v"))',
        'data.groupBy("k").agg((F.sum("v") + F.count("*")).alias("v"))',
        'data.withColumn("v", F.sum("v").over(Window.partitionBy("k")))',
        "data.distinct()",
        "data.union(data)",
        'data.orderBy("v", "k").limit(9)',
        "data.coalesce(1)",
        "data.cache()",
        'data.join(spark.range(4).toDF("k"), "k", "right").fillna(0)',
    ),
    (
        'data.withColumn("v", F.udf(lambda v: parse(v), "long", useArrow=False)("v"))',
        'data.withColumn("v", F.udf(lambda v: parse(v), "long", useArrow=True)("v"))',
        'data.withColumn("v", F.pandas_udf(columns, "long")("v"))',
        'data.withColumn("v", F.pandas_udf(batches, "long")("v"))',
        'data.mapInPandas(tables, "k long, v long")',
    ),
    'data.where("v % 5 != 3")',
)


@dataclass(frozen=True)
class Pipeline:
    api: Api
    before: tuple[str, ...]
    after: tuple[str, ...]

    def cell(self, without_bad=False):
        steps = [*self.before, *[self.api.without_bad] * without_bad, *self.after]
        # An action's rows come in any order, and `resume` returns them as they came.
        return "".join(f"data = {step}\n" for step in steps) + "rows = data.collect()"


@st.composite
def pipelines(draw, api):
    source = api.source.format(rows=draw(st.integers(5, 40)), partitions=draw(st.integers(1, 3)))
    before, after = (draw(st.lists(st.sampled_from(api.steps), max_size=n)) for n in (2, 3))
    return Pipeline(api, (source, *before), (draw(st.sampled_from(api.parsing)), *after))


class Notebook:
    cells = count()

    def __init__(self, spark, parse):
        spark.catalog.clearCache()
        self.names = {"__name__": "__main__", "spark": spark}
        self.run(IMPORTS + parse)

    def run(self, source):
        file = f"<random-cell-{next(self.cells)}>"
        linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
        exec(compile(source, file, "exec"), self.names)
        return in_order(self.names.get("rows", ()))


def in_order(rows):
    return sorted(map(tuple, rows))


@pytest.mark.parametrize("api", [RDDS, DATAFRAMES], ids=["rdd", "dataframe"])
class TestAgainstPlainSpark:
    @EXAMPLES
    @given(data=st.data(), mode=st.sampled_from(["debug", "ignore"]))
    def test_arming_changes_nothing(self, spark, api, data, mode):
        note(cell := data.draw(pipelines(api)).cell())
        plain = Notebook(spark, SOUND).run(cell)
        with spa.debug(spark, mode) as run:
            assert Notebook(spark, SOUND).run(cell) == plain
        assert (run.failures, run.ignored.count) == ([], 0)

    @EXAMPLES
    @given(data=st.data())
    def test_ignoring_equals_the_run_without_the_bad_records(self, spark, api, data):
        note((pipeline := data.draw(pipelines(api))).cell())
        clean = Notebook(spark, SOUND).run(pipeline.cell(without_bad=True))
        with spa.debug(spark, "ignore"):
            assert Notebook(spark, FAULTY).run(pipeline.cell()) == clean

    @EXAMPLES
    @given(data=st.data())
    def test_a_resume_equals_a_fresh_run(self, spark, api, data):
        note(cell := data.draw(pipelines(api)).cell())
        fresh, notebook = Notebook(spark, MENDED).run(cell), Notebook(spark, FAULTY)
        try:
            with spa.debug(spark) as run:
                unharmed = notebook.run(cell)
        except Exception as error:
            assert "ZeroDivisionError" in str(error)
        else:  # no bad value got that far
            assert unharmed == Notebook(spark, SOUND).run(cell)
            return
        notebook.run(MENDED)
        resumed = run.resume()
        # A sort runs a job of its own, so the rest of the cell may be still to come.
        if isinstance(resumed, list):
            assert in_order(resumed) == fresh
        else:
            notebook.names["data"] = resumed
            rest = cell.split("\n")
            start = next(n for n, line in enumerate(rest) if "parse" in line)
            at = next(n for n, line in enumerate(rest) if n > start and "sortByKey" in line)
            assert notebook.run("\n".join(rest[at + 1 :])) == fresh
