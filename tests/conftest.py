import os
import sys
import tempfile
from contextlib import contextmanager
from math import ceil
from pathlib import Path
from random import Random

import pyspark
import pytest
from hypothesis import HealthCheck, settings
from pyspark import cloudpickle
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

import spa_jupyter as spa
from benchmarks import tpch
from spa_jupyter.model.errors import fault_listeners
from spa_jupyter.spark.classic_names import HAS_CLASSIC, Py4JJavaError, SparkContext
from tests import connect_server
from tests.lanes import DEEP_PARTS, PARTS, parts_of
from tests.quick_spark import class_archive

os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
os.environ["PYSPARK_PYTHON"] = sys.executable

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--part", choices=PARTS + DEEP_PARTS, help="run one part: see tests/lanes.py")
    parser.addoption(
        "--stock-spark",
        action="store_true",
        help="use Spark's own worker daemon, sockets and JVM options, and not tests/quick_spark",
    )
    parser.addoption(
        "--connect-server",
        metavar="PYTHON",
        help="run only Connect's tests, against a server that this other Python's PySpark starts",
    )
    parser.addoption(
        "--deep",
        type=int,
        metavar="PERCENT",
        help="run only the random pipelines, with this share of their deep number of seeds",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "seeds(usual, deep): runs this often, with `random`")
    # Through the environment, so that it holds for kernels and scripts too.
    folder = tempfile.TemporaryDirectory(prefix="spark-conf-")
    config.add_cleanup(folder.cleanup)
    os.environ["SPARK_CONF_DIR"] = folder.name
    if not config.option.stock_spark:
        class_archive.write_settings(folder.name)
        paths = [str(Path(class_archive.__file__).parent), os.getenv("PYTHONPATH")]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("seeds"):
        share = metafunc.config.option.deep
        seeds = ceil(marker.kwargs["deep"] * share / 100) if share else marker.kwargs["usual"]
        metafunc.parametrize("random", range(seeds), indirect=True)


def pytest_ignore_collect(collection_path, config):
    """Spares a part the import of files that can hold none of its tests. None leaves it open."""
    path, part = collection_path, config.option.part
    if not HAS_CLASSIC and path.name in ("browser", "cluster", "kernel"):
        return True
    if not HAS_CLASSIC and path.match("test_*.py"):
        return not connect_server.may_hold_tests(path) or None
    if config.option.deep and path.match("test_*.py"):
        return "mark.seeds" not in path.read_text(encoding="utf-8") or None
    if part in PARTS and (path.match("test_*.py") or path.name in ("browser", "kernel")):
        return part not in parts_of(path) or None
    return None


def is_selected(item, option):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    if option.deep:
        seed = parameters.get("random")
        return seed is not None and option.part in (None, DEEP_PARTS[seed % len(DEEP_PARTS)])
    # Some tests take the name of their session's fixture as a parameter.
    names = {*item.fixturenames, *(each for each in parameters.values() if type(each) is str)}
    if option.connect_server:
        return "connect" in names and not names & {"spark", "sc", "tpch_spark"}
    with_shared, without = parts_of(item.path)
    shares = names & {"shared_spark", "spark", "connect", "shared_kernel"}
    return option.part in (None, with_shared if shares else without)


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[i for i in items if not is_selected(i, config.option)])
    items[:] = [item for item in items if is_selected(item, config.option)]
    # Those that scan the whole heap go first, while it is small.
    items.sort(key=lambda item: item.path.parent.name not in ("patching", "stepping"))


@pytest.fixture(autouse=True)
def faults():
    """A fault that Spa contained fails the test, unless the test takes it out of this list."""
    seen = []
    fault_listeners.append(seen)
    yield seen
    fault_listeners.pop()
    assert not seen, seen[0]


@pytest.fixture(scope="session", autouse=True)
def spa_home(tmp_path_factory):
    """No test writes to the history of whoever runs it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPA_HOME", str(tmp_path_factory.mktemp("spa_home")))
        yield


@pytest.fixture
def random(request):
    """For a test that is marked with `seeds`. Its name, which holds its number, is the seed."""
    return Random(request.node.name)


@pytest.fixture
def outside_data():
    """Finds data that is not the project's to publish, or skips the test."""

    def find(name):
        if not (folder := os.getenv("SPA_TEST_DATA")):
            pytest.skip(f"SPA_TEST_DATA names no folder that holds {name}")
        return Path(folder, name)

    return find


@pytest.fixture(scope="session")
def shared_spark(tmp_path_factory, pytestconfig):
    """Each task gets two attempts, as it would get four on a cluster."""
    if pytestconfig.option.connect_server:
        yield connect_server.NoJvm()
        return
    if (part := pytestconfig.option.part) in PARTS and not part.startswith("session"):
        pytest.fail("Name shared_spark among this test's fixtures, so that it runs in its part.")
    builder = SparkSession.builder.master("local[2,2]").config(
        map={
            "spark.ui.enabled": False,
            "spark.ui.showConsoleProgress": False,
            "spark.sql.shuffle.partitions": 4,
            "spark.connect.grpc.binding.address": "127.0.0.1",
            "spark.connect.grpc.binding.port": 0,
            "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        }
    )
    spark = builder.getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    spark.sparkContext.setCheckpointDir(str(tmp_path_factory.mktemp("checkpoints")))
    yield spark
    spark.stop()


@pytest.fixture
def spark(shared_spark, request):
    # Workers cannot import a test's module, just as they cannot import a notebook.
    cloudpickle.register_pickle_by_value(request.module)
    yield shared_spark
    shared_spark.catalog.clearCache()


@pytest.fixture(scope="session")
def connect_address(shared_spark, pytestconfig, tmp_path_factory):
    """A Spark Connect server inside the shared JVM, which spares the tests a second one."""
    if python := pytestconfig.option.connect_server:
        with connect_server.running(python, tmp_path_factory.mktemp("server")) as address:
            yield address
        return
    pytest.importorskip("grpc")
    if pyspark.__version__ < "4":
        pytest.skip("PySpark 3.5 holds no Connect server")
    name = "org.apache.spark.sql.connect.service.SparkConnectService$"
    service = getattr(getattr(shared_spark._jvm, name), "MODULE$")
    service.start(shared_spark._jsc.sc())
    yield f"sc://127.0.0.1:{service.localPort()}"


@pytest.fixture
def connect(connect_address, request, monkeypatch):
    """A Connect session, in a process that looks as if it had no other."""
    from pyspark.sql.connect.session import SparkSession as RemoteSession

    cloudpickle.register_pickle_by_value(request.module)
    monkeypatch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")
    monkeypatch.setattr(SparkContext, "_active_spark_context", None, raising=HAS_CLASSIC)
    monkeypatch.setattr(SparkSession, "_instantiatedSession", None)
    monkeypatch.setattr(SparkSession, "_activeSession", None)
    session = RemoteSession.builder.remote(connect_address).create()
    yield session
    session.stop()


@pytest.fixture(params=["spark", "connect"])
def session(request):
    """Each back end in turn, with ANSI on, as it is by default from Spark 4 on."""
    session = request.getfixturevalue(request.param)
    before = session.conf.get("spark.sql.ansi.enabled")
    session.conf.set("spark.sql.ansi.enabled", "true")
    yield session
    session.conf.set("spark.sql.ansi.enabled", before)


@pytest.fixture(scope="session")
def tpch_folder(tmp_path_factory):
    return tpch.write_tables(tmp_path_factory.mktemp("tpch"), 0.01)


@pytest.fixture
def tpch_spark(spark, tpch_folder):
    """A session of its own, with a view for each of TPC-H's tables."""
    session = spark.newSession()
    tpch.create_views(session, tpch_folder)
    return session


@pytest.fixture
def sc(spark):
    return spark.sparkContext


@pytest.fixture
def failing(spark):
    """`with failing() as run:` is a debug block that Spark's own error must end."""

    @contextmanager
    def block(**options):
        with pytest.raises((PySparkException, Py4JJavaError)), spa.debug(spark, **options) as run:
            yield run

    return block
