"""`spa doctor --spark`."""

import os
import socket
import subprocess
import sys

import pyspark
import pytest

from spa_jupyter.cli import main
from spa_jupyter.spark.compat.features import FEATURES

MAIN = "import sys; from spa_jupyter.cli import main; sys.exit(main(['doctor', '--spark']))"


def verdicts(output):
    """Of the features, which follow the session's line."""
    lines = output.partition(" Spark: ")[2].splitlines()[1:]
    return {line[8:].partition(":")[0].lower(): line.split()[0] for line in lines}


def doctor_over(address, first=""):
    environment = {**os.environ, "SPARK_REMOTE": address}
    command = [sys.executable, "-c", f"{first}\n{MAIN}"]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


@pytest.mark.smoke
def test_every_feature_is_tried_and_works(spark, capsys, monkeypatch, request):
    ansi = "spark.sql.ansi.enabled", spark.conf.get("spark.sql.ansi.enabled")
    request.addfinalizer(lambda: spark.conf.set(*ansi))
    monkeypatch.setenv("SPA_HOME", os.environ["SPA_HOME"])  # the command replaces both
    code, output = main(["doctor", "--spark"]), capsys.readouterr().out
    assert verdicts(output) == {each.name.lower(): "ok" for each in FEATURES}, output
    assert code == 0


def test_over_connect_a_missing_name_fails_its_feature_alone(connect_address):
    ran = doctor_over(connect_address, "import pyspark; del pyspark.TaskContext._taskContext")
    found = verdicts(ran.stdout)
    assert [name for name, verdict in found.items() if verdict == "problem"] == ["stepping"], (
        ran.stdout
    )
    assert "lacks TaskContext._taskContext" in ran.stdout
    assert (found["ignoring"], found["checks"], ran.returncode) == ("ok", "skipped", 1)


def test_a_server_that_does_not_answer_is_a_problem():
    pytest.importorskip("grpc")
    if pyspark.__version__ < "4":
        pytest.skip("The client of PySpark 3.5 cannot be told to give up")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        ran = doctor_over(f"sc://127.0.0.1:{closed.getsockname()[1]}")
    assert "problem Spark: No session starts" in ran.stdout
    assert ran.returncode == 1
