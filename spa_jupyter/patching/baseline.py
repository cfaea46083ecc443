"""The user's variables as they stood at one moment, by reference and in shallow copies."""

import re
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice
from operator import is_
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from spa_jupyter.executor.live_code.breakpoints import codes_in
from spa_jupyter.executor.live_code.journal import MISSING, Journal
from spa_jupyter.executor.paths import is_library, is_users_file
from spa_jupyter.patching.equality import contents, is_pandas, is_users_class, members, same
from spa_jupyter.patching.modules import users_modules
from spa_jupyter.patching.signatures import signatures_in

_HISTORY = re.compile(r"_+|_i+|_i?\d+|_[iod]h|In|Out|__\w+__|@.*")
_ATOMS = frozenset((str, bytes, int, float, bool, type(None), ModuleType))
_MOST_PARTS = 100
_MOST_FOLLOWED = 50
_MOST_ITEMS = 20_000
_MOST_BYTES = 200_000


class FunctionState(NamedTuple):
    code: CodeType
    defaults: tuple[Any, ...] | None
    keyword_defaults: dict[str, Any] | None

    @classmethod
    def of(cls, function: FunctionType) -> "FunctionState":
        return cls(function.__code__, function.__defaults__, function.__kwdefaults__)

    def write(self, function: FunctionType, journal: Journal) -> None:
        for name, value in zip(("__code__", "__defaults__", "__kwdefaults__"), self, strict=True):
            journal.set(function, name, value)


def is_from_spa(value: object) -> bool:
    """A copy of a namespace must leave these out, or each run would keep the one before alive."""
    return str(type(value).__module__).startswith("spa_jupyter.api.")


def _items(value: Any) -> list[object] | None:
    """What a value holds directly, or None if that is unknown or too much to keep."""
    kind = type(value)
    if kind is FunctionType:
        return [contents(cell) for cell in value.__closure__ or ()]
    if issubclass(kind, type):
        return _items(dict(sorted(members(value).items()))) if is_users_class(value) else None
    if issubclass(kind, dict):
        return [*dict.values(value), *dict.keys(value)] if len(value) <= _MOST_ITEMS else None
    if kind in (list, tuple, set, deque):
        return list(value) if len(value) <= _MOST_ITEMS else None
    if kind in (staticmethod, classmethod):
        return [value.__func__]
    if kind is MethodType:
        return [value.__self__]
    if kind is partial:
        return [value.func, value.args, value.keywords]
    if kind.__name__ == "ndarray":
        return [value.tobytes()] if value.nbytes <= _MOST_BYTES else None
    if kind.__dictoffset__ and (kind.__name__ == "SimpleNamespace" or is_users_class(kind)):
        return _items(object.__getattribute__(value, "__dict__"))
    return None


def _is_bulk_data(value: object) -> bool:
    is_container = isinstance(value, dict) or type(value) in (list, tuple, set, deque)
    return is_container or type(value).__name__ == "ndarray" or is_pandas(value)


class Scope:
    """A namespace, or the variables of a function that was running."""

    def __init__(self, space: dict[str, Any], frame: FrameType | None = None) -> None:
        self.space, self.frame = space, frame
        self.was = {
            name: value
            for name, value in list(self.now.items())
            if isinstance(name, str) and not _HISTORY.fullmatch(name) and not is_from_spa(value)
        }
        self.udfs = signatures_in(self.was)
        self.functions: dict[FunctionType, FunctionState] = {}
        self.classes: list[tuple[type, dict[str, Any]]] = []
        self._held = {
            name: list(islice(self._parts(value), _MOST_PARTS))
            for name, value in self.was.items()
            if type(value) not in _ATOMS
        }

    @property
    def now(self) -> Mapping[str, Any]:
        return self.frame.f_locals if self.frame else self.space

    def is_mutated(self, name: str) -> bool:
        for value, before in self._held.get(name, ()):
            after = _items(value) or []
            if len(before) != len(after) or not (
                all(map(is_, before, after)) or same(before, after)
            ):
                return True
        return False

    def may_hide_change(self, name: str) -> bool:
        """Whether it holds data of which too little was copied for `is_mutated` to be sure."""
        held = self._held.get(name, [])
        copied = {id(value) for value, _ in held}
        inside = (each for _, items in held for each in items)
        parts = (self.was[name], *inside) if _is_bulk_data(self.was.get(name)) else ()
        return any(_is_bulk_data(each) and id(each) not in copied for each in parts)

    def resembled(self, name: str, copy: object) -> bool:
        """Whether `copy` holds what this variable's object held at the baseline."""
        return any(same(before, _items(copy)) for _, before in self._held.get(name, [])[:1])

    def restore(self, journal: Journal) -> None:
        # A replay that hangs keeps this in effect, so a notebook's other variables stay out of it.
        codes = (code for state in self.functions.values() for code in codes_in(state.code))
        read = {name for code in codes for name in code.co_names}
        is_module = self.space.get("__name__") != "__main__"
        for name, value in () if self.frame else self.was.items():
            if (is_module or name in read) and self.space.get(name, MISSING) is not value:
                journal.set(self.space, name, value)
        for function, state in self.functions.items():
            if function.__code__ is not state.code:
                state.write(function, journal)
        for kind, before in self.classes:
            for name in {**before, **members(kind)}:
                if vars(kind).get(name, MISSING) is not before.get(name, MISSING):
                    journal.set(kind, name, before.get(name, MISSING))

    def _parts(self, root: object) -> Iterator[tuple[object, list[Any]]]:
        waiting, seen = deque([root]), set[int]()
        while waiting:
            value = waiting.popleft()
            if id(value) in seen or (type(value) is dict and "__builtins__" in value):
                continue
            seen.add(id(value))
            try:
                items = _items(value)
            except Exception:  # such as a `__len__` that raises, or a dict that a thread is filling
                continue
            if items is None:
                continue
            if type(value) is FunctionType:
                if not is_library(value.__code__.co_filename):
                    self.functions[value] = FunctionState.of(value)
                else:
                    waiting.append(getattr(value, "__wrapped__", None))
                    continue
            elif isinstance(value, type):
                self.classes.append((value, members(value)))
            yield value, items
            waiting.extend(each for each in items[:_MOST_FOLLOWED] if type(each) not in _ATOMS)


def users_frames() -> list[FrameType]:
    frames = []
    frame: FrameType | None = sys._getframe()
    while frame:
        if is_users_file(frame.f_code.co_filename):
            frames.append(frame)
        frame = frame.f_back
    return frames


def scopes_of(frames: list[FrameType], known: list[dict[str, object]]) -> list[Scope]:
    """The namespaces that can be found without a search of the heap, and the frames' locals."""
    running = [frame for frame in frames if frame.f_code.co_flags & 1]  # a function's
    spaces = [frame.f_globals for frame in frames] + known + [vars(sys.modules["__main__"])]
    for value in (value for frame in running for value in list(frame.f_locals.values())):
        if type(value) is FunctionType and not is_library(value.__code__.co_filename):
            spaces.append(value.__globals__)
        elif type(value) is dict and "__builtins__" in value:
            spaces.append(value)
    spaces += map(vars, users_modules().values())
    distinct = {id(space): space for space in spaces}
    return [*map(Scope, distinct.values()), *(Scope(frame.f_globals, frame) for frame in running)]
