"""Compares, walks and copies the values that a job holds.

They are compared by their contents, as `==` cannot for NaN, arrays, functions or plain objects.
A walk or a copy goes exactly as far as pickling them for a worker would reach.
"""

import io
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from types import CellType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

from pyspark import Accumulator, cloudpickle

from spa_jupyter.executor.internals import JVM_BRIDGE
from spa_jupyter.executor.live_code.journal import MISSING
from spa_jupyter.executor.paths import is_library
from spa_jupyter.patching.codes import fingerprint
from spa_jupyter.spark.classic_names import Broadcast
from spa_jupyter.spark.compat.modules import Nowhere, by_reference, track_as

_BOOKKEEPING = frozenset(
    ("__dict__", "__weakref__", "__slotnames__", "_abc_impl", "__firstlineno__", "__doc__")
) | {"__dataclass_fields__", "__dataclass_params__", "__static_attributes__"}

_Pickler: Any = cloudpickle.CloudPickler
_PLAIN = frozenset((str, bytes, int, float, bool, type(None), tuple, list, dict, set))


def same(one: object, other: object, *, classes_by_name: bool = False) -> bool:
    """False where it cannot tell. Functions are compared without the globals that they read."""
    try:
        return _Comparison(classes_by_name).same(one, other)
    except Exception:
        return False


def is_pandas(value: object) -> bool:
    kind = type(value)
    return kind.__name__ in ("DataFrame", "Series") and kind.__module__.startswith("pandas")


def contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def members(kind: type) -> dict[str, object]:
    return {name: value for name, value in vars(kind).items() if name not in _BOOKKEEPING}


def is_users_class(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    if module is None or kind.__module__ in ("__main__", "builtins"):
        return bool(kind.__flags__ & 1 << 9)  # made at run time, and not in C
    file = vars(module).get("__file__")
    return isinstance(file, str) and not is_library(file)


class _Comparison:
    def __init__(self, classes_by_name: bool) -> None:
        self._by_name = classes_by_name
        self._assumed: dict[tuple[int, int], object] = {}

    def same(self, one: Any, other: Any) -> bool:
        if one is other:
            return True
        kind = type(one)
        if kind in (str, bytes, int, bool):
            return kind is type(other) and bool(one == other)
        if kind in (float, complex):
            return kind is type(other) and (one == other or repr(one) == repr(other))
        if (id(one), id(other)) in self._assumed:
            return True
        self._assumed[id(one), id(other)] = one, other
        alike = self._unseen(one, other)
        if not alike:
            del self._assumed[id(one), id(other)]
        return alike

    def _unseen(self, one: Any, other: Any) -> bool:
        kind = type(one)
        if isinstance(one, type):
            return isinstance(other, type) and self._classes(one, other)
        if not self.same(kind, type(other)) or kind is ModuleType:
            return False
        if kind in (list, tuple):
            return len(one) == len(other) and all(map(self.same, one, other))
        if kind in (dict, MappingProxyType):
            if one.keys() == other.keys():
                return all(self.same(value, other[key]) for key, value in one.items())
            return self.same(list(one.items()), list(other.items()))
        if kind in (set, frozenset):
            return one == other or self.same(sorted(one, key=repr), sorted(other, key=repr))
        if is_pandas(one):  # equal frames may lay their columns out differently
            return bool(one.equals(other))
        # Pickling a broadcast would attach it to the user's next job.
        if isinstance(one, Broadcast):
            return bool(one._path == other._path)  # on the driver, it has no public id
        if isinstance(one, Accumulator):
            return bool(one.aid == other.aid)
        return self.same(_parts(one), _parts(other))

    def _classes(self, one: type, other: type) -> bool:
        if (one.__module__, one.__name__) != (other.__module__, other.__name__):
            return False
        return self._by_name or self.same(
            (one.__bases__, members(one)), (other.__bases__, members(other))
        )


def _parts(value: Any) -> object:
    kind = type(value)
    if kind is FunctionType:
        cells = [contents(cell) for cell in value.__closure__ or ()]
        return fingerprint(value.__code__), value.__defaults__, value.__kwdefaults__, cells
    if kind is MethodType:
        return value.__func__, value.__self__
    if kind in (classmethod, staticmethod):
        return value.__func__
    if kind is partial:
        return value.func, value.args, value.keywords
    if kind is property:
        return value.fget, value.fset, value.fdel
    if isinstance(value, Enum):
        return value.name, value.value
    if kind.__name__ in ("member_descriptor", "getset_descriptor"):
        return value.__name__
    if kind.__name__ == "UserDefinedFunction":  # it caches handles to the JVM
        # The public returnType would ask the JVM to parse it.
        return value.func, str(value._returnType), value.evalType
    if kind.__name__ == "cached_property":
        return value.func
    if hasattr(kind, "cache_info"):
        return value.__wrapped__
    if kind.__module__.startswith(JVM_BRIDGE) or hasattr(kind, "getNumPartitions"):
        raise TypeError("it lives in the JVM")
    if kind.__module__ == "re":
        return value.pattern, value.flags
    reduced = value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return kind.__module__, reduced, id(value)
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


@dataclass
class Inventory:
    functions: list[FunctionType] = field(default_factory=list)
    """Those that travel by value, as `classes` do."""
    classes: list[type] = field(default_factory=list)
    objects: list[object] = field(default_factory=list)
    """Partials, and instances of the user's classes."""
    references: list[Any] = field(default_factory=list)
    """Modules, and the functions and classes that travel by name."""
    accumulators: list[Any] = field(default_factory=list)


def _dump(value: object, file: object, persistent_id_of: Callable[[object], int | None]) -> None:
    class Pickler(_Pickler):  # type: ignore[misc]
        def persistent_id(self, each: object) -> int | None:
            return None if type(each) in _PLAIN else persistent_id_of(each)

    Pickler(file).dump(value)


def inventory_of(value: object, *, into_classes: bool = False) -> Inventory:
    """Raises whatever pickling `value` would."""
    found, seen = Inventory(), dict[int, tuple[object, int | None]]()

    def visit(each: object) -> int | None:
        if id(each) not in seen:
            seen[id(each)] = each, note(each)
        return seen[id(each)][1]

    def note(each: object) -> int | None:
        listed: list[Any] = []
        closed = isinstance(each, Broadcast | Accumulator)
        if isinstance(each, FunctionType | type | ModuleType):
            if closed := by_reference(each):
                listed = found.references
            elif isinstance(each, type):
                listed, closed = found.classes, not into_classes
            elif isinstance(each, FunctionType):
                listed = found.functions
        elif isinstance(each, Accumulator):
            listed = found.accumulators
        elif type(each) is partial or is_users_class(type(each)):
            listed = found.objects
        listed.append(each)
        return 0 if closed else None

    _dump(value, Nowhere(), visit)
    return found


def copy_of(
    value: object,
    replacing: Mapping[int, object] | None = None,
    *,
    clone_classes: bool = False,
    detach: bool = False,
) -> Any:
    """A private copy, with the objects whose ids are in `replacing` exchanged.

    Broadcasts are shared, and so are accumulators unless `detach`. Cloned classes keep the
    originals' identity in pickles, so that results come back as the notebook's own class.
    """
    shared: list[object] = []

    def persistent_id_of(each: object) -> int | None:
        if replacing and id(each) in replacing:
            each = replacing[id(each)]
        elif isinstance(each, Accumulator):
            each = _detached(each) if detach else each
        elif isinstance(each, type):
            if clone_classes and not by_reference(each):
                return None
        elif not isinstance(each, Broadcast) and not (
            isinstance(each, FunctionType | ModuleType) and by_reference(each)
        ):
            return None
        if isinstance(each, FunctionType) and each.__name__.startswith("_make_skeleton_"):
            each = partial(_clone, each)
        shared.append(each)
        return len(shared) - 1

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, number: Any) -> object:
            return shared[number]

    buffer = io.BytesIO()
    _dump(value, buffer, persistent_id_of)
    buffer.seek(0)
    return Unpickler(buffer).load()


def _clone(make: Callable[..., type], *arguments: Any) -> type:
    *definition, tracking_id, extra = arguments
    made = make(*definition, None, extra)
    track_as(made, tracking_id)
    return made


def _detached(accumulator: Accumulator[object]) -> Accumulator[object]:
    copy: Accumulator[object] = object.__new__(Accumulator)
    # PySpark's constructor would register it, and only a worker's copy refuses to be read.
    zero = accumulator.accum_param.zero(accumulator._value)
    vars(copy).update(vars(accumulator), _value=zero, _deserialized=True)
    return copy
