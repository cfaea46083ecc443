"""What happens on a Spark that lacks a private name."""

import dataclasses
import os
import re
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import pyspark.worker
import pytest
from pyspark import TaskContext
from pyspark.sql.functions import udf

import spa_jupyter as spa
from spa_jupyter.executor import internals
from spa_jupyter.spark.compat import features, probes
from spa_jupyter.spark.errors import SPARK_ERRORS


@pytest.fixture
def remove(monkeypatch):
    """Takes a name out of PySpark. Spa then finds it as it would in a new process."""

    def forget():
        internals.missing.cache_clear()
        probes._lack.cache_clear()
        probes._told.clear()

    def remove(owner, name):
        monkeypatch.delattr(owner, name)
        forget()

    forget()
    yield remove
    monkeypatch.undo()
    forget()


def said(warned):
    return [str(each.message) for each in warned if issubclass(each.category, spa.SpaWarning)]


@pytest.mark.smoke
def test_this_spark_has_all_that_is_listed_and_probing_runs_no_job(sc, remove):
    jobs = sc._jsc.sc().dagScheduler().numTotalJobs
    before = jobs()
    assert not [lack for each in features.FEATURES if (lack := probes.lack_of(each, sc))]
    assert jobs() == before


@pytest.mark.smoke
def test_connect_has_all_that_is_listed(connect):
    assert not [lack for each in features.FEATURES if (lack := probes.lack_of(each, connect))]


def test_a_probe_tells_attributes_variables_and_alternatives_from_names_that_are_absent():
    needs = """
        RDD: _jrdd map|gone gone? _gone    RDD.map: func f g    rdd.Gone: x    gone|RDD: map
        RDD: _ensure_initialized _jvm
    """  # RDD's methods read a context's `_jvm`, and that makes it no attribute of theirs
    lacking = "RDD._gone", "RDD.map.g", "rdd.Gone", "RDD._ensure_initialized", "RDD._jvm"
    assert internals.missing(needs) == lacking


@pytest.mark.parametrize(
    ("owner", "name"),
    [(pyspark.SparkContext, "_do_init"), (pyspark.RDD, "map"), (pyspark.worker, "read_udfs")],
)
def test_a_patch_of_another_library_switches_nothing_off(owner, name, remove, monkeypatch):
    stock = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **kwargs: stock(*args, **kwargs))
    assert not [lack for each in features.FEATURES if (lack := probes.lack_of(each))]


def test_a_probe_names_what_the_jvm_lacks(sc):
    needs = "rdd.RDD: id gone gone|partitions_ absent?  rdd.Gone: id  rdd.Gone|rdd.RDD: id"
    feature = dataclasses.replace(features.SCANS, jvm=needs)
    assert probes.lack_of(feature, sc).names == ("rdd.RDD.gone", "rdd.Gone")


def test_threads_that_probe_at_once_switch_nothing_off():
    script = """
import threading
from pyspark import SparkContext
from spa_jupyter.spark.compat import features, probes

sc, together = SparkContext("local[1]"), threading.Barrier(4)

def probe():
    together.wait()
    probes.lack_of(features.DEBUGGING, sc)
    together.wait()
    probes._lack.cache_clear()
    print("lacks", probes.lack_of(features.LINEAGE, sc), flush=True)

for thread in [threading.Thread(target=probe) for _ in range(4)]:
    thread.start()
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ran.stdout.count("None") == 4, ran.stdout + ran.stderr


def test_an_interrupt_during_a_probe_is_raised_and_switches_nothing_off(sc, remove):
    def interrupt_at_read(frame, event, function):
        if event == "call" and frame.f_code.co_name == "readinto":  # py4j awaits its answer
            sys.setprofile(None)
            signal.raise_signal(signal.SIGINT)

    assert not probes.lack_of(features.DEBUGGING)
    sys.setprofile(interrupt_at_read)
    try:
        with pytest.raises(KeyboardInterrupt):
            probes.lack_of(features.DEBUGGING, sc)
    finally:
        sys.setprofile(None)
    assert not probes.lack_of(features.DEBUGGING, sc)


def test_without_debugging_jobs_run_as_plain_spark_with_one_message(sc, remove):
    remove(pyspark.accumulators, "_deserialize_accumulator")
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        with spa.debug(name="timed"):
            assert sc.parallelize(["1", "2"], 1).map(int).sum() == 3
        with pytest.raises(SPARK_ERRORS, match="ValueError") as error, spa.debug():
            sc.parallelize(["x"], 1).map(int).collect()
    assert "spa-sealed" not in str(error.value)
    (message,) = said(warned)
    assert "switched off debugging" in message
    assert "accumulators._deserialize_accumulator" in message


def test_a_pyspark_that_has_renamed_its_context_runs_jobs_with_one_message(tmp_path):
    home = Path(pyspark.__file__).parent
    for file in [*home.rglob("*.py"), *home.rglob("errors/*.json")]:
        copy = tmp_path / "pyspark" / file.relative_to(home)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(
            re.sub(rb"\b_(jsc|active_spark_context)\b", rb"_new_\1", file.read_bytes())
        )
    (tmp_path / "job.py").write_text("""
import pyspark, spa_jupyter as spa
context = pyspark.SparkContext("local[1]")
for _ in range(2):
    with spa.debug():
        print(context.parallelize(["1", "2"], 1).map(int).sum())
""")
    command, environment = [sys.executable, "job.py"], {**os.environ, "SPARK_HOME": str(home)}
    ran = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert ran.stdout.split() == ["3", "3"], ran.stderr
    (message,) = (line for line in ran.stderr.splitlines() if ": Spa " in line)
    assert "switched off debugging" in message
    assert "SparkContext._active_spark_context, SparkContext._jsc" in message


def test_ignoring_is_refused_before_any_job(sc, remove):
    remove(pyspark.sql.types, "_create_row_inbound_converter")
    seen = sc.accumulator(0)
    numbers = sc.parallelize([1], 1).map(lambda number: seen.add(number))
    with pytest.raises(spa.SpaError, match="_inbound_") as refused, spa.debug(mode="ignore"):
        numbers.collect()
    with pytest.raises(spa.SpaError, match="_inbound_"):
        spa.ignore_exceptions(numbers)
    assert (refused.value.slug, seen.value) == ("unsupported-spark", 0)


def test_resuming_and_stepping_are_refused_while_capture_works(sc, failing, remove):
    with failing() as run:
        sc.parallelize(["x"], 1).map(int).collect()
    remove(sys.modules[pyspark.RDD.__module__], "_prepare_for_python_RDD")
    remove(TaskContext, "_taskContext")
    (checkpoint,) = run.failures[0].checkpoints
    assert checkpoint.record == "x"
    with pytest.raises(spa.SpaError, match="switched off resuming"):
        run.resume()
    with pytest.raises(spa.SpaError, match="switched off stepping"):
        checkpoint.replay()


def test_a_worker_with_another_pyspark_runs_its_task_and_says_what_it_lacks(
    spark, sc, remove, tmp_path, monkeypatch
):
    site = "import pyspark.worker\ndel pyspark.worker.read_udtf"
    (tmp_path / "sitecustomize.py").write_text(site)
    monkeypatch.setitem(sc.environment, "PYTHONPATH", str(tmp_path))
    doubled = spark.range(1, 2, 1, 1).select(udf(lambda number: number * 2, "long")("id"))
    lacking = "guarding UDFs: a worker's PySpark lacks worker.read_udtf"
    with pytest.warns(spa.SpaWarning, match=lacking), spa.debug():
        assert doubled.collect() == [(2,)]


def test_spa_is_imported_whichever_private_names_have_gone():
    needs = " ".join(each.python + each.classic for each in features.FEATURES)
    private = [(owner, name) for owner, name in internals.entries(needs) if name.startswith("_")]
    script = f"""
import pkgutil, contextlib, pyspark.sql
for owner, name in {private}:
    with contextlib.suppress(ImportError, AttributeError, ValueError):
        delattr(pkgutil.resolve_name(owner if "py4j" in owner else "pyspark." + owner), name)
import spa_jupyter, kernel_magics, spa_jupyter.cli
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert ran.stderr.count("switched off noting where datasets are defined") == 1
