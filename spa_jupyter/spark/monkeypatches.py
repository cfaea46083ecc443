"""The one way in which the driver changes PySpark, Python and IPython, and changes them back."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder
from types import FrameType, ModuleType
from typing import Any
from weakref import WeakSet

from spa_jupyter.model.errors import contained

Note = Callable[[Any, Any, FrameType], None]
"""Takes a method's object, its result, and the frame that called it."""
_NOTING = "_spa_noting"
_all: "WeakSet[Monkeypatches]" = WeakSet()


class Monkeypatches:
    """Changes that are undone together. It is true while any is in force, and can be used again."""

    def __init__(self) -> None:
        self._undoings: list[Callable[[], object]] = []
        _all.add(self)

    def __bool__(self) -> bool:
        return bool(self._undoings)

    def wrap(self, owner: object, name: str, wrapper: Callable[[Any], object]) -> None:
        """`wrapper` is given the attribute. One that this version lacks is passed over."""
        if (stock := getattr(owner, name, None)) is not None:
            self.set(owner, name, wrapper(stock))

    def set(self, owner: object, name: str, value: object) -> None:
        stock, was_own = getattr(owner, name, None), name in vars(owner)
        setattr(owner, name, value)
        was_added = not was_own and name in vars(owner)

        def undo() -> None:
            if getattr(owner, name, None) is not value:
                return  # someone has wrapped it since, and would lose their own patch
            if was_added:
                delattr(owner, name)
            else:
                setattr(owner, name, stock)

        self.on_undo(undo)

    def prepend(self, items: list[Any], item: object) -> None:
        items.insert(0, item)
        self.on_undo(lambda: items.remove(item))

    def after_import(self, name: str, hook: Callable[[ModuleType], None]) -> None:
        """Importing Connect now would bring in grpc and pandas, which most users never need."""
        if name in sys.modules:
            hook(sys.modules[name])
        else:
            self.prepend(sys.meta_path, _AfterImport(name, hook))

    def listen(self, shell: Any, event: str, callback: Callable[..., None]) -> None:
        shell.events.register(event, callback)
        self.on_undo(lambda: shell.events.unregister(event, callback))

    def on_undo(self, undo: Callable[[], object]) -> None:
        self._undoings.append(undo)

    def undo(self) -> None:
        while self._undoings:
            with suppress(ValueError):  # someone else has taken it out of its list
                self._undoings.pop()()


class _AfterImport:
    def __init__(self, name: str, hook: Callable[[ModuleType], None]) -> None:
        self._name, self._hook = name, hook

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == self._name else None
        loader: Any = spec and spec.loader
        if loader:
            run = loader.exec_module

            def exec_module(module: ModuleType) -> None:
                run(module)
                if module.__name__ == self._name:  # one loader serves a whole zip file
                    self._hook(module)

            loader.exec_module = exec_module
        return spec


def followed_by(note: Note, what: str, stock: Any) -> Any:
    if hasattr(stock, _NOTING):  # an unload has left it beneath another library's patch
        return stock

    @functools.wraps(stock)
    def noting(made: Any, *args: Any, **kwargs: Any) -> Any:
        result = stock(made, *args, **kwargs)
        try:
            note(made, result, sys._getframe(1))
        except Exception:  # `contained` is entered only now, since this runs for every Column
            with contained(f"note how {what} was defined"):
                raise
        return result

    setattr(noting, _NOTING, None)
    return noting


@contextmanager
def replaced(owner: object, **attributes: object) -> Iterator[None]:
    """For the length of the block."""
    patches = Monkeypatches()
    try:
        for name, value in attributes.items():
            patches.set(owner, name, value)
        yield
    finally:
        patches.undo()


def undo_all() -> None:
    for patches in list(_all):
        patches.undo()
