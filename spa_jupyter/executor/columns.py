"""The few things that Spa does to a pandas or Arrow column or table, whichever it is."""

import pickle
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

_PANDAS = ("Series", "DataFrame")
_ARROW = ("Array", "ChunkedArray", "RecordBatch", "Table")
_TABLES = ("DataFrame", "RecordBatch", "Table")


def _is_one_of(value: object, package: str, names: tuple[str, ...]) -> bool:
    return _descends(type(value), package, names)  # type: ignore[arg-type]


@lru_cache(maxsize=256)
def _descends(kind: type, package: str, names: tuple[str, ...]) -> bool:
    # By name, since neither package may be imported for a job that does not use it.
    return any(
        base.__name__ in names and base.__module__.partition(".")[0] == package
        for base in kind.__mro__
    )


def is_pandas(value: object) -> bool:
    return _is_one_of(value, "pandas", _PANDAS)


def is_columnar(value: object) -> bool:
    return is_pandas(value) or _is_one_of(value, "pyarrow", _ARROW)


def is_table(part: Any) -> bool:
    return _is_one_of(part, "pandas", _TABLES) or _is_one_of(part, "pyarrow", _TABLES)


def named_columns(table: Any) -> list[tuple[Any, Any]]:
    if is_pandas(table):
        return list(table.items())
    return list(zip(table.schema.names, table.columns, strict=True))


def holds_containers(part: Any) -> bool:
    """Whether a pandas cell is a dict or a list, which a copy of the column would share."""
    if not is_pandas(part):
        return False
    if is_table(part):
        return any(holds_containers(column) for _, column in part.items())
    if part.dtype != object:
        return False
    cell = next((cell for cell in part.values if cell is not None), None)
    return isinstance(cell, (dict, list))


def copied(part: Any, cells: bool) -> Any:
    """What user code cannot change through the original. Arrow's data is immutable."""
    if cells:
        with suppress(Exception):  # the result of another UDF can hold anything
            return pickle.loads(pickle.dumps(part, pickle.HIGHEST_PROTOCOL))
    return part.copy() if is_pandas(part) else part


def taken(part: Any, positions: Sequence[int | None]) -> Any:
    """Those rows, numbered from 0 as in a batch of Spark's. Arrow gives null for None."""
    if is_pandas(part):
        return part.take(list(positions)).reset_index(drop=True)
    import pyarrow

    return part.take(pyarrow.array(positions, pyarrow.int64()))


def values_of(part: Any, start: int = 0, stop: int | None = None) -> list[Any]:
    """Python's own values. A table's row is a dict."""
    if not is_pandas(part):
        return list(part[start:stop].to_pylist())
    if not is_table(part):
        return list(part.iloc[start:stop].tolist())
    columns = [column.iloc[start:stop].tolist() for _, column in part.items()]
    return [dict(zip(part.columns, row, strict=True)) for row in zip(*columns, strict=True)]


def like(model: Any, values: list[Any]) -> Any:
    """The reverse of `values_of`, with the types of `model` where they can hold the values."""
    if not is_pandas(model):
        import pyarrow

        if is_table(model):
            return type(model).from_pylist(values, schema=model.schema)
        return pyarrow.array(values, model.type)
    import pandas

    if is_table(model):
        columns = {
            name: like(column, [row[name] for row in values]) for name, column in model.items()
        }
        return pandas.DataFrame(columns)
    with suppress(TypeError, ValueError):
        if model.dtype != bool or None not in values:
            return pandas.Series(values, dtype=model.dtype, name=model.name)
    return pandas.Series(values, name=model.name)


def joined(parts: list[Any]) -> Any:
    if is_pandas(parts[0]):
        import pandas

        return pandas.concat(parts, ignore_index=True)
    import pyarrow

    if is_table(parts[0]):
        return pyarrow.Table.from_batches(parts)
    return pyarrow.concat_arrays(parts)


def with_nulls(part: Any, sources: list[int | None]) -> Any:
    """For each source, that row of `part`, or null. No other value changes its meaning."""
    if not is_pandas(part):
        return taken(part, sources)
    import pandas

    if is_table(part):
        filled = [with_nulls(column, sources) for _, column in part.items()]
        return pandas.concat(filled, axis=1).set_axis(part.columns, axis=1)
    if getattr(getattr(part.dtype, "pyarrow_dtype", None), "num_fields", 0):
        import pyarrow

        # Spark converts nested values one by one, and knows None for null but not `pandas.NA`.
        part = pandas.Series(pyarrow.array(part).to_pylist(), dtype=object)
    cells, places = part.values, [-1 if source is None else source for source in sources]
    if part.dtype == object:
        cells = cells.take(places)
        cells[[source is None for source in sources]] = None
        return pandas.Series(cells, dtype=object)
    # As floats, large integers would lose digits.
    is_numpy_integer = part.dtype.kind in "iub" and not hasattr(part.dtype, "na_value")
    cells = pandas.array(cells) if is_numpy_integer else part.array
    return pandas.Series(cells.take(places, allow_fill=True))


def parts_of(
    records: list[dict[str, Any]], models: Sequence[Any], whole_rows: bool
) -> list[object]:
    """The arguments that hold these records, typed like `models`."""
    if whole_rows:
        return [like(models[0], records)]
    by_argument = zip(*(record.values() for record in records), strict=True)
    return [like(m, list(values)) for m, values in zip(models, by_argument, strict=True)]


def as_item(parts: Sequence[Any]) -> Any:
    """As PySpark puts a batch in an iterator."""
    return parts[0] if len(parts) == 1 else tuple(parts)


def from_item(item: Any) -> tuple[Any, ...]:
    return item if type(item) is tuple else (item,)
