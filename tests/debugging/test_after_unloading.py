"""What outlives an unload: an iterator, and a patch that another library has wrapped."""

import functools
import importlib
import sys

import pytest
from py4j.java_gateway import JavaMember
from pyspark import RDD
from pyspark.sql.functions import udf

import spa_jupyter as spa
from spa_jupyter.debugging.debugger import DEBUGGER
from spa_jupyter.debugging.open_run import slow_run_listeners
from spa_jupyter.spark.classic.dataset_history import origin_of
from spa_jupyter.spark.classic.rdds.definitions import DEFINITION
from spa_jupyter.spark.errors import SPARK_ERRORS


@pytest.fixture
def unload():
    yield DEBUGGER.unload
    DEBUGGER.load()


def test_an_iterator_leaves_no_cache_that_lacks_records(sc, unload):
    numbers = sc.parallelize(["1", "x", "3", "y"], 2).map(int).cache()
    records = spa.ignore_exceptions(numbers).toLocalIterator()
    assert next(records) == 1
    unload()
    with pytest.raises(SPARK_ERRORS, match="ValueError"):
        list(records)
    for partition in (0, 1):
        with pytest.raises(SPARK_ERRORS, match="ValueError"):
            sc.runJob(numbers, list, [partition])


def test_datasets_are_noted_again_though_another_library_kept_some_patches(spark, sc, unload):
    wrapped = [(sys.modules[RDD.__module__].PipelinedRDD, "__init__"), (JavaMember, "_build_args")]

    def passing_on(stock):
        return functools.wraps(stock)(lambda *args, **kwargs: stock(*args, **kwargs))

    with pytest.MonkeyPatch.context() as library:
        for owner, name in wrapped:
            library.setattr(owner, name, passing_on(getattr(owner, name)))
        unload()
        DEBUGGER.load()
        assert DEFINITION in vars(sc.parallelize([1]))
        assert origin_of(spark.range(1)).operation == "range"


def test_a_slow_run_is_announced_once_after_a_reload():
    importlib.reload(spa)
    assert len(slow_run_listeners) == 1


def test_a_request_is_routed_once_beneath_another_librarys_patch(connect, unload, monkeypatch):
    with spa.debug():
        connect.range(1).collect()
    client = type(connect.client)
    routing = client._execute_and_fetch_as_iterator
    monkeypatch.setattr(client, "_execute_and_fetch_as_iterator", lambda *a, **k: routing(*a, **k))
    unload()
    inverses = connect.range(0, 4, 1, 1).select(udf(lambda number: 6 // number, "long")("id"))
    with spa.debug(mode="ignore") as run:
        assert inverses.collect() == [(6,), (3,), (2,)]
    assert run.ignored.count == 1
    unload()
