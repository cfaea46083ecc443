"""Tells, without running it, whether a function draws on chance or the clock."""

from collections.abc import Iterator
from functools import partial
from types import FunctionType, MethodType, ModuleType

from spa_jupyter.executor.live_code.breakpoints import codes_in
from spa_jupyter.executor.paths import is_library, is_spark
from spa_jupyter.patching.values import contents

_ALL_BY_CHANCE = ("random", "numpy.random", "secrets")
_SOME_BY_CHANCE = {
    "time": ("time", "time_ns", "monotonic", "perf_counter"),
    "datetime": ("now", "utcnow", "today"),
    "uuid": ("uuid1", "uuid4"),
    "os": ("urandom", "getpid"),
    "numpy": ("random",),
}


def doubts_about(function: object) -> list[str]:
    used = next(_unsteady(function, set(), set()), None)
    return [f"may be nondeterministic, as its function uses `{used}`"] if used else []


def _unsteady(value: object, names: set[str], seen: set[int]) -> Iterator[str]:
    """`names` are all that the code which refers to the value mentions."""
    if isinstance(value, partial):
        value = value.func
    if isinstance(value, MethodType):
        value = value.__func__
    if isinstance(value, FunctionType):
        file = value.__code__.co_filename
        if is_spark(file) or not is_library(file):
            yield from _used_by(value, seen)
            return
    if isinstance(value, ModuleType):
        home = value.__name__
    else:
        owner = getattr(value, "__self__", value) if callable(value) else value
        own = getattr(value, "__module__", None) if callable(value) else None
        home = own or (owner if isinstance(owner, type) else type(owner)).__module__
        names = {*names, getattr(value, "__name__", "")} if callable(value) else set(names)
    if str(home).startswith("numpy.random") or home in _ALL_BY_CHANCE:
        yield home
    yield from (f"{home}.{name}" for name in _SOME_BY_CHANCE.get(home, ()) if name in names)


def _used_by(function: FunctionType, seen: set[int]) -> Iterator[str]:
    if id(function) in seen:
        return
    seen.add(id(function))
    values, names = list(map(contents, function.__closure__ or ())), set[str]()
    if not is_spark(function.__code__.co_filename):
        names = {name for code in codes_in(function.__code__) for name in code.co_names}
        values += [function.__globals__[name] for name in names if name in function.__globals__]
        # A module that it imports for itself is among neither.
        imported = names & {*_ALL_BY_CHANCE, *_SOME_BY_CHANCE} - function.__globals__.keys()
        values += map(ModuleType, sorted(imported))
    for value in values:
        yield from _unsteady(value, names, seen)
