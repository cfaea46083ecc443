"""Finds a lambda or a nested function as it is written now, for a test that cannot import it."""

import ast
from collections.abc import Iterator, Mapping
from copy import deepcopy
from importlib import import_module
from typing import Any

from spa_jupyter.model.cell_numbers import cell_numbers
from spa_jupyter.model.errors import BadOption
from spa_jupyter.patching.definitions import Definition, definitions_from, source_of

_HOLE = ast.dump(ast.Constant(...))
_ANY_FUNCTION = ast.parse("lambda: ...", mode="eval").body


def function_in(where: str, module: str = "__main__", /, **variables: object) -> Any:
    """A lambda or nested function, from the latest cell that has it or from a module's file.

    `where` is its statement with `...` in its place, or a qualified name such as `job.parse`.
    `variables` are those that it reads from the function around it.
    """
    found = find(where, module)
    if found is None:
        home = "No cell that has run" if module == "__main__" else f"No code of {module}"
        raise BadOption(f"{home} holds {where} exactly once. Write it as it now stands.")
    file, node = found
    space = {**vars(import_module(module)), **variables}
    if isinstance(node, ast.expr):
        return eval(compile(ast.Expression(node), file, "eval"), space)
    exec(compile(ast.Module([bare(node)], []), file, "exec"), space)
    return space[node.name]


def where_is(definition: Definition) -> str | None:
    """What `function_in` knows it by. None for a lambda in the head of a compound statement."""
    if not isinstance(node := definition.node, ast.Lambda):
        return _dotted(definition)
    for statement in _simple_statements(definition.source):
        if _extent(node) in map(_extent, _lambdas(statement)):
            return ast.unparse(_Blanking(node).visit(statement))
    return None


def find(where: str, module: str) -> tuple[str, Any] | None:
    """The file, and the function's node."""
    pattern = ast.parse(where).body[0]
    for file in _files_of(vars(import_module(module))):
        source = source_of(file)
        found: list[ast.AST] = [
            each.node for each in definitions_from(file, source) if _dotted(each) == where
        ]
        for statement in _simple_statements(source):
            holes: list[ast.AST] = []
            found += holes if _matches(pattern, statement, holes) else []
        if found:
            return (file, found[0]) if len(found) == 1 else None
    return None


def bare(definition: Any) -> Any:
    """Without decorators and annotations, whose names may be those of the function around it."""
    node = deepcopy(definition)
    node.decorator_list, node.returns = [], None
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return node


def _dotted(definition: Definition) -> str:
    return definition.code.co_qualname.replace("<locals>.", "")


def _files_of(space: Mapping[str, Any]) -> list[str]:
    """The latest first."""
    if file := space.get("__file__"):
        return [file]
    counts = cell_numbers()
    return sorted(counts, key=counts.__getitem__, reverse=True)


def _simple_statements(source: str) -> Iterator[ast.stmt]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt) and not isinstance(node, ast.Match):
            yield from () if hasattr(node, "body") else (node,)


def _lambdas(node: ast.AST) -> Iterator[ast.Lambda]:
    return (each for each in ast.walk(node) if isinstance(each, ast.Lambda))


def _extent(node: ast.Lambda) -> tuple[int, int]:
    return node.lineno, node.col_offset


class _Blanking(ast.NodeTransformer):
    """The statement's other lambdas may be mended too, so they are left out as well."""

    def __init__(self, wanted: ast.Lambda) -> None:
        self._wanted = _extent(wanted)

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        if _extent(node) == self._wanted:
            return ast.Constant(...)
        holds_it = self._wanted in map(_extent, _lambdas(node))
        return self.generic_visit(node) if holds_it else _ANY_FUNCTION


def _matches(pattern: object, code: object, holes: list[ast.AST]) -> bool:
    if isinstance(pattern, list) and isinstance(code, list):
        pairs = zip(pattern, code, strict=False)
        return len(pattern) == len(code) and all(_matches(*pair, holes) for pair in pairs)
    if not (isinstance(pattern, ast.AST) and isinstance(code, ast.AST)):
        return pattern == code
    if ast.dump(pattern) == _HOLE:
        holes.append(code)
        return True
    if ast.dump(pattern) == ast.dump(_ANY_FUNCTION):
        return True
    return type(pattern) is type(code) and all(
        _matches(part, getattr(code, name, None), holes) for name, part in ast.iter_fields(pattern)
    )
