"""Tells which of a task's transformations took its time, by looking at its stack now and then.

Spark times whole tasks, and PySpark runs all of a stage's functions in one. Timing each call would
cost more than many functions do.
"""

import functools
import random
import sys
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any, NamedTuple

from pyspark import TaskContext

from .internals import send
from .paths import is_library, is_spa, is_spark
from .rdd.pipeline import Shape, Step, take_apart
from .task import Task

_SECONDS_BETWEEN_LOOKS = 0.04
_MOST_FUNCTIONS = 50

Line = tuple[str, int]

_profiles: dict[Task, "Profile"] = {}


class Timed(NamedTuple):
    """One function of the user's. It travels as a plain tuple."""

    operation: str
    function: str
    written_at: Line
    checksum: int
    """Of its code, and that of the functions which it names."""
    seconds: dict[Line, float]
    """By the innermost line of the user's that was running."""


def profile(task: Task, command: object, is_stage: bool) -> None:
    """Time the functions of this command, along with the task's others."""
    if task not in _profiles:
        _profiles[task] = Profile(task.config.profile_channel)
        task.cleanup.callback(lambda: _profiles.pop(task).end())
    function = command[0] if isinstance(command, tuple) else command  # a UDTF is a class
    _profiles[task].add(function, is_stage)


class Profile:
    """One task's. It reports as (stage id, [Timed, ...])."""

    def __init__(self, channel: int) -> None:
        self._channel = channel
        context = TaskContext.get()  # the worker has cleared it by the end
        self._stage = context.stageId() if context else -1
        self._thread = threading.get_ident()
        self._timed: dict[int, Timed] = {}
        self._codes: list[CodeType] = []  # alive, so that their ids stay theirs
        self._looking = self._ended = False

    def add(self, function: Any, is_stage: bool) -> None:
        """`function` is an RDD stage's, or else a UDF."""
        for step in take_apart(function) if is_stage else [Step("udf", Shape.UDF, function, True)]:
            for own in _users_functions(step.function, set()):
                code = own.__code__
                at = step.defined_at or (code.co_filename, code.co_firstlineno)
                timed = Timed(step.name, own.__name__, at, _checksum(own, set()), {})
                self._timed.setdefault(id(code), timed)
                self._codes.append(code)
        if self._timed and not self._looking:
            self._looking = True
            threading.Thread(target=self._keep_looking, name="spa-profile", daemon=True).start()

    def end(self) -> None:
        self._ended = True
        if self._timed:
            timed = [(*each[:-1], each.seconds.copy()) for each in self._timed.values()]
            send(self._channel, (self._stage, timed))

    def _keep_looking(self) -> None:
        # At a fixed pace, a function with the same period would always be seen on one line.
        chance, before = random.Random(), time.monotonic()
        while True:
            time.sleep(_SECONDS_BETWEEN_LOOKS * chance.uniform(0.5, 1.5))
            if self._ended:
                return
            now = time.monotonic()
            self._charge(sys._current_frames().get(self._thread), now - before)
            before = now

    def _charge(self, frame: FrameType | None, seconds: float) -> None:
        line = None
        while frame:
            file = frame.f_code.co_filename
            here = file, frame.f_lineno or frame.f_code.co_firstlineno
            if timed := self._timed.get(id(frame.f_code)):
                line = line or here
                timed.seconds[line] = timed.seconds.get(line, 0) + seconds
                return
            if is_spa(file) or is_spark(file):
                return  # it is reading its input, whoever asked for that
            line = line or (None if is_library(file) else here)
            frame = frame.f_back


def _users_functions(value: object, seen: set[int]) -> Iterator[FunctionType]:
    """The outermost ones, inside whatever PySpark has wrapped them in."""
    if id(value) in seen:
        return
    seen.add(id(value))
    parts: list[object] = []
    if type(value) is FunctionType:
        file = value.__code__.co_filename
        if not (is_spark(file) or is_spa(file)):
            yield value
            return
        parts = _closed_over(value)
    elif type(value) is MethodType:
        parts = [value.__func__]
    elif type(value) is functools.partial:
        parts = [value.func]
    elif callable(value) and not issubclass(type(value), type):
        methods = (vars(kind).get("__call__") for kind in type(value).__mro__)
        parts = [next((each for each in methods if type(each) is FunctionType), None)]
    for part in parts:
        yield from _users_functions(part, seen)


def _closed_over(function: FunctionType) -> list[object]:
    values = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is empty
            values.append(cell.cell_contents)
    return values


def _checksum(function: FunctionType, seen: set[int]) -> int:
    """Equal for code that does the same, wherever it was written."""
    seen.add(id(function))
    parts: list[object] = []
    named = _closed_over(function)
    codes = [function.__code__]
    while codes:
        code = codes.pop()
        codes += [each for each in code.co_consts if type(each) is CodeType]
        # A set's order differs from one process to the next.
        constants = [
            sorted(map(repr, each)) if type(each) is frozenset else each
            for each in code.co_consts
            if type(each) is not CodeType
        ]
        parts += [code.co_code, code.co_names, constants]
        named += map(function.__globals__.get, code.co_names)
    for each in named:
        if type(each) is FunctionType and id(each) not in seen and len(seen) < _MOST_FUNCTIONS:
            parts.append(None if is_library(each.__code__.co_filename) else _checksum(each, seen))
    return zlib.crc32(ascii(parts).encode())
