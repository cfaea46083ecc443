"""Functions that make it easy to blame the wrong row, and results that Spark refuses."""

import os
import time
from collections.abc import Iterator
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyspark
import pytest
from pyspark.sql import functions as F

import spa_jupyter as spa

pytestmark = pytest.mark.filterwarnings("ignore:.* ignored .* of ")
since_4 = pytest.mark.skipif(pyspark.__version__ < "4", reason="PySpark 3.5 lacks it")


@pytest.fixture
def rows(spark):
    spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", 4)
    text = "if(id IN (2, 9), 'x', string(id)) AS text"
    yield spark.range(12, numPartitions=1).selectExpr("id", text)
    spark.conf.unset("spark.sql.execution.arrow.maxRecordsPerBatch")


GOOD = [n for n in range(12) if n not in (2, 9)]


def parse(text: pd.Series) -> pd.Series:
    return text.map(int)


def ignoring(dataframe):
    with spa.debug(mode="ignore") as run:
        return [row[0] if len(row) == 1 else tuple(row) for row in dataframe.collect()], run.ignored


def test_a_function_that_spoils_its_input_is_tried_on_the_original(rows):
    def spoil(cells: pd.Series) -> pd.Series:
        texts = [cell.pop("text") for cell in cells]
        cells[:] = None
        return pd.Series(texts, dtype=object).map(int)

    cells = F.create_map(F.lit("text"), "text")
    values, ignored = ignoring(rows.select(F.pandas_udf(spoil, "long")(cells)))
    assert (values, ignored.records) == (GOOD, [{"cells": {"text": "x"}}] * 2)


def test_logic_over_the_whole_batch_runs_on_all_the_good_rows_together(rows):
    def from_second(text: pd.Series) -> pd.Series:
        numbers = text.map(int)
        return numbers - numbers.iloc[1]

    values, _ = ignoring(rows.select(F.pandas_udf(from_second, "long")("text")))
    assert values == [-1, 0, 2, -1, 0, 1, 2, -2, 0, 1]


def test_a_function_that_fails_for_any_input_drops_nothing(rows, failing):
    def misspelt(batches):
        for batch in batches:
            yield batch[["txet"]]

    with failing(mode="ignore") as run:
        rows.mapInPandas(misspelt, "text string").collect()
    assert run.failures[0].checkpoints[0].record is spa.NO_RECORD


def test_chained_and_parallel_udfs_count_a_row_once_and_keep_large_integers(rows):
    def shift(n: pd.Series) -> pd.Series:
        return n.astype("int64") + 2**60

    parsed = F.pandas_udf(parse, "long")
    chained = F.pandas_udf(shift, "long")(parsed("text"))
    values, ignored = ignoring(rows.select(chained, parsed(F.upper("text"))))
    assert values == [(n + 2**60, n) for n in GOOD]
    assert (ignored.count, ignored.total) == (2, 12)


@since_4
def test_struct_columns_and_keyword_arguments(rows):
    def scale(pair: pd.DataFrame, factor: pd.Series) -> pd.DataFrame:
        return pd.DataFrame({"n": pair["text"].map(int) * factor})

    scaled = F.pandas_udf(scale, "n long")(F.struct("id", "text"), factor=F.lit(2))
    values, ignored = ignoring(rows.select(scaled.n))
    assert values == [2 * n for n in GOOD]
    assert ignored.records[0] == {"pair": {"id": 2, "text": "x"}, "factor": 2}


def test_state_across_batches_and_accumulators_see_only_the_good_rows(rows, sc):
    seen = sc.accumulator(0)

    def running_total(batches):
        total = 0
        for batch in batches:
            seen.add(len(batch))
            yield pd.DataFrame({"n": [-len(batch)]})
            total += batch["text"].map(int).sum()
        yield pd.DataFrame({"n": [total]})

    values, ignored = ignoring(rows.mapInPandas(running_total, "n long"))
    assert (values, ignored.count, seen.value) == ([-3, -4, -3, sum(GOOD)], 2, 10)


def test_a_function_that_reads_everything_first_loses_the_right_rows(rows):
    def at_once(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
        yield pd.concat(list(batches)).map(int)

    pairs, _ = ignoring(rows.limit(10).select("id", F.pandas_udf(at_once, "long")("text")))
    assert pairs == [(n, n) for n in GOOD[:8]]


def number_or_text(text):
    return int(text) if text.isdigit() else text


def short(text: pd.Series) -> pd.Series:
    return text[text != "x"].map(int)


def mixed(text: pd.Series) -> pd.Series:
    return text.map(number_or_text)


def renamed(group):
    return pd.DataFrame({"m" if "x" in list(group["text"]) else "n": group["id"]})


class Ragged:
    def eval(self, text):
        yield (int(text),) if text.isdigit() else (1, 2)


def ragged(rows):
    rows.createOrReplaceTempView("texts")
    rows.sparkSession.udtf.register("ragged", F.udtf(Ragged, returnType="n long"))
    return rows.sparkSession.sql("SELECT n FROM texts, LATERAL ragged(text)")


REFUSED = {
    "length": lambda rows: rows.select(F.pandas_udf(short, "long")("text")),
    "type": lambda rows: rows.select(F.pandas_udf(mixed, "long")("text")),
    "Arrow row": lambda rows: rows.select(F.udf(number_or_text, "long", useArrow=True)("text")),
    "columns": lambda rows: rows.groupBy("id").applyInPandas(renamed, "n long"),
    "udtf": ragged,
}


@pytest.mark.parametrize("kind", REFUSED)
def test_a_result_that_spark_would_refuse_is_ignored(rows, kind):
    values, ignored = ignoring(REFUSED[kind](rows))
    assert (sorted(values), ignored.count) == (GOOD, 2)


@pytest.mark.parametrize("kind", ["type", "Arrow row"])
def test_a_result_that_spark_refused_is_tied_to_its_row(rows, failing, kind):
    with failing() as run:
        REFUSED[kind](rows).collect()
    assert run.failures[0].checkpoints[0].index == 2
    assert [(group.count, group.exact) for group in run.find_all()] == [(2, True)]


@pytest.mark.smoke
@pytest.mark.parametrize("copies", [0, 2])
def test_an_iterator_that_yields_too_few_or_too_many_values_shifts_none(rows, copies):
    def tenfold(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
        for ids in batches:
            yield ids.repeat([copies if id == 5 else 1 for id in ids]) * 10

    pairs, ignored = ignoring(rows.select("id", F.pandas_udf(tenfold, "long")("id")))
    assert pairs == [(id, id * 10) for id in range(12) if id != 5]
    assert ignored.count == 1


def with_pandas_na(text):
    return {"n": pd.NA if int(text) == 3 else 1, "unit": "kg"}


def with_arrow_dtypes(texts: pd.Series) -> pd.DataFrame:
    numbers = [None if n == 3 else n for n in texts.map(int)]
    struct, array = pa.struct([("n", pa.int64())]), pa.list_(pa.string())
    return pd.DataFrame(
        {
            "weight": pd.Series([{"n": n} for n in numbers], dtype=pd.ArrowDtype(struct)),
            "tags": pd.Series([["a", None]] * len(numbers), dtype=pd.ArrowDtype(array)),
        }
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: F.udf(with_pandas_na, "n long, unit string", useArrow=False),
        lambda: F.pandas_udf(with_arrow_dtypes, "weight struct<n: long>, tags array<string>"),
    ],
)
def test_a_struct_with_a_missing_value_is_as_in_plain_spark(rows, make):
    plain = dict(rows.where("text != 'x'").select("id", make()("text")).collect())
    pairs, ignored = ignoring(rows.select("id", make()("text")))
    assert (dict(pairs), ignored.count) == (plain, 2)


def test_a_pickled_result_that_cannot_become_a_date_is_ignored(rows):
    day = F.udf(lambda text: text if text == "x" else date(2024, 1, 1), "date", useArrow=False)
    values, ignored = ignoring(rows.select(day("text")))
    assert (values, ignored.count) == ([date(2024, 1, 1)] * 10, 2)


def test_a_numpy_result_that_the_jvm_cannot_read_is_found(rows, failing):
    level = F.udf(lambda n: np.float64(n) if n == 5 else 0.5, "double", useArrow=False)
    with failing() as run:
        rows.select(level("id")).collect()
    (group,) = run.find_all()
    assert (group.error_type, group.checkpoints[0].record) == ("PickleException", {"n": 5})


SILENT = [
    ("double", 1.5, 1, "int where double"),
    ("long", 1, True, "bool where bigint"),
    ("long", 1, 2**70, "int of over 64 bits"),
    ("array<double>", [0.5], [0.5, 1], "int at result[] where double"),
    ("array<long>", [1], {1}, "set where array<bigint>"),
    ("map<string,long>", {"a": 1}, {"a": "1"}, "str at result[] where bigint"),
    ("a long, b double", (1, 0.5), {"a": 1, "b": 1}, "int at result.b where double"),
]


@pytest.mark.smoke
def test_values_that_spark_makes_null_are_findings(rows):
    def returning(declared, usual, odd, _):
        return F.udf(lambda n: odd if n in (3, 4) else usual, declared, useArrow=False)("id")

    harmless = [("string", "a", 1, ""), ("float", 0.5, None, ""), ("array<long>", [], (1,), "")]
    results = rows.select(*(returning(*case) for case in SILENT + harmless))
    with spa.debug() as run:
        armed = results.collect()
    assert armed == results.collect()
    assert all("None" in repr(value) for value in armed[3][: len(SILENT)])
    assert len(run.findings) == len(SILENT)
    for finding, case in zip(run.findings, SILENT, strict=True):
        assert (finding.kind, finding.records) == ("silent_null", [{"n": 3}, {"n": 4}])
        assert case[-1] in finding.message
        assert "2 rows" in finding.message


def test_rows_are_fixed_skipped_and_substituted(rows, failing):
    with failing() as run:
        rows.select(F.pandas_udf(add, "long")("id", "text")).collect()
    first, second = run.find_all()[0].checkpoints
    run.edit(first.frames[0], "def add(id, text):\n    return id + text.replace('x', '0').map(int)")
    trial = run.try_fix()
    assert (trial.cured, trial.changed) == ([first.record, second.record], [])
    run.skip(first)
    run.substitute(second, {"text": "100"})
    assert [row[0] for row in run.resume()] == [0, 2, *range(6, 18, 2), 109, 20, 22]


def add(id: pd.Series, text: pd.Series) -> pd.Series:
    return id + text.map(int)


def test_a_group_too_large_to_travel_is_fetched_and_skipped(spark, failing):
    def fussy(group):
        return group.head(1)[["id"]] // (1 // (1 - int(group["odd"].iloc[0])))

    rows = spark.range(8000, numPartitions=1).selectExpr("id", "id % 2 odd", "md5(string(id)) pad")
    with failing() as run:
        rows.groupBy("odd").applyInPandas(fussy, "id long").collect()
    (checkpoint,) = run.failures[0].checkpoints
    assert isinstance(checkpoint.record, spa.Placeholder)
    checkpoint.fetch()
    assert len(checkpoint.record["rows"]) == 4000
    run.skip(checkpoint)
    assert [row.id for row in run.resume()] == [0]


def test_a_breakpoint_hits_once_however_often_the_batch_is_tried(rows):
    with spa.debug(mode="ignore", breakpoints=[spa.Breakpoint(parse, "len(text) != 3")]) as run:
        rows.select(F.pandas_udf(parse, "long")("text")).collect()
    assert len(run.hits) == 3


def test_pandas_on_spark_shows_the_users_frame(rows, failing, spark):
    def read(text) -> int:
        return int(text)

    with failing() as run:
        rows.pandas_api(index_col="id")["text"].apply(read).to_numpy()
    (checkpoint,) = run.failures[0].checkpoints
    assert (checkpoint.frames[-1].function, checkpoint.frames[-1].locals) == ("read", {"text": "x"})
    assert checkpoint.index == 2


@pytest.mark.parametrize("later", [lambda: os._exit(1), lambda: time.sleep(600)])
def test_a_later_crash_or_hang_does_not_hide_the_error(spark, failing, monkeypatch, later):
    def one(number):
        if number == 1:
            raise ValueError("mine")
        return later() if number == 6 else number

    monkeypatch.setattr("spa_jupyter.debugging.attempts.isolate", lambda *_: None)
    with failing() as run:
        spark.range(0, 8, 1, 1).select(F.pandas_udf(lambda c: c.map(one), "long")("id")).collect()
    assert [(group.error_type, group.message) for group in run.failures] == [("ValueError", "mine")]
