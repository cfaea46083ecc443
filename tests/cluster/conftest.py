"""A standalone cluster whose Python has no Spa."""

import venv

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
