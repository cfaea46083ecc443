"""Tells whether an error inside the JVM may quote a secret column, which it never names."""

import re
from collections.abc import Iterator

from pyspark.sql import DataFrame

from spa_jupyter.model.masking.columns import Header
from spa_jupyter.model.masking.names import is_secret_name
from spa_jupyter.spark.datasets import plan_of

# A column with its id, a field, a key of a map, or a JSON path. A string of the code is none.
_REFERENCE = re.compile(r"(\w+)#\d+|(?<=[.\[])(\w+)|(?<=, )(\w+)(?=[,)])")
_ALIAS = re.compile(r" AS (?:.*?\W)??(\w+#\d+)")
_CANNOT_FAIL = (
    "cast|try_\\w+|sha1?|sha2|md5|hash|xxhash64|length|upper|lower|[lr]?trim|concat|concat_ws"
    "|substring|coalesce|isnull|isnotnull|count|first|max|min|struct"
)
_MAY_FAIL = re.compile(rf" as (?!string|binary)\w|\b(?!({_CANNOT_FAIL})\()\w+\(")


class SecretInputs:
    """Read from the text of a query's plan, which is alike on classic Spark and Connect."""

    def __init__(self, dataframe: DataFrame) -> None:
        self._plan = plan_of(dataframe)
        printed = self._plan.text()
        self._text, self._all_words = printed.text, printed.all_words

    @property
    def has_secrets(self) -> bool:
        if any(map(_names_a_secret, _REFERENCE.finditer(self._text))):
            return True
        return self._all_words is not None and any(map(is_secret_name, self._all_words()))

    def computes_on_secrets(self) -> bool:
        """In a way that can fail, as opposed to passing them on or hashing them."""
        if self._all_words is not None:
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
            for each in self._plan.strict_reads()
            if each.format == "csv"
        ]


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
