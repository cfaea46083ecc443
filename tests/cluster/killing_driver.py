"""DataFrame jobs whose executor is killed while they run. It prints what it saw, as JSON.

`local-cluster` runs Spark's standalone master and worker inside the driver's JVM. The executor is a
process of its own, without Spa's classes, and the worker replaces it each time that it is killed.
"""

import json
import sys
import threading
import warnings
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

import spa_jupyter as spa
from spa_jupyter.model.errors import fault_listeners

ROWS, FILES = 24_000, 24
folder = Path(sys.argv[1])
settings = {
    "spark.ui.enabled": False,
    "spark.ui.showConsoleProgress": False,
    "spark.ui.liveUpdate.period": 0,
    "spark.driver.host": "127.0.0.1",
    "spark.executor.memory": "512m",
    "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    "spark.deploy.maxExecutorRetries": -1,
    "spark.python.daemon.module": "pyspark.daemon",
    "spark.python.unix.domain.socket.enabled": False,
    "spark.task.maxFailures": 4,
    "spark.shuffle.io.maxRetries": 0,
    "spark.sql.ansi.enabled": True,
    "spark.sql.shuffle.partitions": 2,
    "spark.sql.files.minPartitionNum": FILES,
}
spark = SparkSession.builder.master("local-cluster[1,1,512]").config(map=settings).getOrCreate()
spark.sparkContext.setLogLevel("OFF")
warnings.simplefilter("ignore", spa.SpaWarning)
seen = {"faults": [], "kills": []}
fault_listeners.append(seen["faults"])


def kill_executor():
    [executor] = [
        each
        for each in psutil.Process().children(recursive=True)
        if each.name() == "java" and "CoarseGrainedExecutorBackend" in " ".join(each.cmdline())
    ]
    executor.kill()


@contextmanager
def losing_the_executor(name):
    """In the middle of the first scan, so that the tasks that had finished are run again."""
    tracker, over = spark.sparkContext.statusTracker(), threading.Event()

    def watch():
        while not over.wait(0.005):
            stages = filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds()))
            if any(3 <= each.numCompletedTasks <= each.numTasks - 3 for each in stages):
                kill_executor()
                seen["kills"].append(name)
                return

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()


(folder / "sales").mkdir()
for file in range(FILES):
    lines = (f"{n},{n % 10},{'n/a' if n % 100 == 7 else 2}\n" for n in range(file, ROWS, FILES))
    (folder / "sales" / f"{file:02}.csv").write_text("".join(lines))
SCHEMA = "sale int, kiosk int, amount string"
sales = spark.read.csv(str(folder / "sales"), SCHEMA)
kiosks = spark.range(1, 12).selectExpr("int(id) kiosk")


def totals(rows, amount="cast(amount AS int)"):
    parsed = rows.withColumn("amount", F.expr(amount))
    return parsed.groupBy("kiosk").agg(F.sum("amount").alias("total"))


def total_of(rows):
    return sum(each.total for each in rows)


with suppress(PySparkException), spa.debug(spark) as run:
    totals(sales.repartition(2)).collect()
with losing_the_executor("find all"):
    run.find_all()
seen["find all"] = [[each.count, each.column, each.values] for each in run.failures]
run.edit(run.failures[0], "try_cast(amount AS int)")
kill_executor()
seen["resume"] = total_of(run.resume(scope="failed"))

with losing_the_executor("ignoring"), spa.debug(spark, mode="ignore") as run:
    totals(sales).write.parquet(str(folder / "totals"))
written = total_of(spark.read.parquet(str(folder / "totals")).collect())
rejects = run.ignored.to_spark().agg(F.count("sale"), F.count_distinct("sale")).first()
seen["ignoring"] = [written, run.ignored.count, run.ignored.total, *rejects]

report = totals(sales.join(kiosks, "kiosk"), "try_cast(amount AS int)")
with losing_the_executor("free counts"), spa.debug(spark) as run:
    report.collect()
seen["free counts"] = [str(run), [each.kind for each in run.findings]]

with losing_the_executor("flow"):
    flow = spa.flow(report)
seen["flow"] = [[each.rows, each.matches] for each in flow.steps]

parsed = sales.withColumn("amount", F.expr("try_cast(amount AS int)")).repartition(2)
with losing_the_executor("why null"):
    seen["why null"] = [[each.kind, each.count] for each in spa.why_null(parsed, "amount")]

with losing_the_executor("why not"):
    seen["why not"] = [each.count for each in spa.why_not(report, "kiosk = 0")]

with losing_the_executor("trace"):
    try:
        inputs = spa.trace(report, "kiosk = 3").inputs(limit=None)
    except spa.SpaError as error:  # if the kill came after the trace had fixed its rows
        assert "Start the trace again" in str(error)
        inputs = spa.trace(report, "kiosk = 3").inputs(limit=None)
    seen["trace"] = len(inputs)

with losing_the_executor("stream"), spa.debug(spark, mode="ignore", threshold=1) as run:
    stream = totals(spark.readStream.csv(str(folder / "sales"), SCHEMA)).writeStream
    stream = stream.format("memory").queryName("totals").outputMode("complete")
    stream.trigger(availableNow=True).start().awaitTermination()
seen["stream"] = [total_of(spark.table("totals").collect()), run.ignored.count, run.ignored.total]

print(json.dumps(seen))
spark.stop()
