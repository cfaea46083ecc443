"""The functions and lambdas of a source file, each with its syntax and its compiled code."""

import ast
import linecache
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType

from spa_jupyter.executor.live_code.breakpoints import Extent, codes_in, lies_within

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@dataclass(frozen=True, eq=False)
class Definition:
    node: Function
    code: CodeType
    parent: "Definition | None"
    class_name: str | None
    """The innermost enclosing class, which private names are mangled with."""

    @property
    def body(self) -> Extent | None:
        return _body(self.node)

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
    return tuple(_walk(tree, list(codes_in(module)), None, None))


def _walk(
    node: ast.AST, codes: list[CodeType], parent: Definition | None, class_name: str | None
) -> Iterator[Definition]:
    if isinstance(node, ast.ClassDef):
        class_name = node.name
    elif isinstance(node, Function) and (code := _take_code(node, codes)):
        parent = Definition(node, code, parent, class_name)
        yield parent
    for child in ast.iter_child_nodes(node):
        yield from _walk(child, codes, parent, class_name)


def _take_code(node: Function, codes: list[CodeType]) -> CodeType | None:
    # Each code is taken once: an outer lambda's also has positions in an inner one's body.
    found = next((at for at, code in enumerate(codes) if _is_code_of(node, code)), None)
    return None if found is None else codes.pop(found)


def _body(node: Function) -> Extent | None:
    if not isinstance(node, ast.Lambda):
        return None
    body = node.body
    return body.lineno, body.col_offset, body.end_lineno or 0, body.end_col_offset or 0


def _is_code_of(node: Function, code: CodeType) -> bool:
    first_line = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
    if (code.co_name, code.co_firstlineno) != (getattr(node, "name", "<lambda>"), first_line):
        return False
    body = _body(node)
    return body is None or lies_within(code, body)


def _statements(node: ast.AST) -> Iterator[ast.stmt]:
    if isinstance(node, ast.stmt) and not isinstance(node, ast.Global | ast.Nonlocal):
        yield node
    if not isinstance(node, Function | ast.ClassDef | ast.expr):
        for child in ast.iter_child_nodes(node):
            yield from _statements(child)
