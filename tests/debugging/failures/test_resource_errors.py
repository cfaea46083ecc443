"""When something grows too large, the step, the size, the limit and the heaviest key are named."""

import re
from contextlib import ExitStack, contextmanager
from functools import cache

import pytest
from pyspark.errors import PySparkException
from pyspark.sql import Window
from pyspark.sql import functions as F

import spa_jupyter as spa
from spa_jupyter.spark.classic_names import Py4JJavaError
from spa_jupyter.spark.compat.probes import compile_java
from spa_jupyter.spark.resource_errors import Excess, Shortage, shortage_in
from spa_jupyter.spark.rows.heavy_keys import heaviest_key
from tests.cells import run_cell

ORDERS = """
    orders = spark.range(0, 3000, 1, 2).selectExpr("if(id < 2000, 7, id) AS shop", "id AS no")
    shops = spark.range(0, 30, 1, 1).selectExpr("if(id < 20, 7, id) AS shop", "id || '' AS s")
"""
# By a handle, since neither py4j nor Janino can list the methods of SparkEnv.
MEMORY_MANAGER = """
    import java.lang.invoke.*;
    public class MemoryFinder {
      public Object of(Object env) throws Throwable {
        MethodType type = MethodType.methodType(org.apache.spark.memory.MemoryManager.class);
        MethodHandle m = MethodHandles.lookup().findVirtual(env.getClass(), "memoryManager", type);
        return m.invokeWithArguments(new Object[] {env});
      }
    }
"""


@contextmanager
def result_limit(spark, limit):
    conf = spark._jsc.sc().conf()  # the scheduler reads it for each stage
    conf.set("spark.driver.maxResultSize", limit)
    try:
        yield
    finally:
        conf.remove("spark.driver.maxResultSize")


@cache
def finder_in(gateway):
    return compile_java(MEMORY_MANAGER, gateway).loadClass("MemoryFinder").newInstance()


@contextmanager
def little_memory(spark):
    """Spark believes that its memory is taken, and the heap stays empty."""
    finder = finder_in(spark._sc._gateway)
    manager, jvm = finder.of(spark._jsc.sc().env()), spark._jvm.org.apache.spark
    # This evicts the blocks of earlier tests, which a task could otherwise evict to make room.
    size = manager.maxOnHeapStorageMemory() - 200_000
    heap = jvm.memory.MemoryMode.ON_HEAP
    assert manager.acquireStorageMemory(jvm.storage.RDDBlockId(-1, 0), size, heap)
    try:
        yield
    finally:
        manager.releaseStorageMemory(size, heap)


def failure_of(session, code, limit):
    run_cell(ORDERS, names := {"spark": session, "F": F})
    with limit:
        with pytest.raises((PySparkException, Py4JJavaError)), spa.debug(session) as run:
            run_cell(code, names)
        assert run.failures
    (group,) = run.find_all()
    assert group.checkpoints[0].record is spa.NO_RECORD
    return group


def test_a_result_too_large_names_the_key_that_multiplied_its_rows(spark):
    code = """
        pairs = orders.join(shops, "shop")
        pairs.select(F.sha2(F.concat("s", "no"), 512)).collect()
    """
    group = failure_of(spark, code, result_limit(spark, "1m"))
    assert re.fullmatch(r"collect, .* line 2", group._data().where)
    assert re.search(r"at least [\d.]+ .iB, and spark.driver.maxResultSize allows 1024", group.hint)
    assert "line 1, the heaviest key is shop = 7, with 40,000 of 40,000 pairs" in group.hint


@pytest.mark.parametrize("session", ["spark", "connect"])
def test_a_broadcast_too_large_names_its_join(session, request):
    session, limit = request.getfixturevalue(session), "spark.sql.maxBroadcastTableSize"
    code = """
        pairs = shops.join(F.broadcast(orders), shops.shop == orders.shop)
        pairs.limit(5).collect()
    """
    with ExitStack() as stack:
        session.conf.set(limit, "1000")
        stack.callback(session.conf.unset, limit)
        group = failure_of(session, code, stack)
    assert re.fullmatch(r"join, .* line 1", group._data().where)
    assert re.search(rf"it has [\d.]+ .iB, and the limit is 1000.0 B \({limit}\)", group.hint)
    assert "shop = 7, with 2,000 of 3,000 rows" in group.hint


@pytest.mark.parametrize("session", ["spark", "connect"])
def test_a_task_out_of_memory_names_its_heaviest_key(session, shared_spark, request):
    code = """
        wide = orders.withColumn("text", F.repeat(F.col("no").cast("string"), 9000))
        pairs = shops.join(wide.hint("shuffle_hash"), "shop")
        pairs.agg(F.max(F.concat("text", "s"))).collect()
    """
    group = failure_of(request.getfixturevalue(session), code, little_memory(shared_spark))
    assert re.fullmatch(r"join, .* line 2", group._data().where)
    assert re.search(r"asked for [\d,]+ bytes more.*spark.driver.memory", group.hint)
    assert re.search("In the join .* shop = 7, with 40,000 of 40,000 pairs", group.hint)


@pytest.mark.parametrize("session", ["spark", "connect"])
def test_the_key_of_a_window_or_an_aggregate_is_found_in_calls_and_in_sql(session, request):
    session = request.getfixturevalue(session)
    run_cell(ORDERS, names := {"spark": session})
    orders, shortage = names["orders"], Shortage(Excess.MEMORY, "", "")
    for rows in (
        orders.select(F.rank().over(Window.partitionBy("shop").orderBy("no"))),
        orders.groupBy("shop").agg(F.collect_list("no")),
        session.sql("SELECT rank() OVER (PARTITION BY shop ORDER BY no) FROM {o}", o=orders),
    ):
        heavy = heaviest_key(rows, shortage, lambda: None, is_asked=True)
        assert (heavy.key.asDict(), heavy.rows, heavy.total) == ({"shop": 7}, 2000, 3000)


def test_a_key_that_is_a_secret_is_masked(spark):
    code = """
        keys = orders.select(F.concat(F.lit("hunter"), "shop").alias("password"))
        keys.repartition("password").select(F.repeat("password", 900)).collect()
    """
    group = failure_of(spark, code, result_limit(spark, "10k"))
    assert "password = " in group.hint and "hunter7" not in group.hint


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[UNABLE_TO_ACQUIRE_MEMORY] Unable to acquire 65536 bytes of memory, got 0", "65,536"),
        (
            "Job aborted: ExecutorLostFailure Reason: Container killed by YARN for exceeding "
            "physical memory limits. 5.6 GB of 5.5 GB physical memory used",
            "used 5.6 GB of 5.5 GB",
        ),
    ],
)
def test_the_size_is_read_from_a_clusters_error(text, said):
    shortage = shortage_in(text, "collect", {"spark.executor.memory": "4g"}.get)
    assert shortage.excess is Excess.MEMORY and said in shortage.cause
    assert "4g (spark.executor.memory)" in shortage.cause
