"""Swaps the notebook's current definitions into freshly unpickled steps."""

import dis
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

from spa_jupyter.executor.breakpoints import codes_in
from spa_jupyter.executor.pipeline import Step


def with_current_code(steps: list[Step], copy: Callable[[Any], Any]) -> list[Step]:
    """Alters the functions of `steps`. `copy` detaches a value from the notebook's own."""
    refresher = _Refresher(copy)
    return [replace(step, function=refresher.refresh(step.function)) for step in steps]


class _Refresher:
    def __init__(self, copy: Callable[[Any], Any]) -> None:
        self._copy = copy
        self._notebook = vars(sys.modules["__main__"])
        self._seen: dict[int, tuple[object, Any]] = {}

    def refresh(self, value: Any) -> Any:
        if id(value) not in self._seen:
            self._seen[id(value)] = value, value  # a closure may hold itself
            self._seen[id(value)] = value, self._current(value)
        return self._seen[id(value)][1]

    def _current(self, value: Any) -> Any:
        kind = type(value)
        if kind is FunctionType:
            return self._function(value)
        if kind is MethodType:
            return getattr(self.refresh(value.__self__), value.__name__, value)
        if kind is partial:
            keywords = {name: self.refresh(item) for name, item in value.keywords.items()}
            return partial(self.refresh(value.func), *map(self.refresh, value.args), **keywords)
        if isinstance(value, type):
            today = self._named(value)
            return today if isinstance(today, type) else value
        if isinstance(today := self._named(kind), type):
            with suppress(TypeError, AttributeError):  # the layouts differ, or it is frozen
                object.__setattr__(value, "__class__", today)
        elif (kind.__module__, kind.__name__) == ("pyspark.shuffle", "Aggregator"):
            vars(value).update({name: self.refresh(item) for name, item in vars(value).items()})
        return value

    def _named(self, definition: Any) -> Any:
        """What the notebook now has under the name that `definition` was made with."""
        if definition.__module__ != "__main__":
            return None
        first, *rest = definition.__qualname__.split(".")
        found = self._notebook.get(first)
        for name in rest:
            found = getattr(found, name, None)
        return found

    def _function(self, function: FunctionType) -> Any:
        code = function.__code__
        is_original = code.co_qualname == function.__qualname__
        if callable(today := self._named(function)):
            # A decorator may have taken the name since; the caller holds that wrapper already.
            inner = (each for each in _wrapped(today) if _qualname(each) == code.co_qualname)
            return self._copy(next(inner, today) if is_original else today)
        module = sys.modules.get(function.__globals__.get("__name__", ""))
        if module and vars(module) is function.__globals__ and "<" not in code.co_qualname:
            return function  # pickled by name, so it is shared and already current
        if function.__globals__.get("__name__") == "__main__":
            function.__code__ = self._nested_code(code)
            names = _global_names(function.__code__) & self._notebook.keys()
            function.__globals__.update(self._copy({name: self._notebook[name] for name in names}))
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # an empty cell
                cell.cell_contents = self.refresh(cell.cell_contents)
        if function.__defaults__:
            function.__defaults__ = tuple(map(self.refresh, function.__defaults__))
        return function

    def _nested_code(self, code: CodeType) -> CodeType:
        """Today's code of a nested `def`, if it closes over the same variables."""
        outer = self._notebook.get(code.co_qualname.partition(".")[0])
        if code.co_name == "<lambda>" or not isinstance(outer, FunctionType):
            return code
        wanted = code.co_qualname, code.co_freevars
        same = [c for c in codes_in(outer.__code__) if (c.co_qualname, c.co_freevars) == wanted]
        return same[0] if len(same) == 1 else code


def _global_names(code: CodeType) -> set[str]:
    loads = (op for each in codes_in(code) for op in dis.get_instructions(each))
    return {op.argval for op in loads if op.opname in ("LOAD_GLOBAL", "LOAD_NAME")}


def _qualname(function: object) -> str | None:
    return function.__code__.co_qualname if isinstance(function, FunctionType) else None


def _wrapped(function: Any) -> Iterator[Any]:
    yield function
    yield inspect.unwrap(function)
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):
            yield cell.cell_contents
