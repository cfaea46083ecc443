"""The words that the user's code spells out, which `data=False` may therefore show.

A column's name can be data: a pivot makes one of each value, and so does a JSON object's key or a
first line that is taken for a header. Nothing in a row tells those from the rest.
"""

import linecache
import os
import re
import sys
import sysconfig
from functools import lru_cache

_NOT_THE_USERS = (sysconfig.get_path("stdlib"), os.path.dirname(os.path.dirname(__file__)) + os.sep)
_SQL = re.compile(
    r"as|and|or|not|in|is|null|true|false|case|when|then|else|end|like|between|div|distinct"
    r"|(tiny|small|big)?int|float|double|decimal|string|boolean|binary|date|timestamp|read|csv|json",
    re.IGNORECASE,
)
_NAME = re.compile(r"`[^`]*`|'(?:[^'\\]|\\.)*'|\w++(?!\()")


def is_in_code(name: str) -> bool:
    words = _words(len(sys.modules), len(linecache.cache))
    return all(word in words for word in re.findall(r"\w+", name.lower()))


def only_code(sql: str) -> str:
    """An expression without the names and literals that the user's code does not hold."""
    return _NAME.sub(lambda m: m[0] if _SQL.fullmatch(m[0]) or is_in_code(m[0]) else "…", sql)


def quoting_only_code(message: str) -> str:
    """One of Spark's, whose own words stay."""
    return re.sub(r"""`[^`]*`|"[^"]*"|'[^']*'""", lambda quoted: only_code(quoted[0]), message)


@lru_cache(maxsize=1)
def _words(_modules: int, _cached_files: int) -> frozenset[str]:
    """The arguments only tell that there may be more code than before."""
    modules = (getattr(each, "__dict__", {}).get("__file__") for each in list(sys.modules.values()))
    files = {each for each in (*modules, *list(linecache.cache)) if isinstance(each, str)}
    own = (f for f in files if not (f.startswith(_NOT_THE_USERS) or "-packages" in f))
    return frozenset(
        word
        for file in own
        for word in re.findall(r"\w+", "".join(linecache.getlines(file)).lower())
    )
