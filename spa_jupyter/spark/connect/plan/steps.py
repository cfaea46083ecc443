"""The steps of a Connect client's plan. The server is asked only for each one's schema."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spa_jupyter.spark.connect.plan.call_sites import CallSites
from spa_jupyter.spark.connect.plan.nodes import Expression, Relation
from spa_jupyter.spark.connect.plan.step_expressions import (
    ColumnExpr,
    ConnectExpr,
    MadeExpr,
    Named,
    conjuncts_of,
    resolve,
)
from spa_jupyter.spark.graph import in_order
from spa_jupyter.spark.plan.operators import new_column
from spa_jupyter.spark.plan.probes import Unclear
from spa_jupyter.spark.plan.steps import (
    Expr,
    Field,
    Form,
    Reader,
    Role,
    Step,
    Steps,
    Subquery,
    read_by,
)
from spa_jupyter.spark.sql.text import quoted

_KEEPING_COLUMNS = {
    "filter": (Role.FILTER, "filter"),
    "drop_na": (Role.FILTER, "filter"),
    "sort": (Role.SORT, "sort"),
    "repartition": (Role.SORT, "repartition"),
    "repartition_by_expression": (Role.SORT, "repartition"),
    "limit": (Role.LIMIT, "limit"),
    "offset": (Role.LIMIT, "offset"),
    "tail": (Role.LIMIT, "tail"),
    "sample": (Role.LIMIT, "sample"),
    "deduplicate": (Role.DISTINCT, "dropDuplicates"),
}
_BY_NAME = ("fill_na", "replace", "drop_na")
_SELECTING = ("project", "with_columns", "drop", "to_df", "with_columns_renamed", *_BY_NAME[:2])
_SUBTOTALS = {2: "rollup", 3: "cube"}
_SET_OPERATIONS = ("intersect", "union", "except")


class ConnectSteps(Steps):
    def __init__(self, dataframe: DataFrame, expanded: Relation) -> None:
        root, sites = expanded.copy(), CallSites(dataframe)
        for each in reversed(root.walk()):
            if each.kind == "collect_metrics":  # it would report Spa's runs as the user's
                each.become(each.input.with_id(each.id))
        top = _Node(root, None, sites)
        for node in in_order([top], lambda each: each.below):
            node.make_step()
        self._last = top.step

    @property
    def last(self) -> Step:
        return self._last


class _Node:
    """A relation, with its step and its columns as the relations above it can name them."""

    step: "ConnectStep"
    scope: list[Named]

    def __init__(self, relation: Relation, above: "_Node | None", sites: CallSites) -> None:
        self.relation, self._sites = relation, sites
        # A step that was made from SQL text has an id that no call had.
        is_made = bool(relation.clause) and above is not None and bool(above.relation.clause)
        self._call_id: int = above._call_id if above and is_made else relation.id
        self.call: object = sites.step_of(self._call_id)
        self.site = sites.site_of(self._call_id)
        if relation.clause:  # it is found by a text that stands once in the query
            texts = [each.sql.text for each in relation.root.expressions[:3]]
            found = (sites.site_of(self._call_id, sql=each) for each in (*texts, relation.clause))
            self.site = next((each for each in found if each != self.site), self.site)

    @cached_property
    def below(self) -> list["_Node"]:
        relation = self.relation
        if relation.root.kind == "sql":
            return []
        others = relation.inputs[1:] if relation.kind == "with_relations" else []
        return [_Node(each, self, self._sites) for each in (*relation.root.inputs, *others)]

    def make_step(self) -> None:
        relation, kind = self.relation, self.relation.root.kind
        if kind in ("subquery_alias", "hint"):
            self.step, scope = self.below[0].step, self.below[0].scope
            alias = frozenset([relation.body.alias.lower()] if kind == "subquery_alias" else ())
            scope = [replace(each, qualifiers=alias or each.qualifiers) for each in scope]
        else:
            self.step = step = ConnectStep(self)
            scope = step.scope
            if kind == "set_op" and step.role is Role.UNION and not relation.body.is_all:
                self.step = step.then_distinct()
        own = {relation.id: 0, relation.root.id: 0}
        self.scope = [
            replace(each, plans={**{id: n + 1 for id, n in each.plans.items()}, **own})
            for each in scope
        ]


class ConnectStep(Step):
    inputs: Sequence["ConnectStep"]

    def __init__(self, node: _Node) -> None:
        self._whole, self._relation, self._call = node.relation, node.relation.root, node.call
        relation, kind = self._relation, self._relation.kind
        below = node.below[: len(relation.inputs)]
        self.inputs, self._sides = [each.step for each in below], [each.scope for each in below]
        self._given = [column for side in self._sides for column in side]
        tests = [part for each in relation.expressions for part in each.walk()]
        tests = [part for part in tests if part.kind == "subquery_expression"]
        uses = (each.message.subquery_expression for each in tests)
        unread = {each.plan_id for each in uses if each.subquery_type == each.SUBQUERY_TYPE_EXISTS}
        others = node.below[len(below) :]
        self.subqueries = [Subquery(each.step, each.relation.id not in unread) for each in others]
        self._schema = self._whole.schema
        self.stands_alone = self._schema is not None
        self._made = [
            Field(new_column(), each.name, each.dataType.simpleString())
            for each in self._schema or ()
        ]
        self.role, self.name, self.scope = Role.OTHER, kind, [Named(each) for each in self._made]
        self.values: dict[str, Expr] = {}
        self._expressions = [ConnectExpr(each, self._given) for each in relation.expressions]
        self.reads = read_by(self._expressions)
        self.detail = ", ".join(each.text for each in self._expressions[:20])
        self._classify(kind)
        self.fields = [each.field for each in self.scope]
        self.site, self.identity = node.site, (relation.id, self.name)
        if len(self.inputs) == 1:
            self.continues = self._is_of_inputs_call(self.inputs[0])

    def _is_of_inputs_call(self, below: "ConnectStep") -> bool:
        if clause := self._relation.clause:
            is_tidying = self._relation.kind in ("drop", "to_df")
            is_same = (
                clause == below._relation.clause and below._relation.id == self._relation.input.id
            )
            return is_tidying or is_same
        return self._call is not None and self._call is below._call

    def _classify(self, kind: str) -> None:
        body = self._relation.body
        if not self.inputs:
            self._classify_source()
        elif kind in _KEEPING_COLUMNS:
            (self.role, self.name), self.scope = _KEEPING_COLUMNS[kind], self._given
            self._read_picking()
        elif kind == "join" and body.join_type:
            self._read_join(self._relation.join_in_words)
        elif not self.stands_alone:
            self.name, self.scope = "aggregate" if kind == "aggregate" else "select", self._given
        elif kind in _SELECTING:
            self.role, self.name, self.reads = Role.SELECT, "select", frozenset()
            self._read_select()
        elif kind == "aggregate" and body.group_type == body.GROUP_TYPE_GROUPBY:
            self.role, self.keys = Role.AGGREGATE, self._exprs(self._relation.keys)
            self.reads = read_by(self.keys)
            self._read_items([*self._relation.keys, *self._relation.outputs])
        elif kind == "aggregate" and body.group_type in _SUBTOTALS:
            self._read_subtotals(_SUBTOTALS[body.group_type])
        elif kind == "set_op":
            self._read_set_operation()
        else:
            self.reads = frozenset(each.field.id for each in self._given)

    def _exprs(self, expressions: Sequence[Expression]) -> list[ConnectExpr]:
        return [ConnectExpr(each, self._given) for each in expressions]

    def _named(self, names: Sequence[str], scope: Sequence[Named]) -> list[Field]:
        found = (resolve(scope, [each.lower().strip("`")]) for each in names)
        return [each[0] for each in found if each]

    def _classify_source(self) -> None:
        relation, kind = self._relation, self._relation.kind
        self.role, self.is_small = Role.SOURCE, kind == "range" or "local_relation" in kind
        table = relation.message.read.named_table.unparsed_identifier
        if self.is_small:
            self.name = "range" if kind == "range" else "createDataFrame"
            self.detail = ", ".join(each.name for each in self._made)
        elif table:
            self.detail, own = table, frozenset([table.rpartition(".")[2].strip("`").lower()])
            self.scope = [Named(each, own) for each in self._made]
        elif kind == "read":
            self.name, self.detail = f"read.{relation.format or 'load'}", ",".join(relation.paths)
            if relation.format in ("csv", "json") and self._schema:
                self.reader = Reader(
                    relation.format, relation.paths, relation.options, self._schema
                )
        elif kind == "sql":
            self.detail = " ".join(relation.body.query.split())

    def _read_picking(self) -> None:
        relation, body = self._relation, self._relation.body
        everything = [each.field for each in self._given]
        if relation.kind == "filter":
            self.conditions = conjuncts_of(relation.expressions[0], self._given)
        elif relation.kind == "drop_na":
            columns = self._named(body.cols, self._given) or everything
            least = body.min_non_nulls if body.HasField("min_non_nulls") else len(columns)
            groups = [[each] for each in columns] if least == len(columns) else [columns]
            self.conditions = [_present(each, min(least, len(each))) for each in groups]
            self.reads = frozenset(each.id for each in columns)
            self.detail = " AND ".join(each.text for each in self.conditions[:20])
        elif relation.kind == "deduplicate":
            self.keys = list(map(ColumnExpr, self._named(body.column_names, self._given)))
            self.reads = read_by(self.keys)
            self.detail = ", ".join(body.column_names)
        elif relation.kind in ("limit", "offset"):
            self.detail = str(getattr(body, relation.kind))

    def _read_join(self, how: str) -> None:
        relation, (left, right) = self._relation, self._sides
        self.role, self.how, self.name = Role.JOIN, how, f"{how} join"
        conditions = [c for each in relation.expressions for c in conjuncts_of(each, self._given)]
        names, shared = relation.body.using_columns, list[Named]()
        pairs = list(zip(self._named(names, left), self._named(names, right), strict=False))
        by_id = {each.field.id: each for each in self._given}
        for number, pair in enumerate(pairs):
            sides, name = list(map(ColumnExpr, pair)), pair[0].name
            conditions.append(MadeExpr(Form.EQUAL, f"{name} = {name}", "{} = {}", *sides))
            column = by_id[pair[how == "right outer"].id]
            if how == "full outer" and self._made:
                column = Named(self._made[number])
                self.values[column.field.id] = MadeExpr(Form.COALESCE, name, "nvl({}, {})", *sides)
            elif how == "inner":
                other = by_id[pair[1].id]
                column = Named(
                    column.field,
                    column.qualifiers | other.qualifiers,
                    {**other.plans, **column.plans},
                )
            shared.append(column)
        keys = {each.id for pair in pairs for each in pair}
        rest = [*left, *right] if self.makes_pairs else left
        self.scope = [*shared, *(each for each in rest if each.field.id not in keys)]
        self.conditions, self.reads = conditions, self.reads | keys
        self.detail = " AND ".join(each.text for each in conditions)

    def _read_subtotals(self, how: str) -> None:
        items = [*self._relation.keys, *self._relation.outputs]
        if len(items) != len(self._made):
            self.reads = frozenset(each.field.id for each in self._given)
            return
        self.role, self.how, self.keys = Role.AGGREGATE, how, self._exprs(self._relation.keys)
        self.reads = read_by(self.keys)
        values = list(zip((each.id for each in self._made), self._exprs(items), strict=True))
        self.rolled_up, self.values = dict(values[: len(self.keys)]), dict(values[len(self.keys) :])

    def _read_select(self) -> None:
        relation, kind, given = self._relation, self._relation.kind, self._given
        if kind == "project":
            self._read_items(relation.outputs)
        elif kind == "drop":
            ids = {id for each in self._expressions for id in each.reads}
            names = {each.lower() for each in relation.body.column_names}
            kept = [e for e in given if e.field.id not in ids and e.field.name.lower() not in names]
            self.detail = ", ".join(each.name for each in self._made[:20])
            self._by_name([], kept)
        elif kind == "with_columns":
            self._by_name([(ConnectExpr(value, given), name) for value, name in relation.aliases])
        else:
            changed = self._named(relation.body.cols, given) if kind in _BY_NAME else []
            for number, (old, new) in enumerate(zip(given, self._made, strict=True)):
                column = ColumnExpr(old.field)
                if kind in _BY_NAME and (old.field in changed or not changed):
                    text = f"{kind.replace('_', '')}({new.name})"
                    self.values[new.id] = MadeExpr(Form.OTHER, text, None, column)
                elif old.field.name == new.name:
                    self.scope[number] = old
                else:
                    self.values[new.id] = column
            self.detail = ", ".join(each.name for each in self._made if each.id in self.values)
        own = [each for each in self.values.values() if isinstance(each, ConnectExpr)]
        if generators := [each for each in (*own, *self._expressions) if each.generates]:
            self.role, self.name, self.reads = Role.EXPLODE, "explode", generators[0].reads
            self.generator = generators[0]
            self.values = {id: each for id, each in self.values.items() if each not in generators}
        elif any(each.aggregates for each in own):
            self.role, self.name = Role.AGGREGATE, "aggregate"
        elif any(each.has_window for each in own):
            self.name = "window"

    def _read_items(self, items: Sequence[Expression]) -> None:
        values = self._exprs(items)
        if len(items) == len(self._made) and not any(each.is_star for each in items):
            for number, value in enumerate(values):
                self._define(number, value)
            return
        names = [each.unaliased()[1] or "" for each in items]
        named = [(value, name) for value, name in zip(values, names, strict=True) if name]
        stars = [
            e.message.unresolved_star.unparsed_target or e.sql.text for e in items if e.is_star
        ]
        of = {each[:-2].strip("`").lower() if each.endswith(".*") else "" for each in stars}
        self._by_name(named, [e for e in self._given if "" in of or of & e.qualifiers] or None)

    def _by_name(
        self, named: Sequence[tuple[ConnectExpr, str]], passing: Sequence[Named] | None = None
    ) -> None:
        """For a step whose items cannot be told by their places, as when one is a star."""
        waiting = list(self._given if passing is None else passing)
        values = {name.lower(): value for value, name in named}
        replaces = self._relation.kind == "with_columns"
        for number, column in enumerate(self._made):
            old = next((each for each in waiting if each.field.name == column.name), None)
            value = values.get(column.name.lower())
            if value and (replaces or old is None):
                self._define(number, value)
            elif old:
                self.scope[number] = old
                waiting.remove(old)
            else:
                self.reads |= read_by(self._expressions)

    def _define(self, number: int, value: ConnectExpr) -> None:
        column = self._made[number]
        same = (e for e in self._given if e.field.id in value.reads and e.field.name == column.name)
        if value.form is Form.COLUMN and (old := next(same, None)):
            self.scope[number] = old
        else:
            self.values[column.id] = value

    def _read_set_operation(self) -> None:
        body = self._relation.body
        self.name = _SET_OPERATIONS[body.set_op_type - 1]
        self.role = Role.UNION if self.name == "union" else Role.SET
        self.places = [[each.field.id for each in side] for side in self._sides]
        if body.by_name:
            ids = ({e.field.name.lower(): e.field.id for e in side} for side in self._sides)
            self.places = [[side.get(each.name.lower()) for each in self._made] for side in ids]
        pairs = zip(self.scope, self._sides[0], strict=False)
        self.scope[: len(self._sides[0])] = [replace(old, field=new.field) for new, old in pairs]

    def then_distinct(self) -> "ConnectStep":
        """SQL's UNION is a union of all the rows, which this step becomes, and a `distinct`."""
        distinct = object.__new__(ConnectStep)
        vars(distinct).update(vars(self), role=Role.DISTINCT, name="distinct", places=())
        distinct.inputs, distinct.continues = [self], True
        self._whole = self._whole.copy()
        self._whole.body.is_all = True
        return distinct

    @cached_property
    def rows(self) -> DataFrame:
        return _once_each(self._whole.frame, self.fields, [])

    def over(self, rows: DataFrame) -> DataFrame:
        relation, (below,) = self._relation, self.inputs
        extra = [each for each in rows.columns if each not in below.ids]
        if relation.kind in _BY_NAME:
            named = rows.select(*(F.col(e.id).alias(e.name) for e in below.fields), *extra)
            columns = relation.body.cols or [quoted(each.name) for each in below.fields]
            return _once_each(relation.over(named, cols=columns), self.fields, extra)
        if self.role is Role.FILTER:
            return self._filtered(rows)
        if self.role in (Role.SORT, Role.LIMIT):
            copy = relation.copy()
            for each in copy.expressions:
                each.become(ConnectExpr(each, self._given).renamed)
            return copy.over(rows)
        if self.generator:
            rows = self.exploded(rows)
        elif not all(id in self.values or id in below.ids for id in self.ids):
            raise Unclear
        items = (self.values[id].column.alias(id) if id in self.values else id for id in self.ids)
        return rows.select(*items, *extra)

    def _filtered(self, rows: DataFrame) -> DataFrame:
        if self.subqueries:  # their conditions name the columns as the user did
            whole, name = F.to_json(F.struct(*self.ids)), new_column()
            kept = self.rows.select(whole.alias(name))
            return rows.join(kept, whole == F.col(name), "left_semi")
        for each in self.conditions:
            rows = rows.filter(each.column)
        return rows


def _once_each(frame: DataFrame, fields: Sequence[Field], extra: list[str]) -> DataFrame:
    ids = list(dict.fromkeys(each.id for each in fields))
    if len(ids) == len(fields):
        return frame.toDF(*ids, *extra)
    first = {each.id: number for number, each in reversed(list(enumerate(fields)))}
    names = [e.id if first[e.id] == number else new_column() for number, e in enumerate(fields)]
    return frame.toDF(*names, *extra).select(*ids, *extra)


def _present(columns: Sequence[Field], least: int) -> Expr:
    """What `dropna` asks of these columns."""
    tests = (
        f"int({{{n}}} IS NOT NULL{f' AND NOT isnan({{{n}}})' * (each.type in ('float', 'double'))})"
        for n, each in enumerate(columns)
    )
    names = ", ".join(each.name for each in columns)
    text = f"{names} IS NOT NULL" if len(columns) == 1 else f"atleastnnonnulls({least}, {names})"
    return MadeExpr(Form.OTHER, text, f"{' + '.join(tests)} >= {least}", *map(ColumnExpr, columns))
