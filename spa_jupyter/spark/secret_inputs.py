"""Tells whether an error inside the JVM may quote a secret column, which it never names."""

import re
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from typing import Any

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException

from spa_jupyter.model.secret_columns import Header
from spa_jupyter.model.secret_names import is_secret_name
from spa_jupyter.spark.session import is_connect

_ALL_FIELDS = 1_000_000
_CUT = re.compile(r"\.\.\. \d+ more field")
# A column with its id, a field, a key of a map, or a JSON path. A string of the code is none.
_REFERENCE = re.compile(r"(\w+)#\d+|(?<=[.\[])(\w+)|(?<=, )(\w+)(?=[,)])")
_ALIAS = re.compile(r" AS (?:.*?\W)??(\w+#\d+)")
_CANNOT_FAIL = (
    "cast|try_\\w+|sha1?|sha2|md5|hash|xxhash64|length|upper|lower|[lr]?trim|concat|concat_ws"
    "|substring|coalesce|isnull|isnotnull|count|first|max|min|struct"
)
_MAY_FAIL = re.compile(rf" as (?!string|binary)\w|\b(?!({_CANNOT_FAIL})\()\w+\(")


class Plan:
    """A query's analyzed plan, read from its text, which is alike on classic Spark and Connect."""

    def __init__(self, dataframe: Any) -> None:
        self._dataframe = dataframe
        # The server would take seconds to explain a wide plan, and then cut the text.
        sources = _plans(dataframe).sources_if_wide(dataframe) if is_connect(dataframe) else []
        self._explained = sources or [dataframe]
        self._text = "\n".join(map(_analyzed, self._explained))
        self._is_whole = bool(self._text) and not sources and not _CUT.search(self._text)

    @property
    def has_secrets(self) -> bool:
        if any(map(_names_a_secret, _REFERENCE.finditer(self._text))):
            return True
        if self._is_whole or not is_connect(self._dataframe):
            return False
        request = self._dataframe._plan.to_proto(self._dataframe.sparkSession.client)
        schemas = [each.schema.simpleString() for each in self._explained]
        words = re.findall(r"\w+", " ".join([str(request), *schemas]))
        return any(map(is_secret_name, set(words)))

    def computes_on_secrets(self) -> bool:
        """In a way that can fail, as opposed to passing them on or hashing them."""
        if not self._is_whole and is_connect(self._dataframe):
            return self.has_secrets
        aliases: set[str] = set()
        for line in reversed(self._text.splitlines()):
            for item in _expressions(line):
                computed = _ALIAS.split(item)[0]
                if any(
                    m[0] in aliases or _names_a_secret(m) for m in _REFERENCE.finditer(computed)
                ):
                    if _MAY_FAIL.search(computed):
                        return True
                    aliases.update(_ALIAS.findall(item))
        return False

    def strict_headers(self) -> list[Header]:
        """The columns of the CSV files that it reads with FAILFAST."""
        return [
            Header(tuple(each.schema.names), _delimiter(each.options))
            for each in _plans(self._dataframe).strict_readings(self._dataframe)
            if each.format == "csv"
        ]


def _plans(dataframe: Any) -> Any:
    kind = "connect" if is_connect(dataframe) else "classic"
    return import_module(f"spa_jupyter.spark.{kind}.plan.plans")


def _delimiter(options: dict[str, str]) -> str:
    return (options.get("sep") or options.get("delimiter") or ",").replace("\\t", "\t")


def _names_a_secret(reference: re.Match[str]) -> bool:
    return is_secret_name(reference[1] or reference[2] or reference[3])


def _expressions(line: str) -> Iterator[str]:
    depth = start = 0
    for mark in re.finditer(r"[(),]", line):
        depth += (mark[0] == "(") - (mark[0] == ")")
        if mark[0] == "," and depth <= 0:
            yield line[start : mark.start()]
            start = mark.end()
    yield line[start:]


def _analyzed(dataframe: Any) -> str:
    if is_connect(dataframe):
        # To explain is to optimize, which evaluates local rows and so may fail as the query did.
        with suppress(PySparkException):
            text: str = dataframe._explain_string(extended=True)
            return text.partition("== Analyzed")[2].partition("== Optimized")[0]
        return ""
    plan = dataframe._jdf.queryExecution().analyzed()
    with suppress(Py4JError):
        return str(plan.treeString(False, False, _ALL_FIELDS, False, False))
    return str(plan.treeString(False, False, _ALL_FIELDS, False))  # before it took a fifth
