"""How today's variables and functions differ from the baseline's."""

import gc
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from types import CodeType, FunctionType, MethodType
from typing import Any

from spa_jupyter.executor.live_code.breakpoints import codes_in
from spa_jupyter.executor.live_code.journal import MISSING
from spa_jupyter.executor.paths import is_users_file
from spa_jupyter.patching.baseline import FunctionState, Scope
from spa_jupyter.patching.codes import Key, fingerprint, global_names, key_of, nested_pairs, outline
from spa_jupyter.patching.edits import Edit, edited, space_of_edited
from spa_jupyter.patching.equality import contents, is_users_class, members, same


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
                self.redefined_around.update(
                    {key_of(each): old for each in list(codes_in(old))[1:]}
                )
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
        spaces = {id(f.__globals__) for f in self.functions if f.__code__.co_filename == file}
        names, main = global_names(code), vars(sys.modules["__main__"])

        def likelihood(scope: Scope) -> tuple[bool, int, bool]:
            known = sum(name in scope.was or name in scope.space for name in names)
            return id(scope.space) in spaces, known, scope.space is main

        # An inline lambda may have no live counterpart left.
        mains = [each for each in named if each.space.get("__name__") == "__main__"]
        likely = [each for each in named if id(each.space) in spaces] or mains
        return max(likely, key=likelihood, default=None)

    @cached_property
    def functions(self) -> list[FunctionType]:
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
