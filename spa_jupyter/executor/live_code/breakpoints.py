"""Swaps in code that the driver compiled with breakpoint checks, and swaps it out again.

Tracing would cost many times the function itself. A compiled check reads its probe from the
code's constants, where the driver left a marker, so it needs no name and adds no local.
"""

import gc
import importlib
import marshal
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, TypedDict

from ..paths import is_library

PROBE_MARKER = "<spa breakpoint>"
"""Followed by the breakpoint's id."""

_MOST_OBJECTS = 50_000
_MOST_ITEMS = 200
_LEAVES = frozenset((str, bytes, int, float, bool, type(None), CodeType, FrameType))

Extent = tuple[int, int, int, int]
"""Line, column, end line and end column."""
OnHit = Callable[[FrameType, str], None]
OnError = Callable[[str, BaseException], None]


class Patch(TypedDict):
    file: str
    module: str | None
    """None for a notebook's or a script's own code."""
    qualname: str
    first_line: int
    body: Extent | None
    """For a lambda, what tells it from others on its line."""
    nested: bool
    """False if the function that defines this one already checks the same line."""
    code: bytes
    names: tuple[str, ...]
    """The globals that the conditions read."""


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def lies_within(code: CodeType, body: Extent) -> bool:
    return any(
        body[:2] <= (line, column) < (end_line, end_column) <= body[2:]
        for line, end_line, column, end_column in code.co_positions()
        if line and end_line and column is not None and end_column is not None
    )


class _Probe:
    """What a compiled check calls. Nothing that happens in here reaches the job."""

    __slots__ = ("_id", "_on_error", "_on_hit", "_reported", "on")
    Error = Exception

    def __init__(self, id: str, on_hit: OnHit, on_error: OnError) -> None:
        self.on, self._reported = True, False
        self._id, self._on_hit, self._on_error = id, on_hit, on_error

    def hit(self) -> None:
        self._on_hit(sys._getframe(1), self._id)

    def failed(self) -> None:
        error = sys.exception()
        if error is not None and not self._reported:
            self._reported = True
            with suppress(Exception):
                self._on_error(self._id, error)


class Installed:
    """Breakpoints that are in place."""

    def __init__(self, patches: list[Patch], on_hit: OnHit, on_error: OnError) -> None:
        self._patches = patches
        self._on_hit, self._on_error = on_hit, on_error
        self._probes: dict[str, _Probe] = {}
        self._originals: list[tuple[FunctionType, CodeType]] = []
        self._added: list[tuple[dict[str, Any], str]] = []

    def switch_off(self, id: str) -> None:
        """From now on the check costs one attribute read, and its condition is not evaluated."""
        if id in self._probes:
            self._probes[id].on = False

    def undo(self) -> None:
        # Closures made in the meantime keep their checks, and a module may hold on to one.
        for id in self._probes:
            self.switch_off(id)
        while self._originals:
            function, code = self._originals.pop()
            function.__code__ = code
        while self._added:
            scope, name = self._added.pop()
            scope.pop(name, None)

    def apply(self, function: FunctionType, values: Mapping[str, object]) -> None:
        original, needed = function.__code__, set[str]()
        if not any(_is_file_of(patch, original) for patch in self._patches):
            return
        code = self._patched(original, original.co_filename, needed, nested=False)
        if code is original:
            return
        self._originals.append((function, original))
        function.__code__ = code
        for name in (needed & values.keys()) - function.__globals__.keys():
            function.__globals__[name] = values[name]
            self._added.append((function.__globals__, name))

    def _patched(self, code: CodeType, file: str, needed: set[str], nested: bool) -> CodeType:
        for patch in self._patches:
            if (patch["nested"] or not nested) and _matches(patch, code):
                checked = marshal.loads(patch["code"])
                if checked.co_freevars == code.co_freevars:
                    code = checked
                    needed.update(patch["names"])
                    break
        constants = tuple(self._constant(each, file, needed) for each in code.co_consts)
        same = all(new is old for new, old in zip(constants, code.co_consts, strict=True))
        if same and code.co_filename == file:
            return code
        return code.replace(co_consts=constants, co_filename=file)

    def _constant(self, constant: object, file: str, needed: set[str]) -> object:
        if isinstance(constant, CodeType):
            return self._patched(constant, file, needed, nested=True)
        if isinstance(constant, str) and constant.startswith(PROBE_MARKER):
            id = constant.removeprefix(PROBE_MARKER)
            return self._probes.setdefault(id, _Probe(id, self._on_hit, self._on_error))
        return constant


def install(
    patches: list[Patch],
    roots: Iterable[object],
    on_hit: OnHit,
    on_error: OnError,
    values: Mapping[str, object] | None = None,
) -> Installed:
    """Patch what `roots` can reach, and the patches' modules.

    Both callbacks are given the breakpoint's id. `on_error` is called once for each breakpoint
    whose condition, or `on_hit`, raises. `values` are the globals that only conditions read.
    """
    installed, starts = Installed(patches, on_hit, on_error), list(roots)
    modules = {patch["module"] for patch in patches if patch["module"]}
    for name in modules:
        # The task may import it only later. If it cannot be imported, its code cannot run either.
        with suppress(Exception):
            starts += vars(importlib.import_module(name)).values()
    for function in list(_functions_from(starts, modules)) if patches else ():
        installed.apply(function, values or {})
    return installed


def _is_file_of(patch: Patch, code: CodeType) -> bool:
    if patch["module"] is None:
        return code.co_filename == patch["file"]
    # A worker has its own copy of a module, under another folder.
    return os.path.basename(code.co_filename) == os.path.basename(patch["file"])


def _matches(patch: Patch, code: CodeType) -> bool:
    if (code.co_qualname, code.co_firstlineno) != (patch["qualname"], patch["first_line"]):
        return False
    return _is_file_of(patch, code) and (patch["body"] is None or lies_within(code, patch["body"]))


def _functions_from(roots: list[object], modules: set[str]) -> Iterator[FunctionType]:
    """Breadth first, so that large data cannot use up the limit before nearby code is found."""
    waiting = deque(roots)
    seen: dict[int, object] = {}
    while waiting and len(seen) < _MOST_OBJECTS:
        value = waiting.popleft()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if type(value) is FunctionType:
            yield value
        waiting.extend(each for each in _held_by(value, modules) if type(each) not in _LEAVES)


def _held_by(value: Any, modules: set[str]) -> Iterable[object]:
    kind = type(value)
    if kind is FunctionType:
        held = [value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value)]
        if not is_library(value.__code__.co_filename):
            names = (name for code in codes_in(value.__code__) for name in code.co_names)
            held += map(value.__globals__.get, names)
        return held
    if issubclass(kind, ModuleType):
        return ()
    if issubclass(kind, type):
        file = getattr(sys.modules.get(value.__module__), "__file__", None)
        installed = value.__module__ == "builtins" or (file and is_library(file))
        if installed and value.__module__ not in (*modules, "__main__"):
            return ()
        return [*vars(value).values(), *value.__bases__]
    if kind in (dict, list, tuple, set, frozenset):
        return list(islice(value.values() if kind is dict else value, _MOST_ITEMS))
    return gc.get_referents(value)[:_MOST_ITEMS]
