"""Writes a revision into the driver's own objects, for a while or for good."""

import ctypes
from collections.abc import Container, Iterable
from types import CodeType, FunctionType

from spa_jupyter.executor.live_code.hot_swap import HotSwapper
from spa_jupyter.executor.live_code.journal import Journal
from spa_jupyter.patching.baseline import FunctionState
from spa_jupyter.patching.codes import global_names, key_of
from spa_jupyter.patching.edits import edited
from spa_jupyter.patching.equality import members
from spa_jupyter.patching.refreshing import Findings
from spa_jupyter.patching.revision import Revision, is_users


class Switch:
    """Journals that take effect inside `with`, which may be entered again and again."""

    def __init__(self, journals: list[Journal], active: list["Switch"]) -> None:
        self._journals, self._active = journals, active

    def __enter__(self) -> None:
        # A thread that is stuck in C may still be inside.
        if self not in self._active:
            for journal in self._journals:
                journal.flip()
        self._active.append(self)

    def __exit__(self, *error: object) -> None:
        self._active.remove(self)
        if self not in self._active:
            for journal in reversed(self._journals):
                journal.flip()


def edit_methods(revision: Revision, journal: Journal) -> None:
    """Classes are shared by the driver and the job's copies, so their edits are made in place."""
    classes = {id(kind): kind for scope in revision.scopes for kind, _ in scope.classes}
    classes.update({id(r.new): r.new for r in revision.redefinitions if isinstance(r.new, type)})
    # The driver's other functions are edited too: a method calls them through its globals.
    functions = [f for f in revision.functions if is_users(f.__code__)] if revision.edits else []
    spaces = {id(scope.space) for scope in revision.scopes}
    methods = [f for kind in classes.values() for f in _methods(kind)]
    for function in [*methods, *(f for f in functions if id(f.__globals__) in spaces)]:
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
    spaces = {id(scope.space) for scope in revision.scopes}
    for function in revision.functions if findings.codes else ():
        if id(function.__globals__) in spaces and key_of(function.__code__) in findings.codes:
            old = FunctionState.of(function)
            new = revision.latest(old)
            if new.code is not old.code and _fits(old.code, new.code):
                new.write(function, journal)


def spare_definers(revision: Revision, in_job: Container[object]) -> None:
    """Undo edits in the functions that only define an edited one, and are no part of the job."""
    for function, before in revision.before_edits.items():
        if function.__code__.co_filename == before.co_filename and key_of(before) not in in_job:
            function.__code__ = before


def _fits(old: CodeType, new: CodeType) -> bool:
    return [n.rstrip() for n in old.co_freevars] == [n.rstrip() for n in new.co_freevars]


def rewrite_running(code: CodeType, revision: Revision) -> None:
    """Make a paused frame create the new function when it next passes the `def` or lambda.

    A frame's code cannot be exchanged, so the slot in its tuple of constants is overwritten.
    """
    constants = code.co_consts
    for number, old in enumerate(constants):
        if not isinstance(old, CodeType):
            continue
        new = revision.latest(FunctionState(old, None, None)).code
        if new is not old and _fits(old, new):
            address = id(constants) + tuple.__basicsize__ + number * tuple.__itemsize__
            slot = ctypes.c_void_p.from_address(address)
            if slot.value == id(old):
                # The tuple's reference to the old code is never released: frames may borrow it.
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(new))
                slot.value = id(new)
