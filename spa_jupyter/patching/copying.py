"""Walks and copies values exactly as far as pickling them for a worker would reach."""

import io
import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

from pyspark import Accumulator, Broadcast, cloudpickle

from spa_jupyter.patching.equality import is_users_class
from spa_jupyter.spark.compat.pickling import Nowhere, by_reference, track_as

_Pickler: Any = cloudpickle.CloudPickler
_PLAIN = frozenset((str, bytes, int, float, bool, type(None), tuple, list, dict, set))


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
    found, seen = Inventory(), dict[int, object]()

    def visit(each: object) -> int | None:
        is_new = id(each) not in seen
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
        if is_new:
            seen[id(each)] = each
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
