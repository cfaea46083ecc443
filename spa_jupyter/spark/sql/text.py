"""Takes SQL text apart with sqlglot, which is imported at first use since that is slow.

Every piece is a slice of the text between sqlglot's tokens. Its generator would respell casts,
functions and literals, and its parser refuses some of what Spark accepts.
"""

import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from sqlglot.tokens import Tokenizer

_CLAUSES = (
    *("SELECT", "FROM", "WHERE", "GROUP BY", "HAVING", "QUALIFY"),
    *("ORDER BY", "SORT BY", "CLUSTER BY", "DISTRIBUTE BY"),
)
_QUERIES = ("SELECT", "WITH", "VALUES", "TABLE", "FROM")
# What may follow a function's arguments, and is part of its call.
_CALL_SUFFIXES = ("WITHIN GROUP (", "FILTER (", "IGNORE NULLS", "RESPECT NULLS")
_HINTS = re.compile(r"/\*\+(.*?)\*/", re.DOTALL)
_BEFORE_TABLES = ("FROM", "JOIN", "USING", "TABLE", ",")
# These two are asked of every query, and may err towards yes. So they look for a word anywhere.
_COMMAND = re.compile(
    r"(?i)\b(insert|create|replace\s+table|cache|merge|update|delete|execute|begin|call|set)\b"
)
_WRITES_BEFORE_IT_ENDS = re.compile(r"(?i)\b(overwrite|replace\s+table|execute|begin)\b")


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def unquoted(name: str) -> str:
    return name.removeprefix("`").removesuffix("`").replace("``", "`")


def may_be_command(text: str) -> bool:
    """Whether Spark may run it at once, and not only plan it."""
    return bool(_COMMAND.search(text))


def writes_before_it_ends(text: str) -> bool:
    """Whether a command that fails may have removed old rows, or run some of its statements."""
    return bool(_WRITES_BEFORE_IT_ENDS.search(text))


def words_in(text: str) -> frozenset[str]:
    """In lower case, and from strings too, which may hold a statement or a name."""
    return frozenset(re.findall(r"\w+", text.lower()))


class _Token(NamedTuple):
    word: str
    """In upper case if it may be a keyword. For what is quoted or bracketed, the opening mark."""
    value: str
    start: int
    end: int
    is_name: bool = False
    inside: tuple["_Token", ...] = ()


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

    @property
    def span(self) -> tuple[int, int]:
        """Where it starts and ends in the whole text."""
        return self._tokens[0].start, self._tokens[-1].end

    @property
    def spelling(self) -> str:
        """Equal for two pieces that differ only in spaces, comments or the case of their names."""
        spelled = (
            f"{each.word}{Sql(self._whole, each.inside).spelling})"
            if each.word in ("(", "[")
            else (each.value.lower() if each.is_name else each.word + each.value)
            for each in self._tokens
        )
        return " ".join(spelled)

    def replaced(self, pieces: Iterable[tuple["Sql", str]]) -> str:
        """Its text with other text for these pieces of it. Of two that nest, the outer wins."""
        if not self:
            return ""
        (at, end), parts = self.span, []
        for piece, text in sorted(pieces, key=lambda each: (each[0].span[0], -each[0].span[1])):
            if piece.span[0] >= at:
                parts += [self._whole[at : piece.span[0]], text]
                at = piece.span[1]
        return "".join([*parts, self._whole[at:end]])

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
    def is_query(self) -> bool:
        if self.words[:1] == ["("]:
            follows = self.words[1:2] in ([], ["UNION"], ["INTERSECT"], ["EXCEPT"], ["MINUS"])
            return (follows or self.words[1] in ("ORDER BY", "LIMIT")) and self.inside.is_query
        return len(self) > 1 and self.words[0] in _QUERIES

    def _own_levels(self) -> list["Sql"]:
        """The whole, then the content of each pair of brackets that is no subquery."""
        inner = (Sql(self._whole, each.inside) for each in self._tokens if each.inside)
        return [self, *(e for each in inner if not each.is_query for e in each._own_levels())]

    def _from_each_token(self) -> Iterator[tuple[str, "Sql"]]:
        """Outside subqueries: the word before each token, and its level from that token on."""
        for level in self._own_levels():
            yield from ((before, level[at:]) for at, before in enumerate(["", *level.words[:-1]]))

    def subqueries(self) -> list[tuple[str, "Sql"]]:
        """The outermost ones, in their brackets, each with the word before it."""
        found = ((before, rest[:1]) for before, rest in self._from_each_token() if rest)
        return [(before, each) for before, each in found if each.inside.is_query]

    def applications(self) -> list["Sql"]:
        """Each call outside its subqueries, whole: with any `FILTER` and `OVER`. Outer first."""
        found = []
        for before, rest in self._from_each_token():
            if rest.words[1:2] == ["("] and rest.name and before != ".":
                end = len(rest)
                tail = rest[2:].without(*_CALL_SUFFIXES).without(*_CALL_SUFFIXES)
                tail = tail[2:] if tail.words[:1] == ["OVER"] else tail
                found.append(rest[: end - len(tail)])
        return found

    def paths(self) -> list["Sql"]:
        """Outside its subqueries, the names that may be of columns, each with its dots."""
        return [
            name
            for before, rest in self._from_each_token()
            if before not in (".", "AS", "::", ":") and (name := rest.name)
            if rest.words[len(name) : len(name) + 1] not in (["("], ["'"])
        ]

    @property
    def parts(self) -> list[str]:
        """Of a name with dots, in lower case."""
        return [token.value.lower() for token in self._tokens[::2]]

    def parameters(self) -> list["Sql"]:
        """Each `:name` and `?`, in order. The colon of `column:field` follows its name directly."""
        found = []
        for level in self.levels():
            for at, token in enumerate(level._tokens):
                before = self._whole[max(token.start - 1, 0) : token.start]
                is_named = token.word == ":" and not re.fullmatch(r"[\w`)\]]", before)
                if token.word == "?" or (is_named and level[at + 1 :].name):
                    found.append(level[at : at + 1 + is_named])
        return sorted(found, key=lambda each: each.span)

    @property
    def hints(self) -> list["Sql"]:
        """Of a SELECT: each hint's name, with its arguments if it has any."""
        between = self._whole[self._tokens[0].end : self._tokens[1].start]
        hints = Sql.of(" ".join(_HINTS.findall(between)))
        starts = [at for at, token in enumerate(hints._tokens) if token.is_name]
        return [hints[at : at + 1 + (hints.words[at + 1 : at + 2] == ["("])] for at in starts]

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

    def clauses(self) -> dict[str, "Sql"]:
        """Of one query, by their keywords. What comes before the first is under ""."""
        marks = [at for at in range(len(self)) if self._begins_clause(at)]
        found = {"": self[: marks[0] if marks else len(self)]}
        for start, end in zip(marks, [*marks[1:], len(self)], strict=False):
            found[self.words[start]] = self[start + 1 : end]
        return found

    def _begins_clause(self, at: int) -> bool:
        word, after = self.words[at], [*self.words[at + 1 : at + 3], "", ""]
        if word in ("LIMIT", "OFFSET"):  # these may be columns
            return after[0] == "ALL" or after[0].isdigit()
        if word == "WINDOW":
            return after[1] == "AS" and after[0] != "("
        return word in _CLAUSES and self.words[max(at - 2, 0) : at + 1] not in (
            ["IS", "DISTINCT", "FROM"],
            ["NOT", "DISTINCT", "FROM"],
        )

    def query_of_command(self) -> list["Sql"]:
        """The query of an INSERT or a CREATE TABLE AS, after the CTEs that may come first.

        Empty for any other text.
        """
        whole = self.split(";")[0] if len(self.split(";")) == 1 else self[:0]
        words = whole.words
        if words[:1] in (["INSERT"], ["WITH"]) and words.count("INSERT") == 1:
            start = words.index("INSERT")
            target = start + 2 + (words[start + 2 : start + 3] == ["TABLE"])
            at = next((n for n in range(target + 1, len(whole)) if whole[n:].is_query), len(whole))
            return [whole[:start], whole[at:]] if whole[at:] else []
        if words[:1] in (["CREATE"], ["REPLACE"]) and "TABLE" in words[:4]:
            rests = (whole[n + 1 :] for n, word in enumerate(words) if word == "AS")
            return next(([whole[:0], each] for each in rests if each.is_query), [])
        return []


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
