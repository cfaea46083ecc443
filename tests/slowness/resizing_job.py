"""Runs one job on four slots, then one, then four, and writes an event log of each kind."""

import pickle
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession

import spa_jupyter as spa


@contextmanager
def application(folder, slots, compress, rolling):
    folder.mkdir()
    settings = {
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.eventLog.enabled": True,
        "spark.eventLog.dir": str(folder),
        "spark.eventLog.compress": compress,
        "spark.eventLog.rolling.enabled": rolling,
    }
    sc = SparkContext(f"local[{slots}]", "resizing", conf=SparkConf().setAll(settings.items()))
    sc.setLogLevel("OFF")
    with spa.debug(name="warming"):
        sc.parallelize([0.2] * slots, slots).map(lambda seconds: time.sleep(seconds)).count()
    with spa.debug(name="job") as run:
        sc.parallelize([1.25] * 4, 4).map(lambda seconds: time.sleep(seconds)).count()
    folder.with_suffix(".pickle").write_bytes(pickle.dumps(run.explain()))
    with spa.debug(name="stopping"):
        yield sc
        sc.stop()


if __name__ == "__main__":
    logs = Path(sys.argv[1])
    with application(logs / "plain", 4, compress=False, rolling=False) as sc:
        spark = SparkSession(sc)
        spark.range(100).collect()
        spark.stop()
    with application(logs / "zstd", 1, compress=True, rolling=False):
        pass
    with application(logs / "rolling", 4, compress=True, rolling=True):
        pass
