"""A standalone master and two workers on loopback, whose Python has no Spa."""

import os
import signal
import socket
import subprocess
import time
import venv
from contextlib import ExitStack
from pathlib import Path

import pyspark
import pytest

HOME = Path(pyspark.__file__).parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(text, log):
    give_up = time.monotonic() + 90
    while text not in log.read_text():
        assert time.monotonic() < give_up, log.read_text()
        time.sleep(0.1)


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    """It has the standard library alone. Spark puts its own zip of PySpark on a worker's path."""
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    return folder / "bin" / "python"


@pytest.fixture(scope="module")
def master(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("cluster"), free_port()
    address = f"spark://127.0.0.1:{port}"
    inherited = {name: value for name, value in os.environ.items() if "PYTHON" not in name}
    environment = {
        **inherited,
        "SPARK_HOME": str(HOME),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_SCALA_VERSION": "2.13" if pyspark.__version__ >= "4" else "2.12",
        "SPARK_DAEMON_MEMORY": "256m",
        "SPARK_DAEMON_JAVA_OPTS": "-XX:TieredStopAtLevel=1 -Dspark.master.rest.enabled=false",
    }

    def start(name, kind, *arguments):
        command = [HOME / "bin" / "spark-class", f"org.apache.spark.deploy.{kind}"]
        command += ["--host", "127.0.0.1", "--webui-port", "0", *arguments]
        log = folder / f"{name}.log"
        process = subprocess.Popen(
            command,
            env=environment,
            cwd=folder,
            stdout=stack.enter_context(log.open("w")),
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        stack.callback(process.wait)
        stack.callback(os.killpg, process.pid, signal.SIGKILL)
        return log

    with ExitStack() as stack:
        wait_for("ALIVE", start("master", "master.Master", "--port", str(port)))
        size = ("--cores", "1", "--memory", "600m")
        logs = [
            start(name, "worker.Worker", *size, "--work-dir", str(folder / name), address)
            for name in ("first", "second")
        ]
        for log in logs:
            wait_for("Successfully registered", log)
        yield address
