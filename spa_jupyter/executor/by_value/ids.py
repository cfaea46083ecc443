"""An id's text and slot, in Python. `checks.alignment.sql` says it in SQL, and they must agree."""

import hashlib
import math
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, date, datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

from .values import fields_of, plain, scalar

Key = tuple[str, ...] | Callable[[Any], Any]
Fold = tuple[str | None, ...]

SLOTS = 10_000
BAD_KEY = "Spa cannot use this key: "
"""Starts the text of an error, which is all that leaves a worker."""
SPACES = " \t\n\r\u00a0\u200b\ufeff"
LEADING_ZEROS = "^0+(?=[0-9])"
ZERO_FRACTION = "(?<=[0-9])[.]0+$"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLION = 1_000_000


def unhashable(kind: str) -> str:
    return (
        f"{kind} cannot be hashed alike everywhere. Use text, numbers, booleans, dates, timestamps "
        "or bytes, and several of them for a composite key."
    )


def id_of(record: object, key: Key) -> object:
    """A scalar for one part, a tuple for several."""
    if callable(key):
        found = key(record)
        return id_from(found if isinstance(found, tuple) else (found,))
    named = fields_of(record) or {}
    if absent := [name for name in key if name not in named]:
        raise LookupError(
            f"{BAD_KEY}a record of type {type(record).__name__} has no field {absent[0]!r}. "
            "For such an RDD, give a function as the key."
        )
    return id_from(named[name] for name in key)


def id_from(values: Iterable[object]) -> object:
    parts = tuple(map(_part, values))
    return parts[0] if len(parts) == 1 else parts


def parts_of(id: object) -> tuple[object, ...]:
    return id if isinstance(id, tuple) else (id,)


def _part(value: object) -> object:
    part = scalar(value)
    if part is None or isinstance(part, (str, int, bytes, date)):
        return part
    if not isinstance(part, (float, Decimal)):
        raise TypeError(BAD_KEY + unhashable(type(value).__name__))
    # pandas turns a column of integers into floats, with NaN, once it holds a null.
    if part != part:
        return None
    exact = math.isfinite(part) if isinstance(part, Decimal) else abs(part) < 2**63
    return int(part) if exact and part == int(part) else part


def text_of(part: Any) -> str | None:
    if part is None or isinstance(part, str):
        return part
    if isinstance(part, int):
        return str(part).lower()
    if isinstance(part, bytes):
        return part.hex()
    if isinstance(part, datetime):
        return str((part.astimezone(UTC) - _EPOCH) // timedelta(microseconds=1))
    if isinstance(part, date):
        return part.isoformat()
    if isinstance(part, Decimal) and part.is_finite():
        digits = f"{part.copy_abs().quantize(Decimal('1e-6'), ROUND_HALF_UP, Context(99)):f}"
    elif (size := abs(part)) >= 2**63:
        digits = "inf"
    else:
        # Arithmetic, because no two languages print every float alike.
        carry, millionths = divmod(math.floor(size % 1 * _MILLION + 0.5), _MILLION)
        digits = f"{math.floor(size) + carry}.{millionths:06}"
    digits = digits.rstrip("0").rstrip(".")
    return f"-{digits}" if part < 0 and digits != "0" else digits


def encoded(texts: Iterable[str | None]) -> bytes:
    fields = (None if text is None else text.encode(errors="replace") for text in texts)
    return b"".join(b"N" if each is None else b"%d:%b" % (len(each), each) for each in fields)


def slot_finder(salt: str, hash: str) -> Callable[[object], int]:
    start = encoded([salt])

    def slot_of(id: object) -> int:
        message = start + encoded(map(text_of, parts_of(id)))
        digest = getattr(hashlib, hash)(message, usedforsecurity=False).digest()
        return int.from_bytes(digest[:4], "big") % SLOTS

    return slot_of


def sampled(key: Key, slots: int, salt: str, hash: str) -> Callable[[object], bool]:
    slot_of = slot_finder(salt, hash)

    def in_sample(record: object) -> bool:
        return slot_of(id_of(record, key)) < slots

    return in_sample


def folded(id: object, keep: str = "") -> Fold:
    """The same for ids that differ only in case, spaces, leading zeros or type, bar `keep`."""

    def fold(part: Any) -> str | None:
        if not isinstance(part, str):
            return text_of(part)
        part = part if keep == "case" else part.lower()
        part = part if keep == "spaces" else re.sub(f"[{SPACES}]", "", part)
        part = part if keep == "leading zeros" else re.sub(LEADING_ZEROS, "", part)
        return part if keep == "type" else re.sub(ZERO_FRACTION, "", part)

    return tuple(map(fold, parts_of(id)))


def ids_folding_to(
    key: Key, wanted: frozenset[Fold]
) -> Callable[[Iterable[object]], Iterable[object]]:
    return lambda records: {
        id for id in (id_of(record, key) for record in records) if folded(id) in wanted
    }


def keyed(key: Key) -> Callable[[object], tuple[object, dict[str, object]]]:
    """Turns a record into its id and its other columns. A tuple's are "[0]", "[1]" and so on."""

    def columns_of(record: object) -> Mapping[object, object]:
        if (named := fields_of(record)) is not None:
            return named
        if isinstance(record, (tuple, list)):
            return {f"[{number}]": item for number, item in enumerate(record)}
        return {"value": record}

    def split(record: Any) -> tuple[object, dict[str, object]]:
        columns = columns_of(record).items()
        others = {str(name): plain(v) for name, v in columns if callable(key) or name not in key}
        return id_of(record, key), others

    return split
