"""Moved to `spark/jvm_errors.py`."""

from spa_jupyter.spark.jvm_errors import MALFORMED

__all__ = ["MALFORMED"]
