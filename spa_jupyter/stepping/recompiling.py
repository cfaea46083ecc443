"""Compiles one function again, with breakpoint checks in it."""

import __future__

import ast
import copy
import marshal
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType
from typing import Any

from spa_jupyter.executor.live_code.breakpoints import PROBE_MARKER, codes_in
from spa_jupyter.patching.definitions import Definition, compile_quietly

_NAME = "<checked>"
_CHECK = """
try:
    if {probe!r}.on and CONDITION:
        {probe!r}.hit()
except {probe!r}.Error:
    {probe!r}.failed()
"""


@dataclass(frozen=True)
class Check:
    id: str
    when: str | None
    before: ast.stmt | None
    """None in a lambda."""


@lru_cache(maxsize=128)
def checked_code(definition: Definition, checks: tuple[Check, ...]) -> bytes:
    """Marshalled code that can take the original's place: same lines, names and free variables."""
    original, copies = definition.code, dict[int, Any]()
    node = copy.deepcopy(definition.node, copies)
    if isinstance(node, ast.Lambda):
        # An expression cannot hold a `try`, so the lambda becomes a function.
        function: Any = ast.copy_location(ast.parse("def f(): pass").body[0], node)
        function.args = node.args
        function.body = [ast.copy_location(ast.Return(node.body), node.body)]
    else:
        function = node
    result = function.body[-1]
    for check in checks:
        _insert(function, result if check.before is None else copies[id(check.before)], check)
    # Under its own name, a recursive call would turn into a free variable.
    function.name, function.type_params = _NAME, []
    flags = original.co_flags & __future__.annotations.compiler_flag
    module = compile_quietly(_enclosed(function, definition), original.co_filename, flags)
    code = next(each for each in codes_in(module) if each.co_name == _NAME)
    code = _renamed(code, code.co_qualname, original.co_qualname)
    return marshal.dumps(code.replace(co_name=original.co_name, co_flags=original.co_flags))


def _insert(function: ast.AST, statement: ast.stmt, check: Check) -> None:
    guard: Any = ast.parse(_CHECK.format(probe=PROBE_MARKER + check.id)).body[0]
    guard.body[0].test.values[1] = ast.parse((check.when or "True").strip(), mode="eval").body
    for node in ast.walk(guard):
        ast.copy_location(node, statement)
        if hasattr(node, "lineno") and statement.end_lineno != statement.lineno:
            # The compiler puts a method call on the last line of its node.
            vars(node).update(end_lineno=statement.lineno, end_col_offset=statement.col_offset)
    blocks = (block for node in ast.walk(function) for _, block in ast.iter_fields(node))
    block = next(each for each in blocks if isinstance(each, list) and statement in each)
    block.insert(block.index(statement), guard)


def _enclosed(function: ast.stmt, definition: Definition) -> ast.Module:
    """The function in a scope that has just its free variables."""
    free = ", ".join(name for name in definition.code.co_freevars if name != "__class__")
    module: Any = ast.parse(f"def outer({free}):\n class Owner: pass")
    outer = module.body[0]
    outer.name = "<outer>"
    if definition.class_name:
        # The class is there for name mangling and `super()`. Its name must not become a variable.
        owner = outer.body[0]
        owner.name, owner.body = definition.class_name, [function]
        if definition.class_name not in definition.code.co_freevars:
            outer.body.insert(0, ast.copy_location(ast.Global([definition.class_name]), owner))
    else:
        outer.body = [function]
    enclosed: ast.Module = module
    return enclosed


def _renamed(code: CodeType, old: str, new: str) -> CodeType:
    def rename(constant: object) -> object:
        if isinstance(constant, CodeType):
            return _renamed(constant, old, new)
        if isinstance(constant, str) and constant.startswith(old):  # a class's `__qualname__`
            return new + constant.removeprefix(old)
        return constant

    qualname = code.co_qualname.replace(old, new, 1)
    return code.replace(co_qualname=qualname, co_consts=tuple(map(rename, code.co_consts)))
