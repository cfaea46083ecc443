"""Loads Spa's few Java classes into the driver's JVM.

They are compiled there from source by Janino, the compiler that Spark ships for its own generated
code. Nothing is installed. Executors see only those whose source `Shipping` puts in a plan.
"""

import json
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from spa_jupyter.executor.udf.eval_types import EVAL_TYPES
from spa_jupyter.spark.classic_names import SparkContext
from spa_jupyter.spark.compat.probes import compile_java
from spa_jupyter.spark.shipping import ship

_SOURCES = Path(__file__).parent / "jvm"
_IMPORT = re.compile(r"^import .*\n", re.MULTILINE)
_CLASS_USED = re.compile(r"(?:new|extends) ([A-Z]\w+)|\b([A-Z]\w+)\.\w")
_SOURCE_WANTED = re.compile(r'"@source (\w+)"')
_CORE = ("Reflect", "Shell", "Graph", "Events", "RepeatedTasks", "Status", "Job", "Bridge")
_ACTION_PROPERTY = "mdc.spa"


class Bridge(NamedTuple):
    java: Any
    retries_tasks: bool


_lock = threading.RLock()
_bridges: WeakKeyDictionary[Any, Bridge | str] = WeakKeyDictionary()


def bridge_of(context: Any) -> Bridge:
    """Raises, each time and at once, if this context's JVM does not let the bridge in."""
    with _lock:
        if context not in _bridges:
            try:
                java = _core(context._gateway).loadClass("Bridge").newInstance()
                giving_null = [number for number, kind in EVAL_TYPES.items() if kind.gives_null]
                java.prepare(context._jsc.sc(), *ship(context), giving_null)
                _bridges[context] = Bridge(java, java.retriesTasks())
            except Exception as error:
                _bridges[context] = f"this Spark refused Spa's hooks: {error}"
        bridge = _bridges[context]
    if isinstance(bridge, str):
        raise RuntimeError(bridge)
    return bridge


def tools_of(context: Any) -> Any:
    """This JVM's `Tools.java`."""
    return shared_instance(context, "Tools")


def shared_instance(context: Any, name: str) -> Any:
    """As `new_instance`, but one for this JVM."""
    with _lock:
        return _shared_instance(context._gateway, name)


def new_instance(context: Any, name: str) -> Any:
    """Of the class in `jvm/NAME.java`, compiled on first use with the classes that it names."""
    with _lock:
        return _extra(context._gateway, name).loadClass(name).newInstance()


def class_of(java: Any) -> str:
    return str(java.getClass().getSimpleName())


@contextmanager
def quiet_console(context: Any) -> Iterator[None]:
    """Keep the JVM's account of an armed job's failure, and its progress bar, off the console."""
    with _lock:
        console = _shared_instance(context._gateway, "ConsoleFilter")
    java_context = context._jsc.sc()
    console.begin(java_context)
    try:
        yield
    finally:
        console.end(java_context)


@contextmanager
def own_jobs_quiet(context: Any) -> Iterator[None]:
    """As `quiet_console`, for the jobs that Spa starts on this thread without arming them."""
    outer = context.getLocalProperty(_ACTION_PROPERTY)
    context.setLocalProperty(_ACTION_PROPERTY, "spa")
    try:
        with quiet_console(context):
            yield
    finally:
        context.setLocalProperty(_ACTION_PROPERTY, outer)


def remove_listeners() -> None:
    """Take Spa off the scheduler's bus and the console's log. The next action puts it back."""
    with _lock:
        if _core.cache_info().currsize and SparkContext._gateway:
            _shared_instance(SparkContext._gateway, "ConsoleFilter").remove()


@cache
def _core(gateway: Any) -> Any:
    return _compiled(_CORE, gateway)


@cache
def _extra(gateway: Any, name: str) -> Any:
    names = [name]
    for each in names:
        used = {"".join(groups) for groups in _CLASS_USED.findall(_source(each))} - {*names, *_CORE}
        names += [other for other in sorted(used) if (_SOURCES / f"{other}.java").exists()]
    return _compiled(names, gateway, _core(gateway))


@cache
def _shared_instance(gateway: Any, name: str) -> Any:
    return _extra(gateway, name).loadClass(name).newInstance()


def _source(name: str) -> str:
    return (_SOURCES / f"{name}.java").read_text(encoding="utf-8")


def _compiled(names: Sequence[str], gateway: Any, parent: Any = None) -> Any:
    sources = list(map(_source, names))
    imports = dict.fromkeys(line for source in sources for line in _IMPORT.findall(source))
    source = "".join(imports) + "".join(_IMPORT.sub("", source) for source in sources)
    # For a class that executors compile too.
    source = _SOURCE_WANTED.sub(lambda wanted: json.dumps(_source(wanted[1])), source)
    return compile_java(source, gateway, parent)
