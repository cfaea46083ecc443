"""Changes to live objects that can be taken back."""

from typing import Any

MISSING: Any = type("Missing", (), {"__repr__": lambda self: "<missing>"})()


class Journal:
    """Writes to dicts and attributes that can be undone, and done again."""

    def __init__(self) -> None:
        self._writes: list[tuple[Any, str, Any]] = []

    def set(self, owner: Any, name: str, value: Any) -> None:
        """Set a dict's item or another object's attribute. MISSING deletes it."""
        self._writes.append((owner, name, _exchange(owner, name, value)))

    def note(self, owner: object, name: str, before: object) -> None:
        """Record a write that something else made."""
        self._writes.append((owner, name, before))

    def forget(self) -> None:
        """Leave things as they are for good."""
        self._writes = []

    def flip(self) -> None:
        """Undo the writes, or redo them if they are undone."""
        self._writes = [(at, name, _exchange(at, name, v)) for at, name, v in self._writes[::-1]]


def _exchange(owner: object, name: str, value: object) -> object:
    if isinstance(owner, dict) and name != "__class__":
        before = owner.get(name, MISSING)
        if value is MISSING:
            owner.pop(name, None)
        else:
            owner[name] = value
    elif isinstance(owner, type):
        before = owner.__bases__ if name == "__bases__" else vars(owner).get(name, MISSING)
        if value is not MISSING:
            type.__setattr__(owner, name, value)
        elif before is not MISSING:
            type.__delattr__(owner, name)
    else:
        before = getattr(owner, name)
        object.__setattr__(owner, name, value)
    return before
