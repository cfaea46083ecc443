"""A copy of a session with other settings, which the user's own jobs so never meet."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from pyspark.sql import SparkSession

from spa_jupyter.spark.errors import SPARK_ERRORS
from spa_jupyter.spark.session import is_connect

_remote_copies: list[Any] = []


def interrupt_copies(tag: str) -> None:
    """On Spark Connect, a tag is interrupted in one session alone."""
    for each in list(_remote_copies):
        with suppress(*SPARK_ERRORS, ValueError):  # its channel may have closed meanwhile
            each.interruptTag(tag)


@contextmanager
def copy_of_session(spark: Any, changes: Mapping[str, str | None]) -> Iterator[SparkSession | None]:
    """A change to None unsets. It gives None if the client or server is too old to make a copy."""
    other, release = _copy_of(spark)
    try:
        if other:
            for name, value in changes.items():
                other.conf.unset(name) if value is None else other.conf.set(name, value)
        yield other
    finally:
        with suppress(*SPARK_ERRORS):
            release()


def _copy_of(spark: Any) -> tuple[SparkSession | None, Callable[[], None]]:
    if not is_connect(spark):
        copy = spark._jsparkSession.cloneSession()
        return SparkSession(spark.sparkContext, copy), lambda: None
    try:
        other = spark.cloneSession()
    except (AttributeError, *SPARK_ERRORS):
        return None, lambda: None

    def release() -> None:  # `stop` would also end a local server
        _remote_copies.remove(other)
        other.client.release_session()
        other.client.close()

    _remote_copies.append(other)
    return other, release
