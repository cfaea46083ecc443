"""A Connect client's expressions, with each name resolved to a column as the server would."""

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise

from pyspark.sql import Column
from pyspark.sql import functions as F

from spa_jupyter.spark.connect.plan.expression_text import SIGNS
from spa_jupyter.spark.connect.plan.functions import AGGREGATE, GENERATOR, VARYING
from spa_jupyter.spark.connect.plan.nodes import Expression, attribute, call, from_text
from spa_jupyter.spark.connect.plan.parts import Part
from spa_jupyter.spark.plan.probes import Unclear
from spa_jupyter.spark.plan.steps import Expr, Field, Form, read_by
from spa_jupyter.spark.sql.text import Sql, quoted

_CLOCKS = frozenset(("current_timestamp", "current_date", "current_time", "now", "localtimestamp"))
_LOOSER_THAN_EQUALS = frozenset(("OR", "AND", "NOT", "CASE", "IS", "->"))
_PICKS = ("lag", "lead", "nth_value", "first", "last", "first_value", "last_value")
_SUFFIXES = {"isnull": "IS NULL", "isnotnull": "IS NOT NULL"}


@dataclasses.dataclass(frozen=True)
class Named:
    """A column, with the ways in which an expression may name it."""

    field: Field
    qualifiers: frozenset[str] = frozenset()
    plans: Mapping[int, int] = dataclasses.field(default_factory=dict)
    """The relations that have it, as in `df.price`, each with how far below it is."""


def resolve(
    scope: Sequence[Named], path: Sequence[str], plan: int | None = None
) -> tuple[Field, int] | None:
    """The column, and how many of the path's parts name it. The rest are fields within it."""
    for length in range(min(len(path), 4), 0, -1):
        found = [
            each
            for each in scope
            if each.field.name.lower() == path[length - 1]
            if length == 1 or path[length - 2] in each.qualifiers
            if plan is None or plan in each.plans
        ]
        if plan is not None and found:
            nearest = min(each.plans[plan] for each in found)
            found = [each for each in found if each.plans[plan] == nearest]
        if len({each.field.id for each in found}) == 1:
            return found[0].field, length
    return None


class ColumnExpr(Expr):
    form = Form.COLUMN

    def __init__(self, field: Field) -> None:
        self._field, self.type, self.reads = field, field.type, frozenset([field.id])

    @property
    def text(self) -> str:
        return self._field.name

    @property
    def column(self) -> Column:
        return F.col(self._field.id)


class MadeExpr(Expr):
    """What a call implies but does not spell out, as the condition of `join(other, "id")`."""

    def __init__(self, form: Form, text: str, sql: str | None, *children: Expr) -> None:
        self.form, self._text, self._sql, self.children = form, text, sql, children
        self.reads = read_by(children)
        self.is_of_one_row = sql is not None

    @property
    def text(self) -> str:
        return self._text

    @property
    def column(self) -> Column:
        if self._sql is None:
            raise Unclear
        return F.expr(self._sql.format(*(min(each.reads) for each in self.children)))


class ConnectExpr(Expr):
    def __init__(self, expression: Expression, scope: Sequence[Named]) -> None:
        expression = expression.unaliased()[0]
        if expression.sql.words[-2:] == ["AS", "("]:  # the names of a generator's columns
            expression = from_text(expression.sql[:-2].text)
        while expression.sql.words == ["("] and not expression.sql.inside.is_query:
            expression = from_text(expression.sql.inside.text)
        self._expression, self._scope = expression, scope
        parts, functions = expression.walk(), expression.functions
        found = [column for each in parts for column, _, _ in self._names_in(each)]
        self.reads = frozenset(each.id for each in found)
        self.has_subquery = any(
            e.kind == "subquery_expression" or e.sql.subqueries() for e in parts
        )
        if self.has_subquery or expression.takes_star:
            self.reads = frozenset(each.field.id for each in scope)
        self.has_window = has_window = any(
            each.kind == "window" or _has_window(each.sql) for each in parts
        )
        self.aggregates = not has_window and any(map(AGGREGATE.fullmatch, functions))
        self.generates = any(map(GENERATOR.fullmatch, functions))
        self.is_of_one_row = not (
            self.has_subquery or has_window or self.aggregates or self.generates
        )
        self.is_repeatable = not functions & (VARYING | _CLOCKS)
        self.calls_udf = any(each.is_udf for each in parts)
        self.form, self._parts = _taken_apart(expression)
        if self.form is Form.FIELD:
            self.field = self._parts.pop().message.literal.string
        whole = expression.path or expression.sql.parts * (expression.sql.name == expression.sql)
        named = whole and resolve(scope, whole, _plan_of(expression))
        if named and named[1] == len(whole):
            self.form, self.type, self._parts = Form.COLUMN, named[0].type, []
        elif named:
            self.form, self.field, self._parts = Form.FIELD, whole[-1], [_holder(expression)]

    def member(self, name: str) -> Expr | None:
        if (self._expression.function or self._expression.sql.value.lower()) != "struct":
            return super().member(name)
        names = (e.unaliased()[1] or [*e.sql.parts, *e.path, ""][-2:][0] for e in self._parts)
        pairs = zip(names, self.children, strict=True)
        return next((value for own, value in pairs if own == name.lower()), None)

    def reapplied(self, column: str) -> Column:
        whole = self.renamed.copy()
        function = _window_function(whole)
        name = function.function or function.sql.value.lower()
        name, kept = (name, _arguments_of(function)[1:2]) if name in _PICKS else ("min", [])
        if function.sql:
            arguments = ", ".join([column, *(each.sql.text for each in kept)])
            function.become(from_text(f"{name}({arguments}) {function.sql[2:].text}"))
        else:
            function.become(call(name, attribute(column), *kept))
        return whole.column

    @cached_property
    def children(self) -> Sequence[Expr]:  # type: ignore[override]
        return [ConnectExpr(each, self._scope) for each in self._parts]

    def _names_in(self, part: Expression) -> Iterator[tuple[Field, int, Sql | None]]:
        if part.path and (found := resolve(self._scope, part.path, _plan_of(part))):
            yield *found, None
        text = part.message.expression_string.expression
        for path in part.sql.paths():
            start, end = path.span
            is_unit = re.search(r"(?i)\binterval\s+\S+\s*$", text[max(start - 40, 0) : start])
            is_unit = is_unit or re.match(r"(?i)\s+from\b", text[end : end + 20])
            if not is_unit and (found := resolve(self._scope, path.parts)):
                yield *found, path[: 2 * found[1] - 1]

    @cached_property
    def text(self) -> str:
        return _text_of(self._expression)

    @cached_property
    def renamed(self) -> Expression:
        if self._expression.takes_star or self._expression.is_star:
            raise Unclear
        copy = _with_named_members(self._expression)
        for part in copy.walk():
            names = list(self._names_in(part))
            if part.sql:
                pieces = ((path, column.id) for column, _, path in names if path)
                part.become(from_text(part.sql.replaced(pieces)))
            elif names:
                (column, length, _), own = names[0], part.message.unresolved_attribute
                rest = map(quoted, part.path[length:])
                own.unparsed_identifier = ".".join([column.id, *rest])
                own.ClearField("plan_id")
        return copy

    @property
    def column(self) -> Column:
        if any(each.kind == "subquery_expression" for each in self._expression.walk()):
            raise Unclear
        return self.renamed.column


def conjuncts_of(condition: Expression, scope: Sequence[Named]) -> list[Expr]:
    return [ConnectExpr(each.value, scope) for each in Part(condition).conjuncts()]


def _plan_of(expression: Expression) -> int | None:
    column = expression.message.unresolved_attribute
    return column.plan_id if column.HasField("plan_id") else None


def _with_named_members(expression: Expression) -> Expression:
    """A copy whose structs keep their fields' names, whatever the columns come to be called."""
    copy = expression.copy()
    for part in copy.walk():
        for each in part.children if part.function == "struct" else ():
            if each.path:
                each.become(each.copy().alias(each.path[-1]))
        structs = (each for each in part.sql.applications() if each.value.lower() == "struct")
        members = (each for struct in structs for each in struct[1:].inside.split(","))
        if bare := [e for e in members if e and len(e.name) == len(e) and not e.is_star]:
            named = ((each, f"{each.text} AS {quoted(each[-1:].value)}") for each in bare)
            part.become(from_text(part.sql.replaced(named)))
    return copy


def _holder(field: Expression) -> Expression:
    """The struct that a name with dots takes its last field of."""
    if field.sql:
        return from_text(field.sql[:-2].text)
    whole = field.copy()
    whole.message.unresolved_attribute.unparsed_identifier = ".".join(map(quoted, field.path[:-1]))
    return whole


def _window_function(window: Expression) -> Expression:
    return window if window.sql else Expression(window.message.window.window_function)


def _arguments_of(function: Expression) -> list[Expression]:
    texts = function.sql[1:].inside.without("DISTINCT").split(",")
    return [from_text(each.text) for each in texts if each] or function.children


def _has_window(sql: Sql) -> bool:
    return any("OVER" in each.words[2:] for each in sql.applications())


def _form_of(function: str) -> Form:
    return Form.AGGREGATE if AGGREGATE.fullmatch(function) else Form.of_function(function)


def _taken_apart(expression: Expression) -> tuple[Form, list[Expression]]:
    sql = expression.sql
    is_call = "OVER" in sql.words and any(each.span == sql.span for each in sql.applications())
    if is_call or expression.kind == "window":
        arguments = _arguments_of(_window_function(expression))
        return Form.WINDOW, [each for each in arguments[:1] if not each.is_star]
    if expression.message.unresolved_extract_value.extraction.literal.string:
        return Form.FIELD, expression.children
    if expression.sql:
        form, pieces = _text_taken_apart(expression.sql)
        return form, [from_text(each.text) for each in pieces if each and not each.is_star]
    if expression.kind == "literal":
        return Form.LITERAL, []
    parts = [e for e in expression.children if e.kind != "lambda_function" and not e.is_star]
    return Form.CONVERSION if expression.kind == "cast" else _form_of(expression.function), parts


def _text_taken_apart(sql: Sql) -> tuple[Form, Sequence[Sql]]:
    words = sql.words
    if words[0] == "CASE" and words[1:2] == ["WHEN"] and words.count("CASE") == 1:
        if words[-1] == "END":
            return Form.CASE, sql[1:-1].split("WHEN", "THEN", "ELSE")
    elif len(sql) == 1 and (words[0] in ("'", "NULL") or words[0][0].isdigit()):
        return Form.LITERAL, []
    if "OR" in words and "CASE" not in words:
        return Form.OR, sql.split("OR")
    if _LOOSER_THAN_EQUALS.intersection(words) or sql.subqueries():
        return Form.OTHER, []
    for sign in ("=", "==", "<=>"):
        if len(sides := sql.split(sign)) == 2:
            return Form.of_function(sign), sides
    calls = sql.applications()
    if not calls or calls[0].span != sql.span:
        inner = sorted([*calls, *sql.paths()], key=lambda each: each.span)
        outer = (e for e in inner if not any(_is_within(e, other) for other in calls))
        return Form.OTHER, [each for each in outer if each.span != sql.span]
    function, inside = sql.value.lower(), sql[1:].inside.without("DISTINCT")
    if function in ("cast", "try_cast"):
        return Form.CONVERSION, inside.split("AS")[:1]
    arguments = [each for each in inside.split(",") if not {"->", "FROM"} & set(each.words)]
    return _form_of(function), arguments


def _is_within(part: Sql, whole: Sql) -> bool:
    places = (whole.span[0], *part.span, whole.span[1])
    return part.span != whole.span and all(one <= other for one, other in pairwise(places))


def _text_of(expression: Expression) -> str:
    message, kind = expression.message, expression.kind
    if kind == "expression_string":
        return " ".join(message.expression_string.expression.split())
    if kind == "unresolved_attribute":
        return str(message.unresolved_attribute.unparsed_identifier)
    if kind == "literal":
        sort = message.literal.WhichOneof("literal_type") or "null"
        value = getattr(message.literal, sort)
        is_plain = isinstance(value, str | int | float) and not sort.startswith(("date", "time"))
        return repr(value) if is_plain else sort.upper()
    parts = [_text_of(each) for each in expression.children]
    if kind == "cast":
        target = message.cast.type_str or message.cast.type.WhichOneof("kind")
        return f"CAST({parts[0]} AS {target})"
    if kind in ("alias", "sort_order"):
        return parts[0]
    if kind == "unresolved_extract_value":
        return f"{parts[0]}[{parts[1]}]"
    if kind == "window":
        return f"{parts[0]} OVER ({', '.join(parts[1:])})"
    name = expression.function or expression.udf.function_name or kind.split("_")[0]
    if name in _SUFFIXES:
        return f"{parts[0]} {_SUFFIXES[name]}"
    if len(parts) == 2 and (name in SIGNS or not name.isidentifier()):
        nested = (bool(re.fullmatch(r"\W+|and|or", e.function)) for e in expression.children)
        parts = [
            f"({text})" if is_nested else text
            for text, is_nested in zip(parts, nested, strict=True)
        ]
        return f" {SIGNS.get(name, name)} ".join(parts)
    return "*" if expression.is_star else f"{name}({', '.join(parts)})"
