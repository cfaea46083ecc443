"""Matches the arguments that a UDF failed on with the rows that it was called for."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import reduce
from typing import Any

from pyspark.sql import DataFrame, Row, Window
from pyspark.sql import functions as F

from spa_jupyter.executor.columns import values_of
from spa_jupyter.executor.udf.eval_types import EVAL_TYPES, Style
from spa_jupyter.spark.datasets import plan_of
from spa_jupyter.spark.plan.probes import MOST_GATHERED, is_aggregate
from spa_jupyter.spark.plan.protocol import UdfInput, WantedUdf
from spa_jupyter.spark.row_values import row_of, rows_of
from spa_jupyter.spark.rows.search import probing

IsUdf = Callable[[bytes], bool] | None
"""Knows the UDF by its pickle. With None, it is known by its name."""
Records = list[tuple[Any, ...]]

_PANDAS_EVAL_TYPES = frozenset(
    number
    for number, kind in EVAL_TYPES.items()
    if kind.style in (Style.COLUMNS, Style.AGGREGATE) and not kind.arrow
)


def whole_rows(
    dataframe: DataFrame, is_udf: IsUdf, name: str, records: Records
) -> list[Row | None]:
    """For each tuple of arguments that a UDF failed on, the whole row that it came from."""
    return _matching(dataframe, WantedUdf(is_udf, name), records)


def group_keys(
    dataframe: DataFrame, is_udf: IsUdf, name: str, records: Records
) -> list[Row | None]:
    """For each tuple of columns that an aggregate failed on, the key, which Spark withholds."""
    groups = [list(zip(*map(values_of, columns), strict=True)) for columns in records]
    small = [(group,) for group in groups if 0 < len(group) <= MOST_GATHERED]
    largest = max((len(group) for (group,) in small), default=0)
    keys = iter(_matching(dataframe, WantedUdf(is_udf, name, largest), small))
    return [next(keys) if 0 < len(group) <= MOST_GATHERED else None for group in groups]


def _matching(dataframe: DataFrame, udf: WantedUdf, records: Records) -> list[Row | None]:
    if not records:
        return []
    with probing():
        calls = plan_of(dataframe).udf_inputs(udf)
        of_groups = udf.largest_group > 0
        return _rows_for([c for c in calls if is_aggregate(c.eval_type) == of_groups], records)


def _rows_for(calls: list[UdfInput], records: Records) -> list[Row | None]:
    """If Spark may have spared some matching rows, they are named only if all of them failed."""
    if not calls:
        return [None] * len(records)
    slots: list[list[int]] = []
    candidates = [_candidates(call, number, records, slots) for number, call in enumerate(calls)]
    union = reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), candidates)
    turn = F.row_number().over(Window.partitionBy("call", "slot").orderBy("order"))
    pools: dict[tuple[int, int], list[Row]] = defaultdict(list)
    first = union.withColumn("turn", turn).filter(F.col("turn") <= F.col("wanted") + 1)
    for found in sorted(rows_of(first), key=lambda row: row["turn"]):
        call = calls[found["call"]]
        names = call.rows.columns[: len(call.rows.columns) - call.arguments]
        pools[found["call"], found["slot"]].append(
            row_of(names, list(found[f"row{found['call']}"]))
        )
    for (number, slot), pool in pools.items():
        failed = [each for each, own in zip(records, slots[number], strict=True) if own == slot]
        if not _are_to_blame(calls[number], len(pool), failed):
            pool.clear()
    rows: list[Row | None] = []
    for place in range(len(records)):
        matches = (pools[number, own[place]] for number, own in enumerate(slots))
        rows.append(next((pool.pop(0) for pool in matches if pool), None))
    return rows


def _are_to_blame(call: UdfInput, matches: int, failed: Records) -> bool:
    """Whether any of the rows that match these equal records can stand for any of them."""
    all_failed = matches <= len(failed)
    if is_aggregate(call.eval_type) and len(set(map(repr, failed[0][0]))) > 1:
        # Groups match in any order, and the function may fail in only one.
        return all_failed and len(set(map(repr, failed))) == 1
    return all_failed or not call.may_be_spared


def _candidates(call: UdfInput, number: int, records: Records, slots: list[list[int]]) -> DataFrame:
    """Adds to `slots` a number for each record, which equal records share."""
    rows = call.rows.toDF(*(f"c{place}" for place in range(len(call.rows.columns))))
    width = len(rows.columns) - call.arguments
    types = [field.dataType for field in rows.schema.fields[width:]]
    zone = str(rows.sparkSession.conf.get("spark.sql.session.timeZone"))
    of_group = is_aggregate(call.eval_type)
    key_of = _keys(types, call.eval_type in _PANDAS_EVAL_TYPES, zone, any_order=of_group)
    keys = [key_of(record) for record in records]
    table = {key: place for place, key in enumerate(keys) if key is not None}
    slots.append([table.get(key, -1) for key in keys])
    for place, (name, kind) in enumerate(zip(rows.columns[width:], types, strict=True)):
        # This keeps most rows away from Python.
        if kind.typeName() in ("string", "integer", "long"):
            values = {key[place] for key in table} - {None}
            rows = rows.filter(F.col(name).isNull() | F.col(name).isin(*values))
    if of_group:
        rows = rows.filter(F.size(rows.columns[-1]).isin(*{len(each) for (each,) in records}))
    slot = F.udf(lambda *values: table.get(key_of(values)), "int", useArrow=False)
    wanted = Counter(slots[-1])
    return rows.select(
        F.lit(number).alias("call"),
        slot.asNondeterministic()(*rows.columns[width:]).alias("slot"),
        F.monotonically_increasing_id().alias("order"),
        F.lit(max(wanted.values())).alias("wanted"),
        F.struct(*rows.columns[:width]).alias(f"row{number}"),
    ).filter(F.col("slot").isNotNull())


def _keys(
    types: list[Any], nan_is_null: bool, zone: str, any_order: bool = False
) -> Callable[[Any], Any]:
    # Closures are pickled by value, so executors need no Spa to run them.
    def plain(value: Any, kind: Any) -> Any:
        name = kind.typeName()
        if value is None or type(value).__name__ in ("NaTType", "NAType"):
            return None
        if name == "array":
            return tuple(plain(item, kind.elementType) for item in value)
        if name == "map":
            pairs = value.items() if isinstance(value, dict) else value
            return frozenset((plain(k, kind.keyType), plain(v, kind.valueType)) for k, v in pairs)
        if name == "struct":
            fields = value if isinstance(value, tuple) else [value[each] for each in kind.names]
            return tuple(plain(v, f.dataType) for v, f in zip(fields, kind.fields, strict=True))
        if name == "timestamp":
            is_naive = hasattr(value, "tz_localize") and value.tzinfo is None
            return round((value.tz_localize(zone) if is_naive else value).timestamp(), 6)
        if name == "binary":
            return bytes(value)
        if name in ("udt", "variant") or not value.__hash__:
            return repr(value)
        value = value.item() if hasattr(value, "item") else value
        if value != value:
            return "NaN" if name in ("float", "double") and not nan_is_null else None
        return int(value) if name in ("integer", "long") else value

    def key_of(values: Any) -> Any:
        try:
            key = tuple(plain(value, kind) for value, kind in zip(values, types, strict=True))
            return (frozenset(Counter(key[0]).items()),) if any_order else key
        except (TypeError, ValueError, AttributeError, KeyError):
            return None  # the arguments of another call of the same UDF

    return key_of
