"""Which of the user's modules differ from what a job ran."""

import ast
import os
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import CodeType

from spa_jupyter.executor.live_code.reloading import applied_source, register_source
from spa_jupyter.model.errors import Refused
from spa_jupyter.patching import modules
from spa_jupyter.patching.codes import nested_pairs


@dataclass(frozen=True)
class ModuleChange:
    name: str
    before: str | None
    """None where the source that the job ran is gone."""
    after: str


class ModuleChanges:
    def __init__(self) -> None:
        self._since = time.time()
        found = modules.users_modules()
        self._on_disk = {name: modules.read(module.__file__) for name, module in found.items()}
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
        on_disk = modules.read(modules.file_of(name))
        if name in self._edited and self._edited[name][0] == on_disk:
            return self._edited[name][1]
        if on_disk is not None and on_disk != self._on_disk.get(name):
            return on_disk
        applied = applied_source(name)
        return on_disk if applied is None or self._was_stale(name) else applied

    def edit(self, name: str, source: str) -> None:
        self._edited[name] = modules.read(modules.file_of(name)), source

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
            if (file := modules.file_of(name)) is None or (after := self.source(name)) is None:
                continue
            waiting += modules.imports_of(name, after)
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
        file = register_source(change.name, applied) if applied else modules.file_of(change.name)
        try:
            old = modules.compiled(change.before, file or "")
            new = modules.compiled(change.after, register_source(change.name, change.after))
        except Refused:
            return
        yield from nested_pairs(old, new)

    def _was_stale(self, name: str) -> bool:
        """Whether the file was saved before the baseline, and after the import."""
        if name not in self._stale:
            module, on_disk = sys.modules.get(name), self._on_disk.get(name)
            if applied_source(name) != self._applied.get(name):
                # A reload has hidden the old code since. Only a later save would explain it.
                return modules.read(modules.file_of(name)) == on_disk == applied_source(name)
            self._stale[name] = bool(module and on_disk and modules.is_stale(module, on_disk))
        return self._stale[name]


_CLOCK_TICK = 0.01
"""File times come from a coarser clock than `time.time`."""


def _is_file_of(name: str, file: str) -> bool:
    """A worker has its own copy of a module, under another folder."""
    own, path = modules.file_of(name), name.replace(".", os.sep)
    elsewhere = file.endswith((f"{os.sep}{path}.py", os.path.join(os.sep + path, "__init__.py")))
    return file == own or (elsewhere and not file.startswith("<"))


def _syntax(source: str) -> str:
    try:
        return ast.dump(ast.parse(source))
    except (SyntaxError, ValueError):
        return source
