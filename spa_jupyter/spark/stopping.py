"""Tells a fault of Spa's from a call that failed because Spark was being stopped."""

from typing import Any

from spa_jupyter.spark.session import is_connect


def is_stopping(context: Any) -> bool:
    """True from the start of `stop()`. PySpark's own flag is set only at its end."""
    if is_connect(context):
        return False
    java = context._jsc
    return java is None or bool(java.sc().isStopped())
