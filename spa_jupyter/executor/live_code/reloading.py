"""Makes modules be a given source, in a process that may have imported another version.

The source runs in the module's own namespace, through the import system, so modules that import
one another load as they would at first. Old functions and classes are then updated in place for
whoever still holds them. Every write goes through a `Journal`, and so can be taken back.
"""

import gc
import hashlib
import importlib
import linecache
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from enum import Enum
from importlib.machinery import ModuleSpec
from itertools import chain
from types import CellType, FunctionType, GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from .journal import MISSING, Journal

FILE_PREFIX = "<reloaded "

_KEPT = ("__name__", "__file__", "__path__", "__package__", "__loader__", "__spec__")
_LAYOUT = ("__dict__", "__weakref__", "__slots__", "_abc_impl", "__module__")
_EARLIER: WeakKeyDictionary[Any, WeakSet[Any]] = WeakKeyDictionary()
"""The older versions of a function or class that something still holds."""


def apply(modules: Mapping[str, str]) -> None:
    """If any source fails to run, every module is left as it was and the error is raised."""
    pending = {name: text for name, text in modules.items() if applied_source(name) != text}
    if pending:
        update(pending)


def applied_source(name: str) -> str | None:
    # Kept in the spec, which `importlib.reload` replaces when it goes back to the disk.
    state = getattr(getattr(sys.modules.get(name), "__spec__", None), "loader_state", None)
    return state if isinstance(state, str) else None


def register_source(name: str, source: str) -> str:
    """The file name that this source is compiled under: the same in every process."""
    digest = hashlib.sha256(f"{name}\n{source}".encode()).hexdigest()[:10]
    file = f"{FILE_PREFIX}{digest}>/{name.rpartition('.')[2]}.py"
    linecache.cache[file] = len(source), None, lines_of(source), file
    return file


def lines_of(source: str) -> list[str]:
    # str.splitlines also breaks at form feeds and U+2028, which the compiler does not.
    return [line + "\n" for line in source.removesuffix("\n").split("\n")]


def update(modules: Mapping[str, str]) -> Journal:
    names = sorted(modules)
    importlib.invalidate_caches()
    # A circular import may work from one of its ends only.
    for first in range(1, len(names)):
        with suppress(ImportError, AttributeError):
            return _Importer(modules).run(names[first - 1 :] + names[: first - 1])
    return _Importer(modules).run(names[-1:] + names[:-1])


class _Importer:
    """A finder and loader for the time of one update."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        self._sources, self._journal = sources, Journal()
        self._old = {name: sys.modules[name] for name in sources if sys.modules.get(name)}
        self._before = {name: dict(vars(module)) for name, module in self._old.items()}

    def run(self, names: list[str]) -> Journal:
        for name in names:
            self._journal.set(sys.modules, name, MISSING)
            parent, _, child = name.rpartition(".")
            holder = self._old.get(parent) or sys.modules.get(parent)
            if holder and vars(holder).get(child, MISSING) is self._old.get(name, MISSING):
                self._journal.set(vars(holder), child, MISSING)
        sys.meta_path.insert(0, self)
        try:
            try:
                for name in names:
                    importlib.import_module(name)
            finally:
                sys.meta_path.remove(self)
                self._note_new_names()
            self._swap()
        except BaseException:
            self._journal.flip()
            raise
        return self._journal

    def find_spec(self, name: str, path: Any = None, target: object = None) -> ModuleSpec | None:
        is_parent = any(each.startswith(name + ".") for each in self._sources)
        if name not in self._sources and not is_parent:
            return None
        others = [each for each in sys.meta_path if each is not self and hasattr(each, "find_spec")]
        found = getattr(self._old.get(name), "__spec__", None) or next(
            filter(None, (each.find_spec(name, path) for each in others)), None
        )
        if name not in self._sources:
            return found or ModuleSpec(name, None, is_package=True)
        loader: Any = self
        origin = found.origin if found else None
        spec = ModuleSpec(name, loader, origin=origin, loader_state=self._sources[name])
        spec.has_location = origin is not None
        folders = found.submodule_search_locations if found else None
        spec.submodule_search_locations = [] if folders is None and is_parent else folders
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        module = self._old.get(spec.name)
        for name, value in list(vars(module).items()) if module else ():
            is_child = value is sys.modules.get(f"{spec.name}.{name}", MISSING)
            if name == "__spec__" or not (name in _KEPT or is_child):
                self._journal.set(vars(module), name, MISSING)
        return module

    def exec_module(self, module: ModuleType) -> None:
        name, source = module.__name__, self._sources[module.__name__]
        vars(module).setdefault("__doc__", None)
        code = compile(source, register_source(name, source), "exec", dont_inherit=True)
        exec(code, vars(module))

    def _note_new_names(self) -> None:
        for name, module in self._old.items():
            for added in vars(module).keys() - self._before[name].keys():
                self._journal.note(vars(module), added, MISSING)

    def _swap(self) -> None:
        swapper = HotSwapper(self._journal)
        for module, before in self._before.items():
            space = vars(self._old[module])
            for name, old in before.items():
                if name not in space or not _is_own(old, name, space):
                    continue
                # Pickle refers to a function by name only while that name holds the very object.
                if swapper.swap(old, space[name]) and _is_own(space[name], name, space):
                    self._journal.set(space, name, old)
        swapper.finish()


def _is_own(value: object, name: str, space: dict[str, object]) -> bool:
    """Whether it was defined under this name, and is no import or alias."""
    with suppress(Exception):
        own = getattr(value, "__name__", None) in (name, "<lambda>")
        return own and callable(value) and value.__module__ == space["__name__"]
    return False


class HotSwapper:
    """Makes old functions and classes behave as their new versions, for whoever holds them."""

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
            if not _holds(new, old):
                if type(new) is FunctionType and self._function(old, new):
                    return True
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
