"""What PySpark's cloudpickle does with a definition. It has no public way to ask."""

import sys
from typing import Any

import pyspark.cloudpickle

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
