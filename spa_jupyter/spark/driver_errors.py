"""Finds the value at fault when PySpark's own Python fails on the driver, from the error's frames.

That is a value that a sort or a reduction cannot merge, or an object that cannot be pickled.
"""

import dis
import pickle
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from itertools import islice
from traceback import walk_tb
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from pyspark import cloudpickle

from spa_jupyter.executor.live_code.breakpoints import codes_in
from spa_jupyter.executor.paths import is_spark
from spa_jupyter.executor.rdd.early_checks import MergeCheck
from spa_jupyter.spark.compat.modules import Nowhere, by_reference

_MOST_CANDIDATES = 12
# PySpark's method, and its locals that hold the function and the values.
_MERGING_STEPS = {
    "RDD.sortByKey": ("sort", "keyfunc", "samples"),
    "RDD.reduce": ("merge", "f", "vals"),
    "RDD.fold": ("merge", "op", "vals"),
    "RDD.aggregate": ("merge", "combOp", "vals"),
}
_MOST_OBJECTS = 200_000
_OF_THE_DRIVER = ("SparkContext", "SparkSession", "RDD", "DataFrame", "Column")
_ATOMS = (str, bytes, int, float, bool, type(None), ModuleType)


def is_merging(error: BaseException) -> bool:
    """Whether it came from the driver's part of an RDD's sort or reduction."""
    return _merging_step(error) is not None


def merge_check_for(error: BaseException) -> MergeCheck | None:
    """What lets the workers find the record behind such an error.

    A sort orders a sample of its keys here, and a reduction merges the partitions' results. Either
    fails on two values, of which one is sound: the one that goes with most of the others.
    """
    if (step := _merging_step(error)) is None:
        return None
    kind, function, values = step
    combine = function if kind == "merge" else lambda *pair: sorted(pair, key=function)
    some = values[:: -(-len(values) // _MOST_CANDIDATES)]
    goes = [[_combines(combine, one, other) for other in some] for one in some]
    best = max(range(len(some)), key=lambda number: sum(goes[number]))
    rivals = (sum(row) for row, agrees in zip(goes, goes[best], strict=True) if not agrees)
    if sum(goes[best]) <= max(rivals, default=0):
        return None
    return kind, cloudpickle.dumps(function), cloudpickle.dumps(some[best], pickle.HIGHEST_PROTOCOL)


def _merging_step(error: BaseException) -> tuple[str, Callable[..., Any], list[Any]] | None:
    for frame, _ in walk_tb(error.__traceback__):
        code, names = frame.f_code, frame.f_locals
        if is_spark(code.co_filename) and code.co_qualname in _MERGING_STEPS:
            kind, function, values = _MERGING_STEPS[code.co_qualname]
            if names.get(values):
                return kind, names[function], names[values]
    return None


def _combines(combine: Callable[..., Any], one: object, other: object) -> bool:
    try:
        combine(deepcopy(one), deepcopy(other))
    except Exception:
        return False
    return True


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
    """The path from the user's function. None if the error is not of pickling, or none is found."""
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
        for frame, _line in walk_tb(error.__traceback__):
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
    instructions = (op for each in codes_in(code) for op in dis.get_instructions(each))
    return (op.argval for op in instructions if "GLOBAL" in op.opname)
