"""Runs one job on four slots, then one, then four, and writes an event log of each kind."""

import sys
import time
from pathlib import Path

from pyspark.sql import SparkSession

import spa_jupyter as spa


def application(folder, slots, names, compress, rolling):
    folder.mkdir()
    settings = {
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.eventLog.enabled": True,
        "spark.eventLog.dir": str(folder),
        "spark.eventLog.compress": compress,
        "spark.eventLog.rolling.enabled": rolling,
    }
    spark = SparkSession.builder.master(f"local[{slots}]").config(map=settings).getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    naps = spark.sparkContext.parallelize([0.5] * 4, 4).map(lambda seconds: time.sleep(seconds))
    with spa.debug(name="warming"):
        spark.sparkContext.parallelize([0.2] * slots, slots).map(time.sleep).count()
    for name in names:
        with spa.debug(name=name):
            naps.count()
    with spa.debug(name="stopping"):
        spark.range(100).collect()
        spark.stop()


if __name__ == "__main__":
    logs = Path(sys.argv[1])
    application(logs / "plain", 4, ["other", "fewer"], compress=False, rolling=False)
    application(logs / "zstd", 1, ["fewer", "more"], compress=True, rolling=False)
    application(logs / "rolling", 4, ["more", "other"], compress=True, rolling=True)
