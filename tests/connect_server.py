"""A Spark Connect server in another environment, for a client that has no JVM of its own."""

import os
import re
import subprocess
from contextlib import contextmanager

import pytest

SERVER = """
import sys
from pyspark.sql import SparkSession

settings = {
    "spark.ui.enabled": False,
    "spark.ui.showConsoleProgress": False,
    "spark.sql.shuffle.partitions": 4,
    "spark.connect.grpc.binding.address": "127.0.0.1",
    "spark.connect.grpc.binding.port": 0,
}
spark = SparkSession.builder.master("local[2,2]").config(map=settings).getOrCreate()
spark.sparkContext.setLogLevel("OFF")
name = "org.apache.spark.sql.connect.service.SparkConnectService$"
service = getattr(getattr(spark._jvm, name), "MODULE$")
service.start(spark._jsc.sc())
print(f"sc://127.0.0.1:{service.localPort()}", flush=True)
sys.stdin.read()
spark.stop()
"""
_ON_CONNECT = re.compile(r"connect|def test_\w+\([^)]*\bsession\b")
_CLASSIC_IMPORT = re.compile(r"(from|import) py4j|pyspark(\.| import .*)(RDD|SparkContext)\b")


@contextmanager
def running(python, folder):
    """Gives its address. It ends when its input does, so it cannot outlive the tests."""
    python = os.path.abspath(python)
    environment = {**os.environ, "PYSPARK_PYTHON": python}
    environment.pop("SPARK_CONNECT_MODE_ENABLED", None)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([python, "-c", SERVER], cwd=folder, env=environment, **pipes) as server:
        yield next(line for line in server.stdout if line.startswith("sc://")).strip()


def may_hold_tests(path):
    """Whether a client can import the file, and it or its folder's fixtures may use Connect."""
    text, fixtures = path.read_text(encoding="utf-8"), path.with_name("conftest.py")
    shared = (
        fixtures.read_text(encoding="utf-8")
        if path.parent.name != "tests" and fixtures.exists()
        else ""
    )
    return bool(_ON_CONNECT.search(text + shared)) and not _CLASSIC_IMPORT.search(text)


class NoJvm:
    """Stands for the shared session. A test that reaches into the server's JVM is skipped."""

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        pytest.skip("The server's JVM is in another process")
