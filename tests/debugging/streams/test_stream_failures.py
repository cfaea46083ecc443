"""A stream's failing record is named, and the stream goes on after a fix."""

from pathlib import Path

import pandas as pd
import pyspark
import pytest
from pyspark.errors import StreamingQueryException
from pyspark.sql import functions as F

import spa_jupyter as spa
from tests.cells import run_cell

CELL = """
from pyspark.sql import functions as F
def degrees(reading):
    return int(reading)
parsed = rows.withColumn("degrees", F.udf(degrees, "int")("reading"))
query = probes.to_parquet(parsed)
"""
FIX = "def degrees(reading):\n    return int(reading) if reading.isdigit() else -1"


def degrees(reading):
    return int(reading)


def with_udf(rows):
    return rows.withColumn("degrees", F.udf(degrees, "int")("reading"))


def with_cast(rows):
    return rows.withColumn("degrees", F.col("reading").cast("int"))


def failed(start, **options):
    """The block has ended by the time that the query fails."""
    with spa.debug(**options) as run:
        query = start()
    with pytest.raises(StreamingQueryException) as raised:
        query.awaitTermination()
    assert "spa-sealed" not in str(raised.value) + str(query.exception())
    return run


def first(run):
    return run.failures[0].checkpoints[0]


@pytest.mark.smoke
@pytest.mark.parametrize("parse", [with_udf, with_cast])
def test_the_record_is_named_with_its_batch_and_file(spark, probes, parse):
    probes.add(1, 2).add(3, 4).add(5, "--", 7).add("?", 9)
    run = failed(lambda: probes.to_parquet(parse(probes.read(spark, files_in_batch=2))))
    assert first(run).batch == 1
    (group,) = run.find_all()
    assert sorted(each.row.probe for each in group.checkpoints) == ["2-2", "3-1"]
    place = first(run).locate()
    assert (place.file[-13:], place.line) in [("probes-2.json", 2), ("probes-3.json", 1)]
    assert f"batch 1, at {place.file[-13:]} line {place.line}" in group.hint
    assert "failed in batch 1 (probes-2.json and 1 more file): 1 batch, 4 rows read" in repr(run)
    assert [each.value.reading for each in first(run).trace().inputs()] in (["--"], ["?"])
    assert first(run).replay().frames is not None
    assert run.flow().steps[0].rows == 5
    run.save(path := probes.folder / "run.spa")
    assert spa.load(path).failures[0].checkpoints[0].batch == 1
    assert probes.written(spark) == [1, 2, 3, 4]


def test_a_healthy_stream_and_its_neighbour_are_untouched(spark, probes):
    probes.add(1, 2).add(3)
    rows = with_udf(probes.read(spark))
    with spa.debug() as run:
        probes.to_parquet(rows).awaitTermination()
    assert probes.written(spark) == [1, 2, 3] and not run.failures
    assert "stopped: 2 batches, 3 rows read" in repr(run)
    probes.add("--")
    with pytest.raises(StreamingQueryException, match="invalid literal"):
        probes.to_parquet(rows).awaitTermination()
    assert not run.failures


@pytest.mark.smoke
def test_after_a_fix_each_row_is_written_once(spark, probes):
    probes.add(1, 2).add(3, "--").add(5)
    names = {"rows": probes.read(spark), "probes": probes}
    run = failed(lambda: run_cell(CELL, names) and names["query"])
    run_cell(FIX, names)
    assert run.try_fix().cured == [{"reading": "--"}]
    run.resume().awaitTermination()
    assert probes.written(spark) == [-1, 1, 2, 3, 5]


@pytest.mark.parametrize("parse", [with_udf, with_cast])
def test_a_skip_holds_for_its_own_batch_alone(spark, probes, parse):
    probes.add(1, "--").add(3).add("--", 5)
    run = failed(lambda: probes.to_parquet(parse(probes.read(spark))))
    run.skip(first(run))
    with pytest.raises(StreamingQueryException):
        run.resume().awaitTermination()
    assert first(run).batch == 2
    if parse is with_udf:
        run.substitute(first(run), {"reading": "4"})
    else:
        run.edit(run.failures[0], "coalesce(try_cast(reading AS INT), 4)")
    run.resume().awaitTermination()
    assert probes.written(spark) == [1, 3, 4, 5]


def test_each_of_two_failed_queries_is_resumed_in_its_turn(spark, probes, tmp_path):
    (tmp_path / "other").mkdir()
    other = type(probes)(tmp_path / "other").add(3, "?")
    with spa.debug() as run:
        for each, parse in ((probes.add(1, "--"), with_udf), (other, with_cast)):
            with pytest.raises(StreamingQueryException):
                each.to_parquet(parse(each.read(spark))).awaitTermination()
    for group in run.failures:
        run.skip(group.checkpoints[0])
    run.resume().awaitTermination()
    run.resume().awaitTermination()
    assert (probes.written(spark), other.written(spark)) == ([1], [3])
    assert repr(run).count("stopped: 1 batch, 2 rows read") == 2


def files_of(folder):
    return {each: each.stat().st_mtime_ns for each in Path(folder).rglob("*")}


@pytest.mark.smoke
def test_a_row_that_the_stream_dropped_as_a_duplicate_is_not_blamed(spark, probes):
    probes.add("a:1", "b:2").add("a:--", "c:?", "d:4")
    parts = probes.read(spark).selectExpr("left(reading, 1) site", "substr(reading, 3) reading")
    run = failed(lambda: probes.to_parquet(with_cast(parts.dropDuplicates(["site"]))))
    if spark.version < "4":  # it has no reader for the state
        with pytest.raises(spa.SpaError, match="No row fails"):
            run.find_all()
        assert "without the stream's state" in run.failures[0].hint
        return
    assert [each.row.site for each in run.find_all()[0].checkpoints] == ["c"]
    before = files_of(probes.checkpoint)
    assert first(run).replay().step_back().rows
    assert run.flow().steps[-2].rows == 2
    run.edit(run.find_all()[0], "try_cast(reading AS INT)")
    assert len(run.try_fix().cured) == 1 and files_of(probes.checkpoint) == before
    run.resume().awaitTermination()
    assert {row.degrees for row in spark.read.parquet(probes.out).collect()} == {1, 2, None, 4}


def by_site(probes, spark):
    return probes.read(spark).selectExpr(
        "left(reading, 1) AS site", "cast(substr(reading, 3) AS decimal(5, 0)) AS n"
    )


@pytest.mark.smoke
def test_an_error_after_an_aggregate_names_the_group_by_its_totals_so_far(spark, probes):
    probes.add("a:1", "b:2").add("a:-1", "b:0")
    shares = by_site(probes, spark).groupBy("site").agg(F.expr("count(*) / sum(n) AS share"))
    run = failed(lambda: to_memory(shares, "shares", "complete"))
    (group,) = run.find_all()
    assert [set(each.row) for each in group.checkpoints] == [{"a", 2, 0}]
    assert first(run).replay().error
    with pytest.warns(spa.SpaWarning, match="ends the trace"):  # at the totals
        assert ("1-1", "a:-1") in [each.value for each in first(run).trace().inputs()]
    run.edit(group, "try_divide(count(*), sum(n))")
    assert len(run.try_fix().cured) == 1
    run.resume().awaitTermination()
    assert dict(spark.table("shares").collect()) == {"a": None, "b": 1}


def test_totals_that_lack_the_state_are_not_blamed(spark, probes):
    probes.add("a:1").add("a:0", "b:--")
    shares = by_site(probes, spark).groupBy("site").agg(F.expr("1 / sum(n)"))
    run = failed(lambda: to_memory(shares, "halves", "update"))
    assert [each.error_type for each in run.find_all()] == ["CAST_INVALID_INPUT"]
    assert "without the stream's state" in " ".join(repr(run.flow()).split())


@pytest.mark.skipif(pyspark.__version__ < "4", reason="Spark 3.5 has no reader for the state")
def test_a_window_is_named_in_the_batch_that_closes_it(spark, probes):
    probes.add(1, 2).add(3, 500)
    timed = with_cast(probes.read(spark)).withColumn("at", F.timestamp_seconds("degrees"))
    windows = timed.withWatermark("at", "1 second").groupBy(F.window("at", "1 minute")).count()
    run = failed(lambda: probes.to_parquet(windows.selectExpr("1 / ((count - 3) * (count - 1))")))
    assert [(e.batch, e.row["count"]) for e in run.find_all()[0].checkpoints] == [(2, 3)]


def test_a_join_of_two_streams_names_a_pair_of_this_batch(spark, probes):
    probes.add(1).add(2, 0)
    rows = with_cast(probes.read(spark))
    pairs = rows.join(rows.selectExpr("probe", "degrees AS other"), "probe")
    run = failed(lambda: probes.to_parquet(pairs.selectExpr("degrees / other")))
    assert [each.row.probe for each in run.find_all()[0].checkpoints] == ["1-2"]


def totals(rows):
    timed = rows.withColumn("at", F.timestamp_seconds(F.lit(60))).withWatermark("at", "1 minute")
    return timed.groupBy(F.window("at", "1 hour")).agg(F.sum("degrees").alias("total"))


def to_memory(rows, name, mode="append"):
    writer = rows.writeStream.trigger(availableNow=True)
    return writer.start(format="memory", queryName=name, outputMode=mode)


def test_an_aggregate_with_a_watermark_and_a_table_keeps_its_state(spark, probes):
    probes.add(1, 2).add(4, "--").add(8)
    known = spark.createDataFrame([(f"{a}-{b}",) for a in range(3) for b in (1, 2)], "probe string")
    rows = totals(with_cast(probes.read(spark)).join(known, "probe"))
    run = failed(lambda: to_memory(rows, "totals", "complete"))
    assert first(run).record.probe == "1-2"
    run.edit(run.failures[0], "try_cast(reading AS INT)")
    run.resume().awaitTermination()
    assert spark.table("totals").first().total == 15


def test_a_table_in_memory_keeps_its_rows(spark, probes):
    probes.add(1, 2).add("--", 4)
    run = failed(lambda: to_memory(with_udf(probes.read(spark)), "kept"))
    run.skip(first(run))
    run.resume().awaitTermination()
    assert sorted(row.degrees for row in spark.table("kept").collect()) == [1, 2, 4]


def test_a_change_to_the_type_of_the_state_is_explained(spark, probes):
    def start(kind):
        rows = probes.read(spark).select(F.col("reading").cast(kind).alias("degrees"))
        return probes.writer(totals(rows)).start(format="noop", outputMode="complete")

    probes.add(1)
    start("int").awaitTermination()
    probes.add(2)
    run = failed(lambda: start("double"))
    assert "new checkpoint location" in run.failures[0].hint
    assert probes.committed()


def test_a_rate_source_is_named_by_its_offsets(spark, probes):
    rows = spark.readStream.load(format="rate-micro-batch", rowsPerBatch=5)
    shares = rows.select("value", (10 / (F.col("value") - 7)).alias("share"))
    run = failed(lambda: shares.writeStream.start(format="noop"))
    assert (first(run).batch, first(run).record.value) == (1, 7)
    assert "offsets from" in run.failures[0].hint


class TestForeachBatch:
    @pytest.mark.parametrize("parse", [with_udf, with_cast])
    @pytest.mark.parametrize("inside", [False, True])
    def test_its_own_actions_name_their_records(self, spark, probes, parse, inside):
        seen = []

        def keep(rows, batch):
            seen.extend(row.degrees for row in (parse(rows) if inside else rows).collect())

        probes.add(1).add(2, "--")
        rows = probes.read(spark) if inside else parse(probes.read(spark))
        run = failed(probes.writer(rows).foreachBatch(keep).start)
        assert len(run.find_all()) == 1
        assert (first(run).batch, first(run).row.probe) == (1, "1-2")
        assert "calls foreachBatch for batch 1 again" in repr(run)
        run.resume(ignore=50).awaitTermination()
        assert seen == [1, 2]

    @pytest.mark.parametrize("inside", [False, True])
    def test_an_edit_holds_for_every_later_batch(self, spark, probes, inside):
        seen = []

        def keep(rows, batch):
            seen.extend(row.degrees for row in (with_cast(rows) if inside else rows).collect())

        probes.add(1, "--").add("?", 2)
        rows = probes.read(spark) if inside else with_cast(probes.read(spark))
        run = failed(probes.writer(rows).foreachBatch(keep).start)
        run.edit(run.find_all()[0], "try_cast(reading AS INT)")
        assert len(run.try_fix().cured) == 1
        run.resume().awaitTermination()
        assert seen == [1, None, None, 2]

    def test_an_error_in_the_function_itself_has_its_frames_and_takes_a_fix(self, spark, probes):
        probes.add(1).add("--")
        names = {"seen": []}
        cell = "def keep(rows, batch):\n    for row in rows.collect():\n        seen.append({})"
        run_cell(cell.format("int(row.reading)"), names)
        run = failed(probes.writer(probes.read(spark)).foreachBatch(names["keep"]).start)
        assert first(run).frames[-1].locals["row"].probe == "1-1"
        run_cell(cell.format("row.reading"), names)
        run.resume().awaitTermination()
        assert names["seen"] == [1, "--"]


class Sender:
    def open(self, partition, batch):
        self.scale = 1
        return True

    def process(self, row):
        return int(row.reading) * self.scale


@pytest.mark.parametrize("sink", [lambda row: int(row.reading), Sender()], ids=["def", "class"])
def test_foreach_names_its_row(spark, probes, sink):
    probes.add(1).add(2, "--", "?")
    run = failed(probes.writer(probes.read(spark)).foreach(sink).start)
    assert (first(run).batch, first(run).record.probe) == (1, "1-2")
    assert run.failures[0].error_type == "ValueError"
    assert "may get some of its rows twice" in repr(run)
    with pytest.raises(spa.SpaError, match="side_effects=True"):
        run.find_all()
    (group,) = run.find_all(side_effects=True)
    assert [each.record.probe for each in group.checkpoints] == ["1-2", "1-3"]
    for each in group.checkpoints:
        run.skip(each)
    run.resume().awaitTermination()
    assert probes.committed() == [0, 1]


def running_total(key, batches, state):
    total = state.get[0] if state.exists else 0
    for rows in batches:
        total += sum(map(int, rows.reading))
    state.update((total,))
    yield pd.DataFrame({"degrees": [total]})


def with_state(rows):
    grouped = rows.withColumn("site", F.lit("pier")).groupBy("site")
    return grouped.applyInPandasWithState(
        running_total, "degrees long", "total long", "append", "NoTimeout"
    )


def test_a_function_with_state_names_its_group_and_can_be_stepped_through(spark, probes):
    probes.add(1, 2).add(4, "--").add(8)
    run = failed(lambda: probes.to_parquet(with_state(probes.read(spark))))
    record = first(run).record
    assert (record["key"], list(record["rows"].reading)) == (("pier",), ["4", "--"])
    assert record["state"].get == (3,)
    stepper = first(run).replay()
    stepper.step_over()
    assert stepper.frames[-1].locals["total"] == 3
    run.substitute(first(run), {"rows": record["rows"].head(1)})
    run.resume().awaitTermination()
    assert probes.written(spark) == [3, 7, 15]


def test_a_continuous_query_is_refused(spark, probes):
    writer = spark.readStream.load(format="rate").writeStream.trigger(continuous="1 second")
    with pytest.raises(spa.SpaError, match="continuous trigger"), spa.debug():
        writer.start(format="noop")
    assert not spark.streams.active


def test_on_connect_a_udfs_record_is_named_and_can_be_replaced(probes, connect):
    probes.add(1).add(2, "--")
    run = failed(lambda: probes.to_parquet(with_udf(probes.read(connect))))
    assert (first(run).batch, first(run).record) == (1, {"reading": "--"})
    with pytest.raises(spa.SpaError, match="cannot read this batch again"):
        run.find_all()
    run.substitute(first(run), {"reading": "3"})
    run.resume().awaitTermination()
    assert probes.written(connect) == [1, 2, 3]


def test_a_stateful_processor_names_its_key_and_rows(spark, probes):
    processors = pytest.importorskip("pyspark.sql.streaming.stateful_processor")

    class Parser(processors.StatefulProcessor):
        def init(self, handle): ...

        def handleInputRows(self, key, batches, timers):
            for rows in batches:
                yield pd.DataFrame({"degrees": list(map(int, rows.reading))})

    session = spark.newSession()
    store = "org.apache.spark.sql.execution.streaming.state.RocksDBStateStoreProvider"
    session.conf.set("spark.sql.streaming.stateStore.providerClass", store)
    session.conf.set("spark.sql.shuffle.partitions", 1)
    grouped = probes.add(1, "--").read(session).groupBy("probe")
    rows = grouped.transformWithStateInPandas(Parser(), "degrees long", "Append", "None")
    record = first(failed(lambda: probes.to_parquet(rows))).record
    assert (record["key"], list(record["rows"].reading)) == (("0-2",), ["--"])
