"""The one way in which the driver changes PySpark, Python and IPython, and changes them back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakSet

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

    def listen(self, shell: Any, event: str, callback: Callable[..., None]) -> None:
        shell.events.register(event, callback)
        self.on_undo(lambda: shell.events.unregister(event, callback))

    def on_undo(self, undo: Callable[[], object]) -> None:
        self._undoings.append(undo)

    def undo(self) -> None:
        while self._undoings:
            with suppress(ValueError):  # someone else has taken it out of its list
                self._undoings.pop()()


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
