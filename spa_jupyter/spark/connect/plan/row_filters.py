"""Rewrites a request so that a row on which a UDF fails can be dropped, as `UdfRows.java` does.

The client has only names, so the server checks each change. A call that cannot be moved stays
where it is, and is never allowed to drop a row.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

from pyspark.errors import PySparkException

from spa_jupyter.executor.udf.eval_types import EVAL_TYPES, Style
from spa_jupyter.spark.connect.client import part
from spa_jupyter.spark.connect.plan.requests import MARK, REJECTS, Tree, children_of, id_of
from spa_jupyter.spark.errors import unlogged

_PREFIX = "__spa_"
_PICKLED_UDF = 100
_INPUTS = {
    **dict.fromkeys(
        ("project", "with_columns", "filter", "sort", "aggregate", "repartition_by_expression"),
        ("input",),
    ),
    "join": ("left", "right"),
}
_RUN_BY_ANALYSIS = ("show_string", "html_string", "approx_quantile", "cov", "corr")
_SCALAR = (Style.ROW, Style.COLUMNS)
_ALIAS = re.compile(r" AS ([^#]+)#(\d+)")
_INFALLIBLE = re.compile(
    r"\b(concat|concat_ws|upper|lower|trim|substring|length|if|coalesce|isnull|isnotnull)\("
    r"|cast\((?=\w+#\w+ as string\))"
)
_UNREADABLE = re.compile(r'(?<!"name":)"(udt|interval|interval (year|month)[a-z ]*)"|"keyType":\{')
_numbers = count()


def add_row_filters(tree: Tree, client: Any, functions: frozenset[str], reads_unused: bool) -> None:
    """Changes the tree's plan. `functions` are the ids of those whose calls are to move."""
    if tree.query is not None and any(each.id in functions for each in tree.functions):
        with unlogged():
            (skips_files,) = client.get_configs("spark.sql.files.ignoreCorruptFiles")
            reads_unused &= str(skips_files).lower() != "true"
            _Rewrite(tree, client, functions, reads_unused).run()


class _Rewrite:
    def __init__(
        self, tree: Tree, client: Any, functions: frozenset[str], reads_unused: bool
    ) -> None:
        self._reads_unused = reads_unused
        self._tree, self._client, self._functions = tree, client, functions
        self._top = tree.nodes[tree.top.inputs[0]].relation
        self._columns: list[str] = []
        """Those that the action reads, if it names them."""
        if (kind := self._top.WhichOneof("rel_type")) in _RUN_BY_ANALYSIS:
            body = getattr(self._top, kind)
            pair = [body.col1, body.col2] if hasattr(body, "col1") else []
            self._top, self._columns = body.input, list(getattr(body, "cols", pair))
        self._sorts = True
        self._evaluated: set[bytes] = set()
        self._unread: set[str] = set()
        """The names of computed columns that Spark prunes, with any error that they hold."""
        self._schema = ""

    def run(self) -> None:
        if (schema := self._schema_of(self._top)) is None:
            return  # the action is about to raise the error
        self._schema = schema.simpleString()
        if self._read_optimized_plan():
            self._visit(self._top)

    def _read_optimized_plan(self) -> bool:
        probe = _copy(self._top)
        if self._columns:
            probe = _relation("project", probe, expressions=map(_column, self._columns))
        calls = [call for call in _walk(probe, across_relations=True) if self._is_call(call)]
        identities = [call.SerializeToString() for call in calls]
        for number, call in enumerate(calls):
            _udf(call).function_name = f"{_PREFIX}call_{number}_"
        try:
            text = self._analyze(probe, method="explain", explain_mode="extended").explain_string
        except PySparkException:
            return False
        analyzed, _, optimized = text.partition("== Optimized Logical Plan ==")
        optimized = optimized.partition("== Physical Plan ==")[0]
        is_cut = re.search(f"{_PREFIX}call_.* more fields", optimized)
        self._evaluated = {
            identity
            for number, identity in enumerate(identities)
            if is_cut or f"{_PREFIX}call_{number}_" in optimized
        }
        computed = set(re.findall(r"#(\d+)", optimized))
        self._unread = {name for id, name in _fallible_in(analyzed).items() if id not in computed}
        self._sorts = "Sort [" in optimized or "Limit" in analyzed  # a source may sort for a limit
        return True

    def _visit(self, relation: Any) -> None:
        for child in _relations_in(relation):
            self._visit(child)
        kind = relation.WhichOneof("rel_type")
        if kind == "sort" and not self._sorts:
            # Spark removes a sort whose order nothing needs, but would not find it beneath a step.
            unsorted = _relation("drop", relation.sort.input, column_names=[_PREFIX])
            unsorted.common.CopyFrom(relation.common)
            relation.CopyFrom(unsorted)
            return
        if kind not in _INPUTS:
            return
        # Moving an inner call changes the message of the outer one, so all are chosen first.
        calls = filter(self._is_call, _walk(getattr(relation, kind)))
        chosen = [call for call in calls if call.SerializeToString() in self._evaluated]
        for call in chosen:
            _udf(call).function_name = _PREFIX + _udf(call).function_name
        if chosen:
            self._filter(relation, kind)

    def _filter(self, relation: Any, kind: str) -> None:
        stock = _copy(relation)
        for call in filter(_is_chosen, _walk(getattr(stock, kind))):
            _udf(call).function_name = _udf(call).function_name.removeprefix(_PREFIX)
        operator, added = _copy(relation), list[str]()
        operator.ClearField("common")
        _name_calls(getattr(operator, kind), kind)
        relation.CopyFrom(stock)
        if (schema := self._schema_of(stock)) is None:
            return

        def accepts(candidate: Any, helpers: list[str]) -> bool:
            """Puts it in the plan, if the server finds that it has the same columns."""
            before, whole = _copy(relation), _relation("drop", candidate, column_names=helpers)
            if (made := self._schema_of(whole)) is None or len(made) != len(schema):
                return False
            renames = [
                {"col_name": new, "new_col_name": old}
                for new, old in zip(made.names, schema.names, strict=True)
                if new != old
            ]
            whole = _relation("with_columns_renamed", whole, renames=renames) if renames else whole
            whole.common.CopyFrom(stock.common)
            relation.CopyFrom(whole)
            if (
                top := self._schema_of(self._top)
            ) is not None and top.simpleString() == self._schema:
                return True
            relation.CopyFrom(before)
            return False

        while moved := self._with_calls_moved(operator, kind, added, accepts):
            operator = moved
        self._filter_aggregates(operator, kind, added, accepts)

    def _with_calls_moved(
        self, operator: Any, kind: str, added: list[str], accepts: Callable[[Any, list[str]], bool]
    ) -> Any:
        """One step's calls, inner ones first. None if there are no more, or they cannot move."""
        for side in _INPUTS[kind]:
            candidate = _copy(operator)
            body = getattr(candidate, kind)
            ready = list(_ready_in(body))
            if not ready:
                return None
            eval_type = _python(ready[0]).eval_type
            is_alone = kind == "join" or EVAL_TYPES[eval_type].streams
            calls = [each for each in ready if _python(each).eval_type == eval_type]
            calls = calls[:1] if is_alone else calls
            source, name = getattr(body, side), f"{_PREFIX}{next(_numbers)}"
            step = self._step(source)
            row = self._row(source, calls)
            if row is None or (added and any(map(_has_star, calls))):
                continue
            places: dict[object, int] = {}
            results: list[Any] = []
            for call in calls:
                key = _identity(call) if _udf(call).deterministic else len(results)
                if key not in places:
                    places[key] = len(results)
                    results.append(_alias(_marked(call, step), f"_{len(results)}"))
                call.CopyFrom(_column(f"{name}_kept._{places[key]}.value"))
            if any(_has_star(child) for each in _walk(body) for child in _arguments(each)):
                return None  # it would take in the new columns
            evaluated = _function("struct", *results)
            if all(_udf(each.alias.expr).deterministic for each in results):
                evaluated = _function("explode", _function("array", evaluated))
            tickets = [f"{name}._{number}.ticket" for number in range(len(results))]
            like = _python(results[0].alias.expr)
            kept = _kept(_column(name), tickets, row, step, like)
            source.CopyFrom(_with(_with(source, name, evaluated), f"{name}_kept", kept))
            if accepts(candidate, [*added, name, f"{name}_kept"]):
                added += [name, f"{name}_kept"]
                return candidate
        return None

    def _filter_aggregates(
        self, operator: Any, kind: str, added: list[str], accepts: Callable[[Any, list[str]], bool]
    ) -> None:
        """A pandas aggregate stays in its operator, and its row is dropped above that."""
        body, name = getattr(operator, kind), f"{_PREFIX}{next(_numbers)}"
        step, names, like = self._step(operator), [], None
        for alias in _aliases_in(body, kind):
            call = (
                alias.expr.window.window_function if alias.expr.HasField("window") else alias.expr
            )
            if _is_chosen(call) and EVAL_TYPES[_python(call).eval_type].style is Style.AGGREGATE:
                call.CopyFrom(_marked(call, step))
                names.append(alias.name[0])
                like = _python(call)
        if not names or (row := self._row(operator, [], without=names)) is None:
            return
        results = [_alias(_column(_quoted(each)), f"_{n}") for n, each in enumerate(names)]
        tickets = [f"{_quoted(each)}.ticket" for each in names]
        kept = _kept(_function("struct", *results), tickets, row, step, like)
        filtered = _with(operator, name, kept)
        for number, each in enumerate(names):
            filtered = _with(filtered, each, _column(f"{name}._{number}.value"))
        accepts(filtered, [*added, name])

    def _row(self, source: Any, calls: list[Any], without: list[str] | None = None) -> Any:
        """A struct of the columns that a reject keeps."""
        if (schema := self._schema_of(source)) is None:
            return None
        arguments = (each for call in calls for each in _walk(call))
        read = {each.unresolved_attribute.unparsed_identifier for each in arguments}
        is_strict = not self._reads_unused or any(map(_parses_strictly, _subtree(source)))
        times = Counter(name.lower() for name in schema.names)
        columns = []
        for field in schema.fields:
            name, column = field.name, _column(_quoted(field.name))
            is_own = times[name.lower()] == 1 and not name.startswith(_PREFIX)
            is_safe = name in read or not (is_strict or name in self._unread)
            if is_own and is_safe and name not in (without or ()):
                if _UNREADABLE.search(field.dataType.json()):
                    column = _function("string", column)
                columns.append(_alias(column, name))
        return _function("struct", *columns)

    def _step(self, source: Any) -> str:
        leaves = [each.common.plan_id for each in _subtree(source) if not any(_relations_in(each))]
        return f"{hash(tuple(leaves))}/{next(_numbers)}{'+' if _follows_step(source) else ''}"

    def _is_call(self, expression: Any) -> bool:
        kind = EVAL_TYPES.get(_python(expression).eval_type)
        gives_null = kind is not None and kind.gives_null
        return gives_null and id_of(_python(expression).command) in self._functions

    def _schema_of(self, relation: Any) -> Any:
        try:
            return self._analyze(relation, method="schema").schema
        except PySparkException:
            return None

    def _analyze(self, relation: Any, **request: str) -> Any:
        return self._client._analyze(plan=part("proto", "Plan")(root=relation), **request)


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


def _udf(expression: Any) -> Any:
    return expression.common_inline_user_defined_function


def _python(expression: Any) -> Any:
    return _udf(expression).python_udf


def _is_chosen(expression: Any) -> bool:
    return bool(_udf(expression).function_name.startswith(_PREFIX))


def _inner_of(call: Any) -> Any:
    """Spark hands the result of `f` in `g(f(x))` straight to `g`, whatever type `f` declares."""
    arguments = _udf(call).arguments
    if len(arguments) != 1 or not _is_chosen(inner := arguments[0]):
        return None
    is_alike = _python(inner).eval_type == _python(call).eval_type
    return inner if is_alike and "udt" not in str(_python(inner).output_type) else None


def _ready_in(message: Any) -> Iterator[Any]:
    for child in children_of(message):
        name = child.DESCRIPTOR.name
        if name == "Expression" and _is_ready(child):
            yield child
        elif name not in ("LambdaFunction", "Relation"):
            yield from _ready_in(child)


def _is_ready(call: Any) -> bool:
    """Whether it is the outermost of a chain that has no other call among its arguments."""
    if not _is_chosen(call) or EVAL_TYPES[_python(call).eval_type].style not in _SCALAR:
        return False
    while (inner := _inner_of(call)) is not None:
        call = inner
    return not any(_is_chosen(each) for each in _walk(_udf(call)))


def _marked(call: Any, step: str, is_outer: bool = True) -> Any:
    marked = _copy(call)
    if (inner := _inner_of(marked)) is not None:
        inner.CopyFrom(_marked(inner, step, is_outer=False))
    _udf(marked).function_name = f"{MARK}{'outer' if is_outer else 'inner'} {step}"
    if is_outer:
        declared = _python(marked).output_type
        fields: list[tuple[str, Any]] = [("value", _copy(declared)), ("ticket", {"long": {}})]
        struct = [{"name": name, "data_type": kind, "nullable": True} for name, kind in fields]
        declared.CopyFrom(type(declared)(struct={"fields": struct}))
    return marked


def _kept(results: Any, tickets: list[str], row: Any, step: str, like: Any) -> Any:
    """A generator of the results, which makes no row for one that failed."""
    ticket = _function("greatest", *map(_column, [*tickets, tickets[0]]))
    failed = _function(">=", ticket, _expression(literal={"long": 0}))
    is_good = _expression(
        common_inline_user_defined_function={
            "function_name": f"{MARK}rejects {step}",
            "deterministic": True,
            "arguments": [ticket, _function("when", failed, row)],
            "python_udf": {
                "output_type": {"boolean": {}},
                "eval_type": _PICKLED_UDF,
                "command": REJECTS,
                "python_ver": like.python_ver,
            },
        }
    )
    return _function("explode", _function("when", is_good, _function("array", results)))


def _outputs(body: Any, kind: str) -> Any:
    field = {"project": "expressions", "aggregate": "aggregate_expressions"}.get(kind)
    return getattr(body, field) if field else ()


def _name_calls(body: Any, kind: str) -> None:
    """A column that is a bare call would be named after the field that takes its place."""
    for each in _outputs(body, kind):
        if _is_chosen(each) or _is_chosen(each.window.window_function):
            each.CopyFrom(_alias(each, f"{_PREFIX}{next(_numbers)}"))


def _aliases_in(body: Any, kind: str) -> list[Any]:
    named = [each.alias for each in _outputs(body, kind) if each.HasField("alias")]
    return list(body.aliases) if kind == "with_columns" else named


def _walk(message: Any, across_relations: bool = False) -> Iterator[Any]:
    """The expressions in a message, outermost first. A lambda's are not evaluated row by row."""
    for child in children_of(message):
        name = child.DESCRIPTOR.name
        if name == "Expression":
            yield child
        if name != "LambdaFunction" and (across_relations or name != "Relation"):
            yield from _walk(child, across_relations)


def _arguments(expression: Any) -> list[Any]:
    function = expression.unresolved_function
    return [] if function.function_name == "count" else list(function.arguments)


def _has_star(expression: Any) -> bool:
    return any(
        each.WhichOneof("expr_type") in ("unresolved_star", "unresolved_regex")
        or re.search(r"[(,.]\s*\*", each.expression_string.expression)
        for each in (expression, *_walk(expression))
    )


def _relations_in(message: Any) -> Iterator[Any]:
    for child in children_of(message):
        yield from [child] if child.DESCRIPTOR.name == "Relation" else _relations_in(child)


def _subtree(relation: Any) -> Iterator[Any]:
    yield relation
    for child in _relations_in(relation):
        yield from _subtree(child)


def _follows_step(relation: Any) -> bool:
    """Whether all these rows have come through a step."""
    while len(inputs := list(_relations_in(relation))) == 1:
        if any(each.name[0].startswith(_PREFIX) for each in relation.with_columns.aliases):
            return True
        relation = inputs[0]
    return False


def _parses_strictly(relation: Any) -> bool:
    """What such a reader takes for malformed depends on the columns that it is asked for."""
    source = relation.read.data_source
    described = f"{dict(source.options)} {source.schema}"
    return bool(
        re.search(r"dropmalformed|failfast|corrupt_?(record|files)", described, re.IGNORECASE)
    )


def _identity(call: Any) -> bytes:
    """Equal for two calls that differ only in where they were written."""
    bare = _copy(call)
    for each in (bare, *_walk(bare)):
        each.ClearField("common")
    return bytes(bare.SerializeToString())


def _copy(message: Any) -> Any:
    copy = type(message)()
    copy.CopyFrom(message)
    return copy


def _expression(**fields: Any) -> Any:
    return part("proto", "Expression")(**fields)


def _column(name: str) -> Any:
    return _expression(unresolved_attribute={"unparsed_identifier": name})


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _function(name: str, *arguments: Any) -> Any:
    return _expression(unresolved_function={"function_name": name, "arguments": arguments})


def _alias(expression: Any, name: str) -> Any:
    return _expression(alias={"expr": expression, "name": [name]})


def _relation(kind: str, source: Any, **fields: Any) -> Any:
    return part("proto", "Relation")(**{kind: {"input": source, **fields}})


def _with(source: Any, name: str, expression: Any) -> Any:
    return _relation("with_columns", source, aliases=[_alias(expression, name).alias])
