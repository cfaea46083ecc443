"""Every kind of DataFrame function, on twelve sales of which one has "x" for a number."""

from collections.abc import Iterator

import pandas as pd
import pyarrow as pa
import pyspark
import pytest
from pyspark.sql import Window
from pyspark.sql import functions as F

import spa_jupyter as spa

pytestmark = pytest.mark.filterwarnings("ignore:.* ignored .* of ")

BAD = 7
GOOD_ROWS = [n for n in range(12) if n != BAD]
GOOD_SHOPS = [n for n in range(12) if n // 4 != BAD // 4]


@pytest.fixture
def sales(spark):
    spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", 5)
    text = f"if(id = {BAD}, 'x', string(id)) AS text"
    yield spark.range(12, numPartitions=1).selectExpr("id", "id DIV 4 AS shop", text)
    spark.conf.unset("spark.sql.execution.arrow.maxRecordsPerBatch")


def ints(column):
    return pa.array([int(text) for text in column.to_pylist()], pa.int64())


def series(text: pd.Series) -> pd.Series:
    return text.map(int)


def series_stream(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
    for text in batches:
        yield text.map(int)


def array(text: pa.Array) -> pa.Array:
    return ints(text)


def array_stream(batches: Iterator[pa.Array]) -> Iterator[pa.Array]:
    for text in batches:
        yield ints(text)


def frame(rows):
    return pd.DataFrame({"n": rows["text"].map(int)})


def keyed_frame(key, rows):
    return pd.DataFrame({"n": rows["text"].map(int)})


def frame_stream(batches: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    for rows in batches:
        yield pd.DataFrame({"n": rows["text"].map(int)})


def frames(left, right):
    return pd.DataFrame({"n": left["text"].map(int)})


def table(rows):
    return pa.table({"n": ints(rows["text"])})


def table_stream(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for rows in batches:
        yield pa.record_batch({"n": ints(rows["text"])})


def tables(key, left, right):
    return pa.table({"n": ints(left["text"])})


def series_total(text: pd.Series) -> int:
    return text.map(int).sum()


def series_stream_total(batches: Iterator[pd.Series]) -> int:
    return sum(text.map(int).sum() for text in batches)


def array_total(text: pa.Array) -> int:
    return sum(ints(text).to_pylist())


def array_stream_total(batches: Iterator[pa.Array]) -> int:
    return sum(sum(ints(text).to_pylist()) for text in batches)


class Lines:
    def eval(self, text):
        yield (0,)
        yield (int(text),)


class ArrowLines:
    def eval(self, rows):
        yield pa.table({"n": ints(rows["text"])})


def udf(function):
    make = F.arrow_udf if function.__name__.startswith("array") else F.pandas_udf
    return make(function, "long")("text")


def lateral(sales, udtf, source="sales, LATERAL lines(text)"):
    sales.createOrReplaceTempView("sales")
    sales.sparkSession.udtf.register("lines", udtf)
    return sales.sparkSession.sql(f"SELECT n FROM {source}")


def selected(function):
    return lambda sales: sales.select(udf(function).alias("n"))


def mapped(method, function):
    return lambda sales: getattr(sales, method)(function, "n long")


def grouped(method, function):
    return lambda sales: getattr(sales.groupBy("shop"), method)(function, "n long")


def cogrouped(method, function):
    def apply(sales):
        other = sales.sparkSession.range(3, numPartitions=1).toDF("shop").groupBy("shop")
        return getattr(sales.groupBy("shop").cogroup(other), method)(function, "n long")

    return apply


def aggregated(function):
    return lambda sales: sales.groupBy("shop").agg(udf(function).alias("n"))


def windowed(function):
    def apply(sales):
        own_row = Window.partitionBy("shop").orderBy("id").rowsBetween(0, 0)
        return sales.select(udf(function).over(own_row).alias("n"))

    return apply


def arrow_table_function(sales):
    udtf = F.arrow_udtf(ArrowLines, returnType="n long")
    return lateral(sales, udtf, "lines(TABLE(SELECT text FROM sales))")


def table_function(use_arrow):
    return lambda sales: lateral(sales, F.udtf(Lines, returnType="n long", useArrow=use_arrow))


TOTALS, LINES = [6, 38], [0] * 11 + GOOD_ROWS
# The job, the transformation, the function to step into, and the result without the culprit.
IN_ALL_VERSIONS = {
    "scalar": (selected(series), "pandas_udf", "series", GOOD_ROWS),
    "scalar iterator": (selected(series_stream), "pandas_udf", "series_stream", GOOD_ROWS),
    "mapInPandas": (mapped("mapInPandas", frame_stream), "mapInPandas", "frame_stream", GOOD_ROWS),
    "mapInArrow": (mapped("mapInArrow", table_stream), "mapInArrow", "table_stream", GOOD_ROWS),
    "group": (grouped("applyInPandas", frame), "applyInPandas", "frame", GOOD_SHOPS),
    "key": (grouped("applyInPandas", keyed_frame), "applyInPandas", "keyed_frame", GOOD_SHOPS),
    "cogroup": (cogrouped("applyInPandas", frames), "cogroup.applyInPandas", "frames", GOOD_SHOPS),
    "aggregate": (aggregated(series_total), "agg", "series_total", TOTALS),
    "window": (windowed(series_total), "over", "series_total", GOOD_ROWS),
    "udtf": (table_function(False), "udtf", "eval", LINES),
    "udtf over Arrow": (table_function(True), "udtf", "eval", LINES),
}
SINCE_4 = {
    "Arrow scalar": (selected(array), "arrow_udf", "array", GOOD_ROWS),
    "Arrow iterator": (selected(array_stream), "arrow_udf", "array_stream", GOOD_ROWS),
    "group iterator": (
        grouped("applyInPandas", frame_stream),
        *("applyInPandas", "frame_stream", GOOD_SHOPS),
    ),
    "Arrow group": (grouped("applyInArrow", table), "applyInArrow", "table", GOOD_SHOPS),
    "Arrow group iterator": (
        grouped("applyInArrow", table_stream),
        *("applyInArrow", "table_stream", GOOD_SHOPS),
    ),
    "Arrow cogroup": (
        cogrouped("applyInArrow", tables),
        *("cogroup.applyInArrow", "tables", GOOD_SHOPS),
    ),
    "aggregate iterator": (aggregated(series_stream_total), "agg", "series_stream_total", TOTALS),
    "Arrow aggregate": (aggregated(array_total), "agg", "array_total", TOTALS),
    "Arrow aggregate iterator": (
        aggregated(array_stream_total),
        *("agg", "array_stream_total", TOTALS),
    ),
    "Arrow window": (windowed(array_total), "over", "array_total", GOOD_ROWS),
    "Arrow udtf": (arrow_table_function, "arrow_udtf", "eval", GOOD_ROWS),
}
KINDS = {**IN_ALL_VERSIONS, **(SINCE_4 if pyspark.__version__ >= "4" else {})}


def in_order(values):
    return sorted(values, key=lambda value: (value is None, value))


@pytest.mark.parametrize(
    "kind",
    [pytest.param(k, marks=pytest.mark.smoke) if k in ("scalar", "group") else k for k in KINDS],
)
def test_the_culprit_is_named_left_out_and_replayed(sales, kind):
    job, transformation, function, expected = KINDS[kind]
    with spa.debug(mode="ignore-and-debug") as run:
        values = [row.n for row in job(sales).collect()]
    assert in_order(values) == in_order(expected)
    is_group = transformation == "agg" or "applyIn" in transformation
    counts = (5, 15) if "cogroup" in kind else (4, 12) if is_group else (1, 12)
    assert (run.ignored.count, run.ignored.total) == counts
    (group,) = run.failures
    (checkpoint,) = group.checkpoints
    assert "x" in repr(checkpoint.record).replace("text", "").replace("index", "")
    stepper = checkpoint.replay()
    assert (stepper.transformation, stepper.frames[-1].function) == (transformation, function)
    for _ in range(40):
        if stepper.step_over().error:
            break
    assert "'x'" in str(stepper.error)


@pytest.mark.parametrize(
    ("kind", "record", "window"),
    [
        ("scalar", {"text": "x"}, [{"text": text} for text in ("4", "5", "6", "x", "8", "9")]),
        ("mapInPandas", {"id": 7, "shop": 1, "text": "x"}, None),
        ("udtf", {"text": "x"}, [{"text": text} for text in ("4", "5", "6", "x")]),
    ],
)
def test_a_failed_action_names_the_row_at_once(sales, failing, kind, record, window):
    with failing(window=6) as run:
        KINDS[kind][0](sales).collect()
    (checkpoint,) = run.failures[0].checkpoints
    assert (checkpoint.record, checkpoint.index) == (record, BAD)
    assert window is None or checkpoint.window == window
    (group,) = run.find_all()
    assert (group.error_type, group.count, group.exact) == ("ValueError", 1, True)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "aggregate" in kind])
def test_find_all_gives_an_aggregate_its_key(sales, failing, kind):
    with failing() as run:
        KINDS[kind][0](sales).collect()
    (checkpoint,) = run.find_all()[0].checkpoints
    assert checkpoint.row.asDict() == {"shop": 1}


def test_fetch_gives_the_key_of_an_aggregates_group_that_was_too_large(spark, failing):
    @F.pandas_udf("long")
    def checked(codes: pd.Series) -> int:
        return 1 // int(len(codes) < 3000)

    codes = spark.range(4000).selectExpr("id < 10 AS first", "sha2(string(id), 256) AS code")
    with failing() as run:
        codes.groupBy("first").agg(checked("code")).collect()
    (checkpoint,) = run.failures[0].checkpoints
    assert isinstance(checkpoint.record, spa.Placeholder)
    assert checkpoint.fetch().row.asDict() == {"first": False}


def test_a_group_has_its_key_though_the_function_takes_none(sales, failing):
    with failing() as run:
        KINDS["group"][0](sales).collect()
    record = run.failures[0].checkpoints[0].record
    assert (record["key"], list(record["rows"]["text"])) == ((1,), ["4", "5", "6", "x"])
