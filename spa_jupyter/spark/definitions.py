"""Notes where each RDD transformation was written, which its function alone cannot tell."""

import functools
import os
import sys
from itertools import count
from types import FrameType
from typing import Any

from pyspark import RDD

from spa_jupyter.executor.paths import is_spa, is_spark
from spa_jupyter.executor.pipeline import DEFINITION, spark_name

_RDD_API = ("rdd.py", "context.py", "join.py")
_PASSES_ON = ("foreach", "foreachPartition")
_serials = count(1)


def record_definitions() -> None:
    pipelined = sys.modules[RDD.__module__].PipelinedRDD
    stock = pipelined.__init__
    if hasattr(stock, DEFINITION):
        return

    @functools.wraps(stock)
    def noting(self: Any, prev: Any, func: Any, *args: Any, **kwargs: Any) -> None:
        # Only PySpark's own closures: a function of the user's is never touched.
        if "<locals>" in spark_name(func):
            setattr(func, DEFINITION, (next(_serials), *_operation_and_caller(sys._getframe(1))))
        stock(self, prev, func, *args, **kwargs)

    setattr(noting, DEFINITION, None)
    pipelined.__init__ = noting


def _operation_and_caller(frame: FrameType) -> tuple[str, str, int]:
    """The outermost call into the RDD API. If MLlib made it, then MLlib is the caller."""
    operation = "mapPartitionsWithIndex"
    while frame.f_back:
        code = frame.f_code
        in_api = os.path.basename(code.co_filename) in _RDD_API or code.co_name in _PASSES_ON
        if in_api and is_spark(code.co_filename):
            operation = code.co_name
        elif not is_spa(code.co_filename):
            break
        frame = frame.f_back
    return operation, frame.f_code.co_filename, frame.f_lineno
