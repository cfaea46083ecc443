"""Reads the failure of `createDataFrame` on a list, which PySpark checks on the driver."""

from traceback import walk_tb
from typing import Any

from spa_jupyter.executor.paths import is_spark


def misfit_in(error: BaseException) -> tuple[list[Any], int] | None:
    """The rows that were given, and the place of the one that does not fit the schema."""
    frames = (frame for frame, _ in walk_tb(error.__traceback__))
    # Only these frames' locals tell which row it was.
    own = {f.f_code.co_name: f.f_locals for f in frames if is_spark(f.f_code.co_filename)}
    rows = own.get("_create_dataframe", {}).get("data")
    if "prepare" not in own or not isinstance(rows, (list, tuple)):
        return None
    place = next((at for at, row in enumerate(rows) if row is own["prepare"].get("obj")), None)
    return None if place is None else (list(rows), place)
