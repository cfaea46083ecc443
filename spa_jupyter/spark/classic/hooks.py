"""Where classic PySpark's actions are intercepted: its methods, and py4j's calls beneath them."""

import copy
import functools
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pyspark import traceback_utils
from pyspark.errors.exceptions import captured
from pyspark.sql import readwriter, utils
from pyspark.sql.pandas import conversion
from pyspark.sql.streaming.readwriter import DataStreamWriter

from spa_jupyter.executor.capture.sealing import OPENING
from spa_jupyter.executor.wire import ACTION_PROPERTY
from spa_jupyter.spark.calls import (
    BOUNDARIES,
    STREAM_STARTS,
    Kind,
    Submission,
    lone_action,
    submits,
)
from spa_jupyter.spark.classic_names import HAS_CLASSIC, JavaMember, JavaObject, Py4JError
from spa_jupyter.spark.compat.modules import pyspark_class
from spa_jupyter.spark.hooks import HERE, Hooks, hide_hooks, outside_spark, routed
from spa_jupyter.spark.writes import FILE_FORMATS


def hook_actions(hooks: Hooks) -> None:
    wrap = hooks.patches.wrap
    wrap(threading.Thread, "start", functools.partial(_thread_start, hooks))  # for Connect too
    if not HAS_CLASSIC:
        return
    for name, methods in BOUNDARIES.items():
        hooks.intercept(pyspark_class(name), methods)
    hooks.intercept(DataStreamWriter, STREAM_STARTS)
    wrap(utils.ForeachBatchFunction, "call", functools.partial(_foreach_batch, hooks))
    wrap(JavaMember, "__call__", functools.partial(_java_call, hooks))
    wrap(traceback_utils, "first_spark_call", lambda stock: _first_spark_call)
    wrap(conversion, "warn", _unless_sealed)
    for module in (sys.modules[JavaMember.__module__], captured):  # PySpark 3.5 has its own name
        wrap(module, "is_instance_of", _with_one_trip)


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
    """A reader's `load` may infer the schema of files. Only its caller tells it from a model's."""
    if member.name == "load" and sys._getframe(2).f_globals is vars(readwriter):
        with suppress(Py4JError):  # Spark 3.5 keeps the format private
            if member.container.source().lower() in FILE_FORMATS:
                return "read.load", Kind.READ
    return None


def _foreach_batch(hooks: Hooks, stock: Callable[..., Any]) -> Callable[..., Any]:
    def call(callback: Any, *arguments: Any) -> Any:
        # py4j calls back on the query's own thread, which has the properties that it started with.
        action = callback.session.sparkContext.getLocalProperty(ACTION_PROPERTY)
        if runner := hooks.interceptor.batch_runner(action):
            callback = copy.copy(callback)
            callback.func = functools.partial(runner, callback.func)
        return stock(callback, *arguments)

    return call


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


def _with_one_trip(stock: Callable[..., bool]) -> Callable[..., bool]:
    """PySpark asks this about 45 times to read an error, and py4j makes five trips for each."""

    def is_instance_of(gateway: Any, java_object: Any, java_class: Any) -> bool:
        if HERE.in_action and type(java_class) is str:
            return bool(_instance_test(gateway)(java_class, java_object))
        return stock(gateway, java_object, java_class)

    return is_instance_of


@functools.lru_cache(maxsize=1)
def _instance_test(gateway: Any) -> Any:
    return gateway.jvm.py4j.reflection.TypeUtil.isInstanceOf


def _unless_sealed(warn: Callable[..., None]) -> Callable[..., None]:
    """`toPandas` repeats an error as a warning, which is not masked, and may yet be ignored."""

    def warn_of_others(message: object, *rest: object) -> None:
        is_armed_error = HERE.route and "has reached the error below" in str(message)
        if not (OPENING in str(message) or (is_armed_error and "can not continue" in str(message))):
            warn(message, *rest)

    return warn_of_others
