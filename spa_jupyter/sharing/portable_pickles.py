"""Pickles that load on a machine with no Spark session and none of the user's files.

They are made by the standalone cloudpickle, since PySpark's own copy changes with its version.
The user's modules go in by value, and the source of their code goes alongside as text.
"""

import io
import linecache
import marshal
import os
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle
from pyspark import Accumulator

from spa_jupyter.executor.live_code.reloading import lines_of
from spa_jupyter.executor.paths import is_users_file
from spa_jupyter.model.source import label_of
from spa_jupyter.model.spa_file import SourceFile
from spa_jupyter.patching.codes import with_constants
from spa_jupyter.patching.modules import users_modules
from spa_jupyter.spark.classic_names import Broadcast
from spa_jupyter.spark.compat.modules import module_here

_INSTALLED = "site-packages/"


class Exporter:
    def __init__(self) -> None:
        self.sources: dict[str, SourceFile] = {}
        self._own = users_modules()

    def dumps(self, value: object) -> bytes:
        try:
            return self._dumps(value, self._own)
        except Exception:
            # A module may hold a lock or a connection. Whoever loads this must then have it.
            return self._dumps(value, {})

    def _dumps(self, value: object, by_value: Mapping[str, ModuleType]) -> bytes:
        buffer = io.BytesIO()
        _Pickler(buffer, by_value, self._portable_name).dump(value)
        return buffer.getvalue()

    def _portable_name(self, file: str) -> str:
        if not is_users_file(file):
            roots = [root for root in sys.path if root and file.startswith(root + os.sep)]
            inside = roots and file[max(map(len, roots)) + 1 :].replace(os.sep, "/")
            return _INSTALLED + inside if inside else file
        if file not in self.sources and (lines := linecache.getlines(file)):
            self.sources[file] = SourceFile(label_of(file), "".join(lines))
        return file


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(
        self, file: io.BytesIO, by_value: Mapping[str, ModuleType], rename: Callable[[str], str]
    ) -> None:
        super().__init__(file, protocol=5)
        self._by_value, self._rename = by_value, rename

    def reducer_override(self, value: object) -> object:
        if isinstance(value, CodeType):  # cloudpickle would drop its file name
            return marshal.loads, (marshal.dumps(_renamed(value, self._rename)),)
        if isinstance(value, Broadcast):
            return SimpleNamespace, (), {"value": value.value}
        if isinstance(value, Accumulator):
            return object.__new__, (Accumulator,), vars(value)
        if isinstance(value, ModuleType) and value.__name__ in self._by_value:
            members = {name: each for name, each in vars(value).items() if name[:2] != "__"}
            return SimpleNamespace, (), members
        if not isinstance(value, FunctionType | type):
            return NotImplemented
        if isinstance(value, FunctionType):
            # Left to itself, cloudpickle adds the path of the function's module.
            known = {k: v for k, v in value.__globals__.items() if k in ("__name__", "__package__")}
            self.globals_ref.setdefault(id(value.__globals__), known)
        with _pickled_by_value(self._by_value.get(value.__module__)):
            return super().reducer_override(value)


@contextmanager
def _pickled_by_value(module: ModuleType | None) -> Iterator[None]:
    if module is None or module.__name__ in cloudpickle.list_registry_pickle_by_value():
        yield
        return
    cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        cloudpickle.unregister_pickle_by_value(module)


class Importer:
    """Loads one file's pickles, which runs their code. Its classes are its own."""

    def __init__(self, sources: Mapping[str, SourceFile]) -> None:
        self._mark = f"saved {uuid.uuid4().hex[:8]}"
        self.files = {
            file: f"<{self._mark} {number}>/{source.label}"
            for number, (file, source) in enumerate(sources.items())
        }
        """The name that each source has here, where no file or cell can have the same."""
        for file, name in self.files.items():
            text = sources[file].text
            linecache.cache[name] = len(text), None, lines_of(text), name
        self.spaces: dict[str, dict[str, Any]] = {}
        """What stands here for the notebook, and for each of its author's modules."""
        self._classes: dict[object, type] = {}
        self._filled: set[type] = set()
        self._at_home: list[object] = []

    def loads(self, pickled: bytes) -> object:
        """A fresh copy."""
        return _Unpickler(pickled, self._wrappers(at_home=False)).load()

    def settle(self, pickled: bytes) -> None:
        """Define what the pickle holds in `spaces`, as its author's cells once did."""
        # Kept alive, since a lambda's namespace is found through the lambda.
        self._at_home.append(_Unpickler(pickled, self._wrappers(at_home=True)).load())

    def _wrappers(self, at_home: bool) -> dict[str, Callable[..., object]]:
        return {
            "marshal.loads": self._code,
            "cloudpickle.subimport": lambda load, module: load(module_here(module)),
            "cloudpickle._make_function": partial(self._function, at_home),
            "cloudpickle._make_skeleton_class": self._skeleton,
            "cloudpickle._make_skeleton_enum": self._skeleton,
            "cloudpickle._class_setstate": partial(self._fill_class, at_home),
        }

    def _code(self, load: Callable[[bytes], object], marshalled: bytes) -> object:
        code = load(marshalled)
        return _renamed(code, self._local_name) if isinstance(code, CodeType) else code

    def _local_name(self, file: str) -> str:
        return self.files.get(file) or _as_installed(file)

    def _function(
        self, at_home: bool, make: Any, code: CodeType, space: dict[str, Any], *rest: Any
    ) -> Any:
        if self._mark not in code.co_filename:
            return make(code, space, *rest)
        name = space["__name__"] = self._space_name(space.get("__name__"))
        function = make(code, self.spaces.setdefault(name, space) if at_home else space, *rest)
        if at_home and code.co_qualname.isidentifier():
            function.__globals__.setdefault(code.co_name, function)
        return function

    def _space_name(self, module: object) -> str:
        return f"{str(module).removesuffix(f' ({self._mark})')} ({self._mark})"

    def _skeleton(self, make: Callable[..., type], *arguments: object) -> type:
        # Given the id, cloudpickle would overwrite the class that was saved, if it lives here.
        *definition, id, extra = arguments
        if id not in self._classes:
            self._classes[id] = make(*definition, None, extra)
        return self._classes[id]

    def _fill_class(self, at_home: bool, fill: Any, made: type, state: Any) -> type:
        if made not in self._filled:
            self._filled.add(made)
            fill(made, state)
            if at_home and (space := self.spaces.get(self._space_name(made.__module__))):
                space.setdefault(made.__name__, made)
        return made


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, wrappers: Mapping[str, Callable[..., object]]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._wrappers = wrappers

    def find_class(self, module: str, name: str) -> object:
        found = super().find_class(module_here(module), name)
        wrapper = self._wrappers.get(f"{module.partition('.')[0]}.{name}")
        return partial(wrapper, found) if wrapper else found


def _renamed(code: CodeType, rename: Callable[[str], str]) -> CodeType:
    inner = with_constants(code, lambda each: _renamed(each, rename))
    return inner.replace(co_filename=rename(code.co_filename))


@cache
def _as_installed(file: str) -> str:
    """Where this machine has a library's file."""
    if not file.startswith(_INSTALLED):
        return file
    paths = (os.path.join(root, *file.split("/")[1:]) for root in sys.path if root)
    return next((path for path in paths if os.path.exists(path)), file)
