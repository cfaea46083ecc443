"""Replaces a failing expression in a Connect client's plan, which the server then analyzes anew."""

import re
from collections.abc import Iterator, Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql.types import StructType

from spa_jupyter.model.errors import BadOption
from spa_jupyter.spark.call_sites import CallSite
from spa_jupyter.spark.connect.plan.call_sites import CallSites
from spa_jupyter.spark.connect.plan.expression_text import exact_text
from spa_jupyter.spark.connect.plan.nodes import Expression, Relation, attribute, from_text
from spa_jupyter.spark.connect.plan.parts import Part, rewritten
from spa_jupyter.spark.connect.plan.scans import as_written
from spa_jupyter.spark.connect.plan.sql_relations import Expansion
from spa_jupyter.spark.plan.edits import ExpressionEdit
from spa_jupyter.spark.plan.protocol import Site
from spa_jupyter.spark.row_values import local_frame
from spa_jupyter.spark.sql.operands import NO_OPERATOR, precedence
from spa_jupyter.spark.sql.text import Sql, quoted

_HELPER_NUMBER = re.compile(r"(?<=_spa_)\d+")
_CHOICE = re.compile(r"\b(?:when|if|coalesce|nvl2?|ifnull|and|or)\b", re.IGNORECASE)


class ConnectEdit:
    types = None
    """The server plans the query anew."""

    def __init__(self, site: Site, column: Column) -> None:
        assert isinstance(site.step, Relation)
        assert isinstance(site.part, Expression)
        self._step, self.old = site.step, site.part.unaliased()[0].copy()
        self._new = self._step.expression_of(column).unaliased()[0].copy()
        if self._step.kind != "aggregate" and any(e.is_aggregate for e in Part(self._new).walk()):
            self._new = _over_totals(self._new, self.input().columns)
            if any(e.is_aggregate for e in Part(self._new).walk()):
                raise BadOption("Here an edit can use only the aggregates that the query has.")
        self._key = _key_of(self._step)

    def moves_alike(self) -> bool:
        return False

    @property
    def inherited_name(self) -> str | None:
        if self.old.kind != "cast":
            return None
        name, *_ = self.input().select(self.old.column).columns
        is_whole = any(each.message == self.old.message for each in self._step.expressions)
        return name if is_whole and name in self.input().columns else None

    def follow_code(self) -> None:
        raise TypeError("Spark Connect cannot read a stream's batch again.")

    def check(self, dataframe: DataFrame) -> bool:
        root = Relation.of(dataframe)
        return apply_edits(root, [self]) and bool(root.frame.schema)

    def input(self) -> DataFrame:
        first, *others = (each.frame for each in self._step.inputs)
        return first.crossJoin(others[0]) if self._step.kind == "join" else first

    def over(
        self, rows: Sequence[tuple[object, ...]], schema: StructType
    ) -> tuple[DataFrame, Column, Column] | None:
        frame = local_frame(self._step.session, rows, schema)
        values = (_over_totals(each, schema.names) for each in (self.old, self._new))
        old, new = (_unqualified(each, schema.names).column for each in values)
        return frame, old, new

    def is_old(self, column: Column) -> bool:
        rows = self.input()
        return rows.select(column).sameSemantics(rows.select(self.old.column))

    def call_site(self, written: DataFrame) -> CallSite | None:
        function = "cast" if self.old.kind == "cast" else self.old.function or None
        sql = self.old.sql.text or " ".join(self.old.mentions)
        return CallSites(written).site_of(self._step.id, function, sql)

    def is_at(self, step: Relation) -> bool:
        return step.kind == self._step.kind and _key_of(step) == self._key

    def holders_in(self, step: Relation) -> list[Expression]:
        """If it is in several, not those that may spare it: they can hold it and never fail."""
        holders = [each for each in step.expressions if self.put_into(each.copy())]
        own = _choices(self.old)
        sure = [each for each in holders if _choices(each) == own]
        if holders[1:] and not sure and step.kind != "aggregate":
            raise BadOption(
                "This step has the expression under several conditions, and Spark Connect does "
                "not tell which failed. Change the query, and run its cell again."
            )
        return holders if step.kind == "aggregate" else sure or holders

    def put_into(self, expression: Expression) -> bool:
        """Returns whether it held the old one."""
        # The search sees an aggregate's results as columns that are named by their text.
        is_aggregate = self._step.kind == "aggregate"
        wanted = Sql.of(as_written(self.old)) if is_aggregate else self.old.sql
        changed = False
        for each in expression.walk():
            if not each.sql:
                is_alike = is_aggregate and Sql.of(as_written(each)).spelling == wanted.spelling
                if each.message == self.old.message or (is_alike and each.kind != "alias"):
                    each.become(self._new)
                    changed = True
            elif wanted and (pieces := list(_spelled_as(each.sql, wanted))):
                if len(pieces[0]) == len(each.sql):
                    each.become(self._new)
                else:
                    each.become(from_text(each.sql.replaced((p, self._text()) for p in pieces)))
                changed = True
        return changed

    def _text(self) -> str:
        if (text := exact_text(self._new)) is None:
            raise BadOption("This expression is part of SQL text, so give SQL text for it.")
        return f"({text})"


def apply_edits(root: Relation, edits: Sequence[ExpressionEdit]) -> bool:
    """Changes `root` in place, and says whether it had any of their expressions."""
    own = [each for each in edits if isinstance(each, ConnectEdit)]
    own.sort(key=lambda edit: -edit.old.message.ByteSize())  # one may hold another
    expansion, changed = Expansion(root), False
    for step in expansion.root.walk():
        for edit in [each for each in own if each.is_at(step)]:
            for expression in edit.holders_in(step):
                changed |= edit.put_into(expression)
    if changed:
        expansion.restore(expansion.root)
        root.become(expansion.root)
    return changed


def _choices(value: Expression) -> int:
    """How many of its parts may leave another unevaluated."""
    written = (each.sql.spelling if each.sql else each.function for each in value.walk())
    return sum(len(_CHOICE.findall(each or "")) for each in written)


def _over_totals(value: Expression, names: list[str]) -> Expression:
    """For the rows of groups, which have a column for each aggregate."""
    columns = {Sql.of(name).spelling: attribute(quoted(name)) for name in names if ")" in name}
    return rewritten(value, lambda part: columns.get(part.spelling) if part.is_aggregate else None)


def _key_of(step: Relation) -> tuple[int | None, str]:
    """A step that was made from text has a new id, and new helper columns, each time."""
    texts = " ".join(str(each.message) for each in step.expressions)
    return None if step.clause else step.id, _HELPER_NUMBER.sub("", texts)


def _spelled_as(text: Sql, wanted: Sql) -> Iterator[Sql]:
    """Not `a + b` in `a + b * c`, where it is no expression of its own."""
    spelling = _HELPER_NUMBER.sub("", wanted.spelling)
    for level in text.levels():
        for start in range(len(level) - len(wanted) + 1):
            piece, end = level[start : start + len(wanted)], start + len(wanted)
            if _HELPER_NUMBER.sub("", piece.spelling) != spelling:
                continue
            before, after = ["", *level.words][start], [*level.words, ""][end]
            weakest = min(map(precedence, piece.words))
            is_apart = precedence(before) == NO_OPERATOR or precedence(before) < weakest
            is_apart &= precedence(after) == NO_OPERATOR or precedence(after) <= weakest
            if is_apart and "." not in (before, after):
                yield piece


def _unqualified(expression: Expression, names: list[str]) -> Expression:
    """Local rows have no table's name, so `t.price` must become `price`."""
    known, copy = {name.lower() for name in names}, expression.detached()

    def shortened(text: Sql) -> str:
        paths = (each for each in text.paths() if each.parts[0].lower() not in known)
        return text.replaced((each, each[2:].text) for each in paths if len(each) > 2)

    for part in copy.walk():
        if part.sql:
            part.become(from_text(shortened(part.sql)))
        elif name := part.message.unresolved_attribute.unparsed_identifier:
            is_path = len(text := Sql.of(name)) == len(text.name)
            part.message.unresolved_attribute.unparsed_identifier = (
                shortened(text) if is_path else name
            )
    return copy
