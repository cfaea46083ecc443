"""The functions and lambdas of a source file, each with its syntax and its compiled code."""

import ast
import linecache
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from inspect import CO_NESTED
from types import CodeType
from typing import Any

from spa_jupyter.executor.live_code.breakpoints import Extent, codes_in, lies_within

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_UNNAMED = "<unnamed>"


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
    return tuple(_walk(tree, list(codes_in(module)), None, None))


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
