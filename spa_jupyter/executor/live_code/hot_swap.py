"""Updates old functions and classes in place, for whoever still holds them."""

import gc
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum
from itertools import chain
from types import CellType, FunctionType, GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from .journal import MISSING, Journal

_LAYOUT = ("__dict__", "__weakref__", "__slots__", "_abc_impl", "__module__")
_EARLIER: WeakKeyDictionary[Any, WeakSet[Any]] = WeakKeyDictionary()
"""The older versions of a function or class that something still holds."""


class HotSwapper:
    """Makes old functions and classes behave as their new versions."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._seen: set[int] = set()
        self._replaced: dict[int, tuple[Any, Any]] = {}

    def swap(self, old: object, new: Any) -> bool:
        """True if `old` is now the equal of `new`."""
        if old is new or id(old) in self._seen:
            return False
        self._seen.add(id(old))
        if isinstance(old, FunctionType | type) and isinstance(new, FunctionType | type):
            earlier = list(_EARLIER.get(old, ()))
            _EARLIER.setdefault(new, WeakSet()).update([old, *earlier])
            for each in earlier:
                self.swap(each, new)
        if type(old) is FunctionType and callable(new):
            if type(new) is FunctionType and self._function(old, new):
                return True
            if not _holds(new, old):
                self._forward(old, new)
        elif isinstance(old, type) and isinstance(new, type):
            self._class(old, new)
        elif hasattr(old, "__wrapped__"):
            self.swap(old.__wrapped__, getattr(new, "__wrapped__", new))
            if hasattr(old, "cache_clear"):
                old.cache_clear()
        self._replaced[id(old)] = old, new
        return False

    def finish(self) -> None:
        """Move instances, subclasses and imported names over to the replacements."""
        olds = tuple(old for old, _ in self._replaced.values())
        for holder in gc.get_referrers(*olds) if olds else ():
            if type(holder) is dict and "__builtins__" in holder:
                for name, value in list(holder.items()):
                    old, new = self._replaced.get(id(value), (None, value))
                    if new is not value and not _holds(new, old):
                        self._journal.set(holder, name, new)
            elif id(type(holder)) in self._replaced:
                with suppress(TypeError):  # the layouts differ; the old class has the new methods
                    self._journal.set(holder, "__class__", self._replaced[id(type(holder))][1])
        classes = [old for old in olds if isinstance(old, type)]
        children: list[type] = [*chain.from_iterable(map(type.__subclasses__, classes))]
        for child in children:
            if id(child) not in self._replaced:
                bases = (self._replaced.get(id(base), (base, base))[1] for base in child.__bases__)
                with suppress(TypeError):
                    self._journal.set(child, "__bases__", tuple(bases))

    def _function(self, old: FunctionType, new: FunctionType) -> bool:
        names = old.__code__.co_freevars
        if names != new.__code__.co_freevars or old.__globals__ is not new.__globals__:
            return False
        if _holds(new, old):
            return False
        for name in ("__code__", "__defaults__", "__kwdefaults__", "__doc__", "__dict__"):
            self._journal.set(old, name, getattr(new, name))
        for cell, fresh in zip(old.__closure__ or (), new.__closure__ or (), strict=True):
            with suppress(ValueError):  # an empty cell
                self._journal.set(cell, "cell_contents", fresh.cell_contents)
        return True

    def _forward(self, old: FunctionType, new: object) -> None:
        """A function's closure cannot be resized, so the old one calls the new."""
        free = ", ".join(f"_{number}" for number in range(len(old.__code__.co_freevars)))
        source = (
            f"def outer({free}):\n"
            "    def forward(*arguments, _spa_current, **keywords):\n"
            f"        {'nonlocal ' + free if free else 'pass'}\n"
            "        return _spa_current(*arguments, **keywords)\n"
        )
        outer = compile(source, "<spa>/forward", "exec").co_consts[0]
        code = next(each for each in outer.co_consts if isinstance(each, type(outer)))
        self._journal.set(old, "__code__", code)
        self._journal.set(old, "__defaults__", None)
        self._journal.set(old, "__kwdefaults__", {"_spa_current": new})

    def _class(self, old: type, new: type) -> None:
        if old in new.__mro__:
            return
        for name in {**vars(old), **vars(new)}:
            before, after = vars(old).get(name, MISSING), vars(new).get(name, MISSING)
            slots = (MemberDescriptorType, GetSetDescriptorType)
            if name in _LAYOUT or isinstance(before, slots) or isinstance(after, slots):
                continue
            if issubclass(old, Enum) and not isinstance(after, FunctionType | property):
                continue
            # A bound method holds the old function, and an instance that moves to the new class.
            if isinstance(before, FunctionType | type) and before.__qualname__.endswith(f".{name}"):
                self.swap(before, after)
            with suppress(TypeError, AttributeError):
                self._journal.set(old, name, _for_class(after, old))


def _for_class(member: Any, owner: type) -> Any:
    """A copy of a method in which `super()` works for instances of `owner`."""
    if type(member) in (classmethod, staticmethod):
        return type(member)(_for_class(member.__func__, owner))
    if type(member) is property:
        return property(*(_for_class(f, owner) for f in (member.fget, member.fset, member.fdel)))
    if type(member) is not FunctionType or "__class__" not in member.__code__.co_freevars:
        return member
    named = zip(member.__code__.co_freevars, member.__closure__ or (), strict=True)
    cells = tuple(CellType(owner) if name == "__class__" else cell for name, cell in named)
    copy = FunctionType(member.__code__, member.__globals__, None, member.__defaults__, cells)
    copy.__kwdefaults__ = member.__kwdefaults__
    return copy


def _holds(new: object, old: object) -> bool:
    """Whether `new` wraps `old`, as after `f = cached(f)`. A swap would then call itself."""
    level: Iterable[object] = [new]
    for _ in range(4):
        closed = (type, ModuleType, str)
        inner = (each for each in level if not isinstance(each, closed))
        inner = (each for each in inner if not (type(each) is dict and "__builtins__" in each))
        level = gc.get_referents(*inner)[:1000]
        if any(each is old for each in level):
            return True
    return False
