"""An archive of Spark's classes, with which a JVM starts in less than half the time.

Run this file to build it in the current environment, as `make test` does. The tests pass without
it, and Java ignores one that no longer fits its own version or the jars.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pyspark

ARCHIVE = Path(sys.prefix, "spark-classes.jsa")
_JARS = str(Path(pyspark.__file__).with_name("jars") / "*")
_SETTINGS = Path(__file__).with_name("spark-defaults.conf")

# The archive holds the classes that this loads.
_TYPICAL_JOB = """
from pyspark.sql import SparkSession, functions as F
spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", False).getOrCreate()
spark.sparkContext.setLogLevel("OFF")
spark.sparkContext.range(4).keyBy(bool).reduceByKey(max).collect()
rows = spark.range(4).select(F.udf(str, useArrow=False)("id").alias("text"))
rows.groupBy("text").count().join(rows, "text").write.parquet("rows")
spark.read.parquet("rows").select(F.pandas_udf(lambda n: n, "long")("count")).toPandas()
"""


def write_settings(folder, java_option=None):
    """Makes this folder a SPARK_CONF_DIR: the quick settings, and the archive if there is one."""
    text = _SETTINGS.read_text()
    if java_option or ARCHIVE.exists():
        java_option = java_option or f'"-XX:SharedArchiveFile={ARCHIVE}" -Xlog:cds*=off'
        text = text.replace("extraJavaOptions", f"extraJavaOptions {java_option}")
        # The class path must begin as the archive's did, and Spark would put this folder first.
        text += f"spark.driver.extraClassPath {_JARS}\n"
    Path(folder, _SETTINGS.name).write_text(text)


def build():
    java = Path(os.environ["JAVA_HOME"], "bin", "java") if os.getenv("JAVA_HOME") else "java"
    with tempfile.TemporaryDirectory() as folder:
        write_settings(folder, "-XX:DumpLoadedClassList=classes.txt")
        environment = {
            **os.environ,
            "SPARK_CONF_DIR": folder,
            "SPARK_LOCAL_IP": "127.0.0.1",
            "PYSPARK_PYTHON": sys.executable,
            "PYTHONPATH": str(_SETTINGS.parent.resolve()),
        }
        dump = ["-Xshare:dump", "-XX:+UseSerialGC", "-XX:SharedClassListFile=classes.txt"]
        for command in (
            [sys.executable, "-c", _TYPICAL_JOB],
            [java, *dump, f"-XX:SharedArchiveFile={ARCHIVE}", "-cp", _JARS],
        ):
            # Captured, which also waits for the JVM: it holds the pipes until it has ended.
            done = subprocess.run(command, cwd=folder, env=environment, capture_output=True)
            if done.returncode:
                sys.exit((done.stdout + done.stderr)[-4000:].decode(errors="replace"))


if __name__ == "__main__":
    build()
