"""`run.ignored.to_spark()`: good rows and rejects add up to the input."""

import json
from datetime import date, datetime
from decimal import Decimal
from random import Random

import pytest
from pyspark.sql import functions as F

import spa_jupyter as spa

pytestmark = pytest.mark.filterwarnings("ignore:.* ignored .* of ")

TOLD = ["_error_type", "_error", "_where"]


def refusing(condition):
    return F.when(F.expr(condition), F.raise_error(F.concat(F.lit("no "), "id"))).otherwise(1)


def ignored_by(action):
    with spa.debug(mode="ignore") as run:
        action()
    return run.ignored


def test_with_no_rejects_it_is_empty(spark):
    rejects = ignored_by(spark.range(3).collect).to_spark()
    assert (rejects.columns, rejects.count()) == (TOLD, 0)


@pytest.mark.parametrize("check", ["jvm", "udf"])
def test_rows_keep_their_types_and_names(spark, check):
    schema = "id int, `a.b` decimal(7,2), day date, at timestamp, deep map<string,array<float>>"
    values = (
        Decimal("1.50"),
        date(2024, 2, 29),
        datetime(2024, 1, 1, 3, 4, 5, 6),
        {"k": [1.5, None]},
    )
    rows = spark.createDataFrame([(1, *values), (0, *values), (0, None, None, None, None)], schema)
    failing = refusing("id = 0") if check == "jvm" else F.udf(lambda id: 1 // id, "int")("id")
    rejects = ignored_by(rows.withColumn("c", failing).collect).to_spark()
    assert rejects.dtypes == [*rows.dtypes, *((name, "string") for name in TOLD)]
    assert rejects.drop(*TOLD).collect() == rows.where("id = 0").collect()
    told = rejects.select(*TOLD).first()
    assert ("no 0" if check == "jvm" else "by zero") in told[1] and told[2]


def test_steps_are_united_by_name(spark, sc):
    def three_kinds():
        spark.range(3).selectExpr("id", "id AS v").select(refusing("id = 1")).collect()
        spark.range(3).selectExpr("'x' AS v", "id AS _error", "id").select(
            refusing("id=2")
        ).collect()
        sc.parallelize([("a", 1), ("b", None)]).map(lambda pair: pair[1] + 1).collect()

    rejects = ignored_by(three_kinds).to_spark()
    assert rejects.columns == ["id", "v", "_error_2", "value", *TOLD]
    assert [tuple(row)[:4] for row in rejects.collect()] == [
        (1, "1", None, None),
        (2, "x", 2, None),
        (None, None, None, ("b", None)),
    ]


def test_records_of_no_common_type_are_text(sc):
    rejects = ignored_by(sc.parallelize(["x", {1, 2}, 3], 1).map(abs).collect).to_spark()
    assert [row.value for row in rejects.collect()] == ["x", "{1, 2}"]


def test_a_dropped_group_gives_all_its_rows(spark):
    def refuse_odd(frame):
        assert frame.k[0] == 0
        return frame

    rows = spark.range(6).selectExpr("id", "id % 2 AS k")
    ignored = ignored_by(rows.groupBy("k").applyInPandas(refuse_odd, rows.schema).collect)
    assert sorted(row.id for row in ignored.to_spark().collect()) == [1, 3, 5]


def test_more_rows_than_the_run_keeps(spark, tmp_path):
    wide = spark.range(0, 60, 1, 1).selectExpr("id", "repeat(string(id), 400000) AS text")
    ignored = ignored_by(wide.agg(F.sum(refusing("id >= 10"))).collect)
    found = ignored.to_spark().agg(F.count("_error"), F.sum("id"), F.min(F.length("text")))
    assert tuple(found.first()) == (50, sum(range(10, 60)), 800_000)
    with pytest.raises(spa.SpaError, match="side_effects=True"):
        ignored.save(tmp_path / "rejects.jsonl")


def test_more_records_than_the_run_keeps(sc, tmp_path):
    def refuse(number):
        with open(tmp_path / "calls", "a") as calls:
            calls.write("." * (number == 0))
        raise ValueError(number)

    big = sc.parallelize([(number, Random(number).randbytes(900_000)) for number in range(20)], 1)
    ignored = ignored_by(big.map(lambda pair: refuse(pair[0])).count)
    with pytest.raises(spa.SpaError, match="side_effects=True"):
        ignored.to_spark()
    assert (tmp_path / "calls").read_text() == "."
    rejects = ignored.to_spark(side_effects=True)
    assert tuple(rejects.selectExpr("sum(value._1)", "min(length(value._2))").first()) == (
        190,
        900_000,
    )


def test_a_file_takes_every_reject_as_the_job_runs(spark, sc, tmp_path, monkeypatch):
    from spa_jupyter.debugging.debugger import DEBUGGER
    from spa_jupyter.debugging.scans.rejects import RejectFile

    monkeypatch.setattr(DEBUGGER, "reject_sink", RejectFile(path := tmp_path / "rejects.jsonl"))
    wide = spark.range(0, 30, 1, 2).selectExpr("id", "repeat('x ', 500000) AS text")
    checked = wide.select(refusing("id > 3").alias("c"))
    numbers = sc.parallelize(["a", "1", "b", "2"], 1).map(int)

    def job():
        checked.write.json(str(tmp_path / "out"))
        checked.collect()
        numbers.take(1)
        numbers.sum()

    ignored_by(job)
    records = [json.loads(line)["record"] for line in path.read_text().splitlines()]
    assert [record["id"] for record in records[:-2]] == list(range(4, 30))
    assert (len(records[25]["text"]), records[-2:]) == (1_000_000, ["a", "b"])
