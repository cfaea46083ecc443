"""Where classic PySpark's actions are intercepted: its methods, and py4j's calls beneath them."""

import functools
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from py4j.java_gateway import JavaMember, JavaObject
from py4j.protocol import Py4JError
from pyspark import traceback_utils
from pyspark.sql import readwriter
from pyspark.sql.pandas import conversion
from pyspark.sql.streaming.readwriter import DataStreamWriter

from spa_jupyter.executor.capture.sealing import OPENING
from spa_jupyter.spark.calls import BOUNDARIES, Kind, Submission, lone_action, submits
from spa_jupyter.spark.compat.modules import pyspark_class
from spa_jupyter.spark.hooks import HERE, Hooks, hide_hooks, outside_spark, routed


def hook_actions(hooks: Hooks) -> None:
    for name, methods in BOUNDARIES.items():
        hooks.intercept(pyspark_class(name), methods)
    wrap = hooks.patches.wrap
    for method in ("start", "toTable"):
        wrap(DataStreamWriter, method, functools.partial(_stream_start, hooks))
    wrap(JavaMember, "__call__", functools.partial(_java_call, hooks))
    wrap(threading.Thread, "start", functools.partial(_thread_start, hooks))
    wrap(traceback_utils, "first_spark_call", lambda stock: _first_spark_call)
    wrap(conversion, "warn", _unless_sealed)


def _java_call(hooks: Hooks, stock: Callable[..., Any]) -> Callable[..., Any]:
    def submit(member: JavaMember, arguments: tuple[Any, ...]) -> Any:
        route = HERE.route
        if route is None:
            return stock(member, *arguments)
        target = member.container if isinstance(member.container, JavaObject) else None
        send = functools.partial(stock, member)
        with routed(None):
            return route(Submission(member.name, target, arguments, send))

    def call(member: JavaMember, *arguments: Any) -> Any:
        try:
            if HERE.in_action:
                if HERE.route and submits(member.name):
                    return submit(member, arguments)
            elif lone := lone_action(member.name, arguments) or _loading(member):
                return hooks.run(*lone, None, lambda _: submit(member, arguments))
            return stock(member, *arguments)
        except BaseException as error:
            if not HERE.in_action:
                hide_hooks(error)
            raise

    return call


def _loading(member: JavaMember) -> tuple[str, Kind] | None:
    """A reader's `load` may infer the schema of JSON. Only its caller tells it from a model's."""
    if member.name == "load" and sys._getframe(2).f_globals is vars(readwriter):
        with suppress(Py4JError):  # Spark 3.5 keeps the format private
            if member.container.source().lower() == "json":
                return "read.load", Kind.READ
    return None


def _stream_start(hooks: Hooks, stock: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock)
    def start(*args: Any, **kwargs: Any) -> Any:
        hooks.interceptor.stream_starting()
        return stock(*args, **kwargs)

    return start


def _thread_start(hooks: Hooks, stock: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock)
    def start(thread: threading.Thread) -> None:
        # py4j's threads run a stream's batches, which belong to no cell.
        if not sys._getframe(1).f_globals.get("__name__", "").startswith("py4j"):
            hooks.interceptor.thread_starting(thread)
        stock(thread)

    return start


def _first_spark_call() -> Any:
    """PySpark's own would name a hook as the place that a job was started from."""
    call, _, caller = outside_spark(sys._getframe())
    function = call.f_code.co_name if call else ""
    return traceback_utils.CallSite(function, caller.f_code.co_filename, caller.f_lineno)


def _unless_sealed(warn: Callable[..., None]) -> Callable[..., None]:
    """`toPandas` repeats an error as a warning before it raises."""
    return lambda message, *rest: None if OPENING in str(message) else warn(message, *rest)
