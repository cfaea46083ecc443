"""Notes what a Connect client defines and its plans do not tell.

SQL text only names a registered function or a view, and a read does not say when it was defined.
"""

import functools
import inspect
import sys
import time
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary, finalize

from spa_jupyter.model.errors import contained
from spa_jupyter.spark.connect.client import Message
from spa_jupyter.spark.monkeypatches import Monkeypatches

_CLIENT = "pyspark.sql.connect.client.core"
_REGISTERS = ("register_function", "register_table_function")
_commands: WeakKeyDictionary[object, dict[tuple[str, str], Message]] = WeakKeyDictionary()
_sources: WeakKeyDictionary[object, dict[str, bytes]] = WeakKeyDictionary()
_views: WeakKeyDictionary[object, dict[str, Message]] = WeakKeyDictionary()
_read_times: dict[int, float] = {}
_IMPORTED = time.monotonic()


def record_connect_definitions(patches: Monkeypatches) -> None:
    # A function may be registered anew while nobody listens, and its old code must not come back.
    patches.on_undo(_commands.clear)
    patches.on_undo(_views.clear)
    patches.after_import(_CLIENT, functools.partial(_hook, patches))


def registered_by(client: object) -> dict[tuple[str, str], Message]:
    """The command that registered each function, by its kind and its name in lower case."""
    return _commands.get(client, {})


def python_sources_of(client: object) -> dict[str, bytes]:
    """The pickled class of each of its Python data sources, by its name in lower case."""
    return _sources.get(client, {})


def views_of(client: object) -> dict[str, Message]:
    """The plan last given to each view, by its name in lower case. It may be out of date."""
    return _views.get(client, {})


def share_views(client: object, copy: object) -> None:
    """With the client of a copy of its session."""
    _views[copy] = views_of(client)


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
    with contained("note what views are made of"):
        patches.wrap(sys.modules["pyspark.sql.connect.plan"].CreateView, "command", _noting_view)
    patches.wrap(module.SparkConnectClient, "_execute", _noting)


def _timed(stock: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(stock)
    def define(read: Any, *args: object, **kwargs: object) -> None:
        stock(read, *args, **kwargs)
        _read_times[read._plan_id] = time.monotonic()
        finalize(read, _read_times.pop, read._plan_id)

    return define


def _noting_view(stock: Callable[[Any, Any], Message]) -> Callable[[Any, Any], Message]:
    @functools.wraps(stock)
    def command(view: Any, session: Any) -> Message:
        made = stock(view, session)
        with contained("note a view"):
            given = made.create_dataframe_view
            name = "global_temp." * given.is_global + given.name.strip("`").lower()
            _views.setdefault(session, {})[name] = given.input
        return made

    return command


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
                source = command.register_data_source
                pickled = bytes(source.python_data_source.command)
                _sources.setdefault(client, {})[source.name.lower()] = pickled

    return execute
