"""Where Connect's actions are intercepted: its methods, and the client's requests beneath them."""

import functools
import threading
from collections.abc import Callable
from typing import Any

from spa_jupyter.spark.calls import BOUNDARIES, STREAM_STARTS, Kind, Submission, lone_action
from spa_jupyter.spark.connect.client import part, with_reports
from spa_jupyter.spark.hooks import HERE, Hooks, routed
from spa_jupyter.spark.monkeypatches import Monkeypatches

_PRIVATE_ACTIONS = dict.fromkeys(("_to_table", "_show_string", "_repr_html_"), Kind.READ)
_routing = Monkeypatches()


def hook_actions(hooks: Hooks) -> None:
    hooks.intercept(part("dataframe", "DataFrame"), BOUNDARIES["DataFrame"] | _PRIVATE_ACTIONS)
    for writer in ("DataFrameWriter", "DataFrameWriterV2"):
        hooks.intercept(part("readwriter", writer), BOUNDARIES[writer])
    hooks.intercept(part("streaming.readwriter", "DataStreamWriter"), STREAM_STARTS)
    hooks.patches.wrap(part("session", "SparkSession"), "sql", functools.partial(_sql, hooks))


def _sql(hooks: Hooks, stock: Callable[..., Any]) -> Callable[..., Any]:
    command = hooks.as_action("sql", Kind.WRITE, stock)

    @functools.wraps(stock)
    def sql(session: Any, *args: Any, **kwargs: Any) -> Any:
        return (command if lone_action("sql", args) else stock)(session, *args, **kwargs)

    return sql


def route_requests(client: Any) -> None:
    """Let `routed` see every query and write. It stays so, since scans come at any time."""
    if not _routing:
        _routing.wrap(type(client), "_execute_and_fetch_as_iterator", _routed_requests)


def _routed_requests(stock: Callable[..., Any]) -> Callable[..., Any]:
    undone = threading.Event()
    _routing.on_undo(undone.set)

    def execute(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        if undone.is_set():  # left beneath another library's patch, it would route a second time
            return stock(client, request, *args, **kwargs)

        def send(request: Any) -> Any:
            return with_reports(client, stock(client, request, *args, **kwargs))

        if (route := HERE.route) is None:
            return send(request)
        with routed(None):
            return route(Submission("execute", client, (request,), send))

    return execute
