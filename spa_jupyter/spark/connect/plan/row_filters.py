"""Rewrites a request so that a row on which a UDF fails can be dropped, as `UdfRows.java` does.

The client has only names, so the server checks each change. A call that cannot be moved stays
where it is, and is never allowed to drop a row.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import count

from pyspark.errors import PySparkException
from pyspark.sql.types import StructType

from spa_jupyter.executor.udf.eval_types import EVAL_TYPES, Style
from spa_jupyter.spark.connect.plan.markers import scope_of
from spa_jupyter.spark.connect.plan.nodes import Expression, Relation, attribute, call, copy_of
from spa_jupyter.spark.connect.plan.requests import MARK, Request, id_of
from spa_jupyter.spark.errors import unlogged
from spa_jupyter.spark.plan.operators import PREFIX, new_column
from spa_jupyter.spark.sql.text import quoted

_PICKLED_UDF = 100
_FILTERED = (
    *("project", "with_columns", "filter", "sort"),
    *("aggregate", "repartition_by_expression", "join"),
)
_RUN_BY_ANALYSIS = ("show_string", "html_string", "approx_quantile", "cov", "corr")
_ALIAS = re.compile(r" AS ([^#]+)#(\d+)")
_INFALLIBLE = re.compile(
    r"\b(concat|concat_ws|upper|lower|trim|substring|length|if|coalesce|isnull|isnotnull)\("
    r"|cast\((?=\w+#\w+ as string\))"
)
_UNREADABLE = re.compile(r'(?<!"name":)"(udt|interval|interval (year|month)[a-z ]*)"|"keyType":\{')
_PARSES_STRICTLY = re.compile(r"dropmalformed|failfast|corrupt_?(record|files)", re.IGNORECASE)
_numbers = count()

_Accepts = Callable[[Relation, list[str]], bool]


def add_row_filters(request: Request, functions: frozenset[str], reads_unused: bool) -> None:
    """Changes the request's plan. `functions` are the ids of those whose calls are to move."""
    if request.roots and any(each.id in functions for each in request.functions):
        root = request.nodes[request.roots[0]].relation
        with unlogged():
            skips_files = root.session.conf.get("spark.sql.files.ignoreCorruptFiles")
            _Rewrite(root, functions, reads_unused and str(skips_files).lower() != "true").run()


class _Rewrite:
    def __init__(self, root: Relation, functions: frozenset[str], reads_unused: bool) -> None:
        self._top, self._functions, self._reads_unused = root, functions, reads_unused
        self._columns: list[str] = []
        """Those that the action reads, if it names them."""
        if root.kind in _RUN_BY_ANALYSIS:
            pair = [root.body.col1, root.body.col2] if hasattr(root.body, "col1") else []
            self._top, self._columns = root.input, list(getattr(root.body, "cols", pair))
        self._schema = self._top.schema
        self._sorts = True
        self._evaluated: set[bytes] = set()
        self._unread: set[str] = set()
        """The names of computed columns that Spark prunes, with any error that they hold."""

    def run(self) -> None:
        # With no schema, the action is about to raise the error.
        if self._schema is not None and self._read_optimized_plan():
            self._visit(self._top)

    def _read_optimized_plan(self) -> bool:
        probe = self._top.copy()
        if self._columns:
            probe = probe.then("project", expressions=[attribute(each) for each in self._columns])
        calls = [each for relation in probe.walk() for each in self._calls_in(relation)]
        identities = [each.message.SerializeToString() for each in calls]
        for number, each in enumerate(calls):
            each.udf.function_name = f"{PREFIX}call_{number}_"
        try:
            analyzed, optimized = probe.explained()
        except PySparkException:
            return False
        is_cut = re.search(f"{PREFIX}call_.* more fields", optimized)
        self._evaluated = {
            identity
            for number, identity in enumerate(identities)
            if is_cut or f"{PREFIX}call_{number}_" in optimized
        }
        # A scope has the same rows whichever of its columns an action reads.
        for scope in filter(scope_of, probe.walk()):
            with suppress(PySparkException):
                whole = scope.explained()[1]
                numbers = map(int, re.findall(f"{PREFIX}call_(\\d+)_", whole))
                self._evaluated.update(identities[each] for each in numbers)
        computed = set(re.findall(r"#(\d+)", optimized))
        self._unread = {name for id, name in _fallible_in(analyzed).items() if id not in computed}
        self._sorts = "Sort [" in optimized or "Limit" in analyzed  # a source may sort for a limit
        return True

    def _visit(self, relation: Relation) -> None:
        for child in relation.inputs:
            self._visit(child)
        if relation.kind == "sort" and not self._sorts:
            # Spark removes a sort whose order nothing needs, but would not find it beneath a step.
            unsorted = relation.input.then("drop", column_names=[PREFIX])
            relation.become(unsorted.with_id(relation.id))
        elif relation.kind in _FILTERED:
            # Moving an inner call changes the message of the outer one, so all are chosen first.
            calls = self._calls_in(relation)
            if chosen := [c for c in calls if c.message.SerializeToString() in self._evaluated]:
                stock = relation.copy()
                for each in chosen:
                    each.udf.function_name = PREFIX + each.udf.function_name
                operator = relation.copy()
                relation.become(stock)
                self._filter(relation, operator)

    def _filter(self, relation: Relation, operator: Relation) -> None:
        """`operator` is a copy of the relation, in which the calls to move are chosen."""
        if (schema := relation.schema) is None:
            return
        operator.message.ClearField("common")
        for each in operator.outputs:  # a bare call would be named after the field in its place
            if _is_chosen(_unwindowed(each)):
                each.become(each.alias(new_column()))

        def accepts(candidate: Relation, helpers: list[str]) -> bool:
            """Puts it in the plan, if the server finds that it has the same columns."""
            before, whole = relation.copy(), candidate.then("drop", column_names=helpers)
            if (made := whole.schema) is None or len(made) != len(schema):
                return False
            renames = [
                {"col_name": new, "new_col_name": old}
                for new, old in zip(made.names, schema.names, strict=True)
                if new != old
            ]
            whole = whole.then("with_columns_renamed", renames=renames) if renames else whole
            relation.become(whole.with_id(relation.id))
            if _shape(self._top.schema) == _shape(self._schema):
                return True
            relation.become(before)
            return False

        added: list[str] = []
        while moved := self._with_calls_moved(operator, added, accepts):
            operator = moved
        self._filter_aggregates(operator, added, accepts)

    def _with_calls_moved(
        self, operator: Relation, added: list[str], accepts: _Accepts
    ) -> Relation | None:
        """One step's calls, inner ones first. None if there are no more, or they cannot move."""
        for side in range(len(operator.inputs)):
            candidate = operator.copy()
            if not (ready := list(_ready_in(candidate.expressions))):
                return None
            eval_type = _eval_type(ready[0])
            calls = [each for each in ready if _eval_type(each) == eval_type]
            calls = calls[:1] if operator.kind == "join" or EVAL_TYPES[eval_type].streams else calls
            source, name = candidate.inputs[side], new_column()
            step, row = _new_step(source), self._row(source, calls)
            if row is None or (added and any(each.takes_star for each in calls)):
                continue
            places: dict[object, int] = {}
            results: list[Expression] = []
            for each in calls:
                key = _identity(each) if each.udf.deterministic else len(results)
                if key not in places:
                    places[key] = len(results)
                    results.append(_marked(each, step))
                each.become(attribute(f"{name}_kept._{places[key]}.value"))
            if any(each.takes_star for each in candidate.expressions):
                return None  # it would take in the new columns
            evaluated = _numbered(results)
            if all(each.udf.deterministic for each in results):
                evaluated = call("explode", call("array", evaluated))
            tickets = [f"{name}._{number}.ticket" for number in range(len(results))]
            kept = _kept(attribute(name), tickets, row, step, like=results[0])
            source.become(source.with_column(name, evaluated).with_column(f"{name}_kept", kept))
            if accepts(candidate, [*added, name, f"{name}_kept"]):
                added += [name, f"{name}_kept"]
                return candidate
        return None

    def _filter_aggregates(self, operator: Relation, added: list[str], accepts: _Accepts) -> None:
        """A pandas aggregate stays in its operator, and its row is dropped above that."""
        named = [(_unwindowed(value), alias) for value, alias in operator.aliases]
        named = [(each, alias) for each, alias in named if _style(each) is Style.AGGREGATE]
        if not named:
            return
        step, name, names = _new_step(operator), new_column(), [alias for _, alias in named]
        for each, _ in named:
            each.become(_marked(each, step))
        if (row := self._row(operator, [], without=names)) is None:
            return
        results = _numbered([attribute(quoted(each)) for each in names])
        tickets = [f"{quoted(each)}.ticket" for each in names]
        filtered = operator.with_column(name, _kept(results, tickets, row, step, like=named[0][0]))
        for number, alias in enumerate(names):
            filtered = filtered.with_column(alias, attribute(f"{name}._{number}.value"))
        accepts(filtered, [*added, name])

    def _row(
        self, source: Relation, calls: list[Expression], without: Sequence[str] = ()
    ) -> Expression | None:
        """A struct of the columns that a reject keeps."""
        if (schema := source.schema) is None:
            return None
        parts = (part for each in calls for part in each.walk(into_lambdas=False))
        read = {each.message.unresolved_attribute.unparsed_identifier for each in parts}
        # What such a reader takes for malformed depends on the columns that it is asked for.
        readers = (f"{e.options} {e.message.read.data_source.schema}" for e in source.walk())
        is_strict = not self._reads_unused or any(map(_PARSES_STRICTLY.search, readers))
        times = Counter(name.lower() for name in schema.names)
        columns = []
        for field in schema.fields:
            name, column = field.name, attribute(quoted(field.name))
            is_own = times[name.lower()] == 1 and not name.startswith(PREFIX)
            is_safe = name in read or not (is_strict or name in self._unread)
            if is_own and is_safe and name not in without:
                if _UNREADABLE.search(field.dataType.json()):
                    column = call("string", column)
                columns.append(column.alias(name))
        return call("struct", *columns)

    def _calls_in(self, relation: Relation) -> list[Expression]:
        """Of the functions that are to move. Those in a lambda are not evaluated row by row."""
        return [
            part
            for each in relation.expressions
            for part in each.walk(into_lambdas=False)
            if (kind := EVAL_TYPES.get(_eval_type(part))) and kind.gives_null
            if id_of(part.udf.python_udf.command) in self._functions
        ]


def _shape(schema: StructType | None) -> str | None:
    """Its names and types, whether or not they allow null."""
    return None if schema is None else schema.simpleString()


def _fallible_in(plan: str) -> dict[str, str]:
    """The ids and names of the columns of an analyzed plan's text that may raise an error."""
    found: dict[str, str] = {}
    for alias in reversed(list(_ALIAS.finditer(plan))):
        start, depth = alias.start(), 0
        while start and plan[start - 1] != "\n" and (depth or plan[start - 1] not in ",["):
            start -= 1
            depth += (plan[start] in ")]") - (plan[start] in "([")
        expression = _INFALLIBLE.sub("(", plan[start : alias.start()])
        reads = set(re.findall(r"#(\d+)", expression))
        if re.search(r"\w[(\[]|\s[-+*/%]\s|\bdiv\b|subquery", expression) or reads & found.keys():
            found[alias[2]] = alias[1]
    return found


def _new_step(source: Relation) -> str:
    """Tells the rows that it reads, and ends in + if all of those have come through a step."""
    leaves = tuple(each.id for each in source.walk() if not each.inputs)
    return f"{hash(leaves)}/{next(_numbers)}{'+' if _follows_step(source) else ''}"


def _follows_step(relation: Relation) -> bool:
    aliases = relation.aliases if relation.kind == "with_columns" else []
    is_step = any(name.startswith(PREFIX) for _, name in aliases)
    return is_step or (len(inputs := relation.inputs) == 1 and _follows_step(inputs[0]))


def _eval_type(udf: Expression) -> int:
    return udf.udf.python_udf.eval_type


def _is_chosen(expression: Expression) -> bool:
    return expression.udf.function_name.startswith(PREFIX)


def _style(expression: Expression) -> Style | None:
    """None unless it is a chosen call."""
    return EVAL_TYPES[_eval_type(expression)].style if _is_chosen(expression) else None


def _unwindowed(value: Expression) -> Expression:
    return value.children[0] if value.kind == "window" else value


def _inner_of(outer: Expression) -> Expression | None:
    """Spark hands the result of `f` in `g(f(x))` straight to `g`, whatever type `f` declares."""
    if len(arguments := outer.children) != 1 or not _is_chosen(inner := arguments[0]):
        return None
    is_alike = _eval_type(inner) == _eval_type(outer)
    return inner if is_alike and "udt" not in str(inner.udf.python_udf.output_type) else None


def _ready_in(expressions: list[Expression]) -> Iterator[Expression]:
    """The outermost call of each chain that has no other call among its arguments."""
    for each in expressions:
        if _style(each) in (Style.ROW, Style.COLUMNS) and _has_plain_arguments(each):
            yield each
        elif each.kind != "lambda_function":
            yield from _ready_in(each.children)


def _has_plain_arguments(chain: Expression) -> bool:
    if inner := _inner_of(chain):
        return _has_plain_arguments(inner)
    return not any(map(_is_chosen, chain.walk(into_lambdas=False)[:-1]))


def _marked(udf: Expression, step: str, is_outer: bool = True) -> Expression:
    marked = udf.copy()
    if inner := _inner_of(marked):
        inner.become(_marked(inner, step, is_outer=False))
    marked.udf.function_name = f"{MARK}{'outer' if is_outer else 'inner'} {step}"
    if is_outer:
        declared = marked.udf.python_udf.output_type
        fields = {"value": copy_of(declared), "ticket": {"binary": {}}}
        declared.Clear()
        for name, kind in fields.items():
            declared.struct.fields.add(name=name, data_type=kind, nullable=True)
    return marked


def _numbered(values: list[Expression]) -> Expression:
    return call("struct", *(each.alias(f"_{number}") for number, each in enumerate(values)))


def _kept(
    results: Expression, tickets: list[str], row: Expression, step: str, like: Expression
) -> Expression:
    """A generator of the results, which makes no row for one that failed."""
    ticket = call("coalesce", *map(attribute, tickets))
    failed = call("isnotnull", ticket)
    is_good = Expression.new(
        "common_inline_user_defined_function",
        function_name=f"{MARK}rejects {step}",
        deterministic=True,
        arguments=[ticket, call("when", failed, row)],
        python_udf={
            "output_type": {"boolean": {}},
            "eval_type": _PICKLED_UDF,
            "command": b"rejects",  # its shell is the whole function
            "python_ver": like.udf.python_udf.python_ver,
        },
    )
    return call("explode", call("when", is_good, call("array", results)))


def _identity(udf: Expression) -> bytes:
    """Equal for two calls that differ only in where they were written."""
    bare = udf.copy()
    for each in bare.walk(into_lambdas=False):
        each.message.ClearField("common")
    return bytes(bare.message.SerializeToString())
