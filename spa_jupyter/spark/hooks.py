"""Intercepts PySpark's actions while anything is armed. Each back end's `hooks` says where."""

import functools
import sys
import threading
import traceback
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from types import CodeType, FrameType, FunctionType
from typing import Any, Protocol

from spa_jupyter.executor.capture.exception_chains import hide_spa_frames
from spa_jupyter.executor.paths import is_spa, is_spark
from spa_jupyter.spark.calls import SHOWN_AS, Call, Kind, Submission
from spa_jupyter.spark.monkeypatches import Monkeypatches

Route = Callable[[Submission], Any]


class Interceptor(Protocol):
    def run(self, call: Call) -> Any:
        """Perform the call, inside `routed` so as to see its submissions."""

    def batch_runner(self, action: str | None) -> Callable[..., None] | None:
        """If that action started a stream: what calls its `foreachBatch` function."""

    def thread_starting(self, thread: threading.Thread) -> None: ...


class _Here(threading.local):
    in_action = False
    route: Route | None = None


HERE = _Here()


def routed(route: Route | None) -> AbstractContextManager[None]:
    """Send this thread's submissions through `route`. With None, nothing is intercepted."""
    return _ForNow(True, route)


def outside_action() -> AbstractContextManager[None]:
    """For code that may run other cells before an intercepted action returns."""
    return _ForNow(False, None)


class _ForNow:
    def __init__(self, in_action: bool, route: Route | None) -> None:
        self._state = in_action, route

    def __enter__(self) -> None:
        self._before = HERE.in_action, HERE.route
        HERE.in_action, HERE.route = self._state

    def __exit__(self, *_: object) -> None:
        HERE.in_action, HERE.route = self._before


class Hooks:
    def __init__(self, interceptor: Interceptor) -> None:
        self.interceptor = interceptor
        self.patches = Monkeypatches()
        self._redirections: dict[FunctionType, tuple[CodeType, FunctionType]] = {}

    def intercept(self, owner: type | None, actions: Mapping[str, Kind]) -> None:
        for name, kind in actions.items():
            self._redirect(owner, name, kind)

    def _redirect(self, owner: type | None, name: str, kind: Kind) -> None:
        """Swap the code, not the method: `act = rdd.collect` may have been bound earlier."""
        method = getattr(owner, name, None)
        if type(method) is not FunctionType or method.__closure__:
            self.patches.wrap(owner, name, functools.partial(self.as_action, name, kind))
            return
        if method not in self._redirections:
            stock = FunctionType(method.__code__, method.__globals__, name, method.__defaults__)
            stock.__kwdefaults__ = method.__kwdefaults__
            self._redirections[method] = _code_calling(self.as_action(name, kind, stock)), stock
        code, stock = self._redirections[method]
        self.patches.set(method, "__code__", code)
        self.patches.set(method, "__wrapped__", stock)  # where `inspect` finds the signature

    def run(self, name: str, kind: Kind, receiver: Any, perform: Callable[[Any], Any]) -> Any:
        _, _, caller = outside_spark(sys._getframe())
        file, line = caller.f_code.co_filename, caller.f_lineno
        with routed(None):
            return self.interceptor.run(Call(name, kind, file, line, receiver, perform))

    def as_action(self, name: str, kind: Kind, stock: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(stock)
        def action(receiver: Any, *args: Any, **kwargs: Any) -> Any:
            if HERE.in_action or not self.patches:
                return stock(receiver, *args, **kwargs)
            writes = kind is Kind.WRITE and not name.startswith(("saveAs", "sql"))
            shown = f"write.{name}" if writes else SHOWN_AS.get(name, name)
            try:
                return self.run(shown, kind, receiver, lambda on: stock(on, *args, **kwargs))
            except BaseException as error:
                hide_hooks(error)
                raise

        return action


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


def hide_hooks(error: BaseException) -> None:
    """Leave the traceback as it would be unarmed, unless the error is Spa's own."""
    *_, (innermost, _) = traceback.walk_tb(error.__traceback__)
    if not is_spa(innermost.f_code.co_filename):
        hide_spa_frames(error)


def outside_spark(frame: FrameType) -> tuple[FrameType | None, FrameType, FrameType]:
    """PySpark's outermost frame, the outermost of its or Spa's, and the one that called that."""
    call, entry = None, frame
    while frame.f_back:
        file = frame.f_code.co_filename
        if is_spark(file):
            call = frame
        elif not is_spa(file):
            break
        entry, frame = frame, frame.f_back
    return call, entry, frame
