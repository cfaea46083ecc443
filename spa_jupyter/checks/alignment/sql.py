"""An id's text and slot, in Spark SQL. `by_value.ids` says the same in Python.

It is text, and not Columns, so that it serves classic and Connect sessions alike.
"""

from collections.abc import Iterable, Sequence

from pyspark.sql import types
from pyspark.sql.types import StructField

from spa_jupyter.executor.by_value import ids
from spa_jupyter.model.errors import BadOption
from spa_jupyter.spark.sql.text import quoted

HASHES = {
    "md5": "md5({})",
    "sha1": "sha1({})",
    "sha256": "sha2({}, 256)",
    "sha512": "sha2({}, 512)",
}
"""By their names in `hashlib`, with their SQL."""
_TEXTS = (types.StringType, types.CharType, types.VarcharType)
_CAST_ALIKE = (*_TEXTS, types.IntegralType, types.BooleanType, types.DateType, types.NullType)


def bad_key(why: str) -> BadOption:
    return BadOption(why, slug="bad-sample-key")


def in_sample(key: Sequence[StructField], slots: int, salt: str, hash: str) -> str:
    start = _literal(ids.encoded([salt]))
    # The salt goes inside the first part, which spares the usual key a second concat.
    parts = [_encoded(_text(field), "''" if n else start) for n, field in enumerate(key)]
    message = parts[0] if len(parts) == 1 else f"concat({', '.join(parts)})"
    digest = HASHES[hash].format(f"CAST({message} AS BINARY)")
    return f"CAST(conv(substr({digest}, 1, 8), 16, 10) AS BIGINT) % {ids.SLOTS} < {slots}"


def folds_to(key: Sequence[StructField], wanted: Iterable[ids.Fold]) -> str:
    """It lets a few more through, since exact lengths would have each part folded twice."""
    texts = (" ".join(part for part in fold if part is not None) for fold in wanted)
    listed = ", ".join(f"'{text.encode(errors='replace').hex().upper()}'" for text in texts)
    return f"hex(concat_ws(' ', {', '.join(map(_folded, key))})) IN ({listed})"


def _encoded(text: str, start: str) -> str:
    # Not concat_ws, which leaves nulls out.
    length = f"CAST(octet_length({text}) AS STRING)"
    return f"coalesce(concat({start}, {length}, ':', {text}), concat({start}, 'N'))"


def _folded(field: StructField) -> str:
    if not isinstance(field.dataType, _TEXTS):
        return _text(field)
    text = _text(field)
    folded = f"lower({text})"
    for pattern in (f"[{ids.SPACES}]", f"{ids.LEADING_ZEROS}|{ids.ZERO_FRACTION}"):
        folded = f"regexp_replace({folded}, {_literal(pattern.encode())}, '')"
    # The patterns are slow, and most ids hold nothing for them to find.
    signs = (f"contains({text}, {_literal(sign.encode())})" for sign in (*ids.SPACES, ".0"))
    return f"if(startswith({text}, '0') OR {' OR '.join(signs)}, {folded}, lower({text}))"


def _literal(text: bytes) -> str:
    """In hex, as a session's settings decide what quotes and backslashes mean."""
    return f"CAST(X'{text.hex()}' AS STRING)"


def _text(field: StructField) -> str:
    column, kind = quoted(field.name), field.dataType
    if isinstance(kind, _CAST_ALIKE):
        return f"CAST({column} AS STRING)"
    if isinstance(kind, types.BinaryType):
        return f"lower(hex({column}))"
    if isinstance(kind, (types.TimestampType, types.TimestampNTZType)):
        return f"CAST(unix_micros(CAST({column} AS TIMESTAMP_LTZ)) AS STRING)"
    if isinstance(kind, types.DecimalType):
        text = f"CAST(round({column}, 6) AS STRING)"
        return _trimmed(text) if kind.scale > 0 else text
    if isinstance(kind, (types.FloatType, types.DoubleType)):
        return _float_text(f"CAST({column} AS DOUBLE)")
    raise bad_key(ids.BAD_KEY + ids.unhashable(f"{field.name!r}, of type {kind.simpleString()},"))


def _float_text(number: str) -> str:
    size = f"abs({number})"
    millionths = f"floor(({size} - floor({size})) * 1000000D + 0.5D)"
    whole = f"CAST(floor({size}) + {millionths} DIV 1000000 AS STRING)"
    fraction = f"lpad(CAST({millionths} % 1000000 AS STRING), 6, '0')"
    sign = f"if({number} < 0 AND (floor({size}) > 0 OR {millionths} > 0), '-', '')"
    digits = _trimmed(f"concat({sign}, {whole}, '.', {fraction})")
    return (
        f"CASE WHEN isnan({number}) THEN NULL "
        f"WHEN {size} >= {2**63}D THEN if({number} < 0, '-inf', 'inf') ELSE {digits} END"
    )


def _trimmed(digits: str) -> str:
    return f"regexp_replace({digits}, '[.]?0*$', '')"
