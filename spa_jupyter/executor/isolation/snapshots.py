"""Notes the state that a function can reach, and puts it back in place after a call has changed it.

That is its closure, the globals and modules that it names, and the objects and classes in those.
"""

import array
import copy
import gc
import io
import math
import pickle
import sys
import types
import zlib
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from operator import is_, length_hint
from os.path import getsize
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from pyspark import Accumulator, TaskContext, cloudpickle

from ..columns import is_pandas
from ..internals import JVM_BRIDGE, SPARK_PACKAGES, Broadcast
from ..paths import is_library

_ATOMS = frozenset({str, bytes, int, float, complex, bool, type(None), CodeType})
_SPA = (__name__.partition(".")[0], "spa_jupyter")
_NO_USERS_STATE = sys.stdlib_module_names | {*SPARK_PACKAGES, "pandas", "numpy", "pyarrow", *_SPA}
"""Their globals are their own business."""
_MACHINERY = frozenset(
    {"logging", "threading", "_thread", "concurrent", "multiprocessing", "asyncio", "socket", "ssl"}
    | {"weakref", "typing", JVM_BRIDGE, "pandas", "pyarrow", *_SPA}
)
"""Their objects never change, or must not be turned back."""
_IMPORTING = ("__builtins__", "__spec__", "__loader__", "__warningregistry__")
_IS_IMMUTABLE_TYPE = 1 << 8
_MOST_BYTES_COPIED = 64_000_000
"""Of one array or native object. A larger one is only checked."""
_READ_ONLY_ABOVE = 1_000_000
"""In bytes. So large a broadcast, or a library's native object, is taken for a model or table."""
_BYTES_PER_UNIT, _ITEMS_PER_UNIT = 2000, 20
_ABSENT = object()

Swap = Callable[[Any], Any]


class TooLarge(Exception):
    pass


class CannotRestore(Exception):
    pass


class _Note(NamedTuple):
    subject: Any
    is_unchanged: Callable[[], bool]
    put_back: Callable[[Swap], object] | None = None
    """It is given what to hold in place of each value."""
    remake: Callable[[], Any] | None = None
    """For what can only be replaced by a copy, wherever it is held."""


class Snapshot:
    def __init__(self, roots: Iterable[Any], largest: int | None = None) -> None:
        self.size = 0
        """Roughly the number of objects, which is what it costs."""
        self._largest = largest
        self._notes: list[_Note] = []
        self._seen: dict[int, Any] = {}
        self._seen_names: set[tuple[int, str]] = set()
        self._irreplaceable: set[int] = set()
        self._waiting: list[object] = []
        self._modules = set(sys.modules)
        self._imports: set[str] = set()
        self._follow(list(roots), replaceable=False)
        while self._waiting:
            value = self._waiting.pop()
            if id(value) not in self._seen:
                self._seen[id(value)] = value
                self._spend(1)
                self._visit(value)

    def has_changed(self) -> bool:
        return bool(self.new_modules()) or not all(note.is_unchanged() for note in self._notes)

    def restore(self) -> list[str]:
        """Returns the modules that were imported since, and now are not."""
        for name in (forgotten := self.new_modules()):
            del sys.modules[name]
        changed = [note for note in self._notes if not note.is_unchanged()]
        copies = {}
        for note in changed:
            if note.put_back is None:
                if note.remake is None or id(note.subject) in self._irreplaceable:
                    kind = type(note.subject).__name__
                    raise CannotRestore(f"a {kind} that the code keeps has changed")
                copies[id(note.subject)] = note.remake()
        for note in self._notes if copies else changed:
            if note.put_back:
                note.put_back(lambda value: copies.get(id(value), value))
        return forgotten

    def new_modules(self) -> list[str]:
        """The user's, and packages of pure Python that the function imports."""
        if len(sys.modules) == len(self._modules):
            return []
        new = {name: _globals(sys.modules[name]) for name in sys.modules.keys() - self._modules}
        compiled = {
            name.partition(".")[0]
            for name, space in new.items()
            if not str(space.get("__file__")).endswith(".py")
        }
        packages = (self._imports & new.keys()) - compiled - _NO_USERS_STATE
        return sorted(
            name
            for name, space in new.items()
            if _is_users(space, must_have_file=True) or name.partition(".")[0] in packages
        )

    def _spend(self, units: int) -> None:
        self.size += units
        if self._largest is not None and self.size > self._largest:
            raise TooLarge

    def _follow(self, values: list[object], replaceable: bool) -> None:
        self._spend(len(values) // _ITEMS_PER_UNIT)
        if not _ATOMS.issuperset(map(type, values)):
            values = [value for value in values if type(value) not in _ATOMS]
            self._waiting += values
            if not replaceable:
                self._irreplaceable.update(map(id, values))

    def _visit(self, value: Any) -> None:
        kind = type(value)
        if kind is FunctionType:
            self._function(value)
        elif issubclass(kind, ModuleType):
            if _is_users(space := _globals(value), must_have_file=True):
                self._named(space, list(space))
        elif issubclass(kind, type):
            self._class(value)
        elif kind is types.CellType:
            self._slot(value, vars(types.CellType)["cell_contents"])
        elif issubclass(kind, Broadcast):
            with suppress(OSError, AttributeError, TypeError):  # an encrypted one has no file
                if getsize(value._path) <= _READ_ONLY_ABOVE:
                    self._follow([value.value], replaceable=False)
        elif is_pandas(value):
            self._spend(value.size // _ITEMS_PER_UNIT)  # before it is pickled
            self._opaque(value)
        elif not (_package(kind) in _MACHINERY or issubclass(kind, (Accumulator, TaskContext))):
            self._instance(value)

    def _function(self, function: FunctionType) -> None:
        self._follow([*(function.__closure__ or ()), vars(function)], replaceable=False)
        space = function.__globals__
        if _is_foreign(space):
            return
        self._follow([function.__defaults__, function.__kwdefaults__], replaceable=False)
        names = _names_in(function.__code__)
        self._named(space, names)
        # What it imports in its body, and what it holds of modules.
        imported = {name.partition(".")[0] for name in (*names, space.get("__package__") or "")}
        self._imports |= imported
        held = [*map(space.get, names), *gc.get_referents(*function.__closure__ or ())]
        modules, seen = [*held, *map(sys.modules.get, (*names, *imported))], set()
        for module in modules:
            if (inner := _globals(module)) and id(module) not in seen:
                seen.add(id(module))
                if inner.get("__name__") == "builtins" or not _is_foreign(inner):
                    self._waiting.append(module)
                    self._named(inner, names)
                    modules += map(inner.get, names)

    def _named(self, space: dict[str, object], names: Iterable[str]) -> None:
        """Those of a module's globals."""
        own = [n for n in names if (id(space), n) not in self._seen_names and n not in _IMPORTING]
        self._seen_names.update((id(space), name) for name in own)
        values = [space.get(name, _ABSENT) for name in own]

        def put_back(swap: Swap) -> None:
            for name, value in zip(own, values, strict=True):
                if value is not _ABSENT:
                    space[name] = swap(value)
                elif not _is_submodule(space.get(name), space):
                    space.pop(name, None)

        def is_unchanged() -> bool:
            return _same([space.get(name, _ABSENT) for name in own], values)

        self._notes.append(_Note(space, is_unchanged, put_back))
        self._follow(values, replaceable=True)

    def _class(self, kind: type) -> None:
        module = sys.modules.get(kind.__module__)
        if _native_base(kind) is kind or (module and not _is_users(_globals(module))):
            return

        def attributes() -> dict[str, object]:
            return {name: each for name, each in vars(kind).items() if name != "__slotnames__"}

        def put_back(swap: Swap) -> None:
            now = attributes()
            for name in now.keys() - saved.keys():
                type.__delattr__(kind, name)
            for name, value in saved.items():
                if now.get(name, _ABSENT) is not swap(value):
                    type.__setattr__(kind, name, swap(value))

        def is_unchanged() -> bool:
            now = attributes()
            return now.keys() == saved.keys() and all(now[name] is saved[name] for name in saved)

        saved = attributes()
        self._notes.append(_Note(kind, is_unchanged, put_back))
        self._follow([*saved.values(), *kind.__bases__], replaceable=True)

    def _instance(self, value: Any) -> None:
        kind: Any = type(value)
        base = _native_base(kind)
        if base is not object and not self._native(value, base):
            return
        if kind is not base or kind.__dictoffset__:
            self._waiting.append(kind)
            with suppress(AttributeError):
                self._waiting.append(object.__getattribute__(value, "__dict__"))
            for slot in _slots_of(kind):
                self._slot(value, slot)

    def _native(self, value: Any, base: Any) -> bool:
        """Notes what a class written in C holds. False if that covers its attributes too."""
        package = _package(base)
        if issubclass(base, dict):
            self._mapping(value, OrderedDict if base is OrderedDict else dict)
        elif base in (list, deque, set):
            self._collection(value, base)
        elif base in (bytearray, array.array) or (package, base.__name__) == ("numpy", "ndarray"):
            self._buffer(value)
        elif package == "_random":
            self._settable(value, base.getstate, base.setstate)
        elif (package, base.__name__) == ("numpy", "RandomState"):
            self._settable(value, base.get_state, base.set_state)
        elif issubclass(base, io.IOBase) and base not in (io.StringIO, io.BytesIO):
            return False
        elif hasattr(base, "__next__") and package in ("builtins", "itertools"):
            self._iterator(value)
        elif base.__name__ == "_lru_cache_wrapper":
            self._memo(value)
        elif package == "sqlite3" and hasattr(base, "total_changes"):
            self._checked(value, lambda: value.total_changes)
        elif package == "numpy" and hasattr(base, "itemsize"):  # a scalar or a dtype
            return False
        elif package not in sys.stdlib_module_names or package == "_io":
            return not self._opaque(value, _READ_ONLY_ABOVE)
        else:
            held = base.__iter__(value) if base in (tuple, frozenset) else gc.get_referents(value)
            self._follow(list(held), replaceable=False)
        return True

    def _slot(self, holder: object, slot: Any) -> None:
        def read() -> Any:
            try:
                return slot.__get__(holder)
            except (AttributeError, ValueError):  # it is empty
                return _ABSENT

        def put_back(swap: Swap) -> None:
            if saved is not _ABSENT:
                slot.__set__(holder, swap(saved))
            elif read() is not _ABSENT:
                slot.__delete__(holder)

        saved = read()
        self._notes.append(_Note(holder, lambda: read() is saved, put_back))
        self._follow([saved], replaceable=True)

    def _mapping(self, mapping: Any, base: Any) -> None:
        if "__builtins__" in dict.keys(mapping):  # a module's, of which only some names are used
            return
        keys, values = list(base.keys(mapping)), list(base.values(mapping))

        def is_unchanged() -> bool:
            return _same(base.keys(mapping), keys) and _same(base.values(mapping), values)

        def put_back(swap: Swap) -> None:
            base.clear(mapping)
            for key, value in zip(keys, values, strict=True):
                base.__setitem__(mapping, key, swap(value))

        self._notes.append(_Note(mapping, is_unchanged, put_back))
        self._follow(keys, replaceable=False)
        self._follow(values, replaceable=True)

    def _collection(self, items: Any, base: Any) -> None:
        saved = list(base.__iter__(items))
        members = set(map(id, saved)) if base is set else None

        def is_unchanged() -> bool:
            now = list(base.__iter__(items))
            return _same(now, saved) or members == set(map(id, now))

        def put_back(swap: Swap) -> None:
            base.clear(items)
            (set.update if base is set else base.extend)(items, map(swap, saved))

        self._notes.append(_Note(items, is_unchanged, put_back))
        self._follow(saved, replaceable=True)

    def _buffer(self, buffer: Any) -> None:
        is_numpy = hasattr(buffer, "flags")
        if is_numpy and (not buffer.flags.writeable or type(buffer).__name__ == "memmap"):
            return
        size = buffer.nbytes if is_numpy else memoryview(buffer).nbytes
        self._spend(size // _BYTES_PER_UNIT)

        def checksum() -> int:
            is_plain = not is_numpy or (buffer.flags.c_contiguous and buffer.dtype.kind in "biufc")
            return zlib.crc32(buffer if is_plain else buffer.tobytes())

        if size > _MOST_BYTES_COPIED:
            self._checked(buffer, checksum)
            return
        saved, whole = copy.copy(buffer), ... if is_numpy else slice(None)
        self._checked(buffer, checksum, lambda _: buffer.__setitem__(whole, saved))
        if is_numpy and buffer.dtype == object:
            self._follow(list(saved.flat), replaceable=False)

    def _settable(self, value: object, get: Callable[..., Any], put: Callable[..., Any]) -> None:
        saved = get(value)
        self._checked(value, lambda: pickle.dumps(get(value)), lambda _: put(value, saved))

    def _memo(self, cached: Any) -> None:
        """An `lru_cache`, which may hold the one instance of something."""
        self._follow(gc.get_referents(cached), replaceable=False)
        info = cached.cache_info
        if not info().currsize:
            self._checked(cached, lambda: info().currsize, lambda _: cached.cache_clear())

    def _iterator(self, iterator: object) -> None:
        def place() -> object:
            line = getattr(getattr(iterator, "gi_frame", None), "f_lasti", None)
            count = repr(iterator) if type(iterator).__name__ == "count" else None
            return line, count, length_hint(iterator), list(map(id, gc.get_referents(iterator)))

        held, remake = gc.get_referents(iterator), None
        self._seen[id(held)] = held  # so that their ids stay theirs
        with suppress(TypeError):  # a generator has no copy
            twin = copy.copy(iterator)
            remake = lambda: copy.copy(twin)  # noqa: E731
        self._checked(iterator, place, None, remake)
        self._follow(held, replaceable=False)

    def _opaque(self, value: object, most_bytes: float = math.inf) -> bool:
        """Known only by its pickle. False if it has none, as a handle of a native library."""

        def grown(size: int, by: int) -> None:
            if size > most_bytes:
                raise OverflowError
            self._spend(by // _BYTES_PER_UNIT)

        try:
            saved = _Pickle(value, grown)
        except TooLarge:
            raise
        except Exception:
            return False
        remake = None if saved.parts is None else lambda: pickle.loads(b"".join(saved.parts or ()))

        def is_unchanged() -> bool:
            with suppress(Exception):
                return _Pickle(value, lambda size, by: None).checksum == saved.checksum
            return False

        self._notes.append(_Note(value, is_unchanged, None, remake))
        return True

    def _checked(self, value: Any, sign: Callable[[], object], *undoing: Any) -> None:
        """It has changed if its `sign` has. `undoing` is the rest of its `_Note`."""
        before = sign()
        self._notes.append(_Note(value, lambda: sign() == before, *undoing))


class _Pickle:
    """Its checksum and, unless it is too large, its bytes."""

    def __init__(self, value: Any, grown: Callable[[int, int], None]) -> None:
        self.checksum, self._size, self._grown = 0, 0, grown
        self.parts: list[bytes] | None = []
        cloudpickle.dump(value, self, pickle.HIGHEST_PROTOCOL)

    def write(self, part: Any) -> None:
        view = part.raw() if isinstance(part, pickle.PickleBuffer) else memoryview(part)
        self._grown(self._size + view.nbytes, view.nbytes)
        self.checksum, self._size = zlib.crc32(view, self.checksum), self._size + view.nbytes
        if self.parts is not None and self._size <= _MOST_BYTES_COPIED:
            self.parts.append(bytes(view))
        else:
            self.parts = None


def users_modules() -> list[object]:
    modules = list(sys.modules.values())
    return [module for module in modules if _is_users(_globals(module), must_have_file=True)]


def _same(now: Any, saved: Any) -> bool:
    return len(now) == len(saved) and all(map(is_, now, saved))


def _package(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def _globals(module: object) -> dict[str, object]:
    """Empty if it is no module. A lazy one is not made to load."""
    is_module = issubclass(type(module), ModuleType)
    return object.__getattribute__(module, "__dict__") if is_module else {}


def _is_foreign(space: dict[str, object]) -> bool:
    """Whether these are the globals of Python, Spark, Spa or the libraries that Spark uses."""
    is_known = str(space.get("__name__")).partition(".")[0] in _NO_USERS_STATE
    return is_known and not _is_users(space, must_have_file=True)


def _is_users(space: dict[str, object], must_have_file: bool = False) -> bool:
    name, file = str(space.get("__name__")), space.get("__file__")
    if name == "__main__":  # a notebook's classes say so, but the worker's own is Spark's
        return not must_have_file
    is_source = isinstance(file, str) and file.endswith(".py") and not is_library(file)
    return is_source and name.partition(".")[0] not in (*_SPA, *SPARK_PACKAGES)


def _is_submodule(value: object, space: dict[str, object]) -> bool:
    """One that is still imported, and so would not be put in its package again."""
    name = str(_globals(value).get("__name__"))
    return name.rpartition(".")[0] == space.get("__name__") and name in sys.modules


def _names_in(code: CodeType) -> list[str]:
    """Of globals, attributes and modules, also those that it may give to `getattr`."""
    names = dict.fromkeys(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names |= dict.fromkeys(_names_in(constant))
        elif isinstance(constant, str) and constant.isidentifier():
            names[constant] = None
    return list(names)


@lru_cache(maxsize=1024)
def _native_base(kind: type) -> type:
    return next(
        base
        for base in kind.__mro__
        if base.__flags__ & _IS_IMMUTABLE_TYPE
        or type(vars(base).get("__new__")) is types.BuiltinFunctionType
    )


@lru_cache(maxsize=1024)
def _slots_of(kind: type) -> list[types.MemberDescriptorType]:
    members = (
        each for base in kind.__mro__ if "__slots__" in vars(base) for each in vars(base).values()
    )
    return [each for each in members if type(each) is types.MemberDescriptorType]
