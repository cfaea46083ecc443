"""Makes modules be a given source, in a process that may have imported another version.

The source runs in the module's own namespace, through the import system, so modules that import
one another load as they would at first. Old functions and classes are then updated in place for
whoever still holds them. Every write goes through a `Journal`, and so can be taken back.
"""

import hashlib
import importlib
import linecache
import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .hot_swap import HotSwapper
from .journal import MISSING, Journal

FILE_PREFIX = "<reloaded "

_KEPT = ("__name__", "__file__", "__path__", "__package__", "__loader__", "__spec__")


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
        exec(
            compile(source, register_source(name, source), "exec", dont_inherit=True), vars(module)
        )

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
