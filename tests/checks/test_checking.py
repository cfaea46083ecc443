import random
import subprocess
import sys

import pyspark
import pytest
from pyspark import StorageLevel
from pyspark.sql import functions as F

import spa_jupyter as spa
from spa_jupyter.spark.classic.probing import leaving_no_trace
from spa_jupyter.spark.classic_names import RDD


def kinds(findings):
    return [finding.kind for finding in findings]


@pytest.mark.smoke
def test_a_finding_shows_a_record_with_both_results_and_what_to_change(sc):
    people = sc.parallelize([("<b>", {"password": "hunter22"}), ("<b>", {"password": "other"})], 1)
    findings = spa.check(people.reduceByKey(lambda first, _: first))
    (finding,) = findings
    assert finding.records == [("<b>", [{"password": "hunter22"}, {"password": "other"}])]
    summary, record, one, other, advice = finding.message.split("\n")
    assert "reduceByKey(<lambda>)" in summary and "commutative" in advice
    assert "'<b>'" in record and "in order:" in one and "values reversed:" in other
    html = findings._repr_mimebundle_()["text/html"]
    assert "&lt;b&gt;" in html and "hunter" not in html + repr(findings)


@pytest.mark.smoke
def test_settings_caches_and_accumulators_are_left_as_they_were(spark, sc):
    calls = sc.accumulator(0)
    source = sc.parallelize(range(10), 2).cache()
    source.take(1)
    counted = source.map(lambda n: calls.add(1) or (n % 2, n)).persist(StorageLevel.DISK_ONLY)
    table = spark.createDataFrame(counted, "k int, v int").cache()
    firsts = table.groupBy("k").agg(F.first("v")).select("*", F.rand())

    def state():
        sc._jsc.sc().listenerBus().waitUntilEmpty()
        stored = {i.id(): i.numCachedPartitions() for i in sc._jsc.sc().getRDDStorageInfo()}
        levels = [str(each) for each in (counted.getStorageLevel(), table.storageLevel)]
        persistent = set(sc._jsc.getPersistentRDDs())
        settings = sorted(spark.sql("SET").collect()), dict(sc.environment)
        return stored, levels, persistent, settings, calls.value

    before = state()
    with spa.debug(spark, mode="ignore") as run:
        found = kinds(spa.check(firsts))
    assert {"nondeterministic", "order_dependent", "unused_cache"} == set(found)
    assert state() == before and run._session.actions.count == 0
    assert (table.count(), table.count(), calls.value) == (10, 10, 10)
    source.unpersist(), counted.unpersist()


def test_the_check_stops_and_says_so_at_a_shuffle_that_it_did_not_see_defined(sc):
    shuffled = sc.parallelize([(1, 1), (1, 2)], 1).partitionBy(1)
    older = RDD(shuffled._jrdd, sc, shuffled._jrdd_deserializer)
    findings = spa.check(older.map(lambda pair: random.random()))
    assert kinds(findings) == ["not_checked", "nondeterministic"]


def test_what_could_not_be_tried_is_told(spark):
    same = F.udf(lambda a, b: a == b, "boolean")
    joined = spark.range(2).join(spark.range(2).toDF("other"), same("id", "other"))
    findings = spa.check(joined)
    assert findings == [] and "cannot be tried apart from its query" in repr(findings)


def test_a_correlated_subquery_is_told_of_too(spark):
    query = "SELECT (SELECT first(b.id) FROM range(3) b WHERE b.id = a.id) FROM range(3) a"
    assert "cannot be tried apart from its query" in repr(spa.check(spark.sql(query)))


@pytest.mark.skipif(pyspark.__version__ < "4", reason="UDFs take keywords from PySpark 4")
def test_a_udf_is_tried_with_its_keywords(spark):
    noisy = F.udf(lambda n, steady=0, noise=0: n + noise * random.random())
    assert kinds(spa.check(spark.range(1, 3).select(noisy("id", noise=F.col("id"))))) == [
        "nondeterministic"
    ]


def test_connect_is_refused_by_name(connect):
    with pytest.raises(spa.SpaError, match="not Spark Connect"):
        spa.check(connect.range(1))


def test_each_action_counts_once_wherever_it_runs(spark, sc):
    numbers = sc.parallelize(range(4), 1).map(abs)
    spa.ignore_exceptions(sc.emptyRDD())  # from now on every action is intercepted
    numbers.count()
    spa.align({"numbers": numbers}, lambda n: n)
    with spa.debug(spark):
        numbers.sum()
    (finding,) = spa.check(numbers)
    assert finding.message.startswith("2 actions")


def test_loading_the_extension_imports_no_analysis():
    script = (
        "import sys, IPython\n"
        "IPython.InteractiveShell.instance().run_line_magic('load_ext', 'spa_jupyter')\n"
        "print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    analyses = {f"spa_jupyter.{name}" for name in ("checks", "lineage", "slowness")}
    assert "kernel_magics" in loaded and not loaded & {"pandas", *analyses}


def test_the_job_s_own_error_is_raised(sc):
    with pytest.raises(Exception, match="ZeroDivisionError"):
        spa.check(sc.parallelize([0], 1).map(lambda n: 1 / n))
    with pytest.raises(spa.SpaError, match="takes an RDD or a DataFrame"):
        spa.check([1])


def test_a_run_finds_the_certain_mistakes_by_itself(spark, sc):
    with spa.debug(spark) as run:
        texts = sc.parallelize(range(4), 1).map(str)
        texts.count(), texts.collect()
        child = texts.map(len)
        texts.cache()
        child.count()
        totals = spark.range(4, numPartitions=1).groupBy("id").count()
        totals.count(), totals.collect()
        table = spark.range(5).persist(StorageLevel.DISK_ONLY).cache().unpersist()
    texts.unpersist()
    assert kinds(run.findings) == ["unused_cache", "storage_level", "unused_cache", "recomputed"]
    assert "ignored by map()" in run.findings[0].message
    assert "never filled" in run.findings[2].message
    assert "count at test_checking.py line" in run.findings[3].message


def test_a_run_reports_an_rdd_that_its_actions_each_computed(spark, sc):
    with spa.debug(spark) as run:
        numbers = sc.parallelize("123", 1).map(int).filter(bool)
        numbers.map(abs).sum(), numbers.max()
    (finding,) = run.findings
    assert finding.kind == "recomputed" and "filter()" in finding.message


def test_an_ordinary_cell_gets_no_finding(spark, sc):
    source = sc.parallelize([(1, 1), (1, 2)], 1)
    earlier = source.values()
    earlier.count()
    with spa.debug(spark) as run:
        earlier.count(), source.count(), source.collect()
        totals = source.reduceByKey(max)
        totals.first(), totals.count(), totals.collect()
        for_later = spark.range(4, numPartitions=1).groupBy("id").count().cache()
        cheap = for_later.where("id > 1")
        cheap.count(), cheap.collect()
        spark.range(3).cache()
    assert run.findings == []


def test_what_other_jobs_count_meanwhile_is_kept(sc):
    own, other = sc.accumulator(0), sc.accumulator(0)
    counted = sc.parallelize(range(4), 1).map(lambda n: own.add(1))
    with leaving_no_trace(sc, counted):
        counted.count()
        sc.parallelize(range(3), 1).foreach(lambda n: other.add(1))
    assert (own.value, other.value) == (0, 3)
