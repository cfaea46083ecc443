"""PySpark's modules, classes and pickling, where versions differ or no public name will do."""

import re
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import pyspark
import pyspark.cloudpickle
from pyspark.sql import readwriter

_HAS_CORE = find_spec("pyspark.core") is not None
_MOVED = re.compile(r"pyspark\.(?:core\.)?(broadcast|context|files|rdd|status)")


def module_here(name: str) -> str:
    """What this PySpark calls the module that another version may have named."""
    moved = _MOVED.fullmatch(name)
    return f"pyspark.{'core.' * _HAS_CORE}{moved[1]}" if moved else name


def pyspark_class(name: str) -> Any:
    """The classic one, or None if this version has none."""
    if name in ("DataFrame", "Column"):
        try:
            return getattr(import_module(f"pyspark.sql.classic.{name.lower()}"), name)
        except ImportError:  # before Connect had classes of its own
            return getattr(pyspark.sql, name)
    homes = (pyspark, readwriter, pyspark.sql)
    return next((getattr(home, name) for home in homes if hasattr(home, name)), None)


_INTERNALS: Any = sys.modules[f"{pyspark.cloudpickle.__name__}.cloudpickle"]


def by_reference(definition: object) -> bool:
    return bool(_INTERNALS._should_pickle_by_reference(definition))


def track_as(kind: type, tracking_id: str) -> None:
    """Have a class pickled as the one that has this id."""
    _INTERNALS._DYNAMIC_CLASS_TRACKER_BY_CLASS[kind] = tracking_id


class Nowhere:
    """A file for a pickle that nobody reads."""

    def write(self, data: object) -> None:
        return None
