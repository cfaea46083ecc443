"""Names the path from a user's function to the object that could not be pickled."""

import dis
import pickle
import traceback
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from pyspark import cloudpickle

from spa_jupyter.spark.compat.pickling import Nowhere, by_reference

_MOST_OBJECTS = 200_000
_OF_THE_DRIVER = ("SparkContext", "SparkSession", "RDD", "DataFrame", "Column")
_ATOMS = (str, bytes, int, float, bool, type(None), ModuleType)


@dataclass(frozen=True)
class Unpicklable:
    path: str
    type_name: str
    function: str | None
    """The user's function in which the path starts."""
    is_of_the_driver: bool = False

    @property
    def hint(self) -> str:
        found = f"{self.function or 'The job'} uses {self.path}, a {self.type_name}"
        if self.is_of_the_driver:
            way_out = "Collect or broadcast the data first, or use a join."
            return f"{found}, which works only on the driver. {way_out}"
        return (
            f"{found}, which cannot be pickled for the executors. "
            "Create it inside the function, or copy just the values that you need into variables."
        )


def unpicklable_path(error: BaseException) -> Unpicklable | None:
    """None if the error did not come from pickling, or the object is out of reach."""
    for root in _being_pickled(error):
        pickler = _TracingPickler()
        try:
            pickler.dump(root)  # type: ignore[no-untyped-call]
        except Exception:
            # Pickling is depth first, so it stopped at one of the last objects that it met.
            if found := _path_to(pickler.last_met, root):
                return found
    return None


class _TracingPickler(cloudpickle.Pickler):
    def __init__(self) -> None:
        super().__init__(Nowhere(), pickle.HIGHEST_PROTOCOL)  # type: ignore[no-untyped-call]
        self.last_met: object = None

    def reducer_override(self, value: Any) -> Any:
        self.last_met = value
        if _is_of_spark(value, "Broadcast", "Accumulator"):
            return int, ()  # pickling one would register it for the next job
        if _is_of_spark(value, *_OF_THE_DRIVER) and ".connect." not in type(value).__module__:
            raise pickle.PicklingError
        return super().reducer_override(value)  # type: ignore[no-untyped-call]


def _is_of_spark(value: Any, *names: str) -> bool:
    kinds = type(value).__mro__
    return any(k.__name__ in names and k.__module__.startswith("pyspark") for k in kinds)


def _being_pickled(error: BaseException | None) -> Iterator[Any]:
    for _ in range(10):
        if error is None:
            return
        for frame, _line in traceback.walk_tb(error.__traceback__):
            is_pyspark = frame.f_globals.get("__name__", "").startswith("pyspark")
            if is_pyspark and frame.f_code.co_name in ("dump", "dumps"):
                yield from (frame.f_locals[n] for n in ("obj", "value") if n in frame.f_locals)
        error = error.__cause__ or error.__context__


def _path_to(culprit: Any, root: Any) -> Unpicklable | None:
    """Breadth first, for the shortest path."""
    queue: deque[tuple[Any, str, str | None]] = deque([(root, "value", None)])
    seen = {id(root): root}
    while queue and len(seen) < _MOST_OBJECTS:
        value, path, function = queue.popleft()
        if value is culprit:
            return Unpicklable(
                path, type(value).__name__, function, _is_of_spark(value, *_OF_THE_DRIVER)
            )
        if isinstance(value, FunctionType) and not (value.__module__ or "").startswith("pyspark"):
            function = value.__name__
        with suppress(Exception):  # users' objects may refuse to be looked at
            for step, part in islice(_parts(value, path), _MOST_OBJECTS):
                if id(part) not in seen and type(part) not in _ATOMS:
                    seen[id(part)] = part
                    queue.append((part, step, function))
    return None


def _parts(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, FunctionType):
        yield from () if by_reference(value) else _variables(value)
    elif isinstance(value, MethodType):
        yield "self", value.__self__
        yield path, value.__func__
    elif isinstance(value, (staticmethod, classmethod)):
        yield path, value.__func__
    elif isinstance(value, property):
        yield path, value.fget
    elif isinstance(value, partial):
        yield from (
            (f"{path}.{name}", getattr(value, name)) for name in ("func", "args", "keywords")
        )
    elif isinstance(value, type):
        if not by_reference(value):
            yield from ((f"{value.__name__}.{name}", part) for name, part in vars(value).items())
            yield from ((base.__name__, base) for base in value.__bases__)
    else:
        yield from _contents(value, path)


def _contents(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, part in value.items():
            yield f"{path}[{key!r:.40}]", part
            yield f"a key of {path}", key
    elif isinstance(value, (list, tuple, deque)):
        yield from ((f"{path}[{place}]", part) for place, part in enumerate(value))
    elif isinstance(value, (set, frozenset)):
        yield from ((f"an item of {path}", part) for part in value)
    # What __getstate__ leaves out is not pickled, and so is not at fault.
    state = value.__getstate__()
    for group in state if isinstance(state, tuple) else [state]:
        if isinstance(group, dict):
            yield from ((f"{path}.{name}", part) for name, part in group.items())
        else:
            yield f"{path}.__getstate__()", group
    yield path, type(value)


def _variables(function: FunctionType) -> Iterator[tuple[str, Any]]:
    code = function.__code__
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # an empty cell
            yield name, cell.cell_contents
    yield from ((n, function.__globals__[n]) for n in _globals(code) if n in function.__globals__)
    positional = reversed(code.co_varnames[: code.co_argcount])
    yield from zip(positional, reversed(function.__defaults__ or ()), strict=False)
    yield from (function.__kwdefaults__ or {}).items()
    yield from ((f"{function.__name__}.{name}", part) for name, part in vars(function).items())


def _globals(code: CodeType) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if "GLOBAL" in each.opname)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals(constant)
