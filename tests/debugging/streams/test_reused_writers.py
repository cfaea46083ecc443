"""A resume starts the query as it was started, and leaves the user's writer as it is."""

import pytest
from pyspark.errors import StreamingQueryException
from pyspark.sql import functions as F

import spa_jupyter as spa


def parsed(session, probes):
    probes.add(1).add(2, "--").add(4)
    degrees = F.udf(lambda reading: int(reading), "int")
    return probes.read(session).withColumn("degrees", degrees("reading"))


def failed(start):
    with spa.debug() as run:
        query = start()
    with pytest.raises(StreamingQueryException):
        query.awaitTermination()
    return run


def resumed(run):
    run.substitute(run.failures[0].checkpoints[0], {"reading": "3"})
    query = run.resume()
    query.awaitTermination()
    return query


def test_a_resume_writes_where_and_how_the_query_did(session, probes, tmp_path):
    writer = probes.writer(parsed(session, probes)).option("path", probes.out).queryName("first")
    columns = ["probe"]
    run = failed(lambda: writer.start(partitionBy=columns))
    columns[:] = ["reading"]
    writer.option("path", str(tmp_path / "other")).format("json").queryName("second")
    writer.outputMode("update").trigger(continuous="1 second")
    assert resumed(run).name == "first"
    assert probes.written(session) == [1, 2, 3, 4]
    assert not (tmp_path / "other").exists()
    assert not list((tmp_path / "out").glob("reading=*"))


def test_a_resume_leaves_the_writer_as_it_is(session, probes, tmp_path):
    writer = probes.writer(parsed(session, probes))
    run = failed(lambda: writer.start(probes.out, format="parquet", queryName="first"))
    writer.option("checkpointLocation", str(tmp_path / "second")).format("json").queryName("second")
    resumed(run)
    query = writer.start(str(tmp_path / "other"))
    with pytest.raises(StreamingQueryException, match="invalid literal"):
        query.awaitTermination()
    assert query.name == "second"
    assert (tmp_path / "second/commits/0").exists()
    assert [row.degrees for row in session.read.json(str(tmp_path / "other")).collect()] == [1]


def test_a_resume_calls_the_batch_function_that_the_query_had(spark, probes):
    first, second = [], []
    writer = probes.writer(parsed(spark, probes))
    run = failed(writer.foreachBatch(lambda batch, _: first.extend(batch.collect())).start)
    writer.foreachBatch(lambda batch, _: second.extend(batch.collect()))
    resumed(run)
    assert ([row.degrees for row in first], second) == ([1, 2, 3, 4], [])


def test_find_all_calls_the_row_function_that_the_query_had(spark, probes):
    writer = probes.writer(probes.add(1, "--", "?").read(spark))
    run = failed(writer.foreach(lambda row: int(row.reading)).start)
    writer.foreach(lambda row: None)
    assert sum(group.count for group in run.find_all(side_effects=True)) == 2
