import json
import os
import zlib
from base64 import b64decode

import pytest

from spa_jupyter.executor.capture.sealing import SEAL, seal, unseal_all
from tests.scripts import run_script

JOB = """
import sys
from pyspark.sql import SparkSession, functions as F
import spa_jupyter as spa

spark = SparkSession.builder.master("local[2,2]").config(map={
    "spark.ui.enabled": False,
    "spark.eventLog.enabled": True,
    "spark.eventLog.dir": sys.argv[1],
    "spark.eventLog.compress": False,
    "spark.sql.execution.pyspark.udf.tracebackWithLocals.enabled": True,
}).getOrCreate()
spark.sparkContext.setLogLevel("INFO")
lines = [f"patient-{n}" for n in range(9)]
rows = spark.createDataFrame([(line,) for line in lines], "line string").coalesce(1)

def fail_on_last(line):
    return 1 // (8 - int(line[-1]))

rdd = spark.sparkContext.parallelize(lines, 1).map(fail_on_last)
for dataset in (rdd, rows.select(F.udf(fail_on_last)("line"))):
    try:
        with spa.debug(breakpoints=[fail_on_last]) as run:
            dataset.collect()
    except Exception:
        assert "7" in repr(run.find_all()[0].checkpoints[0].window)
    with spa.debug(mode="ignore-and-debug"):
        dataset.collect()
spark.stop()
"""


def test_logs_hold_no_record_that_stock_spark_would_not_have_written(tmp_path):
    (tmp_path / "events").mkdir()
    job = run_script(JOB, tmp_path, (tmp_path / "events").as_uri())
    files = [path for path in (tmp_path / "events").rglob("*") if "local-" in path.name]
    events = "".join(path.read_text() for path in files if path.is_file() and path.name[0] != ".")
    for log in (events, job.stderr):
        seals = SEAL.findall(log)
        assert seals
        assert max(map(len, seals)) < 64_000
        # With `tracebackWithLocals`, stock Spark writes the failing record, but no neighbour.
        assert not [n for n in range(8) if f"patient-{n}" in log]
        with pytest.raises(zlib.error):
            zlib.decompress(b64decode(seals[0])[16:])
    assert "InternalFault" not in job.stderr
    jobs = [event for event in map(json.loads, events.splitlines()) if "Properties" in event]
    assert max(len(job["Properties"].get("mdc.spa", "")) for job in jobs) == len("spa-") + 16


def test_only_what_was_sealed_with_the_key_is_unpickled():
    key = os.urandom(32)
    sealed = seal("mine", key)
    altered = sealed[:30] + ("A" if sealed[30] != "A" else "B") + sealed[31:]
    text = "\n".join([seal("foreign", os.urandom(32)), altered, sealed[:-9], sealed])
    assert unseal_all(text, key) == ["mine"]


BESIDE = """
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pyspark.sql import SparkSession
from spa_jupyter.spark.classic.bridge import own_jobs_quiet
from spa_jupyter.spark.errors import unlogged

spark = SparkSession.builder.master("local[2]").config(map={
    "spark.ui.enabled": False,
    "spark.sql.ansi.enabled": True,
}).getOrCreate()
spark.sparkContext.setLogLevel("WARN")

def fail(word):
    with suppress(Exception):
        spark.range(1, numPartitions=1).selectExpr(f"int(concat('{word}', id))").collect()

with ThreadPoolExecutor(1) as other:
    other.submit(fail, "before").result()
    with own_jobs_quiet(spark.sparkContext), unlogged():
        fail("hushed")
        other.submit(fail, "beside").result()
fail("after")
spark.stop()
"""


def test_the_failures_of_other_jobs_stay_in_the_log(tmp_path):
    job = run_script(BESIDE, tmp_path)
    assert "hushed0" not in job.stderr
    before, beside, after = (job.stderr.count(f"'{w}0'") for w in ("before", "beside", "after"))
    assert before == beside == after > 1
