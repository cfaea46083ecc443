"""The name under which ids are masked. A key that is a function has none of its own."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from operator import attrgetter, itemgetter
from typing import Any

from spa_jupyter.checks.portable.ids import Key, parts_of
from spa_jupyter.checks.sampling import Drawn
from spa_jupyter.executor.breakpoints import codes_in
from spa_jupyter.model.masking import is_secret_name

_IDS_LOOKED_AT = 100


def secret_name_of(key: Key, samples: Iterable[Drawn]) -> str:
    """One that marks the ids as secret, or "" if they are not."""
    names = chain(_mentioned(key), *map(_holding_the_id, samples)) if callable(key) else key
    return next(filter(is_secret_name, names), "")


def _mentioned(function: Any) -> Iterator[str]:
    if isinstance(function, (attrgetter, itemgetter)):
        yield repr(function)
    for code in codes_in(function.__code__) if hasattr(function, "__code__") else ():
        yield from code.co_names
        yield from (each for each in code.co_consts if isinstance(each, str))


def _holding_the_id(sample: Drawn) -> Iterator[str]:
    for id, rows in islice(sample.rows.items(), _IDS_LOOKED_AT):
        parts = [part for part in parts_of(id) if part is not None]
        yield from (name for name, value in rows[0].items() if value in parts)
