"""Applies a revision: to private copies of a job's functions, and to the driver's own objects.

A copy keeps what the user did not change. The driver's objects change for a while, or for good.
"""

import ctypes
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from threading import RLock
from types import CodeType, FunctionType, ModuleType
from typing import Any

from spa_jupyter.executor.live_code.journal import MISSING, Journal
from spa_jupyter.executor.live_code.reloading import HotSwapper
from spa_jupyter.patching.codes import (
    FunctionState,
    Key,
    fingerprint,
    free_names,
    global_names,
    imported_names,
    key_of,
)
from spa_jupyter.patching.definitions import PIPELINE, cannot_edit
from spa_jupyter.patching.diffs import name_of
from spa_jupyter.patching.edits import edited
from spa_jupyter.patching.revision import Redefinition, Revision, Scope, is_users
from spa_jupyter.patching.values import contents, copy_of, inventory_of, members, same
from spa_jupyter.spark.compat.modules import by_reference

_STORED = (
    "A class changed. Instances that Spark has stored already, in a shuffle, a cache or "
    "`parallelize`, carry the old methods with them, and must be computed again to lose them."
)


@dataclass
class Findings:
    """What was met while refreshing any number of values."""

    changes: dict[str, tuple[object, object]] = field(default_factory=dict)
    """By name, the old and new value or code."""
    modules: set[str] = field(default_factory=set)
    codes: set[Key] = field(default_factory=set)
    redefinitions: list[Redefinition] = field(default_factory=list)
    notes: dict[str, None] = field(default_factory=dict)
    refusals: list[str] = field(default_factory=list)
    classes: set[str] = field(default_factory=set)
    """The names of those whose stored instances no longer do what new ones would."""
    changed_in_place: dict[str, None] = field(default_factory=dict)
    """Large values that differ from the job's copies, and have since some unknown time."""
    redefined_around: dict[str, None] = field(default_factory=dict)
    """Functions that made one of the job's, and would now make it, or use it, differently."""

    def check(self) -> None:
        if self.refusals:
            raise cannot_edit(self.refusals[0])


class Refresher:
    """For one value."""

    def __init__(self, revision: Revision, findings: Findings, detach: bool) -> None:
        self._revision, self._findings, self._detach = revision, findings, detach
        self.differs = False
        self.modules: set[str] = set()
        """Those that the value uses."""
        self._remade: set[int] = set()
        self._replacing: dict[int, object] = {}
        self._done: dict[int, object] = {}
        self._bound: set[tuple[int, str]] = set()

    def refresh(self, value: object) -> object:
        found = inventory_of(value)
        self._findings.codes.update(key_of(function.__code__) for function in found.functions)
        for each in (*found.classes, *found.objects, *found.functions):
            self._replace(each)
        for function in found.functions:
            if id(function) not in self._replacing:
                self._function(function)
        try:
            value = copy_of(value, self._replacing) if self._replacing else value
            self._survey(value)
        except Exception as error:
            self._refuse("The current code", error)
        self._findings.modules |= self.modules
        return value

    def _note(self, name: str, old: object, new: object) -> None:
        self.differs = True
        self._findings.changes.setdefault(name, (old, new))

    def _refuse(self, name: str, error: Exception) -> None:
        self._findings.refusals.append(
            f"{name} cannot be pickled, so it cannot be sent to the executors "
            f"({type(error).__name__}: {str(error)[:300]}). Nothing was changed."
        )

    def _copy(self, name: str, value: object) -> Any:
        try:
            copy = copy_of(value, detach=self._detach)
            for function in inventory_of(copy).functions:
                edited(FunctionState.of(function), self._revision.edits).write(function, Journal())
        except Exception as error:
            self._refuse(self._culprit(name, value), error)
            return None
        return copy

    def _culprit(self, name: str, value: object, depth: int = 4) -> str:
        held = members(value) if isinstance(value, type) else {}
        if type(value) is FunctionType:
            held = {n: value.__globals__.get(n) for n in global_names(value.__code__)}
        for inner, each in held.items() if depth else ():
            try:
                inventory_of(each, into_classes=True)
            except Exception:
                return self._culprit(inner, each, depth - 1)
        return name

    def _replace(self, copy: Any) -> None:
        """Exchange a whole object, where new code in the old one would not be enough."""
        for each in self._revision.redefinitions:
            old, new = each.old, each.new
            if hasattr(old, "returnType") and hasattr(new, "returnType"):
                old, new = old.func, new.func
            if isinstance(old, type):
                matches = copy is old and isinstance(new, type)
            elif type(old) is FunctionType:
                matches = callable(new) and self._is_copy(copy, old)
            else:
                matches = type(copy) is type(old) and self._was(each, copy)
            if not matches:
                continue
            self._findings.redefinitions.append(each)
            if isinstance(old, type):
                self._findings.notes[_STORED] = None
                self._findings.classes.add(old.__name__)
            if self._revision.is_paired(each.old):
                self._remade.update(map(id, inventory_of(copy).functions))
            else:
                self._replacing[id(copy)] = self._copy(each.name, new)
                self._note(each.name, old if old is not new else copy, new)
            return

    def _is_copy(self, copy: object, old: FunctionType) -> bool:
        if type(copy) is not FunctionType:
            return False
        if (unedited := self._revision.before_edits.get(old)) is not None:
            return key_of(copy.__code__) == key_of(unedited)
        return key_of(copy.__code__) == key_of(old.__code__) and same(copy, old)

    def _was(self, redefinition: Redefinition, copy: object) -> bool:
        name, old = redefinition.name, redefinition.old
        if old is not redefinition.new:
            return same(copy, old)
        scopes = (scope for scope in self._revision.scopes if scope.was.get(name) is old)
        return any(scope.resembled(name, copy) for scope in scopes)

    def _function(self, function: FunctionType) -> None:
        if id(function) in self._done or not is_users(function.__code__):
            return
        self._done[id(function)] = function
        old = FunctionState.of(function)
        home = self._revision.home_of(old.code, function.__globals__)
        if home and home.space is function.__globals__:
            return
        new = self._revision.latest(old)
        if key_of(old.code) in self._revision.unclear:
            self._stays(old.code)
        outer = self._revision.redefined_around.get(key_of(old.code))
        if outer and id(function) not in self._remade:
            self._findings.redefined_around[name_of(outer)] = None
        if frame := self._revision.frame_of(old.code):
            self._cells(function, frame)
        if fingerprint(new.code) != fingerprint(old.code) or not same(old[1:], new[1:]):
            function = self._recoded(function, old, new)
        if home:
            for name in global_names(function.__code__):
                self._global(function.__globals__, name, home)

    def _stays(self, code: CodeType) -> None:
        note = f"The code around {name_of(code)} changed too much to update it. {PIPELINE}"
        self._findings.notes[note] = None
        self._findings.redefined_around[f"the code around {name_of(code)}"] = None

    def _recoded(
        self, function: FunctionType, old: FunctionState, new: FunctionState
    ) -> FunctionType:
        cells = dict(zip(free_names(old.code), function.__closure__ or (), strict=True))
        if not cells.keys() >= set(free_names(new.code)):
            self._stays(old.code)
            return function
        if free_names(old.code) != free_names(new.code):
            closure = tuple(cells[name] for name in free_names(new.code))
            fresh = FunctionType(new.code, function.__globals__, None, None, closure)
            self._replacing[id(function)] = function = fresh
        if not same(old[1:], new[1:]):
            new = FunctionState(new.code, *self._copy(name_of(old.code), new[1:]) or (None, None))
        else:
            new = old._replace(code=new.code)
        new.write(function, Journal())
        self._note(name_of(old.code), old.code, new.code)
        return function

    def _cells(self, function: FunctionType, frame: Scope) -> None:
        for name, cell in zip(
            free_names(function.__code__), function.__closure__ or (), strict=True
        ):
            old, new = frame.was.get(name, MISSING), frame.now.get(name, MISSING)
            if old is MISSING or new is MISSING or self._revision.is_paired(old):
                continue
            if self._revision.has_changed(frame, name):
                self._note(name, contents(cell), new)
                cell.cell_contents = self._copy(name, new)

    def _global(self, space: dict[str, Any], name: str, home: Scope) -> None:
        if (id(space), name) in self._bound:
            return
        self._bound.add((id(space), name))
        baked, now = space.get(name, MISSING), home.space.get(name, MISSING)
        changed = self._revision.has_changed(home, name)
        if baked is not MISSING and not changed and home.may_hide_change(name):
            changed = not same(baked, now)
            if changed and now is home.was[name]:
                # That may have been before the failure, as in a loop, and then is no fix.
                self._findings.changed_in_place[name] = None
                return
        if baked is not MISSING:
            if not changed or id(baked) in self._replacing:
                return
            if self._revision.is_paired(home.was.get(name)) and not _is_reference(baked):
                return
        is_other = changed and not is_same_import(baked, now)
        if is_other and (isinstance(now, type) or not same(baked, now)):
            self._note(name, baked, now)
        if now is MISSING:
            space.pop(name, None)
        elif (
            type(now) is FunctionType
            and now.__globals__ is home.space
            and not (now.__closure__ or by_reference(now))
        ):
            # Made in the job's own globals, where it sees the values that were baked in.
            space[name] = made = FunctionType(now.__code__, space, now.__name__)
            state = edited(FunctionState.of(now), self._revision.edits)
            made.__defaults__, made.__kwdefaults__ = self._copy(name, state[1:]) or (None, None)
            made.__code__, made.__dict__ = state.code, self._copy(name, vars(now)) or {}
            for inner in global_names(state.code):
                self._global(space, inner, home)
        else:
            space[name] = self._copy(name, now)

    def _survey(self, value: object) -> None:
        """Classes are shared with the notebook, so they are looked at and never written to."""
        found, revision = inventory_of(value, into_classes=True), self._revision
        private = {id(function) for function in inventory_of(value).functions}
        differed, self.differs = self.differs, False
        self.modules.update(_origin(each)[0] for each in found.references)
        for function in found.functions:
            if not is_users(code := function.__code__):
                continue
            self.modules.update(imported_names(code))
            self.modules.add(function.__globals__.get("__name__") or "")
            if id(function) in private:
                continue
            self._findings.codes.add(key_of(code))
            if (unedited := revision.before_edits.get(function)) is not None:
                self._note(name_of(unedited), unedited, code)
                self._findings.notes[_STORED] = None
            for name, home in revision.changed_globals(function):
                self._note(name, home.was.get(name, MISSING), home.space.get(name, MISSING))
        for scope in revision.scopes:
            for kind, before in scope.classes:
                if any(kind is each for each in found.classes):
                    for name, new in (dict.fromkeys(before, MISSING) | members(kind)).items():
                        if not same(old := before.get(name, MISSING), new):
                            self._note(f"{kind.__name__}.{name}", old, new)
        if self.differs:
            self._findings.classes.update(kind.__name__ for kind in found.classes)
        self.differs |= differed


def is_same_import(old: object, new: object) -> bool:
    return _is_reference(new) and _origin(old) == _origin(new)


def _is_reference(value: object) -> bool:
    return isinstance(value, FunctionType | type | ModuleType) and by_reference(value)


def _origin(value: object) -> tuple[str, str]:
    if isinstance(value, ModuleType):
        return value.__name__, ""
    return getattr(value, "__module__", None) or "", getattr(value, "__qualname__", "")


class Switch:
    """Journals that take effect inside `with`, which may be entered again and again."""

    def __init__(self, journals: list[Journal], active: list["Switch"], lock: "RLock") -> None:
        """Another thread holds `lock` while it has the `active` ones switched off."""
        self._journals, self._active, self._lock = journals, active, lock

    def __enter__(self) -> None:
        with self._lock:
            # A thread that is stuck in C may still be inside.
            if self not in self._active:
                for journal in self._journals:
                    journal.flip()
            self._active.append(self)

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._active.remove(self)
            if self not in self._active:
                for journal in reversed(self._journals):
                    journal.flip()


def edit_methods(revision: Revision, journal: Journal) -> None:
    """Classes are shared by the driver and the job's copies, so their edits are made in place."""
    classes = {id(kind): kind for scope in revision.scopes for kind, _ in scope.classes}
    classes.update({id(r.new): r.new for r in revision.redefinitions if isinstance(r.new, type)})
    # The driver's other functions are edited too: a method calls them through its globals.
    functions = [f for f in revision.in_scopes() if is_users(f.__code__)] if revision.edits else []
    methods = [f for kind in classes.values() for f in _methods(kind)]
    for function in [*methods, *functions]:
        old = FunctionState.of(function)
        new = edited(old, revision.edits)
        if new is old and (twin := revision.twins.get(key_of(old.code))):
            new = edited(old._replace(code=twin), revision.edits)
            new = old if new.code is twin else new
        if new.code is not old.code:
            revision.before_edits[function] = old.code
            new.write(function, journal)
    for function in methods:
        _rejoin(function, revision, journal)


def _methods(kind: type) -> Iterable[FunctionType]:
    for member in members(kind).values():
        inner = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
        if type(inner) is FunctionType and is_users(inner.__code__):
            yield inner


def _rejoin(method: FunctionType, revision: Revision, journal: Journal) -> None:
    """Collecting instances makes cloudpickle swap the methods for copies with their own globals."""
    home, space = revision.home_of(method.__code__, method.__globals__), method.__globals__
    if home is None or home.space is space or "__spec__" in space:
        return
    for name in global_names(method.__code__):
        is_code = type(home.space.get(name)) is FunctionType
        if name in home.space and (
            is_code or name not in space or revision.has_changed(home, name)
        ):
            journal.set(space, name, home.space[name])


def hot_swap(revision: Revision, findings: Findings, journal: Journal) -> None:
    """Update the old functions and classes that the job uses, for whoever still holds them."""
    swapper = HotSwapper(journal)
    for each in findings.redefinitions:
        if hasattr(each.old, "returnType") and hasattr(each.new, "returnType"):
            swapper.swap(each.old.func, each.new.func)
        elif isinstance(each.old, type | FunctionType):
            swapper.swap(each.old, each.new)
    swapper.finish()
    for function in revision.in_scopes() if findings.codes else ():
        if key_of(function.__code__) in findings.codes:
            old = FunctionState.of(function)
            new = revision.latest(old)
            if new.code is not old.code and free_names(old.code) == free_names(new.code):
                new.write(function, journal)


def spare_definers(revision: Revision, in_job: Container[object]) -> None:
    """Undo edits in the functions that only define an edited one, and are no part of the job."""
    for function, before in revision.before_edits.items():
        if function.__code__.co_filename == before.co_filename and key_of(before) not in in_job:
            function.__code__ = before


def rewrite_running(code: CodeType, revision: Revision) -> None:
    """Make a paused frame create the new function when it next passes the `def` or lambda.

    A frame's code cannot be exchanged, so the slot in its tuple of constants is overwritten.
    """
    constants = code.co_consts
    for number, old in enumerate(constants):
        if not isinstance(old, CodeType):
            continue
        new = revision.latest(FunctionState(old, None, None)).code
        if new is not old and free_names(old) == free_names(new):
            address = id(constants) + tuple.__basicsize__ + number * tuple.__itemsize__
            slot = ctypes.c_void_p.from_address(address)
            if slot.value == id(old):
                # The tuple's reference to the old code is never released: frames may borrow it.
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(new))
                slot.value = id(new)
