"""Notes when each of a Connect client's reads was defined, so that later changes can be told."""

import functools
import sys
import time
import weakref
from collections.abc import Callable
from typing import Any

from spa_jupyter.model.faults import contained
from spa_jupyter.spark.monkeypatches import Monkeypatches

_IMPORTED = time.monotonic()
_times: dict[int, float] = {}


def defined_at(plan_id: int) -> float:
    """By the monotonic clock. For a read that is older than Spa's import, that moment."""
    return _times.get(plan_id, _IMPORTED)


def record_read_times(patches: Monkeypatches) -> None:
    def timed(stock: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(stock)
        def noting(read: Any, *args: Any, **kwargs: Any) -> None:
            stock(read, *args, **kwargs)
            _times[read._plan_id] = time.monotonic()
            weakref.finalize(read, _times.pop, read._plan_id)

        return noting

    with contained("note when files are read"):
        patches.wrap(sys.modules["pyspark.sql.connect.plan"].DataSource, "__init__", timed)
