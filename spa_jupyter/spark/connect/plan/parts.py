"""The parts of an expression, alike whether it was written as SQL text or with Columns."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from spa_jupyter.spark.connect.plan.expression_text import exact_text, shown
from spa_jupyter.spark.connect.plan.functions import AGGREGATE, CONDITIONAL, GENERATOR, TIME_WINDOWS
from spa_jupyter.spark.connect.plan.nodes import Expression, from_text
from spa_jupyter.spark.plan.probes import Unclear
from spa_jupyter.spark.sql.clauses import sort_keys
from spa_jupyter.spark.sql.operands import ARITHMETIC
from spa_jupyter.spark.sql.text import Sql

# A bracket may follow these, and that is no call.
_KEYWORDS = (
    *("AND", "OR", "NOT", "IN", "CASE", "WHEN", "THEN", "ELSE", "OVER", "FILTER", "GROUP", "AS"),
    *("BETWEEN", "LIKE", "RLIKE", "ILIKE", "DIV", "DISTINCT", "WHERE", "FROM", "EXISTS", "EXCEPT"),
    *("ANY", "ALL", "DECIMAL", "NUMERIC", "DEC", "VARCHAR", "CHAR"),
)
_EQUALS = ("=", "==", "<=>")
_BRANCHES = {"CASE", "AND", "OR", "->"}
_LARGEST = 20_000


@dataclass(frozen=True, eq=False)
class Part:
    """An expression in its place in a plan, or a piece of its text."""

    holder: Expression
    piece: Sql | None = None

    @cached_property
    def sql(self) -> Sql:
        return self.holder.sql if self.piece is None else self.piece

    @cached_property
    def value(self) -> Expression:
        return from_text(self.sql.text) if self.sql else self.holder

    @property
    def spelling(self) -> str:
        """Equal for two parts that are written alike."""
        return (self.sql or Sql.of(shown(self.holder))).spelling

    def of_text(self, piece: Sql) -> "Part":
        return Part(self.holder, piece)

    @cached_property
    def function(self) -> str:
        """The name that it calls, in lower case; or empty."""
        if not self.sql:
            called = self.holder.message.call_function.function_name.lower()
            return self.holder.function or called or "cast" * (self.holder.kind == "cast")
        calls = self._calls if self.sql.words[1:2] == ["("] else []
        return self.sql.value.lower() if calls and len(calls[0]) == len(self.sql) else ""

    @cached_property
    def _calls(self) -> list[Sql]:
        calls = self.sql.applications()
        return [e for e in calls if e.words[0] not in _KEYWORDS or e[1:].inside.after("->")]

    @property
    def arguments(self) -> list["Part"]:
        if not self.sql:
            return [Part(each) for each in self.holder.children]
        listed = self.sql[1:].inside.without("DISTINCT").split(",") if self.function else []
        return [self.of_text(each) for each in listed]

    @property
    def path(self) -> list[str]:
        """If it is no more than a name: the parts of that, in lower case."""
        if self.sql:
            return self.sql.parts if len(self.sql.name) == len(self.sql) else []
        return self.holder.path

    @property
    def is_constant(self) -> bool:
        return self.holder.kind == "literal" or (len(self.sql) == 1 and not self.sql.columns)

    @property
    def is_window(self) -> bool:
        return self.holder.kind == "window" or bool(self.function and "OVER" in self.sql.words)

    @property
    def is_aggregate(self) -> bool:
        return bool(AGGREGATE.fullmatch(self.function)) and not self.is_window

    @property
    def is_generator(self) -> bool:
        return bool(GENERATOR.fullmatch(self.function))

    @property
    def is_time_window(self) -> bool:
        return self.function in TIME_WINDOWS

    @property
    def is_subquery(self) -> bool:
        return self.holder.kind == "subquery_expression"

    @property
    def is_apart(self) -> bool:
        """Whether Spark computes it in another operator, where no guard or `try` reaches."""
        is_own_step = self.is_window or self.is_aggregate or self.is_generator
        return is_own_step or self.is_time_window or self.holder.is_udf or self.is_subquery

    @property
    def inputs(self) -> list["Part"]:
        """Of one that is apart: what is computed for each row that it takes in."""
        if not self.is_window:
            return self.arguments
        if not self.sql:
            function, *keys = self.arguments
            return [*function.arguments, *(each for each in keys if each.holder.kind != "literal")]
        clauses = self.sql[-1:].inside.clauses()
        start = clauses.pop("")
        lists = [start[1:]] * (start.words[:1] == ["PARTITION BY"]) + list(clauses.values())
        unframed = (keys for each in lists for keys in each.split("ROWS", "RANGE")[:1])
        keys_in_text = (key for each in unframed for key, _, _ in sort_keys(each))
        return [*self.arguments, *map(self.of_text, keys_in_text)]

    @cached_property
    def children(self) -> list["Part"]:
        """In text, the outermost calls and names within it. A lambda's variables are left out."""
        if not self.sql:
            return self.inputs if self.is_window else self.arguments
        if len(self.sql) == 1 and not self.sql.inside:
            return []
        variables, found, end = _variables_in(self.sql), [], 0
        names = (each for each in self.sql.paths() if each.parts[0] not in variables)
        for each in sorted([*self._calls, *names], key=lambda e: (e.span[0], -e.span[1])):
            if each.span[0] >= end and each.span != self.sql.span:
                found.append(self.of_text(each))
                end = each.span[1]
        return found

    @cached_property
    def operands(self) -> list["Part"]:
        """Its `children`, with text split at its operators too. Empty if a part may be lost."""
        sql, words = self.sql, self.sql.words
        if not sql:
            return self.children
        if words == ["("]:
            return [] if sql.inside.is_query else [*map(self.of_text, sql.inside.split(","))]
        if CONDITIONAL.fullmatch(self.function):
            return self.arguments
        if "CASE" in words:
            is_one = words.count("CASE") == 1 and (words[0], words[-1]) == ("CASE", "END")
            return [*map(self.of_text, sql[1:-1].split("WHEN", "THEN", "ELSE"))] if is_one else []
        if pieces := next((e for e in (sql.split("OR"), sql.conjuncts()) if len(e) > 1), None):
            return [*map(self.of_text, pieces)]
        if any(_BRANCHES & {*each.words} for each in sql.levels()):
            return []
        is_arithmetic = not {*_KEYWORDS, "IS", "INTERVAL"} & {*words}
        for operators in ARITHMETIC if is_arithmetic else ():
            pieces = sql.split(*operators)
            if len(pieces) > 1 and not any(each.words[-1] in "*/%" for each in pieces):
                return [*map(self.of_text, pieces)]
        return self.children

    def walk(self) -> Iterator["Part"]:
        """Itself and all its parts, outer first."""
        yield self
        for child in self.children:
            yield from child.walk()

    def unaliased(self) -> "Part":
        if self.holder.kind in ("alias", "sort_order"):
            return Part(self.holder.children[0]).unaliased()
        if self.sql.words[-2:] == ["AS", "("]:  # a generator's columns
            return self.of_text(self.sql[:-2])
        return self.of_text(self.sql.unaliased()[0]) if self.sql else self

    def conjuncts(self) -> list["Part"]:
        if self.holder.function == "and":
            return [each for child in self.arguments for each in child.conjuncts()]
        if self.sql.words == ["("] and not self.sql.inside.is_query:
            return self.of_text(self.sql.inside).conjuncts()
        if len(pieces := self.sql.conjuncts()) < 2:
            return [self]
        return [each for piece in pieces for each in self.of_text(piece).conjuncts()]

    def sides(self) -> list["Part"]:
        """If it is an equality, its two sides."""
        if not self.sql:
            return self.arguments if self.holder.function in _EQUALS else []
        is_more = {"OR", "NOT", "CASE", "IS", "IN", "BETWEEN", "<", ">"} & set(self.sql.words)
        sides = self.sql.split(*_EQUALS)
        return [*map(self.of_text, sides)] if len(sides) == 2 and not is_more else []


def _variables_in(sql: Sql) -> set[str]:
    heads = (
        level[at - 1 : at]
        for level in sql.levels()
        for at, word in enumerate(level.words)
        if word == "->"
    )
    return {name for each in heads for name in each.columns}


def replace_parts(changes: Iterable[tuple[Part, Expression]]) -> None:
    """In their plan. None may be within another, and only text can replace a piece of text."""
    pieces: dict[int, list[tuple[Part, str]]] = defaultdict(list)
    for part, new in changes:
        if not part.sql or (len(part.sql) == len(part.holder.sql) and part.piece is None):
            part.holder.become(new.copy())
        elif (text := exact_text(new)) is None:
            raise Unclear
        else:
            is_whole = (sql := Sql.of(text)).is_plain or Part(from_text(text)).function
            pieces[id(part.holder.message)].append((part, text if is_whole else f"({sql.text})"))
    for alike in pieces.values():
        holder = alike[0][0].holder
        holder.become(from_text(holder.sql.replaced((part.sql, text) for part, text in alike)))


def changes_in(
    part: Part, new: Callable[[Part], Expression | None]
) -> Iterator[tuple[Part, Expression]]:
    """The outermost parts for which `new` gives something, with that."""
    if (made := new(part)) is not None:
        yield part, made
    else:
        for child in part.children:
            yield from changes_in(child, new)


def rewritten(value: Expression, new: Callable[[Part], Expression | None]) -> Expression:
    copy = value.copy()
    replace_parts(list(changes_in(Part(copy), new)))
    return copy


def inlined(value: Expression, definitions: Mapping[str, Expression]) -> Expression:
    """With these in place of their names. Raises `Unclear` if that cannot be written."""

    def definition(part: Part) -> Expression | None:
        if len(part.path) > 1 and definitions.keys() & part.path:
            raise Unclear
        found = definitions.get(part.path[0]) if part.path else None
        return found and found.detached()

    has_subquery = any(each.sql.subqueries() for each in value.walk())
    if value.names & {"*", *(definitions if has_subquery else ())}:
        raise Unclear
    made = rewritten(value.detached(), definition)
    if made.message.ByteSize() > _LARGEST:
        raise Unclear
    return made
