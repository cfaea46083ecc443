"""Looking for a record repeats no side effect, and leaves no trace in the function."""

import itertools
import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from operator import add

import pandas as pd
import pyspark
import pytest
from pyspark import cloudpickle
from pyspark.ml.feature import Bucketizer
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

import spa_jupyter as spa
from spa_jupyter.executor.isolation.confinement import holds_only_spark_code
from spa_jupyter.spark.classic.job import ClassicJob

pytestmark = pytest.mark.filterwarnings("ignore:.* ignored .* of ")

TEXTS = ["x" if n == 7 else str(n) for n in range(12)]
GOOD = [n for n in range(12) if n != 7]
TRIES = 2
"""Of each task, by Spark itself."""


class Log:
    def __init__(self, path):
        self.path = path
        path.touch()

    def tell(self, text):
        with suppress(BaseException), self.path.open("a") as file:
            file.write(f"{text}\n")
        return text

    def told(self):
        """How often each was, since this was last called."""
        told = Counter(self.path.read_text().split())
        self.path.write_text("")
        return told


@pytest.fixture
def log(tmp_path):
    return Log(tmp_path / "told")


def rows(spark):
    return spark.range(0, 12, 1, 1).selectExpr("id", "if(id = 7, 'x', string(id)) AS text")


def parsed(texts):
    return [int(text) for text in texts]


def in_partition(spark, tell):
    return spark.sparkContext.parallelize(TEXTS, 1).mapPartitions(lambda ts: parsed(map(tell, ts)))


def before_partition(spark, tell):
    return spark.sparkContext.parallelize(TEXTS, 1).map(tell).mapPartitions(parsed)


def in_batch(spark, tell):
    return rows(spark).select(F.pandas_udf(lambda texts: texts.map(tell).map(int), "long")("text"))


def in_stream(spark, tell):
    def numbers(batches):
        for batch in batches:
            yield pd.DataFrame({"n": batch["text"].map(tell).map(int)})

    return rows(spark).mapInPandas(numbers, "n long")


def beneath_jvm_error(spark, tell):
    told = rows(spark).select(F.udf(tell)("text").alias("told"))
    return told.selectExpr("cast(told AS int)")


def before_crash(spark, tell):
    def fragile(text):
        return int(text) if tell(text) != "x" else os._exit(1)

    return spark.sparkContext.parallelize(TEXTS, 1).map(fragile)


JOBS = [in_partition, before_partition, in_batch, in_stream, beneath_jvm_error, before_crash]


def records_of(groups):
    return [each.record for group in groups for each in group.checkpoints]


@pytest.mark.parametrize(
    "job",
    [pytest.param(j, marks=pytest.mark.smoke) if j in JOBS[1:3] else j for j in JOBS],
)
def test_a_search_that_would_repeat_side_effects_waits_for_consent(spark, failing, log, job):
    with failing() as run:
        job(spark, log.tell).collect()
    (group,) = run.failures
    assert max(log.told().values()) == TRIES
    assert records_of([group]) == [spa.NO_RECORD]
    assert f"write to {log.path}" in group.hint or job is before_crash
    assert "side_effects=True" in group.hint
    assert run._session.snapshot().repeats_side_effects
    run.find_all()
    assert max(log.told().values(), default=0) <= TRIES
    (record,) = records_of(run.find_all(side_effects=True))
    assert "x" in (record if isinstance(record, str) else pd.Series(record).tolist())


@pytest.mark.parametrize("job", [in_partition, in_batch, in_stream])
def test_a_function_with_side_effects_is_not_run_again_to_ignore(spark, failing, log, job):
    with failing(mode="ignore") as run:
        job(spark, log.tell).collect()
    assert max(log.told().values()) == TRIES
    assert "Not ignored: that takes a search" in run.failures[0].hint


def test_side_effects_of_another_step_do_not_stop_ignoring(spark, log):
    with spa.debug(mode="ignore") as run:
        assert before_partition(spark, log.tell).collect() == GOOD
    assert (max(log.told().values()), run.findings) == (2, [])


def test_an_action_is_made_a_third_time_only_if_that_has_no_side_effects(sc, log):
    def total(tell):
        def fragile(n):
            return os._exit(1) if n == 4 else tell(n)

        return sc.parallelize([1, 2, 3, "two", 4, 5], 6).map(fragile).reduce(add)

    with spa.debug(mode="ignore"):
        assert total(lambda n: n) == 11
    with pytest.raises(spa.SpaError, match=r"(?s)TypeError.*third time"), spa.debug(mode="ignore"):
        total(log.tell)
    assert max(log.told().values()) <= 2


def test_code_in_the_jvm_is_not_run_again_unasked_or_a_third_time(spark):
    def fragile(row):
        return os._exit(1) if row.text == "5" else {"3": "three"}.get(row.text, 1)

    texts = spark.range(0, 6, 1, 6).selectExpr(
        "java_method('java.lang.String', 'valueOf', id) text"
    )
    with (
        pytest.raises(spa.SpaError, match=r"third time.*Scala or Java code"),
        spa.debug(mode="ignore"),
    ):
        texts.rdd.map(fragile).reduce(add)


def test_hits_of_a_partial_read_are_not_gathered_at_the_price_of_side_effects(spark, log):
    told = rows(spark).select(F.udf(log.tell)("text"))
    with spa.debug(breakpoints=[spa.Breakpoint(Log.tell)]) as run:
        told.show(2)
    assert max(log.told().values()) == 1
    assert "Hits may be missing" in run.findings[0].message


@pytest.mark.smoke
def test_a_confined_worker_serves_no_later_job(sc, failing, log):
    with failing() as run:
        sc.parallelize(TEXTS, 1).mapPartitions(parsed).collect()
    assert records_of(run.failures) == ["x"]
    sc.parallelize(range(20), 20).foreach(log.tell)
    assert log.told().total() == 20


def test_only_code_that_is_not_sparks_needs_confining(spark, sc, failing):
    with failing() as run:
        spark.createDataFrame([("x",)], "text string").select(F.raise_error("text")).collect()
    job = run._session.actions.failed.job
    assert all(
        holds_only_spark_code(job.original_bytes(function)) for function in job.graph.holders
    )

    def needs(rdd):
        return not holds_only_spark_code(cloudpickle.dumps(rdd.func))

    numbers = sc.parallelize([(1,)], 1)
    assert not needs(numbers.keys())
    assert not needs(numbers.map(StructType().add("n", "long").toInternal))
    assert needs(numbers.map(lambda pair: pair))
    assert needs(numbers.map(os.remove))
    assert needs(numbers.mapValues(parsed))


def once_each():
    """It raises halfway through a batch, and again on whatever it has seen."""
    seen, serials = set(), itertools.count()

    def serial(text):
        if text in seen:
            raise KeyError(text)
        seen.add(text)
        return 100 * next(serials) + int(text)

    return serial


def with_state_in_batch(spark, serial):
    return rows(spark).select(F.pandas_udf(lambda texts: texts.map(serial), "long")("text"))


def with_state_in_stream(spark, serial):
    def serials(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
        return (texts.map(serial) for texts in batches)

    return rows(spark).select(F.pandas_udf(serials, "long")("text"))


def with_state_in_partition(spark, serial):
    texts = spark.sparkContext.parallelize(TEXTS, 1)
    return texts.mapPartitions(lambda own: [(serial(text),) for text in own])


def with_state_in_combiner(spark, serial):
    pairs = spark.sparkContext.parallelize([(0, text) for text in TEXTS], 1)
    lists = pairs.aggregateByKey([], lambda found, text: [*found, (serial(text),)], add, 1)
    return lists.flatMap(lambda pair: pair[1])


def with_state_in_udtf(spark, serial):
    class Serials:
        def __init__(self):
            self.texts = []

        def eval(self, text):
            self.texts.append(text)
            yield (100 * (len(self.texts) - 1) + int(text),)

    spark.udtf.register("serials", F.udtf(Serials, returnType="n long"))
    return spark.sql("SELECT n FROM {rows}, LATERAL serials(text)", rows=rows(spark))


@pytest.fixture
def small_batches(spark):
    spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", 5)
    yield
    spark.conf.unset("spark.sql.execution.arrow.maxRecordsPerBatch")


@pytest.mark.parametrize(
    "job",
    [
        pytest.param(with_state_in_batch, marks=pytest.mark.smoke),
        pytest.param(with_state_in_stream, marks=pytest.mark.smoke),
        with_state_in_partition,
        with_state_in_combiner,
        with_state_in_udtf,
    ],
)
def test_a_function_with_state_gives_what_it_would_on_the_good_rows(spark, small_batches, job):
    with spa.debug(mode="ignore") as run:
        values = [row[0] for row in job(spark, once_each()).collect()]
    assert values == [100 * serial + n for serial, n in enumerate(GOOD)]
    assert run.ignored.count == 1


def test_a_row_that_needs_an_earlier_batch_is_not_dropped_for_that(spark, small_batches, failing):
    def with_parents(batches):
        known = set()
        for batch in batches:
            known.update(batch["id"])
            parents = batch["id"].map(lambda id: {6: 0, 7: 99}.get(id, id))
            if not parents.isin(known).all():
                raise KeyError("an orphan")
            yield batch[["id"]]

    with failing(mode="ignore") as run:
        rows(spark).mapInPandas(with_parents, "id long").collect()
    assert (run.failures[0].error_type, run.ignored.count) == ("KeyError", 0)


def test_state_that_the_failed_call_left_does_not_get_another_row_blamed(spark, failing):
    serial = once_each()

    def unique(texts):
        return texts.map(lambda text: serial(text if text != "x" else "3"))

    with failing() as run:
        rows(spark).select(F.pandas_udf(unique, "long")("text")).collect()
    assert run.failures[0].checkpoints[0].index in (None, 7)


def test_state_in_an_imported_module_is_put_back(spark, tmp_path):
    (tmp_path / "seen_texts.py").write_text("SEEN = set()\n")

    def fresh(batches):
        sys.path.append(str(tmp_path))
        from seen_texts import SEEN

        for batch in batches:
            new = batch[~batch["text"].isin(SEEN)]
            SEEN.update(new["text"])
            yield pd.DataFrame({"n": new["text"].map(int)})

    with spa.debug(mode="ignore"):
        assert [row.n for row in rows(spark).mapInPandas(fresh, "n long").collect()] == GOOD


def test_an_attempt_that_is_given_up_leaves_nothing_in_a_module(sc, tmp_path):
    (tmp_path / "seen_numbers.py").write_text("SEEN = set()\n")

    def is_new(number):
        sys.path.append(str(tmp_path))
        from seen_numbers import SEEN

        return number not in SEEN and not SEEN.add(number)

    # Every task succeeds, and only the driver finds that one result does not merge.
    numbers = sc.parallelize([1, 2, 3, "four", 5, 6, 7, 8], 8).filter(is_new)
    with spa.debug(mode="ignore") as run:
        assert numbers.reduce(add) == 32
    assert run.ignored.records == ["four"]


def test_state_that_cannot_be_put_back_is_a_reason_not_to_ignore(spark, failing):
    serial = itertools.count().__next__
    numbered = F.pandas_udf(lambda texts: texts.map(lambda text: serial() + int(text)), "long")
    with failing(mode="ignore") as run:
        rows(spark).select(numbered("text")).collect()
    assert "cannot put the function back" in run.failures[0].hint


def test_a_search_on_spark_connect_repeats_no_side_effect(connect, log):
    with pytest.raises(pyspark.errors.PySparkException), spa.debug(connect) as run:
        beneath_jvm_error(connect, log.tell).collect()
    assert max(log.told().values()) == TRIES
    assert "side_effects=True" in run.failures[0].hint
    with pytest.raises(pyspark.errors.PySparkException), spa.debug(connect) as run:
        beneath_jvm_error(connect, lambda text: text).collect()
    assert run.failures[0].checkpoints[0].record is not spa.NO_RECORD


@pytest.mark.skipif(pyspark.__version__ < "4", reason="Spark 3.5 has no Python data sources")
@pytest.mark.parametrize("kind", ["spark", "connect"])
def test_a_python_data_source_is_not_read_again_unasked(kind, request, log):
    from pyspark.sql.datasource import DataSource, DataSourceReader

    class Queue(DataSource, DataSourceReader):
        def schema(self):
            return "text string"

        def reader(self, schema):
            return self

        def read(self, partition):
            return ((log.tell(text),) for text in TEXTS)

    session = request.getfixturevalue(kind)
    session.dataSource.register(Queue)
    with pytest.raises(pyspark.errors.PySparkException), spa.debug(session) as run:
        session.read.format("Queue").load().selectExpr("int(text)").collect()
    assert "a Python data source" in run.failures[0].hint
    assert max(log.told().values()) == TRIES
    assert records_of(run.find_all(side_effects=True)) == [("x",)]


@pytest.mark.parametrize("kind", ["spark", "connect"])
def test_code_in_the_jvm_is_not_run_again_unasked(kind, request):
    session = request.getfixturevalue(kind)
    text = "java_method('java.lang.String', 'valueOf', id - 7) AS text"
    with pytest.raises(pyspark.errors.PySparkException), spa.debug(session) as run:
        rows(session).selectExpr(text).selectExpr("assert_true(text != '0')").collect()
    assert "Scala or Java code" in run.failures[0].hint
    assert records_of(run.find_all()) == [spa.NO_RECORD]
    assert records_of(run.find_all(side_effects=True)) == [("0",)]


def test_a_java_udf_cannot_be_confined_unless_it_is_sparks_own(spark, sc):
    def kinds(dataframe):
        job = ClassicJob(sc, "spa-test")
        job.leave()
        job.add_dataframe(dataframe)
        return {vertex.unconfinable for vertex in job.graph.vertices} - {None}

    compiler = sc._jvm.org.codehaus.janino.SimpleCompiler()
    compiler.cook(
        "public class Same implements org.apache.spark.sql.api.java.UDF1 {"
        " public Object call(Object value) { return value; } }"
    )
    same, session = compiler.getClassLoader().loadClass("Same").newInstance(), spark.newSession()
    string = sc._jvm.org.apache.spark.sql.types.DataTypes.StringType
    session._jsparkSession.udf().register("same", same, string)
    assert kinds(rows(session).where("id IN (SELECT id FROM range(3) WHERE same(id) = '1')")) == {
        "jvm"
    }
    bucketizer = Bucketizer(splits=[0, 5, 12], inputCol="id", outputCol="bucket")
    assert kinds(bucketizer.transform(rows(spark))) == set()
