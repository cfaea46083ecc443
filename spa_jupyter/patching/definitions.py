"""The functions and lambdas of a source file: finding one, and putting another in its place."""

import ast
import io
import linecache
import tokenize
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from inspect import CO_NESTED
from textwrap import indent
from types import CodeType
from typing import Any

from spa_jupyter.executor.live_code.breakpoints import Extent, codes_in, lies_within
from spa_jupyter.executor.live_code.reloading import lines_of
from spa_jupyter.model.errors import Refused
from spa_jupyter.model.failures import Place
from spa_jupyter.model.source import top_line
from spa_jupyter.patching.codes import key_of

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_UNNAMED = "<unnamed>"

PIPELINE = (
    "A change to the pipeline itself needs the cell run again; "
    "upstream caches and shuffles are kept."
)
_OPERATIONS = (
    "map flatMap filter mapValues flatMapValues mapPartitions mapPartitionsWithIndex keyBy groupBy "
    "reduceByKey groupByKey sortBy distinct select withColumn where collect parallelize"
)
_TRANSFORMATIONS = frozenset(_OPERATIONS.split())


@dataclass(frozen=True, eq=False)
class Definition:
    node: Function
    code: CodeType
    parent: "Definition | None"
    class_name: str | None
    """The innermost enclosing class, which private names are mangled with."""
    source: str = field(repr=False)
    """That of the whole file or cell."""

    @property
    def text(self) -> str:
        node = self.node
        if isinstance(node, ast.Lambda):
            text = ast.get_source_segment(self.source, node) or ""
            try:
                ast.parse(text)
            except SyntaxError:  # its lines were held together by the call's brackets
                return f"({text})"
            return text
        lines = lines_of(self.source)[top_line(node) - 1 : node.end_lineno]
        return _shifted("".join(lines), lines[0][: node.col_offset], "").rstrip("\n")

    @property
    def body(self) -> Extent | None:
        return _body(self.node)

    @property
    def variables(self) -> set[str]:
        return {*self.code.co_varnames, *self.code.co_cellvars, *self.code.co_freevars}

    def defines(self, code: CodeType) -> bool:
        return _is_code_of(self.node, code) and code.co_qualname == self.code.co_qualname

    def statements(self) -> Iterator[ast.stmt]:
        """Its own that run, in source order; none of a nested function's."""
        if not isinstance(self.node, ast.Lambda):
            documented = ast.get_docstring(self.node) is not None
            for statement in self.node.body[documented:]:
                yield from _statements(statement)


def source_of(file: str) -> str:
    linecache.checkcache(file)
    return "".join(linecache.getlines(file))


def definitions_in(file: str) -> tuple[Definition, ...]:
    """Outer ones first. Empty if there is no source that compiles."""
    return definitions_from(file, source_of(file))


def compile_quietly(tree: ast.Module, file: str, flags: int = 0) -> CodeType:
    # The user saw these warnings when the code was first compiled.
    with warnings.catch_warnings(action="ignore"):
        code: CodeType = compile(tree, file, "exec", flags, dont_inherit=True)
    return code


@lru_cache(maxsize=128)
def definitions_from(file: str, source: str) -> tuple[Definition, ...]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
        module = compile_quietly(tree, file, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    except (SyntaxError, ValueError):
        return ()
    codes = list(codes_in(module))

    def walk(node: ast.AST, parent: Definition | None, owner: str | None) -> Iterator[Definition]:
        if isinstance(node, ast.ClassDef):
            owner = node.name
        elif isinstance(node, Function) and (code := _take_code(node, codes)):
            parent = Definition(node, code, parent, owner, source)
            yield parent
        for child in ast.iter_child_nodes(node):
            yield from walk(child, parent, owner)

    return tuple(walk(tree, None, None))


def _take_code(node: Function, codes: list[CodeType]) -> CodeType | None:
    # Each code is taken once: an outer lambda's also has positions in an inner one's body.
    found = next((at for at, code in enumerate(codes) if _is_code_of(node, code)), None)
    return None if found is None else codes.pop(found)


def as_def(node: Function) -> Any:
    """A def as it is, or one that is made of a lambda's own parts."""
    if not isinstance(node, ast.Lambda):
        return node
    function: Any = ast.copy_location(ast.parse("def f(): pass").body[0], node)
    function.name, function.args = "<lambda>", node.args
    function.body = [ast.copy_location(ast.Return(node.body), node.body)]
    return function


def compile_in_place_of(
    old: CodeType, node: Any, free: Iterable[str], class_name: str | None, file: str, flags: int = 0
) -> CodeType:
    """Compile a def, which is used up, in a scope that has just these free variables."""
    # Under its own name, a recursive call would turn into a free variable.
    name, node.name, node.type_params = node.name, _UNNAMED, []
    # The class is there so that private names are mangled.
    owner = f"class {class_name}:\n " if class_name else ""
    tree = ast.parse(f"{owner}def outer(): pass")
    outer = next(each for each in ast.walk(tree) if isinstance(each, ast.FunctionDef))
    outer.args.args, outer.body = [ast.arg(each) for each in free], [node]
    module = compile_quietly(ast.fix_missing_locations(tree), file, flags)
    code = next(each for each in codes_in(module) if each.co_name == _UNNAMED)
    code = _renamed(code, code.co_qualname, old.co_qualname.removesuffix(old.co_name) + name)
    nested = old.co_flags & CO_NESTED
    return code.replace(co_name=name, co_flags=code.co_flags & ~CO_NESTED | nested)


def _renamed(code: CodeType, old: str, new: str) -> CodeType:
    def rename(constant: object) -> object:
        if isinstance(constant, CodeType):
            return _renamed(constant, old, new)
        if isinstance(constant, str) and constant.startswith(old):  # a class's `__qualname__`
            return new + constant.removeprefix(old)
        return constant

    qualname = code.co_qualname.replace(old, new, 1)
    return code.replace(co_qualname=qualname, co_consts=tuple(map(rename, code.co_consts)))


def _body(node: Function) -> Extent | None:
    if not isinstance(node, ast.Lambda):
        return None
    body = node.body
    return body.lineno, body.col_offset, body.end_lineno or 0, body.end_col_offset or 0


def _is_code_of(node: Function, code: CodeType) -> bool:
    name = getattr(node, "name", "<lambda>")
    if (code.co_name, code.co_firstlineno) != (name, top_line(node)):
        return False
    body = _body(node)
    return body is None or lies_within(code, body)


def _statements(node: ast.AST) -> Iterator[ast.stmt]:
    if isinstance(node, ast.stmt) and not isinstance(node, ast.Global | ast.Nonlocal):
        yield node
    if not isinstance(node, Function | ast.ClassDef | ast.expr):
        for child in ast.iter_child_nodes(node):
            yield from _statements(child)


def written_at(place: Place, source: str) -> Definition:
    span = place.span
    holding = []
    for definition in definitions_from(place.file, source):
        node = definition.node
        inside = top_line(node) <= place.line <= (node.end_lineno or 0)
        if inside and span and (body := definition.body):
            lines = lines_of(source)
            start = span.line, len(lines[span.line - 1][: span.column].encode())
            end = span.end_line, len(lines[span.end_line - 1][: span.end_column].encode())
            whole = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
            inside = (body[:2] <= start and end <= body[2:]) or (start, end) == whole
        name = place.function.rpartition(".")[2]
        if inside and (name == definition.code.co_name or name.endswith(("comp>", "expr>"))):
            holding.append(definition)
    if not holding:
        raise cannot_edit(
            f"There is no source for a function {place.function} at {place.where}. "
            "Define it again in a cell instead."
        )
    if not span and len(holding) > 1 and holding[-1].body:
        raise cannot_edit(f"{place.where} has several lambdas, and the frame does not say which.")
    return holding[-1]


def written_as(code: CodeType) -> Definition | None:
    place = code.co_name, *key_of(code)[2:]
    for definition in definitions_in(code.co_filename):
        if (definition.code.co_name, *key_of(definition.code)[2:]) == place:
            return definition
    return None


@dataclass(frozen=True)
class Replacement:
    """The text of an edit: one function, and perhaps statements around it."""

    text: str
    function: Function
    around: list[ast.stmt]


def read_replacement(text: str, name: str) -> Replacement:
    text = text.replace("\r\n", "\n").strip("\n")
    first = next((line for line in text.split("\n") if line.strip()), "")
    text = _shifted(text, first[: len(first) - len(first.lstrip())], "")
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError) as error:
        raise syntax_error(error) from None
    found: dict[ast.stmt, Function] = {}
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            found[node] = node
        elif isinstance(node, ast.Expr | ast.Assign) and isinstance(node.value, ast.Lambda):
            found[node] = node.value
        elif _builds_pipeline(node):
            raise cannot_edit(f"The edit changes the pipeline, not just the function. {PIPELINE}")
    if not found:
        raise cannot_edit(
            f"The edit holds no def or lambda to put in the function's place. {PIPELINE}"
        )
    named = [node for node in found if getattr(node, "name", None) == name]
    bare = [node for node in found if isinstance(node, ast.Expr)]
    read = {n.id: node for node in found for n in ast.walk(node) if isinstance(n, ast.Name)}
    uncalled = [node for node in found if read.get(getattr(node, "name", ""), node) is node]
    chosen = (named or bare or uncalled or list(found))[-1]
    return Replacement(text, found[chosen], [node for node in tree.body if node is not chosen])


def cannot_edit(reason: str) -> Refused:
    return Refused(reason, slug="edit-not-possible")


def syntax_error(error: Exception) -> Refused:
    line = f" on line {error.lineno}" if isinstance(error, SyntaxError) and error.lineno else ""
    return Refused(
        f"The edit has a syntax error{line}: {getattr(error, 'msg', error)}. Nothing was changed.",
        slug="new-code-fails",
    )


def _builds_pipeline(node: ast.AST) -> bool:
    if isinstance(node, ast.FunctionDef | ast.Lambda | ast.ClassDef):
        return False
    if isinstance(node, ast.Call) and getattr(node.func, "attr", "") in _TRANSFORMATIONS:
        return True
    return any(map(_builds_pipeline, ast.iter_child_nodes(node)))


def spliced(old: Definition, new: Replacement) -> str:
    """The source of a module with one of its functions replaced."""
    node, function, lines = old.node, new.function, lines_of(old.source)
    tree, given = ast.parse(old.source), lines_of(new.text)
    holding = [
        each
        for each in ast.walk(tree)
        if isinstance(each, ast.stmt) and top_line(each) <= node.lineno <= (each.end_lineno or 0)
    ]

    def whole(each: ast.stmt | ast.Lambda) -> str:
        return "".join(given[top_line(each) - 1 : each.end_lineno])

    text = ast.get_source_segment(new.text, function) or ""
    if isinstance(node, ast.Lambda):
        before = lines[node.lineno - 1].encode()[: node.col_offset].decode()
        after = lines[(node.end_lineno or 0) - 1].encode()[node.end_col_offset :].decode()
        inline = f"({text})" if "\n" in text else text
        name = getattr(function, "name", inline)
        lines[node.lineno - 1 : node.end_lineno] = [before + name + after]
        if not isinstance(function, ast.Lambda):
            margin = " " * holding[-1].col_offset
            lines.insert(top_line(holding[-1]) - 1, _shifted(whole(function), "", margin))
    else:
        if isinstance(function, ast.Lambda):
            text = f"def {node.name}({ast.unparse(function.args)}):\n"
            text += indent(f"return {ast.unparse(function.body)}\n", "    ")
        else:
            alias = "" if function.name == node.name else f"{node.name} = {function.name}\n"
            text = whole(function) + alias
        margin = lines[node.lineno - 1][: node.col_offset]
        lines[top_line(node) - 1 : node.end_lineno] = [_shifted(text, "", margin)]
    lines.insert(top_line(holding[0]) - 1, "".join(dict.fromkeys(map(whole, new.around))))
    source = "".join(lines)
    try:
        compile_quietly(ast.parse(source), "<edit>")
    except SyntaxError as error:
        raise syntax_error(SyntaxError(error.msg)) from None
    return source


def _shifted(text: str, old: str, new: str) -> str:
    """Exchange the margin, but not on lines that continue a string."""
    kept: set[int] = set()
    try:
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            kept.update(range(token.start[0] + 1, token.end[0] + 1))
    except (tokenize.TokenError, SyntaxError):
        kept.clear()
    return "".join(
        line if number in kept or not line.strip() else new + line.removeprefix(old)
        for number, line in enumerate(lines_of(text), 1)
    )
