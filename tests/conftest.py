import os
import sys
from contextlib import contextmanager

import pytest
from hypothesis import HealthCheck, settings
from py4j.protocol import Py4JJavaError
from pyspark import cloudpickle
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

import spa_jupyter as spa
from spa_jupyter.model.faults import fault_listeners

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


@pytest.fixture(autouse=True)
def faults():
    """A fault that Spa contained fails the test, unless the test takes it out of this list."""
    seen = []
    fault_listeners.append(seen)
    yield seen
    fault_listeners.pop()
    assert not seen, seen[0]


@pytest.fixture(scope="session")
def shared_spark(tmp_path_factory):
    """Each task gets two attempts, as it would get four on a cluster."""
    builder = SparkSession.builder.master("local[2,2]").config(
        map={
            "spark.ui.enabled": False,
            "spark.ui.showConsoleProgress": False,
            "spark.sql.shuffle.partitions": 4,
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
