"""Finds the Spark to work with and this thread's settings in it, or says what is missing."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

import pyspark
from pyspark.sql import SparkSession

from spa_jupyter.model.errors import BadOption, NoSpark
from spa_jupyter.spark.classic_names import HAS_CLASSIC, SparkContext
from spa_jupyter.spark.monkeypatches import replaced

OLDEST_JAVA = 8 if pyspark.__version__.startswith("3.") else 17


def require_java() -> None:
    if not HAS_CLASSIC:  # only its server has a JVM
        return
    home = os.environ.get("JAVA_HOME")
    if home and not shutil.which("java", path=os.path.join(home, "bin")):
        raise NoSpark(
            f"JAVA_HOME is {home}, which has no bin/java. Point it at Java 17 or 21.",
            slug="no-java",
        )
    if not home and not shutil.which("java"):
        raise NoSpark(
            "Spark needs Java, and there is none. Install Java 17 or 21, or set JAVA_HOME.",
            slug="no-java",
        )


def active_context() -> Any:
    # PySpark's only public getter would start a context.
    context = getattr(SparkContext, "_active_spark_context", None)
    return None if getattr(context, "_jsc", None) is None else context


def active_session() -> Any:
    """Classic or on Connect, or None."""
    connect = sys.modules.get("pyspark.sql.connect.session")
    # The public getter knows only the session of a thread that has used one.
    classic = SparkSession._instantiatedSession if active_context() else None
    return (connect and connect.SparkSession.getActiveSession()) or classic


def activate(java_session: Any) -> None:
    """For a thread of Spa's own. Catalyst takes its settings from the thread's active session."""
    if java_session is not None:
        active_context()._jvm.org.apache.spark.sql.SparkSession.setActiveSession(java_session)


def is_connect(spark: object) -> bool:
    return type(spark).__module__.startswith("pyspark.sql.connect")


def session_behind(receiver: Any) -> Any:
    """The Connect session of a DataFrame, a writer or a session. None for all else."""
    if not is_connect(receiver):
        return None
    names = vars(receiver)
    return names.get("_session") or names.get("_spark") or receiver


def running_spark(spark: object = None) -> Any:
    """The SparkContext, or the Connect session, that `spark` or else the active session means."""
    if spark is None:
        connect = sys.modules.get("pyspark.sql.connect.session")
        spark = (connect and connect.SparkSession.getActiveSession()) or active_context()
    if spark is None:
        require_java()
        raise NoSpark(
            "There is no Spark session. Start one first: spark = SparkSession.builder.getOrCreate()"
        )
    if is_connect(spark):
        return spark
    context = getattr(spark, "sparkContext", spark)
    if not isinstance(context, SparkContext):
        raise BadOption(f"Expected a SparkSession or SparkContext, not {type(spark).__name__}.")
    require_running(context)
    return context


def require_running(context: Any) -> None:
    if context.is_stopped if is_connect(context) else getattr(context, "_jsc", None) is None:
        raise NoSpark("That Spark session has stopped. Start a new one, and run the job again.")


def before_spark_stops(call: Callable[[], None]) -> AbstractContextManager[None]:
    if not HAS_CLASSIC:
        return nullcontext()
    stop = SparkContext.stop

    def call_and_stop(context: SparkContext) -> None:
        try:
            call()
        finally:
            stop(context)

    return replaced(SparkContext, stop=call_and_stop)


def is_stopping(context: Any) -> bool:
    """True from the start of `stop()`. PySpark's own flag is set only at its end."""
    if is_connect(context):
        return False
    java = context._jsc
    return java is None or bool(java.sc().isStopped())


def as_added(file: str) -> str:
    """The user's own file, if this is `addPyFile`'s copy of it and Spark knows where it was."""
    folder, name = os.path.split(file)
    added = _added_files() if os.path.basename(folder).startswith("userFiles-") else ()
    return next((path for path in added if os.path.basename(path) == name), file)


def copy_for_executors(file: str) -> str | None:
    """`addPyFile`'s copy of one of the user's files, if Spark knows that it came from there."""
    return str(pyspark.SparkFiles.get(os.path.basename(file))) if file in _added_files() else None


def _added_files() -> list[str]:
    context = active_context()
    addresses = map(urlparse, context.listFiles if context else ())
    return [url2pathname(each.path) for each in addresses if each.scheme == "file"]


def spark_started() -> float | None:
    """No executor has imported anything before this time."""
    context = active_context()
    return context.startTime / 1000 if context else None


@dataclass(frozen=True)
class ThreadProperties:
    """What Spark holds for one thread: its job group, tags and other local properties."""

    _context: Any = None
    _local: Any = None
    _session_tags: frozenset[str] = frozenset()

    @classmethod
    def of_this_thread(cls) -> "ThreadProperties":
        if (context := active_context()) is None:
            return cls()
        # PySpark can read a property only by its name.
        local = context._jsc.sc().getLocalProperties().clone()
        session = _session_with_tags()
        return cls(context, local, frozenset(session.getTags() if session else ()))

    def apply(self) -> None:
        """Make them this thread's. Those of another context, or of none, count as empty."""
        if (context := active_context()) is None:
            return
        same = context is self._context
        local = self._local.clone() if same else context._jvm.java.util.Properties()
        context._jsc.sc().setLocalProperties(local)
        if session := _session_with_tags():
            session.clearTags()
            for tag in self._session_tags if same else ():
                session.addTag(tag)

    @contextmanager
    def applied(self) -> Iterator[None]:
        before = self.of_this_thread()
        self.apply()
        try:
            yield
        finally:
            before.apply()


def _session_with_tags() -> SparkSession | None:
    # The public getter knows only the session of a thread that has used one.
    session = SparkSession._instantiatedSession
    # Before classic sessions had tags, PySpark had the methods, but they raised.
    return session if session and _has_tags(session) else None


@lru_cache(maxsize=1)
def _has_tags(session: SparkSession) -> bool:
    return "getTags" in dir(session._jsparkSession)
