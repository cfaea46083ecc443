"""Finds the rows that `createDataFrame` cannot take, in the data that its frames still hold."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation
from functools import cached_property, partial, reduce
from inspect import signature
from itertools import islice
from traceback import walk_tb
from typing import Any

from pyspark.sql import DataFrame, types
from pyspark.sql.types import DataType, DecimalType, StructField, StructType

from spa_jupyter.executor.by_value.misfits import Cell, Converter, error_of, refused_cells
from spa_jupyter.executor.paths import is_spark
from spa_jupyter.model.failures import InputRecord
from spa_jupyter.spark.errors import full_text, is_from_jvm
from spa_jupyter.spark.row_values import row_of
from spa_jupyter.spark.rows.column_limits import Limit, anywhere, rows_beyond
from spa_jupyter.spark.rows.misfits import MOST_NAMED, Misfit, Misfits, commonest
from spa_jupyter.spark.rows.write_rows import too_wide_for

Locals = dict[str, Any]


def with_names(row: Any, names: Sequence[str]) -> Any:
    """A plain tuple as a `Row`, which equals it. A column's name can mark its value as secret."""
    is_plain = type(row) in (tuple, list) and len(row) == len(names)
    return row_of(list(names), list(row)) if is_plain else row


def hint_for_type(column: str | None, schema: StructType, where: str = "the schema") -> str:
    if column is None:
        return f"Each row must have the {len(schema)} columns of {where}: a tuple of that length."
    field = schema[column]
    declared = field.dataType.simpleString() + ("" if field.nullable else " and never null")
    return (
        f"The row does not fit {where}, where {column} is {declared}. "
        "Convert these values first, or declare a type that holds them."
    )


@dataclass(frozen=True)
class LocalRows:
    """What a failed `createDataFrame` was given, and how it treated that."""

    rows: Sequence[Any]
    names: list[str]
    """Of the first columns, if they were given."""
    schema: StructType | None = None
    converter: Converter | None = None
    """With a schema."""
    combine: Callable[[list[Any]], object] | None = None
    """Without one: infers one type for these values, or raises."""
    first: int = 0
    """The rows before this one are known to fit."""
    is_whole: bool = True
    """Not so for an iterator, of which only the failing row is left."""

    def misfits(self, window: int, seconds: float) -> tuple[list[Misfits], bool]:
        """Also whether it read them all in that time."""
        until, was_stopped = time.monotonic() + seconds, False

        def in_time() -> Iterator[Any]:
            nonlocal was_stopped
            for number, row in enumerate(islice(self.rows, self.first, None), 1):
                if was_stopped := not number % 256 and time.monotonic() > until:
                    return
                yield row

        rows = in_time()
        if self.schema and self.converter:
            cells = list(refused_cells(rows, self.schema, self.converter))
            hints = {name: hint_for_type(name, self.schema) for _, _, name, _, _ in cells}
        else:
            cells, hints = self._of_mixed_types(rows)
        groups: dict[tuple[str | None, str], list[Cell]] = defaultdict(list)
        for cell in cells:
            groups[cell[2], type(cell[4]).__name__].append(cell)
        found = [
            Misfits(
                error_type,
                column,
                hints[column],
                len(own),
                self.is_whole and not was_stopped,
                [self._misfit(cell, window // 2) for cell in own[:MOST_NAMED]],
                commonest(cell[3] for cell in own) if column else (),
            )
            for (column, error_type), own in groups.items()
        ]
        return found, not was_stopped

    def _misfit(self, cell: Cell, half: int) -> Misfit:
        index, record = self.first + cell[0], with_names(cell[1], self.names)
        message = self._message(cell)
        if not self.is_whole:
            return Misfit(record, message)
        before, after = (
            self.rows[max(0, index - half) : index],
            self.rows[index + 1 : index + 1 + half],
        )
        named = ([with_names(each, self.names) for each in side] for side in (before, after))
        return Misfit(record, message, InputRecord(record, "collection", index), *named)

    def _message(self, cell: Cell) -> str:
        """In Spark's own words where it has some: Arrow's name no column, and decimal's nothing."""
        _, _, column, value, error = cell
        if self.schema is None or column is None:
            return str(error)
        kind = self.schema[column].dataType
        if isinstance(kind, DecimalType) and isinstance(error, InvalidOperation):
            return f"[NUMERIC_VALUE_OUT_OF_RANGE] {column} does not fit {kind.simpleString()}."
        if type(error).__module__.startswith("pyarrow") and not isinstance(value, (list, dict)):
            try:
                types._make_type_verifier(StructType([self.schema[column]]))((value,))
            except Exception as refusal:
                return str(refusal)
        return str(error)

    def _of_mixed_types(self, rows: Iterable[Any]) -> tuple[list[Cell], dict[str | None, str]]:
        """In each column that has no one type, the values that do not go with the commonest."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        samples: dict[tuple[str, str], Any] = {}
        read = 0
        for read, row in enumerate(rows, 1):  # noqa: B007
            for name, value in self._cells(row):
                counts[name][kind := _kind_of(value)] += 1
                samples.setdefault((name, kind), value)
        errors: dict[tuple[str, str], Exception] = {}
        hints: dict[str | None, str] = {}
        for name, kinds in counts.items():
            own = {kind: samples[name, kind] for kind in kinds}
            if (error := self._error_of(*own.values())) is None:
                continue
            sound = (kind for kind, _ in kinds.most_common() if not self._error_of(own[kind]))
            usual = next(sound, None)
            others = [kind for kind in own if kind != usual]
            beside = [] if usual is None else [own[usual]]
            tried = {k: self._error_of(*beside, own[k]) for k in others}
            tried = {k: e or self._error_of(own[k], *beside) for k, e in tried.items()}
            # Text goes with every other type, though those do not go with each other.
            odd = {k: e for k, e in tried.items() if e} or dict.fromkeys(others, error)
            errors |= {(name, kind): each for kind, each in odd.items()}
            found = f"{name} is {' or '.join(odd)} in these rows"
            why = f"but {usual} in {kinds[usual]:,}" if usual else "for which Spark has no type"
            hints[name] = f"{found}, {why}. Convert its values to one type that Spark knows."
        cells: list[Cell] = [
            (index, row, name, value, errors[name, kind])
            for index, row in enumerate(self.rows[:read] if errors else ())
            for name, value in self._cells(row)
            if name in hints and (name, kind := _kind_of(value)) in errors
        ]
        return cells, hints

    def _error_of(self, *values: object) -> Exception | None:
        assert self.combine
        return error_of(self.combine, list(values))

    def _cells(self, row: Any) -> Iterator[tuple[str, Any]]:
        """Those that are not null, named as Spark names them."""
        if isinstance(row, (tuple, list)):
            own = getattr(row, "__fields__", None) or getattr(row, "_fields", ())
            names = [*self.names, *own[len(self.names) :]]
            names += [f"_{place + 1}" for place in range(len(names), len(row))]
            cells: Iterable[tuple[str, Any]] = zip(names, row, strict=False)
        else:
            cells = (row if isinstance(row, dict) else getattr(row, "__dict__", {})).items()
        return ((name, value) for name, value in cells if value is not None)


def _kind_of(value: object) -> str:
    name = type(value).__name__
    if isinstance(value, float) and math.isnan(value):
        return "NaN"  # which pandas has for a missing value of any type
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return "an int of over 64 bits"
    if not isinstance(value, (list, tuple, dict)):
        return name
    try:
        return types._infer_type(value).simpleString()
    except Exception:
        return f"a {name} of mixed types"


def is_too_wide_locally(error: BaseException) -> bool:
    """Classic Spark checks the decimals of Python's rows only when a job reads them."""
    text = full_text(error)
    is_decimal = "NUMERIC_VALUE_OUT_OF_RANGE" in text or "DECIMAL_PRECISION_EXCEEDS" in text
    return is_decimal and "EvaluatePython" in text


def too_wide_decimals(as_text: DataFrame, schema: StructType, error_type: str) -> list[Misfits]:
    """`as_text` has the rows of that schema, with strings for its decimals."""

    def test(value: str, given: DataType, held: DataType) -> str | None:
        return too_wide_for(value, given, held) if isinstance(held, DecimalType) else None

    limits = [
        Limit(
            place,
            partial(anywhere, given=given.dataType, held=field.dataType, test=test),
            error_type,
            f"{field.name} has more digits than {field.dataType.simpleString()} holds.",
            f"{field.name} is {field.dataType.simpleString()} in the schema of createDataFrame. "
            "Declare a decimal with more digits before the point, or correct these values.",
        )
        for place, (given, field) in enumerate(zip(as_text.schema, schema, strict=True))
    ]

    def typed(value: Any, name: str | None) -> Any:
        is_decimal = name is not None and isinstance(schema[name].dataType, DecimalType)
        return Decimal(value) if is_decimal and isinstance(value, str) else value

    def whole(row: Any) -> Any:
        return row_of(schema.names, list(map(typed, row, schema.names)))

    return [
        replace(
            each,
            members=[replace(member, record=whole(member.record)) for member in each.members],
            values=[(typed(value, each.column), count) for value, count in each.values],
        )
        for each in rows_beyond(as_text, limits)
    ]


def local_rows_in(error: BaseException) -> LocalRows | None:
    """None unless `createDataFrame` raised this over a list's or a pandas table's values."""
    frames = (frame for frame, _ in walk_tb(error.__traceback__))
    own: dict[str, Locals] = {}
    for frame in frames:
        if is_spark(frame.f_code.co_filename):
            own.setdefault(frame.f_code.co_name, frame.f_locals)
    if "createDataFrame" not in own or is_from_jvm(error):
        return None
    return _Call(own).local_rows()


@dataclass(frozen=True)
class _Call:
    frames: dict[str, Locals]
    """The locals of PySpark's functions. Only they tell which way it took."""

    @cached_property
    def _given(self) -> Locals:
        return self.frames.get("_create_dataframe") or self.frames["createDataFrame"]

    @cached_property
    def _schema(self) -> StructType | None:
        """On Spark Connect also one that was inferred."""
        schema = self._given.get("_schema") or self._given.get("schema")
        if isinstance(schema, DataType) and not isinstance(schema, StructType):
            return StructType([StructField("value", schema)])
        return schema if isinstance(schema, StructType) else None

    def local_rows(self) -> LocalRows | None:
        given, schema = self._given, self._schema
        listed = given.get("_cols") or given.get("schema")
        names = list(map(str, listed)) if isinstance(listed, (list, tuple)) else []
        names = schema.names if schema else names
        data: Any = given.get("_data", given.get("data"))
        if type(data).__module__.startswith("pandas"):
            return self._of_pandas(data, [*names, *map(str, data.columns[len(names) :])])
        if not isinstance(data, (list, tuple)):
            data = self.frames.get("_createFromLocal", {}).get("data")
        if schema and "_create_dataframe" in self.frames:
            return self._verified(data if isinstance(data, (list, tuple)) else None, schema)
        if not isinstance(data, (list, tuple)):
            return None
        if schema:
            if "convert" not in self.frames:
                return None
            convert = given["LocalDataToArrowConversion"].convert  # its module differs by version
            return LocalRows(data, names, schema, partial(_to_arrow, convert))
        as_struct = self.frames.get("_inferSchemaFromList", {}).get("infer_dict_as_struct")
        return LocalRows(data, names, combine=partial(_merged, as_struct in (True, "true")))

    def _verified(self, data: Sequence[Any] | None, schema: StructType) -> LocalRows | None:
        has_failing_row = "prepare" in self.frames
        failing = self.frames.get("prepare", {}).get("obj")
        if data is None and not has_failing_row:
            return None
        rows = [failing] if data is None else data
        places = (at for at, row in enumerate(rows) if row is failing)
        first = next(places, 0) if has_failing_row else 0
        if "dataType" in self._given:  # one type in place of a schema
            rows = [(each,) for each in rows]
        converter = partial(_to_internal, bool(self._given.get("verifySchema")))
        return LocalRows(rows, schema.names, schema, converter, None, first, data is not None)

    def _of_pandas(self, table: Any, names: list[str]) -> LocalRows | None:
        """Through Arrow. Without it, PySpark makes a list of the table first."""
        import pyarrow as pa

        rows, schema = list(table.itertuples(index=False, name=None)), self._schema
        if schema is None:
            return LocalRows(rows, names, combine=partial(pa.array, from_pandas=True))
        if len(schema) != len(table.columns):
            return None
        settings = self._given["self"].conf
        is_safe = settings.get("spark.sql.execution.pandas.convertToArrowArraySafely") == "true"
        zone = settings.get("spark.sql.session.timeZone")
        dtypes = dict(zip(schema.names, table.dtypes, strict=True))
        return LocalRows(rows, names, schema, partial(_from_pandas, dtypes, zone, is_safe))


def _merged(dict_as_struct: bool, values: list[Any]) -> DataType:
    return reduce(types._merge_type, (types._infer_type(each, dict_as_struct) for each in values))


def _to_internal(verifies: bool, schema: StructType) -> Callable[[list[Any]], object]:
    verify = types._make_type_verifier(schema) if verifies else lambda row: None
    return lambda rows: [(verify(row), schema.toInternal(row)) for row in rows]


def _to_arrow(convert: Any, schema: StructType) -> Callable[[list[Any]], object]:
    large_types = [False] * (convert.__code__.co_argcount - 2)  # before Spark 4 it had no such flag
    return lambda rows: convert(rows, schema, *large_types)


def _from_pandas(
    dtypes: dict[str, Any], zone: str, is_safe: bool, schema: StructType
) -> Callable[[list[Any]], object]:
    import pandas as pd
    import pyarrow as pa
    from pyspark.sql.pandas.types import _create_converter_from_pandas, to_arrow_schema

    def convert(rows: list[Any]) -> None:
        for field, target, values in zip(schema, targets, zip(*rows, strict=True), strict=True):
            dtype = getattr(getattr(dtypes[field.name], "categories", None), "dtype", None)
            series = pd.Series(list(values), dtype=dtype or dtypes[field.name])
            prepared = _create_converter_from_pandas(field.dataType, timezone=zone)(series)
            array = pa.Array.from_pandas(prepared, type=target.type, safe=is_safe)
            if array.null_count and not field.nullable:
                raise ValueError(f"{field.name} is null, and its field is not nullable.")

    takes_zone = "timezone" in signature(to_arrow_schema).parameters
    targets = to_arrow_schema(schema, timezone="UTC") if takes_zone else to_arrow_schema(schema)
    return convert
