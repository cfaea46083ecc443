"""Asks whether this Spark has what a feature needs. It runs no job, and remembers the answer."""

import threading
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pyspark

from spa_jupyter.executor import internals
from spa_jupyter.model.errors import NoSpark, Refused, SpaWarning
from spa_jupyter.model.quantities import first_few
from spa_jupyter.spark.classic_names import HAS_CLASSIC
from spa_jupyter.spark.compat.features import DEBUGGING, UDF_RECORDS, Feature
from spa_jupyter.spark.interrupts import held
from spa_jupyter.spark.session import is_connect, running_spark

_MOST_NAMED = 4
_told: set[Feature] = set()
_lock = threading.Lock()


class Lack(NamedTuple):
    feature: Feature
    """The one that was asked about, or one that it builds on."""
    names: tuple[str, ...]
    where: str = f"this Spark ({pyspark.__version__})"

    def __str__(self) -> str:
        names = first_few(self.names, _MOST_NAMED)
        return f"Spa has switched off {self.feature.name}: {self.where} lacks {names}."

    def tell(self) -> None:
        """Once for each feature."""
        if self.feature not in _told:
            _told.add(self.feature)
            message = f"{self} {self.feature.without} `spa doctor --spark` tries every feature."
            with suppress(SpaWarning):  # under `-W error` it would stop the job
                warnings.warn(message, SpaWarning, stacklevel=3)


def works(feature: Feature, spark: object = None) -> bool:
    """For what Spa does unasked, or can do without. `spark` is a context or a Connect session."""
    if lack := lack_of(feature, spark):
        lack.tell()
    return not lack


def require(feature: Feature, spark: object = None) -> None:
    """For what would give a wrong answer, or none, if it were left out."""
    if lack := lack_of(feature, spark):
        raise Refused(
            f"{lack} Use a supported PySpark. `spa doctor --spark` tries every feature.",
            slug="unsupported-spark",
        )


def require_session(spark: object = None) -> None:
    """Raises `NoSpark`, unless this PySpark may have a session that Spa cannot see."""
    try:
        running_spark(spark)
    except NoSpark:
        if works(DEBUGGING):
            raise


def tell_of_worker(report: str) -> None:
    """Its PySpark is not the driver's. The report is what `internals.missing_for` gave."""
    kind, *names = report.split()
    Lack(UDF_RECORDS if kind == "udfs" else DEBUGGING, tuple(names), "a worker's PySpark").tell()


def lack_of(feature: Feature, spark: object = None) -> Lack | None:
    """With no `spark`, the JVM is not asked."""
    gateway = None if is_connect(spark) else getattr(spark, "_gateway", None)
    try:
        return _lack(feature, is_connect(spark) or not HAS_CLASSIC, gateway)
    except Exception as error:  # not remembered: an interrupt may have closed py4j's connection
        reason = " ".join(f"{type(error).__name__}: {error}".splitlines()[:2])
        return Lack(feature, (f"what the probe needs ({reason})",))


@cache
def _lack(feature: Feature, on_connect: bool, gateway: Any) -> Lack | None:
    for base in feature.builds_on:
        if lack := _lack(base, on_connect, gateway):
            return lack
    back_end = feature.connect if on_connect else feature.classic
    names = internals.missing(feature.python + back_end)
    if gateway and feature.jvm and not names:
        lines = "\n".join(map(" ".join, internals.required(feature.jvm)))
        with held(), _lock:  # py4j would turn an interrupt into an error of its own
            names = tuple(_jvm_probe(gateway).missing(lines).split())
    return Lack(feature, names) if names else None


@cache
def _jvm_probe(gateway: Any) -> Any:
    source = Path(__file__).with_name("Probe.java").read_text(encoding="utf-8")
    return compile_java(source, gateway).loadClass("Probe").newInstance()


def compile_java(source: str, gateway: Any, parent: Any = None) -> Any:
    """In the driver's JVM, by the compiler that Spark ships. Gives the class loader.

    py4j caches methods by their class's name, so it cannot call a second class of that name. What
    Python calls must be compiled once, under a lock.
    """
    compiler = gateway.jvm.org.codehaus.janino.SimpleCompiler()
    spark_classes = gateway.jvm.org.apache.spark.util.Utils.getSparkClassLoader
    compiler.setParentClassLoader(parent or spark_classes())
    compiler.cook(source)
    return compiler.getClassLoader()
