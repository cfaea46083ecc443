"""Loads Spa's few Java classes into the driver's JVM.

They are compiled there from source by Janino, the compiler that Spark ships for its own generated
code. Nothing is installed, and executors never see them.
"""

import re
import threading
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from spa_jupyter.spark.shipping import ship

_SOURCES = Path(__file__).parent / "jvm"
_IMPORT = re.compile(r"^import .*\n", re.MULTILINE)
_CORE = ("Reflect", "Shell", "Graph", "Outputs", "Job", "Bridge")

_lock = threading.Lock()
_bridges: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


def bridge_of(context: Any) -> Any:
    """This context's `Bridge.java`. Raises, each time and at once, if the JVM does not let it in."""
    with _lock:
        if context not in _bridges:
            try:
                bridge = _new("Bridge", _CORE, context._gateway)
                bridge.prepare(context._jsc.sc(), *ship(context))
            except Exception as error:
                bridge = f"this Spark refused Spa's hooks: {error}"
            _bridges[context] = bridge
        bridge = _bridges[context]
    if isinstance(bridge, str):
        raise RuntimeError(bridge)
    return bridge


def hush_of(context: Any) -> Any:
    """This JVM's `Hush.java`."""
    with _lock:
        return _hush(context._gateway)


@cache
def _hush(gateway: Any) -> Any:
    return _new("Hush", ("Hush",), gateway)


def _new(name: str, sources: tuple[str, ...], gateway: Any) -> Any:
    return _compiled(sources, gateway).loadClass(name).newInstance()


@cache
def _compiled(names: tuple[str, ...], gateway: Any) -> Any:
    sources = [(_SOURCES / f"{name}.java").read_text(encoding="utf-8") for name in names]
    imports = dict.fromkeys(line for source in sources for line in _IMPORT.findall(source))
    compiler = gateway.jvm.org.codehaus.janino.SimpleCompiler()
    compiler.setParentClassLoader(gateway.jvm.org.apache.spark.util.Utils.getSparkClassLoader())
    compiler.cook("".join(imports) + "".join(_IMPORT.sub("", source) for source in sources))
    return compiler.getClassLoader()
