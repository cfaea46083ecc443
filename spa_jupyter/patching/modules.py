"""The user's own modules: their source, how it differs from what a job ran, and reloading."""

import ast
import importlib.util
import os
import sys
import time
import tokenize
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, FunctionType, ModuleType
from typing import Any

from spa_jupyter.executor.live_code import reloading
from spa_jupyter.executor.live_code.breakpoints import codes_in
from spa_jupyter.executor.live_code.journal import Journal
from spa_jupyter.executor.live_code.reloading import applied_source, register_source
from spa_jupyter.executor.paths import is_users_file
from spa_jupyter.model.errors import Refused
from spa_jupyter.patching.codes import fingerprint, nested_pairs
from spa_jupyter.patching.definitions import compile_quietly
from spa_jupyter.spark.monkeypatches import Monkeypatches
from spa_jupyter.spark.session import as_added, copy_for_executors, spark_started

_ON_DISK = "_spa_on_disk"
"""On a spec: what the file held when the module was last known to be up to date with it."""
_CLOCK_TICK = 0.01
"""File times come from a coarser clock than `time.time`."""

_first_imports: dict[str, tuple[float, list[str]]] = {}
"""When each module was first imported, which `importlib.reload` leaves no trace of, and the folders
that were searched. Those that were imported before Spa are missing."""
_patches = Monkeypatches()


def users_modules() -> dict[str, ModuleType]:
    return {
        name: module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType
        and name not in ("__main__", "__mp_main__")
        and _is_users(vars(module).get("__file__"))
    }


def _is_users(file: object) -> bool:
    return isinstance(file, str) and file.endswith(".py") and is_users_file(file)


def file_of(name: str) -> str | None:
    """The source file of one of the user's modules, imported or not. Imports nothing."""
    if name in sys.modules:
        file = getattr(sys.modules[name], "__file__", None)
        return file if _is_users(file) and name != "__main__" else None
    spec: ModuleSpec | None = None
    for part in name.split("."):
        if not part or (spec and not spec.submodule_search_locations):
            return None
        folders = list(spec.submodule_search_locations or ()) if spec else None
        if not (spec := PathFinder.find_spec(part, folders)):
            return None
    return spec.origin if spec and _is_users(spec.origin) else None


def read(file: str | None) -> str | None:
    return _text_of(as_added(file or ""))


def _text_of(file: str) -> str | None:
    try:
        with tokenize.open(file) as opened:
            return opened.read()
    except (OSError, SyntaxError, UnicodeError):
        return None


def compiled(source: str, file: str) -> CodeType:
    try:
        return compile_quietly(ast.parse(source, file), file)
    except (SyntaxError, ValueError) as error:
        raise Refused(
            f"{file} has a syntax error, so nothing was changed: {error}", slug="new-code-fails"
        ) from None


def mark_current(name: str, on_disk: str | None) -> None:
    if spec := getattr(sys.modules.get(name), "__spec__", None):
        setattr(spec, _ON_DISK, on_disk)


def is_stale(module: ModuleType, source: str) -> bool:
    """Whether the file, which holds `source`, has changed since the module was loaded."""
    if (known := getattr(module.__spec__, _ON_DISK, None)) is not None:
        return bool(known != source)
    if (applied := applied_source(module.__name__)) is not None:
        return applied != source
    if type(getattr(module, "__loader__", None)) is not SourceFileLoader:
        return False  # an import hook such as pytest's rewrites the code
    # Python keeps no copy of what it imported, so the file is compared with what that left.
    space = vars(module)
    try:
        tree = ast.parse(source)
        written = set(map(fingerprint, codes_in(compile_quietly(tree, "<module>"))))
    except (SyntaxError, ValueError):
        return True
    own = (code for code in _codes(space.values(), 3) if code.co_filename == module.__file__)
    return any(fingerprint(code) not in written for code in own) or _bindings_differ(tree, space)


def _codes(values: Iterable[Any], depth: int) -> Iterator[CodeType]:
    for value in list(values) if depth else ():
        if type(value) is FunctionType:
            yield value.__code__
        if isinstance(value, type | FunctionType | staticmethod | classmethod):
            yield from _codes([*vars(value).values(), getattr(value, "__func__", None)], depth - 1)
        elif isinstance(value, property):
            yield from _codes([value.fget], 1)
        elif hasattr(type(value), "cache_info"):
            yield from _codes([value.__wrapped__], 1)


def _bindings_differ(tree: ast.Module, space: dict[str, object]) -> bool:
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    written = [node.id for node in names if not isinstance(node.ctx, ast.Load)]
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name not in {*space, *written}:
            return True
        if not isinstance(node, ast.Assign | ast.AnnAssign) or node.value is None:
            continue
        target = node.targets[0] if isinstance(node, ast.Assign) else node.target
        if isinstance(target, ast.Name) and written.count(target.id) == 1:
            try:
                value = ast.literal_eval(node.value)
                # An empty container is there to be filled.
                if value not in ([], {}, set()) and value != space.get(target.id, ...):
                    return True
            except (ValueError, TypeError):
                continue
    return False


def imports_of(name: str, source: str) -> Iterator[str]:
    is_package = (file_of(name) or "").endswith("__init__.py")
    package = name if is_package else name.rpartition(".")[0]
    try:
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{alias.name}" for alias in node.names))
    except (SyntaxError, ValueError, ImportError):
        return


def run(sources: dict[str, str]) -> Journal:
    for name, source in sources.items():
        compiled(source, file_of(name) or name)
    try:
        return reloading.update(sources)
    except (Exception, SystemExit) as error:
        raise Refused(
            f"Running {', '.join(sources)} raised {type(error).__name__}: {error}. "
            "Nothing was changed.",
            slug="new-code-fails",
        ) from error


def reload(modules: Iterable[ModuleType | str]) -> dict[str, str]:
    """Apply the modules' files to the driver; with none named, all the user's that changed."""
    sources = dict(map(_named_source, modules))
    if not sources:
        for name, module in users_modules().items():
            if (source := read(module.__file__)) is not None and (
                is_stale(module, source) or _is_ahead_of_executors(module, source)
            ):
                sources[name] = source
    if pending := {n: text for n, text in sources.items() if applied_source(n) != text}:
        run(pending)
    for name, source in sources.items():
        mark_current(name, source)
    return sources


def _is_ahead_of_executors(module: ModuleType, source: str) -> bool:
    """Whether `importlib.reload` may have brought the driver alone up to date."""
    if hasattr(module.__spec__, _ON_DISK):
        return False
    name, file = module.__name__, as_added(module.__file__ or "")
    copy = copy_for_executors(file)
    if copy and _text_of(copy) != source:
        return True
    since = _first_imports[name][0] if name in _first_imports else spark_started()
    return since is not None and os.path.getmtime(file) > since


def _named_source(module: object) -> tuple[str, str]:
    if not isinstance(module, ModuleType | str):
        raise Refused(
            f"Reload takes modules or their names, not a {type(module).__name__}.",
            slug="cannot-reload",
        )
    name = module if isinstance(module, str) else module.__name__
    file = getattr(sys.modules.get(name), "__file__", None) or file_of(name)
    if name not in sys.modules and file is None:
        raise Refused(f"There is no module named {name!r}. Import it first.", slug="cannot-reload")
    if name == "__main__" or not (file or "").endswith(".py") or (source := read(file)) is None:
        raise Refused(f"{name} has no Python source file to reload.", slug="cannot-reload")
    return name, source


@dataclass(frozen=True)
class ModuleChange:
    name: str
    before: str | None
    """None where the source that the job ran is gone."""
    after: str


class ModuleChanges:
    def __init__(self) -> None:
        self._since = time.time()
        found = users_modules()
        self._on_disk = {name: read(module.__file__) for name, module in found.items()}
        self._applied = {name: applied_source(name) for name in found}
        self._stale: dict[str, bool] = {}
        self._edited: dict[str, tuple[str | None, str]] = {}

    def at_baseline(self, file: str) -> tuple[str, str] | None:
        """The module that code from `file` belongs to, and the source that the file then had."""
        for name, on_disk in self._on_disk.items():
            if on_disk is not None and _is_file_of(name, file):
                return name, on_disk
            for text in (self._applied[name], applied_source(name), self.source(name)):
                if file.startswith("<") and text and register_source(name, text) == file:
                    return name, text
        return None

    def source(self, name: str) -> str | None:
        """What a resume would run: the latest of an edit, the file and a reload."""
        on_disk = read(file_of(name))
        if name in self._edited and self._edited[name][0] == on_disk:
            return self._edited[name][1]
        if on_disk is not None and on_disk != self._on_disk.get(name):
            return on_disk
        applied = applied_source(name)
        return on_disk if applied is None or self._was_stale(name) else applied

    def edit(self, name: str, source: str) -> None:
        self._edited[name] = read(file_of(name)), source

    def among(self, names: Iterable[str]) -> list[ModuleChange]:
        """The edits, and the changes to these modules and to those that they import."""
        return self.reached_from([*names, *self._edited])

    def reloaded(self) -> list[str]:
        """Since the baseline. The executors get these whether or not a job names them."""
        return [
            name for name, was in self._applied.items() if applied_source(name) not in (was, None)
        ]

    def reached_from(self, names: Iterable[str]) -> list[ModuleChange]:
        waiting, seen, changes = list(names), set[str](), []
        while waiting:
            if (name := waiting.pop()) in seen or not name:
                continue
            seen.add(name)
            waiting.append(name.rpartition(".")[0])
            if (file := file_of(name)) is None or (after := self.source(name)) is None:
                continue
            waiting += imports_of(name, after)
            before = self._applied.get(name) or self._on_disk.get(name)
            if before is None:
                if os.path.getmtime(file) >= self._since - _CLOCK_TICK:
                    changes.append(ModuleChange(name, None, after))
            elif _syntax(before) != _syntax(after):
                changes.append(ModuleChange(name, before, after))
            elif self._was_stale(name):
                changes.append(ModuleChange(name, None, after))
        return sorted(changes, key=lambda change: change.name)

    def code_pairs(self, change: ModuleChange) -> Iterator[tuple[CodeType, CodeType | None]]:
        """For lambdas and nested functions, which travel by value even from a module."""
        if change.before is None:
            return
        applied = self._applied.get(change.name)
        file = register_source(change.name, applied) if applied else file_of(change.name)
        try:
            old = compiled(change.before, file or "")
            new = compiled(change.after, register_source(change.name, change.after))
        except Refused:
            return
        yield from nested_pairs(old, new)

    def _was_stale(self, name: str) -> bool:
        """Whether the file was saved before the baseline, and after the import."""
        if name not in self._stale:
            module, on_disk = sys.modules.get(name), self._on_disk.get(name)
            if applied_source(name) != self._applied.get(name):
                # A reload has hidden the old code since. Only a later save would explain it.
                return read(file_of(name)) == on_disk == applied_source(name)
            self._stale[name] = bool(module and on_disk and is_stale(module, on_disk))
        return self._stale[name]


def _is_file_of(name: str, file: str) -> bool:
    """A worker has its own copy of a module, under another folder."""
    own, path = file_of(name), name.replace(".", os.sep)
    elsewhere = file.endswith((f"{os.sep}{path}.py", os.path.join(os.sep + path, "__init__.py")))
    return file == own or (elsewhere and not file.startswith("<"))


def _syntax(source: str) -> str:
    try:
        return ast.dump(ast.parse(source))
    except (SyntaxError, ValueError):
        return source


def record_imports() -> None:
    if not _patches:
        _patches.prepend(sys.meta_path, _ImportRecorder())


class _ImportRecorder:
    def find_spec(
        self, name: str, path: Iterable[str] | None = None, target: object = None
    ) -> None:
        folders = list(path or sys.path)
        # One that was taken out of `sys.modules` and is sought in the same folders is the same.
        if target is None and (name not in _first_imports or _first_imports[name][1] != folders):
            _first_imports[name] = time.time(), folders
