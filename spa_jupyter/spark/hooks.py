"""Intercepts PySpark's actions while anything is armed, and puts everything back afterwards."""

import functools
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from types import CodeType, FrameType, FunctionType
from typing import Any, Protocol

import pyspark
from py4j.java_gateway import JavaMember, JavaObject
from py4j.protocol import Py4JError
from pyspark import traceback_utils
from pyspark.sql import readwriter
from pyspark.sql.pandas import conversion
from pyspark.sql.streaming.readwriter import DataStreamWriter

from spa_jupyter.executor.capture.exception_chains import hide_spa_frames
from spa_jupyter.executor.capture.sealing import OPENING
from spa_jupyter.executor.paths import is_spa, is_spark
from spa_jupyter.spark.calls import (
    BOUNDARIES,
    SHOWN_AS,
    Call,
    Kind,
    Submission,
    lone_action,
    submits,
)
from spa_jupyter.spark.connect.client import REQUESTS, boundaries, sql, with_reports

Route = Callable[[Submission], Any]
_ABSENT = object()


class Interceptor(Protocol):
    def run(self, call: Call) -> Any:
        """Perform the call, inside `routed` so as to see its submissions."""

    def stream_starting(self) -> None: ...

    def thread_starting(self, thread: threading.Thread) -> None: ...


class _Here(threading.local):
    in_action = False
    route: Route | None = None


_here = _Here()


def routed(route: Route | None) -> AbstractContextManager[None]:
    """Send this thread's submissions through `route`. With None, nothing is intercepted."""
    return _for_now(True, route)


def outside_action() -> AbstractContextManager[None]:
    """For code that may run other cells before an intercepted action returns."""
    return _for_now(False, None)


@contextmanager
def _for_now(in_action: bool, route: Route | None) -> Iterator[None]:
    before = _here.in_action, _here.route
    _here.in_action, _here.route = in_action, route
    try:
        yield
    finally:
        _here.in_action, _here.route = before


def route_requests(client: Any) -> None:
    """Let `routed` see a Connect client's requests. It stays so, since scans come at any time."""
    if REQUESTS in vars(client):
        return
    stock = getattr(client, REQUESTS)

    def execute(request: Any, *args: Any, **kwargs: Any) -> Any:
        def send(request: Any) -> Any:
            return with_reports(client, stock(request, *args, **kwargs))

        if (route := _here.route) is None:
            return send(request)
        with routed(None):
            return route(Submission("execute", client, (request,), send))

    setattr(client, REQUESTS, execute)


class Hooks:
    def __init__(self, interceptor: Interceptor) -> None:
        self._interceptor = interceptor
        self._replaced: list[tuple[Any, str, Any]] = []
        self._hooks_connect = False
        self._redirections: dict[FunctionType, tuple[CodeType, FunctionType]] = {}

    def install(self) -> None:
        if not self._replaced:
            self._hook_classic()
        if not self._hooks_connect and "pyspark.sql.connect.session" in sys.modules:
            self._hook_connect()

    def _hook_connect(self) -> None:
        self._hooks_connect = True
        for owner, methods in boundaries():
            for method, kind in methods.items():
                self._redirect(owner, method, kind)
        self._replace(*sql(), self._sql)

    def _hook_classic(self) -> None:
        for name, methods in BOUNDARIES.items():
            owner = pyspark_class(name)
            for method, kind in methods.items():
                self._redirect(owner, method, kind)
        for method in ("start", "toTable"):
            self._replace(DataStreamWriter, method, self._stream)
        self._replace(JavaMember, "__call__", self._java_call)
        self._replace(threading.Thread, "start", self._thread_start)
        self._replace(traceback_utils, "first_spark_call", lambda stock: _first_spark_call)
        self._replace(conversion, "warn", _unless_sealed)

    def uninstall(self) -> None:
        self._hooks_connect = False
        while self._replaced:
            owner, name, original = self._replaced.pop()
            if original is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, original)

    def _replace(self, owner: Any, name: str, wrap: Callable[[Any], Any]) -> None:
        if (stock := getattr(owner, name, None)) is not None:
            inherited = isinstance(owner, type) and name not in vars(owner)
            self._replaced.append((owner, name, _ABSENT if inherited else stock))
            setattr(owner, name, wrap(stock))

    def _redirect(self, owner: Any, name: str, kind: Kind) -> None:
        """Swap the code, not the method: `act = rdd.collect` may have been bound earlier."""
        method = getattr(owner, name, None)
        if type(method) is not FunctionType or method.__closure__:
            self._replace(owner, name, functools.partial(self._boundary, name, kind))
            return
        if method not in self._redirections:
            stock = FunctionType(method.__code__, method.__globals__, name, method.__defaults__)
            stock.__kwdefaults__ = method.__kwdefaults__
            self._redirections[method] = _code_calling(self._boundary(name, kind, stock)), stock
        code, stock = self._redirections[method]
        self._replace(method, "__code__", lambda _: code)
        self._replaced.append((method, "__wrapped__", vars(method).get("__wrapped__", _ABSENT)))
        vars(method)["__wrapped__"] = stock  # where `inspect` finds the signature

    def _run(self, name: str, kind: Kind, receiver: Any, perform: Callable[[Any], Any]) -> Any:
        caller = _outside_spark(sys._getframe())[1]
        file, line = caller.f_code.co_filename, caller.f_lineno
        with routed(None):
            return self._interceptor.run(Call(name, kind, file, line, receiver, perform))

    def _boundary(self, name: str, kind: Kind, stock: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(stock)
        def action(receiver: Any, *args: Any, **kwargs: Any) -> Any:
            if _here.in_action or not self._replaced:
                return stock(receiver, *args, **kwargs)
            writes = kind is Kind.WRITE and not name.startswith(("saveAs", "sql"))
            shown = f"write.{name}" if writes else SHOWN_AS.get(name, name)
            try:
                return self._run(shown, kind, receiver, lambda on: stock(on, *args, **kwargs))
            except BaseException as error:
                _hide_hooks(error)
                raise

        return action

    def _java_call(self, stock: Callable[..., Any]) -> Callable[..., Any]:
        def submit(member: JavaMember, arguments: tuple[Any, ...]) -> Any:
            route = _here.route
            if route is None:
                return stock(member, *arguments)
            submission = Submission(
                member.name,
                member.container if isinstance(member.container, JavaObject) else None,
                arguments,
                functools.partial(stock, member),
            )
            with routed(None):
                return route(submission)

        def call(member: JavaMember, *arguments: Any) -> Any:
            try:
                if _here.in_action:
                    if _here.route and submits(member.name):
                        return submit(member, arguments)
                elif lone := lone_action(member.name, arguments) or _loading(member):
                    return self._run(*lone, None, lambda _: submit(member, arguments))
                return stock(member, *arguments)
            except BaseException as error:
                if not _here.in_action:
                    _hide_hooks(error)
                raise

        return call

    def _sql(self, stock: Callable[..., Any]) -> Callable[..., Any]:
        command = self._boundary("sql", Kind.WRITE, stock)

        @functools.wraps(stock)
        def sql(session: Any, *args: Any, **kwargs: Any) -> Any:
            return (command if lone_action("sql", args) else stock)(session, *args, **kwargs)

        return sql

    def _stream(self, stock: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(stock)
        def start(*args: Any, **kwargs: Any) -> Any:
            self._interceptor.stream_starting()
            return stock(*args, **kwargs)

        return start

    def _thread_start(self, stock: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(stock)
        def start(thread: threading.Thread) -> None:
            # py4j's threads run a stream's batches, which belong to no cell.
            if not sys._getframe(1).f_globals.get("__name__", "").startswith("py4j"):
                self._interceptor.thread_starting(thread)
            stock(thread)

        return start


def _loading(member: JavaMember) -> tuple[str, Kind] | None:
    """A reader's `load` may infer the schema of JSON. Only its caller tells it from a model's."""
    if member.name == "load" and sys._getframe(2).f_globals is vars(readwriter):
        with suppress(Py4JError):  # Spark 3.5 keeps the format private
            if member.container.source().lower() == "json":
                return "read.load", Kind.READ
    return None


def _code_calling(target: Callable[..., Any]) -> CodeType:
    """It will run with PySpark's globals and no closure, so the target is one of its constants."""

    def redirected(*args: Any, **kwargs: Any) -> Any:
        hook: Any = "the target"
        try:
            return hook(*args, **kwargs)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise

    code = redirected.__code__
    return code.replace(co_consts=tuple(target if c == "the target" else c for c in code.co_consts))


def _hide_hooks(error: BaseException) -> None:
    """Leave the traceback as it would be unarmed, unless the error is Spa's own."""
    *_, (innermost, _) = traceback.walk_tb(error.__traceback__)
    if not is_spa(innermost.f_code.co_filename):
        hide_spa_frames(error)


def pyspark_class(name: str) -> Any:
    if name == "DataFrame":
        try:
            from pyspark.sql.classic.dataframe import DataFrame
        except ImportError:  # before Connect had a class of its own
            return pyspark.sql.DataFrame
        return DataFrame
    homes = (pyspark, readwriter, pyspark.sql)
    return next((getattr(home, name) for home in homes if hasattr(home, name)), None)


def _outside_spark(frame: FrameType) -> tuple[str, FrameType]:
    """The outermost of the PySpark calls that led here, and the frame that made it."""
    function = ""
    while frame.f_back:
        file = frame.f_code.co_filename
        if is_spark(file):
            function = frame.f_code.co_name
        elif not is_spa(file):
            break
        frame = frame.f_back
    return function, frame


def _first_spark_call() -> Any:
    """PySpark's own would name a hook as the place that a job was started from."""
    function, caller = _outside_spark(sys._getframe())
    return traceback_utils.CallSite(function, caller.f_code.co_filename, caller.f_lineno)


def _unless_sealed(warn: Callable[..., None]) -> Callable[..., None]:
    """`toPandas` repeats an error as a warning before it raises."""
    return lambda message, *rest: None if OPENING in str(message) else warn(message, *rest)
