"""The text of one function: finding it, reading a replacement for it, and splicing that in."""

import ast
import io
import tokenize
from dataclasses import dataclass
from textwrap import indent
from types import CodeType

from spa_jupyter.executor.live_code.reloading import lines_of
from spa_jupyter.model.errors import Refused
from spa_jupyter.model.failures import Place
from spa_jupyter.patching.codes import key_of
from spa_jupyter.patching.definitions import (
    Definition,
    Function,
    compile_quietly,
    definitions_from,
    source_of,
)

PIPELINE = (
    "A change to the pipeline itself needs the cell run again; "
    "upstream caches and shuffles are kept."
)
_OPERATIONS = (
    "map flatMap filter mapValues flatMapValues mapPartitions mapPartitionsWithIndex keyBy groupBy "
    "reduceByKey groupByKey sortBy distinct select withColumn where collect parallelize"
)
_TRANSFORMATIONS = frozenset(_OPERATIONS.split())


@dataclass(frozen=True)
class Written:
    """A definition, and the source that it stands in."""

    definition: Definition
    source: str

    @property
    def text(self) -> str:
        node = self.definition.node
        if isinstance(node, ast.Lambda):
            text = ast.get_source_segment(self.source, node) or ""
            try:
                ast.parse(text)
            except SyntaxError:  # its lines were held together by the call's brackets
                return f"({text})"
            return text
        lines = lines_of(self.source)[_first_line(node) - 1 : node.end_lineno]
        return _shifted("".join(lines), lines[0][: node.col_offset], "").rstrip("\n")


def written_at(place: Place, source: str) -> Written:
    span = place.span
    holding = []
    for definition in definitions_from(place.file, source):
        node = definition.node
        inside = _first_line(node) <= place.line <= (node.end_lineno or 0)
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
    return Written(holding[-1], source)


def written_as(code: CodeType, source: str | None = None) -> Written | None:
    source = source_of(code.co_filename) if source is None else source
    *_, line, end = key_of(code)
    for definition in definitions_from(code.co_filename, source):
        if (definition.code.co_name, *key_of(definition.code)[2:]) == (code.co_name, line, end):
            return Written(definition, source)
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


def spliced(old: Written, new: Replacement) -> str:
    """The source of a module with one of its functions replaced."""
    node, function, lines = old.definition.node, new.function, lines_of(old.source)
    tree, given = ast.parse(old.source), lines_of(new.text)
    holding = [
        each
        for each in ast.walk(tree)
        if isinstance(each, ast.stmt) and _first_line(each) <= node.lineno <= (each.end_lineno or 0)
    ]

    def whole(each: ast.stmt | ast.Lambda) -> str:
        return "".join(given[_first_line(each) - 1 : each.end_lineno])

    text = ast.get_source_segment(new.text, function) or ""
    if isinstance(node, ast.Lambda):
        before = lines[node.lineno - 1].encode()[: node.col_offset].decode()
        after = lines[(node.end_lineno or 0) - 1].encode()[node.end_col_offset :].decode()
        inline = f"({text})" if "\n" in text else text
        name = getattr(function, "name", inline)
        lines[node.lineno - 1 : node.end_lineno] = [before + name + after]
        if not isinstance(function, ast.Lambda):
            margin = " " * holding[-1].col_offset
            lines.insert(_first_line(holding[-1]) - 1, _shifted(whole(function), "", margin))
    else:
        if isinstance(function, ast.Lambda):
            text = f"def {node.name}({ast.unparse(function.args)}):\n"
            text += indent(f"return {ast.unparse(function.body)}\n", "    ")
        else:
            alias = "" if function.name == node.name else f"{node.name} = {function.name}\n"
            text = whole(function) + alias
        margin = lines[node.lineno - 1][: node.col_offset]
        lines[_first_line(node) - 1 : node.end_lineno] = [_shifted(text, "", margin)]
    lines.insert(_first_line(holding[0]) - 1, "".join(dict.fromkeys(map(whole, new.around))))
    source = "".join(lines)
    try:
        compile_quietly(ast.parse(source), "<edit>")
    except SyntaxError as error:
        raise syntax_error(SyntaxError(error.msg)) from None
    return source


def _first_line(node: ast.stmt | ast.Lambda) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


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
