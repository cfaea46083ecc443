"""Takes SQL text apart with sqlglot, which is imported at first use since that is slow.

Every piece is a slice of the text between sqlglot's tokens. Its generator would respell casts,
functions and literals, and its parser refuses some of what Spark accepts.
"""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from sqlglot.tokens import Tokenizer

_CLAUSES = (
    *("SELECT", "FROM", "WHERE", "GROUP BY", "HAVING", "QUALIFY", "WINDOW", "LIMIT"),
    *("ORDER BY", "SORT BY", "CLUSTER BY", "DISTRIBUTE BY", "UNION", "INTERSECT", "EXCEPT"),
)
_BEFORE_TABLES = ("FROM", "JOIN", "USING", "TABLE", ",")
# These two are asked of every query, and may err towards yes. So they look for a word anywhere.
_COMMAND = re.compile(
    r"(?i)\b(insert|create|replace\s+table|cache|merge|update|delete|execute|begin|call|set)\b"
)
_WRITES_BEFORE_IT_ENDS = re.compile(r"(?i)\b(overwrite|replace\s+table|execute|begin)\b")


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def may_be_command(text: str) -> bool:
    """Whether Spark may run it at once, and not only plan it."""
    return bool(_COMMAND.search(text))


def writes_before_it_ends(text: str) -> bool:
    """Whether a command that fails may have removed old rows, or run some of its statements."""
    return bool(_WRITES_BEFORE_IT_ENDS.search(text))


def words_in(text: str) -> set[str]:
    """In lower case, and from strings too, which may hold a statement or a name."""
    return set(re.findall(r"\w+", text.lower()))


class _Token(NamedTuple):
    word: str
    """In upper case if it may be a keyword. For what is quoted or bracketed, the opening mark."""
    value: str
    start: int
    end: int
    is_name: bool = False
    inside: tuple["_Token", ...] = ()


class Select(NamedTuple):
    items: list[str]
    source: str
    """A query for all the rows of its FROM."""
    condition: str
    has_join: bool
    has_limit: bool


@dataclass(frozen=True)
class Sql:
    """A run of tokens, in which a pair of brackets with all its content is one. False if empty."""

    _whole: str
    _tokens: tuple[_Token, ...]

    @classmethod
    def of(cls, text: str) -> "Sql":
        return cls(text, _tokens_of(text) if text else ())

    def __len__(self) -> int:
        return len(self._tokens)

    def __getitem__(self, part: slice) -> "Sql":
        return Sql(self._whole, self._tokens[part])

    @property
    def text(self) -> str:
        return self._whole[self._tokens[0].start : self._tokens[-1].end] if self else ""

    @cached_property
    def words(self) -> list[str]:
        return [token.word for token in self._tokens]

    @property
    def value(self) -> str:
        """Of the first token, without quotes."""
        return self._tokens[0].value if self else ""

    @property
    def inside(self) -> "Sql":
        """The content of the brackets that it begins with."""
        return Sql(self._whole, self._tokens[0].inside if self else ())

    @property
    def name(self) -> "Sql":
        """The name that it begins with, which may have dots."""
        end = 1
        while self.words[end : end + 1] == ["."]:
            end += 2
        return self[: end if all(each.is_name for each in self._tokens[:end:2]) else 0]

    def without(self, *prefixes: str) -> "Sql":
        """Less the first of these runs of words that it begins with, if any."""
        runs = (each.split() for each in prefixes)
        return self[next((len(run) for run in runs if self.words[: len(run)] == run), 0) :]

    def after(self, word: str, before: str | None = None) -> "Sql":
        """What follows the word, where that first stands before a token of the given kind."""
        pairs = enumerate(zip(self.words, self.words[1:], strict=False), 1)
        found = (at for at, (one, other) in pairs if one == word and before in (None, other))
        return self[next(found, len(self)) :]

    def split(self, *separators: str) -> list["Sql"]:
        return self._cut([at for at, word in enumerate(self.words) if word in separators])

    def _cut(self, places: list[int]) -> list["Sql"]:
        spans = zip([-1, *places], [*places, len(self)], strict=True)
        return [part for start, end in spans if (part := self[start + 1 : end])]

    def brackets(self) -> Iterator[tuple[str, "Sql"]]:
        """The name before each pair of brackets, in lower case, and its content. Inner first."""
        name = ""
        for token in self._tokens:
            if token.word in ("(", "["):
                inside = Sql(self._whole, token.inside)
                yield from inside.brackets()
                yield name if token.word == "(" else "", inside
            name = token.value.lower() if token.is_name else ""

    def calls(self) -> list[tuple[str, list["Sql"]]]:
        """As `brackets`, with the arguments apart."""
        return [(name, inside.without("DISTINCT").split(",")) for name, inside in self.brackets()]

    def levels(self) -> list["Sql"]:
        """The content of each pair of brackets, and last the whole."""
        return [*(inside for _, inside in self.brackets()), self]

    @property
    def operators(self) -> set[str]:
        """Its signs and opening brackets."""
        signs = (each.word for each in self._tokens if not (each.is_name or each.word[0].isdigit()))
        return set(signs) - {"'", "."}

    @property
    def columns(self) -> set[str]:
        """The names that may be of columns or fields, in lower case. Keywords may be."""
        return {
            token.value.lower()
            for level in self.levels()
            for before, token, after in zip(
                ["", *level.words], level._tokens, [*level.words[1:], ""], strict=False
            )
            if token.is_name and "AS" not in (before, token.word) and after != "("
        }

    @property
    def tables(self) -> set[str]:
        """The names that may be of tables."""
        parts = (
            part
            for level in self.levels()
            for part in level.split(*_BEFORE_TABLES)
            if part._tokens[0] is not level._tokens[0]
        )
        return {part.name.text for part in parts} - {""}

    @property
    def is_star(self) -> bool:
        return self.words[:1] == ["*"] or bool(self.after(".", before="*"))

    @property
    def takes_star(self) -> bool:
        """Whether a star is an argument of any function but `count`."""
        others = (each for name, each in self.brackets() if (name, each.text) != ("count", "*"))
        return any(item.is_star for each in others for item in each.without("DISTINCT").split(","))

    @property
    def is_plain(self) -> bool:
        """Whether it is only a name, a star or a constant."""
        return set(self.words[1::2]) <= {"."} and not {"(", "["} & set(self.words)

    def conjuncts(self) -> list["Sql"]:
        if "OR" in self.words or "CASE" in self.words:
            return [self]
        marks = [(at, word) for at, word in enumerate(self.words) if word in ("AND", "BETWEEN")]
        pairs = zip([(0, ""), *marks], marks, strict=False)
        return self._cut([at for (_, last), (at, word) in pairs if "BETWEEN" not in (last, word)])

    def unaliased(self) -> tuple["Sql", str | None]:
        """An item of a SELECT without its alias, and that."""
        if len(self) > 1 and self._tokens[-1].is_name:
            if self.words[-2] == "AS":
                return self[:-2], self[-1:].value
            if _ends_in_alias(self.text):
                return self[:-1], self[-1:].value
        return self, None

    def selects(self) -> Iterator[Select]:
        """Those that have a FROM, inner first."""
        has_ctes = self.words[:1] == ["WITH"] and "SELECT" in self.words
        ctes = self[: self.words.index("SELECT")].text if has_ctes else ""
        for level in self.levels():
            for clauses in level._clauses():
                if source := clauses.get("FROM"):
                    items = clauses["SELECT"].without("DISTINCT", "ALL").split(",")
                    yield Select(
                        [item.text for item in items],
                        f"{ctes} SELECT * FROM {source.text}",
                        clauses["WHERE"].text if "WHERE" in clauses else "",
                        any("JOIN" in each.words for each in source.levels()),
                        "LIMIT" in clauses,
                    )

    def _clauses(self) -> list[dict[str, "Sql"]]:
        """Of each SELECT at this level, by their keywords."""
        marks = [
            at
            for at, word in enumerate(self.words)
            if word in (*_CLAUSES, ";") and self.words[at - 1 : at + 1] != ["DISTINCT", "FROM"]
        ]
        selects: list[dict[str, Sql]] = [{}]
        for start, end in zip(marks, [*marks[1:], len(self)], strict=False):
            if self.words[start] == "SELECT":
                selects.append({})
            selects[-1][self.words[start]] = self[start + 1 : end]
        return selects[1:]


@cache
def _tokenizer() -> "type[Tokenizer]":
    from sqlglot.dialects.spark import Spark

    # It would make one string of all that follows a word such as `call`, which may be a column.
    return type("Tokenizer", (Spark.Tokenizer,), {"COMMANDS": set()})


def _tokens_of(text: str) -> tuple[_Token, ...]:
    """Text that cannot be read is one `*`: it may mean any column, and is no known command."""
    from sqlglot.errors import TokenError

    try:
        # To Spark, a backslash carries a comment on to the next line.
        found = _tokenizer()(dialect="spark").tokenize(text.replace("\\\n", "  "))
    except TokenError:
        return (_Token("*", text, 0, len(text)),)
    levels: list[list[_Token]] = [[]]
    for each in found:
        kind, own, end = each.token_type.name, levels[-1], each.end + 1
        if kind == "HINT" or (own and each.start < own[-1].end):  # `1L` is three tokens
            continue
        word = "'" if kind.endswith("STRING") else "`" if kind == "IDENTIFIER" else each.text
        is_name = word == "`" or (kind != "NUMBER" and f"_{word}".isidentifier())
        word = word.lower() if own and own[-1].word == "." else word.upper()
        if word in (")", "]") and len(levels) > 1:
            levels.pop()
            levels[-1][-1] = levels[-1][-1]._replace(end=end, inside=tuple(own))
            continue
        own.append(_Token(word, each.text, each.start, end, is_name))
        if word in ("(", "["):
            levels.append([])
    return tuple(levels[0])


def _ends_in_alias(item: str) -> bool:
    """It takes a parser to tell `price total` from `INTERVAL 1 DAY`. No, if it cannot tell."""
    import sqlglot

    def silence(record: logging.LogRecord) -> bool:
        return False

    log = logging.getLogger("sqlglot")
    log.addFilter(silence)
    try:
        select = sqlglot.parse_one(f"SELECT {item}", dialect="spark")
        return isinstance(select.expressions[0], sqlglot.exp.Alias)
    except Exception:  # it builds some functions from arguments that it has not checked
        return False
    finally:
        log.removeFilter(silence)
