"""A standalone cluster whose Python has no Spa."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from benchmarks.cluster import running_cluster


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    """It has the standard library alone. Spark puts its own zip of PySpark on a worker's path."""
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    return folder / "bin" / "python"


@pytest.fixture(scope="module")
def master(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as address:
        yield address


@pytest.fixture(scope="module")
def seen_by(bare_python, tmp_path_factory):
    """Runs a driver of this folder, and gives the JSON that it prints last."""

    def run(driver, *arguments, **environment):
        folder = tmp_path_factory.mktemp("driver")
        own = {name: value for name, value in os.environ.items() if "GATEWAY" not in name}
        done = subprocess.run(
            [sys.executable, Path(__file__).with_name(driver), *arguments, folder],
            env={**own, **environment, "PYSPARK_PYTHON": str(bare_python)},
            cwd=folder,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, done.stderr[-4000:]
        return json.loads(done.stdout.splitlines()[-1])

    return run
