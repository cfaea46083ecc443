"""A standalone master and two workers on loopback. The cluster's tests use it too."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyspark

_HOME = Path(pyspark.__file__).parent

DRIVER_SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.executor.memory": "512m",
    "spark.task.maxFailures": 4,
    "spark.locality.wait": 0,
    "spark.scheduler.minRegisteredResourcesRatio": 1,
    "spark.cores.max": 2,
}


SPARK_ENVIRONMENT = {
    "SPARK_HOME": str(_HOME),
    "SPARK_LOCAL_IP": "127.0.0.1",
    "SPARK_SCALA_VERSION": "2.13" if pyspark.__version__ >= "4" else "2.12",
}
"""What a worker needs to start executors from PySpark's own folder."""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def _wait_for(text: str, log: Path) -> None:
    give_up = time.monotonic() + 90
    while text not in log.read_text():
        if time.monotonic() > give_up:
            raise TimeoutError(log.read_text())
        time.sleep(0.1)


@contextmanager
def running_cluster(folder: Path) -> Iterator[str]:
    """Gives the master's address."""
    port = free_port()
    address = f"spark://127.0.0.1:{port}"
    inherited = {name: value for name, value in os.environ.items() if "PYTHON" not in name}
    environment = {
        **inherited,
        **SPARK_ENVIRONMENT,
        "SPARK_DAEMON_MEMORY": "256m",
        "SPARK_DAEMON_JAVA_OPTS": "-XX:TieredStopAtLevel=1 -Dspark.master.rest.enabled=false",
    }

    def start(name: str, kind: str, *arguments: str) -> Path:
        command = [_HOME / "bin" / "spark-class", f"org.apache.spark.deploy.{kind}"]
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
        _wait_for("ALIVE", start("master", "master.Master", "--port", str(port)))
        size = ("--cores", "1", "--memory", "600m")
        logs = [
            start(name, "worker.Worker", *size, "--work-dir", str(folder / name), address)
            for name in ("first", "second")
        ]
        for log in logs:
            _wait_for("Successfully registered", log)
        yield address
