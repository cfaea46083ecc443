"""Notes when each module was first imported, which `importlib.reload` leaves no trace of."""

import sys
import time
from collections.abc import Iterable

from spa_jupyter.spark.monkeypatches import Monkeypatches

_first_imports: dict[str, tuple[float, list[str]]] = {}
"""When, and the folders that were searched."""
_patches = Monkeypatches()


def record_imports() -> None:
    if not _patches:
        _patches.prepend(sys.meta_path, _Recorder())


def first_imported(name: str) -> float | None:
    """None if that was before Spa's own import."""
    return _first_imports[name][0] if name in _first_imports else None


class _Recorder:
    def find_spec(
        self, name: str, path: Iterable[str] | None = None, target: object = None
    ) -> None:
        folders = list(path or sys.path)
        # One that was taken out of `sys.modules` and is sought in the same folders is the same.
        if target is None and (name not in _first_imports or _first_imports[name][1] != folders):
            _first_imports[name] = time.time(), folders
