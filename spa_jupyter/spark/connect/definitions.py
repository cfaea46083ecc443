"""Notes what a Connect client defines and its plans do not tell.

SQL text only names a registered function, and a read does not say when it was defined.
"""

import functools
import inspect
import sys
import time
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any
from weakref import WeakKeyDictionary, finalize

from spa_jupyter.model.errors import contained
from spa_jupyter.spark.connect.client import Message
from spa_jupyter.spark.monkeypatches import Monkeypatches

_CLIENT = "pyspark.sql.connect.client.core"
_REGISTERS = ("register_function", "register_table_function")
_commands: WeakKeyDictionary[object, dict[tuple[str, str], Message]] = WeakKeyDictionary()
_sources: WeakKeyDictionary[object, set[str]] = WeakKeyDictionary()
_read_times: dict[int, float] = {}
_IMPORTED = time.monotonic()


def record_connect_definitions(patches: Monkeypatches) -> None:
    # A function may be registered anew while nobody listens, and its old code must not come back.
    patches.on_undo(_commands.clear)
    if _CLIENT in sys.modules:
        _hook(patches, sys.modules[_CLIENT])
    else:
        patches.prepend(sys.meta_path, _AfterImport(patches))


def registered_by(client: object) -> dict[tuple[str, str], Message]:
    """The command that registered each function, by its kind and its name in lower case."""
    return _commands.get(client, {})


def python_sources_of(client: object) -> set[str]:
    """The names of its Python data sources, in lower case."""
    return _sources.get(client, set())


def defined_at(plan_id: int) -> float:
    """By the monotonic clock. For a read that is older than Spa's import, that moment."""
    return _read_times.get(plan_id, _IMPORTED)


def register_unrecorded(client: Any, command: Message) -> None:
    request = client._execute_plan_request_with_metadata()
    request.plan.command.CopyFrom(command)
    inspect.unwrap(type(client)._execute)(client, request)


def _hook(patches: Monkeypatches, module: Any) -> None:
    with contained("note when files are read"):
        patches.wrap(sys.modules["pyspark.sql.connect.plan"].DataSource, "__init__", _timed)
    patches.wrap(module.SparkConnectClient, "_execute", _noting)


def _timed(stock: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(stock)
    def define(read: Any, *args: object, **kwargs: object) -> None:
        stock(read, *args, **kwargs)
        _read_times[read._plan_id] = time.monotonic()
        finalize(read, _read_times.pop, read._plan_id)

    return define


def _noting(stock: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
    @functools.wraps(stock)
    def execute(client: Any, request: Any) -> None:
        stock(client, request)
        with contained("note a registered function"):
            command = request.plan.command
            if (kind := command.WhichOneof("command_type")) in _REGISTERS:
                name = getattr(command, kind).function_name.lower()
                _commands.setdefault(client, {})[kind, name] = command
            elif kind == "register_data_source":
                _sources.setdefault(client, set()).add(command.register_data_source.name.lower())

    return execute


class _AfterImport:
    """Importing the client now would bring in grpc and pandas, which most users never need."""

    def __init__(self, patches: Monkeypatches) -> None:
        self._patches = patches

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _CLIENT else None
        loader: Any = spec and spec.loader
        if loader:
            run = loader.exec_module

            def exec_module(module: Any) -> None:
                run(module)
                if module.__name__ == _CLIENT:  # one loader serves a whole zip file
                    _hook(self._patches, module)

            loader.exec_module = exec_module
        return spec
