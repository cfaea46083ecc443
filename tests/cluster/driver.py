"""The user's program on the cluster. It prints what it saw, as JSON.

It is a process of its own, since the tests' process already has a local SparkContext.
"""

import importlib.util
import json
import os
import signal
import sys
import time
import warnings
from operator import add
from pathlib import Path

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

import spa_jupyter as spa
from spa_jupyter.model.errors import fault_listeners

master, folder = sys.argv[1], Path(sys.argv[2])
settings = {
    "spark.ui.enabled": False,
    "spark.driver.host": "127.0.0.1",
    "spark.executor.memory": "512m",
    "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    "spark.python.daemon.module": "pyspark.daemon",
    "spark.python.unix.domain.socket.enabled": False,
    "spark.task.maxFailures": 4,
    "spark.locality.wait": 0,
    "spark.shuffle.io.maxRetries": 0,
    "spark.scheduler.minRegisteredResourcesRatio": 1,
    "spark.cores.max": 2,
}
spark = SparkSession.builder.master(master).config(map=settings).getOrCreate()
sc = spark.sparkContext
sc.setLogLevel("OFF")
warnings.simplefilter("ignore", spa.SpaWarning)
seen = {"faults": []}
fault_listeners.append(seen["faults"])
texts = sc.parallelize([*map(str, range(15)), "x"], 4)


def failed(job, **options):
    try:
        with spa.debug(spark, **options) as run:
            job()
    except Exception:
        return run
    raise AssertionError("the job did not fail")


def has_spa(_):
    return importlib.util.find_spec("spa_jupyter") is not None


seen["workers have spa"] = sc.parallelize(range(2), 2).map(has_spa).collect()


def parse(text):
    return int(text)


run = failed(lambda: texts.map(parse).map(lambda n: (n % 2, n)).reduceByKey(add).collectAsMap())
[group] = run.failures
seen["captured"] = [group.count, group.checkpoints[0].frames[-1].locals]
run.edit(
    group.checkpoints[0].frames[-1], "def parse(text):\n    return int(text.replace('x', '3'))"
)
seen["resumed"] = sorted(run.resume().items())

with spa.debug(spark, mode="ignore") as run:
    number = F.udf(lambda text: int(text), "int", useArrow=False)
    total = spark.range(4).select(number(F.expr("if(id = 2, 'x', '5')")).alias("n"))
    seen["udf"] = [total.agg(F.sum("n")).first()[0], run.ignored.count]

module = folder / "rates.py"
module.write_text("def rate(n):\n    return n\n")
sys.path.insert(0, str(folder))
sc.addPyFile(str(module))
import rates  # noqa: E402

numbers = sc.parallelize(range(4), 4)
before = numbers.map(lambda n: rates.rate(n)).sum()
module.write_text("def rate(n):\n    return 10 * n\n")
spa.reload("rates")
seen["reloaded"] = [before, numbers.map(lambda n: rates.rate(n)).sum()]


def executor_of_this_worker():
    """The JVM that started the daemon that forked this worker."""
    return int(Path(f"/proc/{os.getppid()}/stat").read_text().rpartition(")")[2].split()[1])


def kill_one_executor(pair):
    try:
        (folder / "killed").touch(exist_ok=False)
    except FileExistsError:
        return pair
    os.kill(executor_of_this_worker(), signal.SIGKILL)
    time.sleep(5)
    os._exit(1)


with spa.debug(spark, mode="ignore") as run:
    sums = texts.map(lambda text: (int(text) % 2, int(text))).reduceByKey(add, 2)
    value = sorted(sums.map(kill_one_executor).collect())
seen["killed"] = [(folder / "killed").exists(), value, run.ignored.count, run.ignored.total]

print(json.dumps(seen))
spark.stop()
