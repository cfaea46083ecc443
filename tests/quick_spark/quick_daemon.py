"""PySpark's own daemon, importing from the installed package and not from Spark's zip of it.

The zip holds no bytecode, so each new worker would compile PySpark again, and a failed task ends
its worker. For the same reason it imports pandas and Arrow before it forks.
`pytest --stock-spark` and tests/cluster run the daemon as it comes.
"""

import gc
import os
import sys

sys.path[:] = [
    entry for entry in sys.path if not entry.endswith(("pyspark.zip", "src.zip", ".jar"))
]
sys.path_importer_cache.clear()

import pandas  # noqa: E402, F401
import pyarrow  # noqa: E402, F401
import pyspark.daemon  # noqa: E402
import pyspark.worker  # noqa: E402


def worker(*arguments, stock=pyspark.daemon.worker):
    try:
        return stock(*arguments)
    except BrokenPipeError:
        # Its task was killed. The daemon would print this, into a later test's cell.
        os._exit(1)


pyspark.daemon.worker = worker
# A worker collects garbage after every task, and would walk and copy all that was just imported.
gc.freeze()
pyspark.daemon.manager()
