"""Real jobs with one planted cause each. They sleep, so that a busy machine hides none."""

import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

import pytest
from pyspark.sql import functions as F

import spa_jupyter as spa


def first_cause(explanation, name, *, slower=True):
    assert sum(cause.seconds for cause in explanation.causes) == pytest.approx(explanation.delay)
    cause = explanation.causes[0]
    assert (cause.name, cause.seconds > 0) == (name, slower), explanation
    return cause


def last_of(*jobs):
    """The first is run twice, since a first run is no baseline."""
    for job in (jobs[0], *jobs):
        with spa.debug(name="job") as run:
            job()
    return run.explain()


def nap(seconds):
    time.sleep(seconds)
    return seconds


def test_fewer_and_more_executors_in_the_history_and_in_event_logs(tmp_path):
    # A JVM of its own, since a context's slots are fixed.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYSPARK_GATEWAY")}
    script = Path(__file__).parent / "resizing_job.py"
    command = [sys.executable, script, tmp_path]
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "Spa could not" not in done.stderr, done.stderr
    fewer, more = (
        pickle.loads((tmp_path / f"{kind}.pickle").read_bytes()) for kind in ("zstd", "rolling")
    )
    assert "cores fell from 4 to 1" in first_cause(fewer, "cores").evidence
    assert "cores rose from 1 to 4" in first_cause(more, "cores", slower=False).evidence
    assert spa.explain("job").causes == more.causes
    assert spa.explain("stopping")._data.run.metrics["input_rows"] == 100

    plain, zstd, rolling = (
        next(tmp_path.glob(f"{kind}/[!.]*")) for kind in ("plain", "zstd", "rolling")
    )
    assert zstd.suffix == ".zstd" and rolling.is_dir()
    assert spa.explain([plain])._data.run.metrics["queries"] == 1
    # A log also holds the start of its context and workers, which may outweigh the job.
    fewer, more = (
        next(cause for cause in spa.explain(logs).causes if cause.name == "cores")
        for logs in ([plain, rolling, zstd], [zstd, rolling])
    )
    assert "cores fell from 4 to 1" in fewer.evidence
    assert fewer.seconds == pytest.approx(-more.seconds) and fewer.seconds > 2


def test_a_changed_query(spark):
    def query(text):
        return lambda: spark.sql(f"SELECT {text} FROM range(0, 8, 1, 2)").collect()

    # Sleeping in the JVM stands for a costly expression.
    costly = "id, reflect('java.lang.Thread', 'sleep', id * 0 + 800L)"
    cause = first_cause(last_of(query("id, id + 1"), query(costly)), "time_per_row")
    assert "the plan has changed" in cause.evidence
    assert "collect at test_scenarios.py" in cause.evidence


@pytest.mark.smoke
def test_more_data_and_then_less(sc):
    def job(rows):
        return lambda: sc.parallelize([0.05] * rows, 2).map(nap).count()

    def explained(rows):
        with spa.debug(name="job") as run:
            job(rows)()
        return run.explain()

    with spa.debug(name="warming"):
        job(4)()
    explained(4)
    cause = first_cause(explained(160), "input_rows")
    assert "rows read rose from 4 to 160" in cause.evidence
    assert "sc.parallelize" in cause.source
    assert "fell from 160 to 4" in first_cause(explained(4), "input_rows", slower=False).evidence


def test_skew_names_the_partition_and_its_heaviest_keys(sc, history_file):
    def job(keys):
        pairs = sc.parallelize([(key, 0.15) for key in keys], 1)
        groups = pairs.groupByKey(2, lambda key: key.startswith("hot"))
        return lambda: groups.mapValues(lambda naps: nap(sum(naps))).count()

    even, skewed = ["hot-a"] * 20 + ["cold-a"] * 20, ["hot-a"] * 30 + ["hot-b"] * 9 + ["cold-a"]
    with spa.debug(name="warming"):
        job(["hot-a", "cold-a"])()
    for keys in (even, skewed):
        with spa.debug(name="job") as run:
            job(keys)()
    cause = first_cause(run.explain(), "skew")
    assert "partition 1 of stage" in cause.evidence
    assert "heaviest keys are 'hot-a' (30 rows), 'hot-b' (9 rows)" in cause.evidence
    assert spa.explain("job").causes == run.explain().causes
    assert b"hot-" not in history_file.read_bytes()


def test_skew_in_a_query_names_its_heaviest_keys(spark):
    key = F.when(F.col("id") < 10, 7).otherwise(F.col("id")).alias("customer")
    orders = spark.range(0, 12, 1, 2).select(key).repartition(2, F.col("customer") + 1)
    with spa.debug(name="job") as run:
        orders.select(F.expr("reflect('java.lang.Thread', 'sleep', customer * 0 + 80L)")).collect()
    causes = {cause.name: cause for cause in run.explain().causes}
    cause, per_row = causes["skew"], causes["time_per_row"]
    assert cause.seconds > per_row.seconds
    assert "F.broadcast" in cause.advice and "mapPartitions" not in per_row.advice
    assert "heaviest keys are 8 (10 rows)" in cause.evidence


def test_idle_time(spark):
    def job(seconds):
        return lambda: (nap(seconds), spark.range(10).collect())

    cause = first_cause(last_of(job(0), job(3)), "idle")
    assert "of it came before stage" in cause.evidence
    assert "spark.range(10)" in cause.source


@pytest.mark.smoke
def test_a_slower_function_is_named_with_its_line(sc):
    def job(look_up):
        return lambda: (
            sc.parallelize(range(8), 2).map(lambda n: n + 1).map(look_up).filter(bool).sum()
        )

    def look_up(number):
        return number

    quick = look_up

    def look_up(number):
        time.sleep(0.8)
        return number

    cause = first_cause(last_of(job(quick), job(look_up)), "time_per_row")
    assert "time in map(look_up) at test_scenarios.py" in cause.evidence
    assert "its code has changed" in cause.evidence
    assert cause.source == "time.sleep(0.8)"
    assert "plan" not in cause.evidence
