"""The steps of an analyzed plan, which `Steps.java` describes all at once."""

import json
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spa_jupyter.spark import call_sites
from spa_jupyter.spark.classic.bridge import new_instance
from spa_jupyter.spark.classic.plan.call_sites import CallSites
from spa_jupyter.spark.classic.plan.files import FileRelation
from spa_jupyter.spark.classic.plan.nodes import CLOCKS, SUBQUERIES, Builder, Node
from spa_jupyter.spark.files import as_typed
from spa_jupyter.spark.jvm_values import schema_from_json
from spa_jupyter.spark.plan.operators import PICKS_BY_ORDER
from spa_jupyter.spark.plan.steps import Expr, Field, Form, Reader, Role, Step, Subquery

_ROLES = {
    "Project": (Role.SELECT, "select"),
    "Window": (Role.SELECT, "window"),
    "Sort": (Role.SORT, "sort"),
    "Repartition": (Role.SORT, "repartition"),
    "RepartitionByExpression": (Role.SORT, "repartition"),
    "RebalancePartitions": (Role.SORT, "rebalance"),
    "Filter": (Role.FILTER, "filter"),
    "GlobalLimit": (Role.LIMIT, "limit"),
    "Offset": (Role.LIMIT, "offset"),
    "Tail": (Role.LIMIT, "tail"),
    "Sample": (Role.LIMIT, "sample"),
    "Distinct": (Role.DISTINCT, "distinct"),
    "Deduplicate": (Role.DISTINCT, "dropDuplicates"),
    "Generate": (Role.EXPLODE, "explode"),
    "Aggregate": (Role.AGGREGATE, "aggregate"),
    "Join": (Role.JOIN, "join"),
    "Union": (Role.UNION, "union"),
    "Intersect": (Role.SET, "intersect"),
    "Except": (Role.SET, "except"),
    "Expand": (Role.OTHER, "expand"),
    "LateralJoin": (Role.OTHER, "lateral join"),
    "FlatMapGroupsInPandas": (Role.OTHER, "applyInPandas"),
    "FlatMapCoGroupsInPandas": (Role.OTHER, "cogroup.applyInPandas"),
}
_SOURCES = {
    "LocalRelation": "createDataFrame",
    "LogicalRDD": "createDataFrame",
    "Range": "range",
    "OneRowRelation": "constant",
    "WithCTE": "recursive CTE",
}
_FORMS = {
    "AttributeReference": Form.COLUMN,
    "Literal": Form.LITERAL,
    "EqualTo": Form.EQUAL,
    "EqualNullSafe": Form.NULL_SAFE_EQUAL,
    "Or": Form.OR,
    "GetStructField": Form.FIELD,
    "CaseWhen": Form.CASE,
    "AggregateExpression": Form.AGGREGATE,
    "WindowExpression": Form.WINDOW,
}
# Their parts mean nothing, or may raise, when they are taken out.
_WHOLE = SUBQUERIES | {"With", "TryEval", "LambdaFunction", "WindowExpression"}
_OF_MANY_ROWS = SUBQUERIES | {"AggregateExpression", "WindowExpression", "PythonUDAF"}
_OF_SQL_SELECT = ("Project", "Aggregate", "Window", "Sort", "GlobalLimit", "Distinct", "Union")
_SMALL_BYTES = 1_000_000
_SUBQUERY = re.compile(r"\b(listquery|scalarsubquery)\([^()]*\)")
_OUTER = re.compile(r"^generatorouter\((\w+)(.*)\)$")
_IDS = re.compile(r"#\d+L?")


class ClassicExpr(Expr):
    def __init__(self, plan: "AnalyzedSteps", facts: list[Any]) -> None:
        self.number, kind, function, self.type, is_deterministic, extra, parts = facts
        self._java, self._mode = plan.java, extra if kind == "Cast" else ""
        children = [ClassicExpr(plan, each) for each in parts]
        self.form = _FORMS.get(kind) or Form.of_function(function)
        self.kinds: frozenset[str] = frozenset([kind]).union(*(each.kinds for each in children))
        self.reads = frozenset([extra] if self.form is Form.COLUMN else ())
        self.reads = self.reads.union(*(each.reads for each in children))
        self.calls_udf = bool(self.kinds & {"PythonUDF", "PythonUDAF", "ScalaUDF"})
        self.is_repeatable = is_deterministic and not self.kinds & CLOCKS
        self.is_of_one_row = not self.kinds & _OF_MANY_ROWS
        if extra == "replaced":
            is_parse = self.form is Form.CONVERSION and len(children) > 1
            self.form = self.form if is_parse else Form.OTHER
            is_shared = parts[0][1] == "With"  # as in `nullif`, which reads its argument twice
            children = children[1:] if is_parse or is_shared else children[:1]
        elif "lenient" in self._mode and self.type != "string":
            self.form = Form.CONVERSION
        elif self.form is Form.AGGREGATE:
            children = list(children[0]._parts)
        elif self.form in (Form.EQUAL, Form.NULL_SAFE_EQUAL):
            children = [each._as_written() for each in children]
        elif self.form is Form.FIELD:
            self.field = extra
        elif self.form is Form.WINDOW:
            self.children = [each for each in children[0]._parts[:1] if "Rank" not in parts[0][1]]
        elif kind == "ScalarSubquery" and extra.isdigit():
            self.subquery = plan.steps[int(extra)]
        self._parts: list[ClassicExpr] = children
        if kind not in _WHOLE:
            self.children = [each for each in children if "LambdaFunction" not in each.kinds]
            self.children = children if self.form is not Form.OTHER else self.children

    def _as_written(self) -> "ClassicExpr":
        """Without a cast of Spark's own, unless that may give null."""
        return self._parts[0] if self._mode in ("implied", "idle") else self

    def unless_idle(self) -> "ClassicExpr":
        """A view casts each of its columns to the type that it has."""
        return self._parts[0] if self._mode == "idle" else self

    @cached_property
    def text(self) -> str:
        text = _OUTER.sub(r"\1_outer\2", _unbracketed(self._java.text(self.number)))
        return _SUBQUERY.sub("(SELECT …)", text).replace("((SELECT …))", "(SELECT …)")

    @cached_property
    def column(self) -> Column:
        return Column(self._java.column(self.number))

    def reapplied(self, column: str) -> Column:
        return Column(self._java.reapplied(self.number, column))


class ClassicStep(Step):
    inputs: list["ClassicStep"]
    conditions: list[ClassicExpr]

    def __init__(self, plan: "AnalyzedSteps", facts: Mapping[str, Any]) -> None:
        self._plan, self._java, self._facts = plan, plan.java, facts
        self.number: int = facts["number"]
        self.kind: str = facts["kind"]
        self.inputs = [plan.steps[each] for each in facts["inputs"]]
        self.subqueries = [Subquery(plan.steps[n], is_read) for n, is_read in facts["subqueries"]]
        self.fields = [plan.fields[each] for each in facts["output"]]
        self.values = {id: self._read(each).unless_idle() for id, each in facts["values"].items()}
        self.conditions = list(map(self._read, facts["conditions"]))
        self.keys = list(map(self._read, facts["keys"]))
        self.reads = frozenset(facts["reads"]).union(*(each.reads for each in self.keys))
        self.rolled_up = {
            id: self._read(each[0]) for id, each in facts.get("rolled_up", {}).items()
        }
        if "generator" in facts:
            self.generator = generator = self._read(facts["generator"])
            generator.number = facts.get("outer", generator.number)
        self.stands_alone = not facts["correlated"]
        self.never_null = frozenset(facts["never_null"])
        self.is_cached: bool = facts["cached"]
        self.limit: int | None = facts.get("limit")
        self.is_whole_sort: bool = facts.get("global", False)
        self.bytes: float = facts.get("bytes", 0)
        self.detail = _unbracketed(_IDS.sub("", facts["text"]))
        self.depends_on_order = not facts["deterministic"] or self.kind == "Window"
        core = Node(plan.build, 0, java=self._java.core(self.number))
        self._call = plan.sites.step_of(core)
        self.site = plan.sites.site_of(core)
        if self.inputs:
            self._classify()
        else:
            self._classify_source(core.java)
        self.identity = (self.kind, self.detail, facts.get("hash"), self._call)

    def _read(self, facts: list[Any]) -> ClassicExpr:
        return ClassicExpr(self._plan, facts)

    def _classify(self) -> None:
        kind = self.kind
        self.role, self.name = _ROLES.get(kind, (Role.OTHER, kind[0].lower() + kind[1:]))
        if self.role is Role.JOIN:
            self.how = self._facts["how"].lower()
            self.name = f"{self.how} join"
        elif self.role in (Role.UNION, Role.SET):
            self.places = [[each.id for each in side.fields] for side in self.inputs]
        elif self.role is Role.DISTINCT and len(self.keys) in (0, len(self.fields)):
            self.keys, self.detail = [], ""
        is_by_order = self.role is Role.AGGREGATE and PICKS_BY_ORDER.search(self.detail)
        self.depends_on_order |= bool(is_by_order or (self.role is Role.DISTINCT and self.keys))
        self.continues = len(self.inputs) == 1 and self._is_of_inputs_call(self.inputs[0])
        for each in self.inputs if self.role in (Role.UNION, Role.SET) else ():
            # Spark adds these, to widen types or to put names in order.
            each.continues |= each.kind == "Project" and self._shares_call(each)

    def _shares_call(self, other: "ClassicStep") -> bool:
        call: call_sites.Step | None = self._call
        return bool(call and call is other._call and call.name not in ("sql", "table"))

    def _is_of_inputs_call(self, below: "ClassicStep") -> bool:
        if self._shares_call(below):
            return True
        is_sql = self._call is not None and self._call.name in ("sql", "table")
        if self._call is not None and not is_sql:
            return False
        if self.kind == "Window" or (self.kind == "Aggregate" and below.kind == "Expand"):
            return not below._facts["wrapper"]
        if self.kind != "Project":
            return False
        names = [each.name for each in self.fields]
        has_new_ids = self.values.keys() == self.ids.keys() and not self.computed
        if has_new_ids and names == [each.name for each in below.fields]:
            return True  # as a view has, and each further use of a CTE
        if below._facts["wrapper"]:
            return False
        if below.kind == "Window" or (below.kind == "Join" and self._facts["using"]):
            return True
        is_having = below.kind == "Filter" and below.inputs[0].kind == "Aggregate"
        is_having = is_having and not below.inputs[0]._facts["wrapper"]
        return is_sql and (below.kind in _OF_SQL_SELECT or is_having)

    def _classify_source(self, leaf: Any) -> None:
        self.role, self.name = Role.SOURCE, _SOURCES.get(self.kind, "read")
        self.is_small = self.kind in _SOURCES or self.bytes < _SMALL_BYTES
        if self.kind in _SOURCES:
            self.detail = ", ".join(each.name for each in self.fields)
        elif self.kind == "LogicalRelation" and (files := FileRelation.of(leaf)):
            self.name, paths = f"read.{files.format}", files.paths
            self.detail = ",".join(map(as_typed, paths))
            if files.format in ("csv", "json"):
                schema = schema_from_json(leaf.schema().json())
                self.reader = Reader(files.format, paths, files.options, schema)

    @cached_property
    def rows(self) -> DataFrame:
        return DataFrame(self._java.rows(self.number), self._plan.build.spark)

    def is_subtotal(self, id: str) -> Column:
        return F.col(self._facts["grouping_id"]).isin(self._facts["rolled_up"][id][1])

    def over(self, rows: DataFrame) -> DataFrame:
        return DataFrame(self._java.over(self.number, rows._jdf), self._plan.build.spark)


class AnalyzedSteps:
    def __init__(self, dataframe: DataFrame) -> None:
        self.build, self.sites = Builder(dataframe), CallSites(dataframe)
        self.java = new_instance(dataframe.sparkSession.sparkContext, "Steps")
        steps, fields = json.loads(self.java.describe(dataframe._jdf))
        self.fields = {id: Field(id, *facts) for id, facts in fields.items()}
        self.steps: dict[int, ClassicStep] = {}
        for facts in steps:
            self.last = self.steps[facts["number"]] = ClassicStep(self, facts)


def _unbracketed(sql: str) -> str:
    """Catalyst puts brackets around every operator."""
    depth = 0
    for at, character in enumerate(sql):
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return sql[1:-1] if 0 < at == len(sql) - 1 else sql
    return sql
