"""Runs code of the user's that may never return, such as a `__repr__`."""

import ctypes
import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


class Overdue(Exception):
    """The call did not return in time."""


def within(seconds: float, call: Callable[[], T]) -> T:
    """Return `call()`, or raise `Overdue`.

    A thread, unlike an alarm signal, works off the main thread, leaves the user's own alarms
    alone, and can be walked away from when the code swallows every exception.
    """
    outcome: dict[str, Any] = {}

    def run() -> None:
        try:
            outcome["value"] = call()
        except BaseException as error:
            outcome["error"] = error

    thread = threading.Thread(target=run, name="spa-deadline", daemon=True)
    thread.start()
    thread.join(seconds)
    if thread.is_alive():
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit)
        )
        raise Overdue
    if "error" in outcome:
        raise outcome.pop("error")
    value: T = outcome["value"]
    return value
