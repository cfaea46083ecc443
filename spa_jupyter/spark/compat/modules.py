"""PySpark 4 moved its RDD modules from `pyspark` to `pyspark.core`."""

import re
from importlib.util import find_spec

_HAS_CORE = find_spec("pyspark.core") is not None
_MOVED = re.compile(r"pyspark\.(?:core\.)?(broadcast|context|files|rdd|status)")


def module_here(name: str) -> str:
    """What this PySpark calls the module that another version may have named."""
    moved = _MOVED.fullmatch(name)
    return f"pyspark.{'core.' * _HAS_CORE}{moved[1]}" if moved else name
