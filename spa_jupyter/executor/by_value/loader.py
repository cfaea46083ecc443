"""The first code of Spa's that an armed worker runs: it makes the guards importable.

Pickled one by one, they would all be loaded by every task. So they come as bytecode, and a worker
loads only the modules that its tasks need, once.
"""

import importlib
import marshal
import pickle
import sys
import zlib
from importlib.machinery import ModuleSpec
from types import ModuleType


class _Finder:
    """Finds and loads the package's modules, each only when a task first needs it."""

    def __init__(self, modules: dict[str, bytes]) -> None:
        self._packages = {name.rpartition(".")[0] for name in modules}
        self._modules = modules

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._modules:
            return None
        return ModuleSpec(name, self, is_package=name in self._packages)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(marshal.loads(zlib.decompress(self._modules[module.__name__])), vars(module))


def opener(package: str, modules: dict[str, bytes]) -> object:
    """`open_shell`, or else a function that loads the command unarmed."""
    try:
        if package not in sys.modules:
            sys.meta_path.append(_Finder(modules))
        return importlib.import_module(f"{package}.shell").open_shell
    except Exception as error:
        print(f"Spa could not start on this worker: {error!r}", file=sys.stderr)
        return lambda original, *armings: pickle.loads(original)
