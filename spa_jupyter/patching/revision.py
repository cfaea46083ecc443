"""The user's variables and functions as they stood at a baseline, and how today's differ."""

import gc
import re
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from operator import is_
from traceback import walk_stack
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

from spa_jupyter.executor.live_code.breakpoints import codes_in
from spa_jupyter.executor.live_code.journal import MISSING, Journal
from spa_jupyter.executor.paths import is_library, is_users_file
from spa_jupyter.patching.codes import (
    FunctionState,
    Key,
    fingerprint,
    global_names,
    key_of,
    nested_pairs,
    outline,
)
from spa_jupyter.patching.edits import Edit, edited, space_of_edited
from spa_jupyter.patching.modules import users_modules
from spa_jupyter.patching.signatures import signatures_in
from spa_jupyter.patching.values import contents, is_pandas, is_users_class, members, same

_HISTORY = re.compile(r"_+|_i+|_i?\d+|_[iod]h|In|Out|__\w+__|@.*")
_ATOMS = frozenset((str, bytes, int, float, bool, type(None), ModuleType))
_MOST_PARTS = 100
_MOST_FOLLOWED = 50
_MOST_ITEMS = 20_000
_MOST_BYTES = 200_000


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
    """A namespace, or a running function's variables, kept by reference and in shallow copies."""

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
                if is_library(value.__code__.co_filename):
                    waiting.append(getattr(value, "__wrapped__", None))
                    continue
                self.functions[value] = FunctionState.of(value)
            elif isinstance(value, type):
                self.classes.append((value, members(value)))
            yield value, items
            waiting.extend(each for each in items[:_MOST_FOLLOWED] if type(each) not in _ATOMS)


def users_frames() -> list[FrameType]:
    stack = walk_stack(sys._getframe())
    return [frame for frame, _ in stack if is_users_file(frame.f_code.co_filename)]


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


@dataclass(frozen=True)
class Redefinition:
    """A function, class or callable object whose name now holds something else."""

    name: str
    old: Any
    new: Any


def is_users(code: CodeType) -> bool:
    # The methods that `dataclass` writes all claim one place, so they cannot be told apart.
    generated = code.co_qualname.startswith("__create_fn__")
    return not generated and is_users_file(code.co_filename)


class Revision:
    """A view of one moment. Make another after anything has run."""

    def __init__(self, scopes: list[Scope], edits: list[Edit]) -> None:
        self.scopes, self.edits = scopes, edits
        self.redefinitions: list[Redefinition] = []
        self.unclear: set[Key] = set()
        """Nested code whose outer function changed, and that has no evident new version."""
        self.redefined_around: dict[Key, CodeType] = {}
        """For nested code, an outer function whose own statements have changed."""
        self.twins: dict[Key, CodeType] = {}
        """The baseline's code, for code that was defined again with no change."""
        self.before_edits: dict[FunctionType, CodeType] = {}
        """The code that the driver's own functions had, for those that now hold an edit."""
        self._codes: dict[Key, CodeType] = {}
        self._states: dict[Key, tuple[FunctionState, FunctionState]] = {}
        self._changed: dict[tuple[int, str], bool] = {}
        self._homes: dict[tuple[Key, object], Scope | None] = {}
        self._paired: set[int] = set()
        self._before = {f: state for scope in scopes for f, state in scope.functions.items()}
        for function, state in self._before.items():
            if function.__code__ is not state.code and is_users(function.__code__):
                self._succeed(state, FunctionState.of(function))
        for scope in scopes:
            self._compare(scope)

    def add_code(self, old: CodeType, new: CodeType | None) -> None:
        if new is None:
            self.unclear.add(key_of(old))
        elif fingerprint(old) != fingerprint(new):
            self._codes[key_of(old)] = new
            if outline(old) != outline(new):
                for each in list(codes_in(old))[1:]:
                    self.redefined_around[key_of(each)] = old
        else:
            self.twins[key_of(new)] = old

    def redefined(self, state: FunctionState) -> FunctionState:
        key = key_of(state.code)
        state = state._replace(code=self._codes.get(key, state.code))
        if key in self._states:
            old, new = self._states[key]
            if not same(old[1:], new[1:]):
                return new._replace(code=state.code)
        return state

    def latest(self, state: FunctionState) -> FunctionState:
        return edited(self.redefined(state), self.edits)

    def has_changed(self, scope: Scope, name: str) -> bool:
        if (id(scope), name) not in self._changed:
            old, new = scope.was.get(name, MISSING), scope.now.get(name, MISSING)
            changed = scope.is_mutated(name) or not same(old, new)
            self._changed[id(scope), name] = changed and not name.startswith("__")
        return self._changed[id(scope), name]

    def changed_globals(self, function: FunctionType) -> Iterator[tuple[str, Scope]]:
        code = function.__code__
        if is_users(code) and (home := self.home_of(code, function.__globals__)):
            yield from ((name, home) for name in global_names(code) if self.has_changed(home, name))

    def is_paired(self, value: object) -> bool:
        """Whether copies of this old function are brought up to date by their code alone."""
        return id(value) in self._paired

    def home_of(self, code: CodeType, space: dict[str, object] | None = None) -> Scope | None:
        """The namespace that code was written in. `space` is the globals of a copy of it."""
        space = space_of_edited(code) or space
        spaces = [scope for scope in self.scopes if not scope.frame]
        if own := next((scope for scope in spaces if scope.space is space), None):
            return own
        name = space and space.get("__name__")
        named = [each for each in spaces if space is None or each.space.get("__name__") == name]
        if space is not None and len(named) < 2:
            return next(iter(named), None)
        if (key := (key_of(code), name)) not in self._homes:
            self._homes[key] = self._search(code, named)
        return self._homes[key]

    def frame_of(self, code: CodeType) -> Scope | None:
        """The running function that defined this code."""
        for scope in self.scopes:
            outer = scope.frame and scope.frame.f_code
            near = outer and outer.co_filename == code.co_filename
            if outer and near and key_of(code) in map(key_of, list(codes_in(outer))[1:]):
                return scope
        return None

    def _search(self, code: CodeType, named: list[Scope]) -> Scope | None:
        file = code.co_filename
        for scope in self.scopes:
            own = [s.code for f, s in scope.functions.items() if f.__globals__ is scope.space]
            own += [scope.frame.f_code] if scope.frame else []
            if scope.space.get("__file__") == file or any(c.co_filename == file for c in own):
                for each in named:
                    if each.space is scope.space:
                        return each
        spaces = {id(f.__globals__) for f in self._functions if f.__code__.co_filename == file}
        names, main = global_names(code), vars(sys.modules["__main__"])

        def likelihood(scope: Scope) -> tuple[bool, int, bool]:
            known = sum(name in scope.was or name in scope.space for name in names)
            return id(scope.space) in spaces, known, scope.space is main

        # An inline lambda may have no live counterpart left.
        mains = [each for each in named if each.space.get("__name__") == "__main__"]
        likely = [each for each in named if id(each.space) in spaces] or mains
        return max(likely, key=likelihood, default=None)

    def in_scopes(self) -> list[FunctionType]:
        """The driver's own functions whose globals are among the watched namespaces."""
        spaces = {id(scope.space) for scope in self.scopes}
        return [each for each in self._functions if id(each.__globals__) in spaces]

    @cached_property
    def _functions(self) -> list[FunctionType]:
        return [each for each in gc.get_objects() if type(each) is FunctionType]

    def _compare(self, scope: Scope) -> None:
        now = dict(scope.now)
        kept = {id(value) for name, value in scope.was.items() if now.get(name, MISSING) is value}
        for name, old in scope.was.items():
            new = now.get(name, MISSING)
            if not (callable(old) or is_users_class(type(old))) or new is MISSING:
                continue
            if new is old:
                if not isinstance(old, type | FunctionType) and scope.is_mutated(name):
                    self.redefinitions.append(Redefinition(name, old, new))
                continue
            if isinstance(old, type | FunctionType):
                # An alias that now names another function says nothing about the first.
                is_alias = old.__name__ != name and (
                    id(old) in kept or scope.was.get(old.__name__) is old
                )
                if is_alias or not _is_users(old):
                    continue
            if self._pair(old, new, set()):
                self._paired.add(id(old))
            if not same(old, new):
                self.redefinitions.append(Redefinition(name, old, new))

    def _pair(self, old: object, new: object, seen: set[int]) -> bool:
        """Match the functions in two values. True if they differ in nothing else."""
        if old is new or id(old) in seen:
            return True
        seen.add(id(old))
        if type(old) is not FunctionType or type(new) is not FunctionType:
            for before, after in _matching_parts(old, new):
                self._pair(before, after, seen)
            return same(old, new)
        state = self._before.get(old) or FunctionState.of(old)
        code, fresh = state.code, new.__code__
        if code.co_qualname != fresh.co_qualname or code.co_freevars != fresh.co_freevars:
            return False
        if is_users(code):
            # Two lambdas, or two functions from one factory, need not be versions of each other.
            if code is fresh and "<locals>" in code.co_qualname:
                if not same(state[1:], FunctionState.of(new)[1:]):
                    return False
            else:
                self._succeed(state, FunctionState.of(new))
        elif hasattr(old, "returnType"):
            return self._pair(old.func, getattr(new, "func", None), seen)  # type: ignore[attr-defined]
        cells = zip(old.__closure__ or (), new.__closure__ or (), strict=True)
        return all(self._pair_cell(contents(a), contents(b), seen) for a, b in cells)

    def _pair_cell(self, old: object, new: object, seen: set[int]) -> bool:
        # `make(f)` that became `make(g)` does not make g the new version of f.
        unrelated = getattr(old, "__qualname__", None) != getattr(new, "__qualname__", None)
        return not unrelated and self._pair(old, new, seen)

    def _succeed(self, old: FunctionState, new: FunctionState) -> None:
        self._states[key_of(old.code)] = old, new
        self.add_code(old.code, new.code)
        for before, after in nested_pairs(old.code, new.code):
            self.add_code(before, after)


def _is_users(definition: Any) -> bool:
    if isinstance(definition, type):
        return is_users_class(definition)
    inner = getattr(definition, "__wrapped__", None)
    is_wrapper = inner is not None or hasattr(definition, "returnType")
    return is_wrapper or is_users(definition.__code__)


def _matching_parts(old: Any, new: Any) -> Iterator[tuple[object, object]]:
    if isinstance(old, type) and isinstance(new, type) and old.__name__ == new.__name__:
        after = members(new)
        for name, member in members(old).items():
            if isinstance(member, FunctionType | staticmethod | classmethod) and name in after:
                yield member, after[name]
    elif type(old) is type(new) and type(old) in (staticmethod, classmethod, MethodType):
        yield old.__func__, new.__func__
    elif hasattr(type(old), "cache_info") and hasattr(type(new), "cache_info"):
        yield old.__wrapped__, new.__wrapped__
