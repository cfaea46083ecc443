"""Rewrites SQL text and views as the relations that the DataFrame API would have made of them.

Each clause becomes a step, whose expressions are slices of the user's text. A query of a form that
is not known here stays whole, as one source. So does all the text, unless the server finds that
the steps give the same columns.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from spa_jupyter.spark.connect.plan.functions import GENERATOR, VARYING, aggregates_in
from spa_jupyter.spark.connect.plan.nodes import Expression, Relation, call, from_text
from spa_jupyter.spark.connect.plan.views import bound_text, definition_of
from spa_jupyter.spark.errors import unlogged
from spa_jupyter.spark.plan.operators import new_column
from spa_jupyter.spark.sql.clauses import (
    Join,
    UnknownForm,
    all_of,
    joins_in,
    lateral_views_in,
    set_operands,
    sort_keys,
    with_windows_in_place,
)
from spa_jupyter.spark.sql.text import Sql, quoted, words_in

_TAIL = ("ORDER BY", "SORT BY", "CLUSTER BY", "DISTRIBUTE BY", "OFFSET", "LIMIT")
_DEEPEST_VIEW = 20


def expanded(root: Relation) -> Relation:
    """A copy that computes the same, with steps in the place of SQL text and of views."""
    return Expansion(root).root


class Expansion:
    def __init__(self, root: Relation) -> None:
        self.root = root.copy()
        self._views: dict[str, Relation | None] = {}
        self._originals: dict[bytes, Relation] = {}
        self._depth = 0
        with unlogged():
            self._expand(self.root)

    def restore(self, relation: Relation) -> None:
        """Put back the user's own text and views, wherever their steps have not been changed."""
        if original := relation.clause and self._originals.get(_bytes_of(relation)):
            relation.become(original)
        for each in relation.inputs:
            self.restore(each)

    def _expand(self, relation: Relation) -> None:
        steps = None
        if relation.root.kind == "sql":
            steps = self._of_text(relation)
        elif name := relation.message.read.named_table.unparsed_identifier:
            steps = self.table(relation, name)
        else:
            for each in relation.inputs:
                self._expand(each)
        if steps and steps is not relation:
            steps = steps.with_id(relation.id)
            self._originals[_bytes_of(steps)] = relation.copy()
            relation.become(steps)

    def table(self, read: Relation, name: str) -> Relation:
        """A view's steps under its name, or else the read itself."""
        if read.options or read.body.named_table.options or read.body.is_streaming:
            return read
        if name not in self._views and self._depth < _DEEPEST_VIEW:
            self._views[name] = None
            self._depth += 1
            if definition := definition_of(read, name):
                self._expand(definition)
                *qualifier, own = (each.value for each in Sql.of(name).split("."))
                view = read.new(
                    "subquery_alias", "VIEW", input=definition, alias=own, qualifier=qualifier
                )
                self._views[name], self._originals[_bytes_of(view)] = view, read.copy()
            self._depth -= 1
        return self._views.get(name) or read

    def _of_text(self, sql: Relation) -> Relation | None:
        statements = Sql.of(bound_text(sql.root) or "").split(";")
        if len(statements) != 1 or not statements[0].is_query or "INSERT" in statements[0].words:
            return None
        if (schema := sql.schema) is None:
            return None
        given = {each.body.alias.lower(): each.copy() for each in sql.inputs[1:]}
        for each in given.values():
            self._expand(each)
        for opens_subqueries in (True, False):
            try:
                steps = _Scope(self, sql, given, opens_subqueries).steps(statements[0])
            except UnknownForm:
                return None
            made = steps.schema
            if made and [each.dataType for each in made] == [each.dataType for each in schema]:
                if made.names == schema.names:
                    return steps
                return sql.new("to_df", "SELECT", input=steps, column_names=schema.names)
        return None


@dataclass(frozen=True)
class _Scope:
    """The names that a query may use, and the making of its steps."""

    expansion: Expansion
    sql: Relation
    given: Mapping[str, Relation]
    """The DataFrames that the text was given."""
    opens_subqueries: bool
    ctes: Mapping[str, Callable[[], Relation]] = field(default_factory=dict)
    withs: tuple[str, ...] = ()
    """The text of each WITH that is in force, outer first."""
    may_be_correlated: bool = False

    def query(self, text: Sql) -> Relation:
        try:
            return self.steps(text)
        except UnknownForm:
            return self._whole(text.text)

    def steps(self, text: Sql) -> Relation:
        if not text:
            raise UnknownForm
        if text.words[0] == "WITH":
            return self._after_ctes(text)
        if "|>" in text.words:
            return self._piped(*text.split("|>"))
        terms, operators = set_operands(text)
        clauses = terms[-1].clauses()
        if not operators and "SELECT" in clauses and not clauses[""]:
            return _Select(self, with_windows_in_place(terms[-1])).steps()
        tail = {key: clauses[key] for key in _TAIL if key in clauses}
        kept = len(terms[-1]) - sum(len(each) + 1 for each in tail.values())
        terms[-1] = terms[-1][:kept]
        if operators:
            rows = self._combined([self.query(each) for each in terms], operators)
        elif terms[0].words == ["("]:
            rows = self.query(terms[0].inside)
        elif terms[0].words[:1] == ["TABLE"]:
            rows = self.source(terms[0][1:])
        else:
            raise UnknownForm
        return self.limited(self.ordered(rows, tail, self.with_ctes), tail)

    def _piped(self, first: Sql, *operators: Sql) -> Relation:
        is_from = first.words[0] == "FROM" and "SELECT" not in first.words
        rows = self.rows(first[1:], None, in_any_order=False) if is_from else self.query(first)
        for each in operators:
            word, rest = each.words[0], each[1:]
            if word == "WHERE":
                rows = self.filtered(rows, word, [part.text for part in rest.conjuncts()])
            elif word in ("SELECT", "EXTEND") and not {"DISTINCT", "WINDOW"} & set(rest.words):
                items = ["*"] * (word == "EXTEND") + [*map(self.with_ctes, rest.split(","))]
                rows = self.new("project", word, input=rows, expressions=[*map(from_text, items)])
            elif word == "AGGREGATE" and not {"ASC", "DESC", "AND", "ROLLUP"} & set(rest.words):
                totals, *keys = rest.split("GROUP BY")
                rows = self.new(
                    "aggregate",
                    "GROUP BY",
                    input=rows,
                    group_type="GROUP_TYPE_GROUPBY",
                    grouping_expressions=[from_text(e.text) for by in keys for e in by.split(",")],
                    aggregate_expressions=[from_text(e.text) for e in totals.split(",")],
                )
            elif word == "AS":
                rows = self._named(rows, rest.value, None, "FROM")
            elif word in _TAIL:
                clauses = each.clauses()
                rows = self.limited(self.ordered(rows, clauses, self.with_ctes), clauses)
            else:
                raise UnknownForm
        return rows

    def new(self, kind: str, clause: str, **fields: object) -> Relation:
        return self.sql.new(kind, clause, **fields)

    def _whole(self, query: str) -> Relation:
        query = self._under_ctes(query)
        text = self.new("sql", "FROM", query=query)
        used = [each for name, each in self.given.items() if name in words_in(query)]
        return self.new("with_relations", "FROM", root=text, references=used) if used else text

    def _under_ctes(self, query: str) -> str:
        for each in reversed(self.withs) if words_in(query) & self.ctes.keys() else ():
            query = f"{each} ({query})"
        return query

    def _after_ctes(self, text: Sql) -> Relation:
        scope, rest, whole = self, text, text.text
        is_recursive = text.words[1:2] == ["RECURSIVE"]
        while rest.words[:1] in (["WITH"], [","]):
            rest = rest[1:] if is_recursive and rest is text else rest
            name, rest = rest[1:2], rest[2:]
            columns, rest = (rest.inside, rest[2:]) if rest.words[1:2] == ["AS"] else (None, rest)
            rest = rest.without("AS")
            if not rest.inside.is_query:
                raise UnknownForm
            # Spark computes it once for all its readers, whose steps would each compute it anew.
            if words_in(rest[:1].text) & VARYING and whole.lower().count(name.value.lower()) > 2:
                raise UnknownForm
            cte = scope._cte(name, columns, rest.inside)
            if is_recursive and name.value.lower() in words_in(rest.inside.text):
                upto = text[: len(text) - len(rest) + 1].text
                cte = partial(self._loop, name, f"{upto} SELECT * FROM {name.text}")
            ctes = {**scope.ctes, name.value.lower(): cte}
            rest = rest[1:]
            scope = replace(scope, ctes=ctes, withs=(*self.withs, text[: -len(rest)].text))
        return scope.query(rest)

    def _cte(self, name: Sql, columns: Sql | None, query: Sql) -> Callable[[], Relation]:
        return lambda: self._named(self.query(query), name.value, columns, "WITH")

    def _loop(self, name: Sql, query: str) -> Relation:
        """A recursive CTE stays whole, since no relation can refer to itself."""
        return self._named(self._whole(query), name.value, None, "WITH")

    def _named(self, rows: Relation, name: str, columns: Sql | None, clause: str) -> Relation:
        if columns:
            names = [each.value for each in columns.split(",")]
            rows = self.new("to_df", clause, input=rows, column_names=names)
        return self.new("subquery_alias", clause, input=rows, alias=name)

    def _combined(self, operands: list[Relation], operators: list[Sql]) -> Relation:
        while operators:  # INTERSECT binds more tightly than the others
            at = next((n for n, e in enumerate(operators) if e.words[0] == "INTERSECT"), 0)
            words = operators.pop(at).words
            operation = words[0].replace("MINUS", "EXCEPT")
            operands[at : at + 2] = [
                self.new(
                    "set_op",
                    operation,
                    left_input=operands[at],
                    right_input=operands[at + 1],
                    set_op_type=f"SET_OP_TYPE_{operation}",
                    is_all="ALL" in words,
                )
            ]
        return operands[0]

    # FROM and WHERE.

    def rows(self, source: Sql, where: Sql | None, in_any_order: bool) -> Relation:
        conditions = where.conjuncts() if where else []
        tables, *views = lateral_views_in(source)
        try:
            rows = self._joined(tables, conditions, in_any_order)
            for view in views:
                rows = self._generated(rows, view)
        except UnknownForm:
            rows = self._whole(f"SELECT * FROM {source.text}")
            conditions = where.conjuncts() if where else []
        return self.filtered(rows, "WHERE", [each.text for each in conditions])

    def _generated(self, rows: Relation, view: Sql) -> Relation:
        rest = view.without("OUTER")
        qualifier, names = f"{rest[2:].value}.".lower(), rest[3:].without("AS")
        if not names or re.search(rf"\b{re.escape(qualifier)}", self.sql.root.body.query.lower()):
            raise UnknownForm
        function = f"{rest.value}_OUTER" if len(rest) < len(view) else rest.value
        items = [from_text("*"), from_text(f"{function}{rest[1:2].text} AS ({names.text})")]
        return self.new("project", "LATERAL VIEW", input=rows, expressions=items)

    def _joined(self, text: Sql, conditions: list[Sql], in_any_order: bool = False) -> Relation:
        """Takes from `conditions` those that join two tables of a FROM with commas."""
        joins = joins_in(text)
        tables = [self.source(each.table) for each in joins]
        order, kinds = list(range(len(joins))), {each.kind for each in joins[1:]}
        if "," in kinds and kinds <= {",", "INNER", "CROSS"}:
            order = _give_conditions(joins, tables, conditions, in_any_order and kinds == {","})
        rows = tables[order[0]]
        for join, table in ((joins[each], tables[each]) for each in order[1:]):
            fields: dict[str, object] = {"using_columns": join.using}
            if join.is_natural:
                fields = {"using_columns": _shared_columns(rows, table)}
            if join.on:
                fields = {"join_condition": from_text(self.with_ctes(Sql.of(all_of(join.on))))}
            kind = f"JOIN_TYPE_{'INNER' if join.kind == ',' else join.kind}"
            rows = self.new("join", "JOIN", left=rows, right=table, join_type=kind, **fields)
        return rows

    def source(self, text: Sql) -> Relation:
        name = text.name
        alias = text[len(name) or 1 :].without("AS")
        if alias.words[1:] not in ([], ["("]) or (alias and not alias.name):
            if "LATERAL" in text.words:
                raise UnknownForm
            return self._whole(f"SELECT * FROM {text.text}")
        if text.words[0] in ("LATERAL", "VALUES"):
            raise UnknownForm
        if name:
            rows = self._table(name)
        else:
            rows = (
                self.query(text.inside) if text.inside.is_query else self._joined(text.inside, [])
            )
        return self._named(rows, alias.value, alias[1:].inside, "FROM") if alias else rows

    def _table(self, name: Sql) -> Relation:
        own = name.value.lower() if len(name) == 1 else ""
        if own in self.ctes:
            return self.ctes[own]()
        read = self.new("read", "FROM", named_table={"unparsed_identifier": name.text})
        return self.given.get(own) or self.expansion.table(read, name.text)

    def filtered(self, rows: Relation, clause: str, conditions: list[str]) -> Relation:
        """A condition that holds a subquery is a step of its own, after the others."""
        texts = [Sql.of(each) for each in conditions]
        if plain := [each.text for each in texts if not each.subqueries()]:
            rows = self.new("filter", clause, input=rows, condition=from_text(all_of(plain)))
        for each in (each for each in texts if each.subqueries()):
            if opened := self._predicate(each):
                step = self.new("filter", clause, input=rows, condition=opened[0])
                rows = self.new("with_relations", clause, root=step, references=[opened[1]])
            else:
                rows, (text,), added = self.with_scalars(rows, clause, [each])
                rows = self.new("filter", clause, input=rows, condition=from_text(text))
                rows = self.without(rows, clause, added)
        return rows

    # Subqueries.

    def _predicate(self, condition: Sql) -> tuple[Expression, Relation] | None:
        """If it is no more than an EXISTS or an IN: that, and its subquery."""
        test = condition.without("NOT")
        is_negated, values = len(test) < len(condition), test[:-2]
        if test.words[-3:] == ["NOT", "IN", "("]:
            is_negated, values = not is_negated, test[:-3]
        is_in = test.words[-2:] == ["IN", "("] and not {"OR", "AND", "NOT"} & set(values.words)
        if not (self.opens_subqueries and test[-1:].inside.is_query) or values.subqueries():
            return None
        if test.words == ["EXISTS", "("]:
            found, query = self._subquery(test[-1:], "EXISTS")
        elif is_in and hasattr(from_text("").message.subquery_expression, "in_subquery_values"):
            listed = values.inside.split(",") if values.words == ["("] else [values]
            given = [from_text(each.text) for each in listed]
            found, query = self._subquery(test[-1:], "IN", in_subquery_values=given)
        else:
            return None
        return call("not", found) if is_negated else found, query

    def _subquery(self, text: Sql, kind: str, **fields: object) -> tuple[Expression, Relation]:
        query = replace(self, may_be_correlated=True).query(text.inside)
        fields |= {"plan_id": query.id, "subquery_type": f"SUBQUERY_TYPE_{kind}"}
        return Expression.new("subquery_expression", **fields), query

    def with_scalars(
        self, rows: Relation, clause: str, values: Sequence[Sql]
    ) -> tuple[Relation, list[str], list[str]]:
        """Adds a column for each scalar subquery. Gives the values over those, and their names."""
        added, texts = list[str](), []
        for value in values:
            scalars = [e for before, e in value.subqueries() if before not in ("IN", "EXISTS")]
            scalars = scalars if self.opens_subqueries else []
            for each in scalars:
                if each.text not in added:
                    scalar, query = self._subquery(each, "SCALAR")
                    named = [scalar.alias(each.text).message.alias]
                    step = self.new("with_columns", clause, input=rows, aliases=named)
                    rows = self.new("with_relations", clause, root=step, references=[query])
                    added.append(each.text)
            over_columns = value.replaced((each, quoted(each.text)) for each in scalars)
            texts.append(self.with_ctes(Sql.of(over_columns)))
        return rows, texts, added

    def with_ctes(self, value: Sql) -> str:
        """Its text, in which each subquery defines the CTEs that it names."""
        return value.replaced(
            (each.inside, self._under_ctes(each.inside.text)) for _, each in value.subqueries()
        )

    def without(self, rows: Relation, clause: str, names: list[str]) -> Relation:
        if not names:
            return rows
        if self.may_be_correlated:  # the server would resolve a `drop` before the outer query
            rest = from_text(f"* EXCEPT ({', '.join(map(quoted, names))})")
            return self.new("project", clause, input=rows, expressions=[rest])
        return self.new("drop", clause, input=rows, column_names=names)

    # The end of a query.

    def ordered(
        self,
        rows: Relation,
        clauses: Mapping[str, Sql],
        text_of: Callable[[Sql], str],
        keys: int = 0,
    ) -> Relation:
        """The first `keys` columns are none of the query's own."""
        for clause in (each for each in ("DISTRIBUTE BY", "CLUSTER BY") if each in clauses):
            by = [from_text(text_of(each)) for each in clauses[clause].split(",")]
            rows = self.new("repartition_by_expression", clause, input=rows, partition_exprs=by)
        for clause in (each for each in ("ORDER BY", "SORT BY", "CLUSTER BY") if each in clauses):
            order = [
                {
                    "child": from_text(text).message,
                    "direction": f"SORT_DIRECTION_{'ASCENDING' if ascends else 'DESCENDING'}",
                    "null_ordering": f"SORT_NULLS_{'FIRST' if nulls_first else 'LAST'}",
                }
                for key, ascends, nulls_first in sort_keys(clauses[clause])
                for text in _columns_at(key, rows, keys) or [text_of(key)]
            ]
            rows = self.new("sort", clause, input=rows, order=order, is_global=clause == "ORDER BY")
        return rows

    def limited(self, rows: Relation, clauses: Mapping[str, Sql]) -> Relation:
        for clause in ("OFFSET", "LIMIT"):
            if clause in clauses and clauses[clause].words != ["ALL"]:
                if not clauses[clause].text.isdigit():
                    raise UnknownForm
                number = {clause.lower(): int(clauses[clause].text)}
                rows = self.new(clause.lower(), clause, input=rows, **number)
        return rows


class _Select:
    def __init__(self, scope: _Scope, text: Sql) -> None:
        self._scope, self._hints, self._clauses = scope, text.hints, text.clauses()
        self._items = self._clauses["SELECT"].without("DISTINCT", "ALL").split(",")
        self._hidden: list[str] = []
        """The columns that only its later clauses may see."""
        self._totals: dict[str, str] = {}
        """The column of each aggregate that a later clause reads, by its spelling."""

    def steps(self) -> Relation:
        scope, clauses, items = self._scope, self._clauses, self._items
        if not clauses.get("FROM") or not items:
            raise UnknownForm
        has_star, keys = any(each.is_star for each in items), 0
        rows = scope.rows(clauses["FROM"], clauses.get("WHERE"), in_any_order=not has_star)
        is_grouped = clauses.keys() & {"GROUP BY", "HAVING"} or any(map(aggregates_in, items))
        qualify = clauses.get("QUALIFY", Sql.of(""))
        if qualify:
            self._require_plain_qualify(qualify, rows, bool(is_grouped))
        if any(each.words[-2] == "OVER" for each in qualify.applications()):
            self._hidden.append(name := new_column())
            items, qualify = [*items, Sql.of(f"({qualify.text}) AS {name}")], Sql.of(name)
        if is_grouped:
            rows, keys = self._aggregated(rows)
        else:
            rows, texts, added = scope.with_scalars(rows, "SELECT", items)
            rows = scope.new("project", "SELECT", input=rows, expressions=[*map(from_text, texts)])
            rows = scope.without(rows, "SELECT", added if has_star else [])
        if having := clauses.get("HAVING"):
            rows = scope.filtered(rows, "HAVING", [*map(self._over_totals, having.conjuncts())])
        if qualify:
            rows = scope.filtered(rows, "QUALIFY", [each.text for each in qualify.conjuncts()])
        if clauses["SELECT"].words[0] == "DISTINCT":
            rows, self._hidden, keys = scope.without(rows, "SELECT", self._hidden), [], 0
            rows = scope.new("deduplicate", "DISTINCT", input=rows, all_columns_as_keys=True)
        for hint in reversed(self._hints):
            given = [from_text(each.text) for each in hint[1:].inside.split(",")]
            rows = scope.new("hint", "SELECT", input=rows, name=hint.value, parameters=given)
        rows = scope.ordered(
            rows, clauses, lambda key: scope.with_ctes(Sql.of(self._over_totals(key))), keys
        )
        return scope.without(scope.limited(rows, clauses), "SELECT", self._hidden)

    def _require_plain_qualify(self, qualify: Sql, rows: Relation, is_grouped: bool) -> None:
        """No name in it may be both an item's and an input column's."""
        aliases = {(each.unaliased()[1] or "").lower() for each in self._items} & qualify.columns
        schema = rows.schema
        if is_grouped or schema is None or aliases & {*map(str.lower, schema.names)}:
            raise UnknownForm

    def _over_totals(self, value: Sql) -> str:
        calls = (each for each in aggregates_in(value) if each.spelling in self._totals)
        return value.replaced((each, quoted(self._totals[each.spelling])) for each in calls)

    def _aggregated(self, rows: Relation) -> tuple[Relation, int]:
        """Connect puts the keys before the items. Gives their number too."""
        scope, clauses = self._scope, self._clauses
        named = [each.unaliased() for each in self._items]
        names = {
            (alias or value[-1:].value).lower() for value, alias in named if alias or value.is_plain
        }
        kind, written, sets = _grouping(clauses.get("GROUP BY", Sql.of("")))
        if [each.words for each in written] == [["ALL"]]:
            written = [value for value, _ in named if value.columns and not aggregates_in(value)]
        keys = [_key_of(each, named, rows) for each in written]
        self._require_plain_having(named, keys)
        outputs = [from_text(scope.with_ctes(each)) for each in self._items]
        self._totals = {value.spelling: alias for value, alias in named if alias}
        later = (clauses[each] for each in ("HAVING", *_TAIL) if each in clauses)
        for total in (each for clause in later for each in aggregates_in(clause)):
            if total.spelling not in self._totals:
                is_item = any(total.spelling == value.spelling for value, _ in named)
                self._totals[total.spelling] = name = total.text + " " * is_item
                outputs.append(from_text(f"{total.text} AS {quoted(name)}"))
                self._hidden.append(name)
        by = [from_text(scope.with_ctes(each)) for each in keys]
        own = [e[-1:].value if e.name.text == e.text else new_column() for e in keys]
        own = [new_column() if each.lower() in names else each for each in own]
        self._hidden += own
        if kind == "GROUPBY":
            pairs = zip(by, keys, own, strict=True)
            by = [e if name == key[-1:].value else e.alias(name) for e, key, name in pairs]
        rows = scope.new(
            "aggregate",
            "GROUP BY" if keys else "SELECT",
            input=rows,
            group_type=f"GROUP_TYPE_{kind}",
            grouping_expressions=by,
            aggregate_expressions=outputs,
            grouping_sets=[{"grouping_set": [from_text(e.text).message for e in s]} for s in sets],
        )
        if kind != "GROUPBY":  # the items would not find a key that has an alias
            if (schema := rows.schema) is None:
                raise UnknownForm
            all_names = [*own, *schema.names[len(own) :]]
            rows = scope.new("to_df", "GROUP BY", input=rows, column_names=all_names)
        return rows, len(keys)

    def _require_plain_having(self, named: list[tuple[Sql, str | None]], keys: list[Sql]) -> None:
        """Unlike a filter, it comes before windows and generators, and prefers keys to aliases."""
        having = self._clauses.get("HAVING", Sql.of(""))
        key_names = {each[-1:].value.lower() for each in keys if each.is_plain} & having.columns
        for value, alias in named:
            calls = value.applications() if having else []
            is_late = any("OVER" in e.words or GENERATOR.fullmatch(e.value.lower()) for e in calls)
            if is_late or value.is_star or ((alias or "").lower() in key_names and len(value) > 1):
                raise UnknownForm


def _shared_columns(left: Relation, right: Relation) -> list[str]:
    one, other = left.schema, right.schema
    if not (one and other and (shared := [name for name in one.names if name in other.names])):
        raise UnknownForm
    if len(shared) != len({*map(str.lower, one.names)} & {*map(str.lower, other.names)}):
        raise UnknownForm  # whether they match depends on a setting
    return shared


def _grouping(clause: Sql) -> tuple[str, list[Sql], list[list[Sql]]]:
    """Its kind as Connect names it, its keys, and its grouping sets."""
    words = clause.words
    if words in (["ROLLUP", "("], ["CUBE", "("]):
        kind, keys = words[0], clause[1:].inside.split(",")
    elif words[-2:] in (["WITH", "ROLLUP"], ["WITH", "CUBE"]):
        kind, keys = words[-1], clause[:-2].split(",")
    elif words == ["GROUPING SETS", "("]:
        listed = clause[1:].inside.split(",")
        sets = [each.inside.split(",") if each.words == ["("] else [each] for each in listed]
        return "GROUPING_SETS", [*{e.spelling: e for each in sets for e in each}.values()], sets
    else:
        kind, keys = "GROUPBY", clause.split(",")
    if any(e.words[0] in ("ROLLUP", "CUBE") or "GROUPING SETS" in e.words for e in keys):
        raise UnknownForm
    if kind != "GROUPBY" and any(each.words == ["("] for each in keys):
        raise UnknownForm
    return kind, keys, []


def _key_of(key: Sql, named: list[tuple[Sql, str | None]], rows: Relation) -> Sql:
    """A key may be the place of an item, or its alias if the input has no such column."""
    if key.text.isdigit():
        return named[int(key.text) - 1][0]
    name = key.value.lower() if len(key) == 1 and key.name else ""
    value = next((value for value, alias in named if alias and alias.lower() == name), None)
    if value is None:
        return key
    if (schema := rows.schema) is None:
        raise UnknownForm
    return key if name in map(str.lower, schema.names) else value


def _columns_at(key: Sql, rows: Relation, skipped: int) -> list[str]:
    """If a sort key is the place of a column, or ALL."""
    if not (key.text.isdigit() or key.words == ["ALL"]):
        return []
    if (schema := rows.schema) is None or "all" in map(str.lower, schema.names):
        raise UnknownForm
    names = [*map(quoted, schema.names[skipped:])]
    return [names[int(key.text) - 1]] if key.text.isdigit() else names


def _give_conditions(
    joins: list[Join], tables: list[Relation], conditions: list[Sql], in_any_order: bool
) -> list[int]:
    """Moves each condition on several tables to the join of the last. Gives the tables' order."""
    owners: dict[str, set[int]] = {}
    for number, (join, table) in enumerate(zip(joins, tables, strict=True)):
        alias = table.body.alias if table.kind == "subquery_alias" else join.table[-1:].value
        for column in schema.names if (schema := table.schema) else ():
            owners.setdefault(column.lower(), set()).add(number)
            owners.setdefault(f"{alias}.{column}".lower(), set()).add(number)
    links = []
    for each in (each for each in conditions if not each.subqueries()):
        paths = (path.parts for path in each.paths())
        found = [owners.get(".".join(e[:2])) or owners.get(e[0], set()) for e in paths]
        if len(read := set[int]().union(*found)) > 1:
            links.append((each, read))
    order, waiting = [0], list(range(1, len(joins)))
    while waiting:
        linked = (n for n in waiting if any(read - set(order) == {n} for _, read in links))
        number = next(linked, waiting[0]) if in_any_order else waiting[0]
        if not joins[number].using:
            for each in [each for each, read in links if read - set(order) == {number}]:
                joins[number] = joins[number]._replace(on=(*joins[number].on, each.text))
                conditions.remove(each)
        order.append(number)
        waiting.remove(number)
    return order


def _bytes_of(relation: Relation) -> bytes:
    return bytes(relation.message.SerializeToString(deterministic=True))
