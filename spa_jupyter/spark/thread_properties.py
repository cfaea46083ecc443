"""What Spark holds for one thread: its job group, description, tags and other local properties."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pyspark.sql import SparkSession

from spa_jupyter.spark.session import active_context


@dataclass(frozen=True)
class ThreadProperties:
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
