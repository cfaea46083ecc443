"""Sends the guards to the workers: `by_value.loader`, and the rest of `executor/` as its argument.

Classic Spark gets them as one broadcast for each SparkContext, and Spark Connect in each function.
Bytecode is safe to send: PySpark already requires the driver's Python version on every worker.
"""

import hashlib
import marshal
import operator
import pickle
import re
import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from pyspark import cloudpickle

from spa_jupyter import executor
from spa_jupyter.executor.by_value.loader import opener
from spa_jupyter.executor.paths import SHIPPED_PREFIX
from spa_jupyter.spark.classic_names import Broadcast

SHIPPED_PACKAGE = re.compile(r"^_spa_executor_[0-9a-f]+")


class _Call:
    """Unpickles as the result of a call."""

    def __init__(self, function: Callable[..., Any], *arguments: object) -> None:
        self._reduced = (function, arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced


@cache
def _opener() -> _Call:
    """Unpickles as `open_shell`, in a process that has never seen Spa."""
    root = Path(executor.__file__).parent
    files = (path.relative_to(root).as_posix() for path in sorted(root.rglob("*.py")))
    compiled = {
        file.removesuffix(".py").replace("/", "."): marshal.dumps(
            compile((root / file).read_bytes(), f"{SHIPPED_PREFIX}/{file}", "exec", optimize=2)
        )
        for file in files
        if not file.startswith("by_value/")
    }
    # Named by content, as workers can outlive one version of Spa and serve another.
    package = "_spa_executor_" + hashlib.sha256(b"".join(compiled.values())).hexdigest()[:12]
    modules = {
        f"{package}.{name}".removesuffix(".__init__"): zlib.compress(code)
        for name, code in compiled.items()
    }
    # PySpark writes a broadcast with plain pickle, which would give the loader by name.
    return _Call(pickle.loads, cloudpickle.dumps(_Call(opener, package, modules)))


def shell_around(original: bytes, armings: dict[str, bytes]) -> bytes:
    """A command that carries the opener itself, where there are no broadcasts."""
    parts = (part for header, config in armings.items() for part in (header.encode(), config))
    return pickle.dumps(_Call(operator.call, _opener(), original, *parts))


def ship(context: Any) -> tuple[bytes, Any]:
    """The pickle opcodes that fetch the opener on a worker, and the broadcast that they read."""
    broadcast = context.broadcast(_opener())._jbroadcast
    # Pickling the Broadcast itself would attach it to the user's next function.
    lookup = _Call(sys.modules[Broadcast.__module__]._from_id, broadcast.id())
    # Protocol 3 has no frames, so the JVM can append to it.
    opcodes = pickle.dumps(_Call(getattr, lookup, "value"), protocol=3)
    return opcodes.removesuffix(pickle.STOP), broadcast
