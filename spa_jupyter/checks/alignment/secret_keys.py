"""The name under which ids are masked. A key that is a function has none of its own."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from operator import attrgetter, itemgetter
from types import FunctionType, MethodType
from typing import Any

from spa_jupyter.checks.alignment.sampling import Sample
from spa_jupyter.executor.by_value.ids import Key, parts_of
from spa_jupyter.executor.live_code.breakpoints import codes_in
from spa_jupyter.executor.paths import is_library
from spa_jupyter.model.masking import is_secret_name

_IDS_LOOKED_AT = 100


def secret_name_of(key: Key, samples: Iterable[Sample]) -> str:
    """One that marks the ids as secret, or "" if they are not."""
    names = chain(_mentioned(key, set()), *map(_holding_the_id, samples)) if callable(key) else key
    return next(filter(is_secret_name, names), "")


def _mentioned(function: Any, seen: set[int]) -> Iterator[str]:
    """By the function, and by the user's helpers that it calls or carries."""
    if id(function) in seen:
        return
    seen.add(id(function))
    if isinstance(function, partial):
        for part in (function.func, *function.args, *function.keywords.values()):
            yield from _mentioned(part, seen)
    if isinstance(function, str):
        yield function
    if isinstance(function, (attrgetter, itemgetter)):
        yield repr(function)
    if isinstance(function, MethodType):
        function = function.__func__
    if not isinstance(function, FunctionType) or is_library(function.__code__.co_filename):
        return
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is empty
            yield from _mentioned(cell.cell_contents, seen)
    for code in codes_in(function.__code__):
        for name in code.co_names:
            yield from _mentioned(function.__globals__.get(name), seen)
        yield from code.co_names
        yield from (each for each in code.co_consts if isinstance(each, str))


def _holding_the_id(sample: Sample) -> Iterator[str]:
    for id, rows in islice(sample.rows.items(), _IDS_LOOKED_AT):
        parts = [part for part in parts_of(id) if part is not None]
        yield from (name for name, value in rows[0].items() if value in parts)
