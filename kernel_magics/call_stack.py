"""Reads the frames above an action: whether they can be left waiting, and who awaits its error."""

import ast
import builtins
import dis
import linecache
import sys
import traceback
from collections.abc import Iterator, Sequence
from types import FrameType, TracebackType

from spa_jupyter.executor.capture.exception_chains import hide_spa_frames
from spa_jupyter.executor.paths import is_library, is_spa

# The rest of IPython (%run, %%capture, a repr being shown), and these packages, hold state for the
# whole process, which other cells would meet half-changed.
_PLAIN_IPYTHON = {"run_ast_nodes", "run_code", "run_cell_magic", "run_line_magic", "time"}
_HOLDING_STATE = {"asyncio", "importlib", "_frozen_importlib", "bdb", "cProfile"}
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def callers() -> list[FrameType]:
    """Those of this greenlet, innermost first, less Spa's."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return [frame for frame in frames if not is_spa(frame.f_code.co_filename)]


def can_wait(frames: Sequence[FrameType]) -> bool:
    return not any(
        _package(frame) in _HOLDING_STATE
        or (_package(frame) == "IPython" and frame.f_code.co_name not in _PLAIN_IPYTHON)
        for frame in frames
    )


def is_expected(error: BaseException, frames: Sequence[FrameType]) -> bool:
    """Whether the user has an `except` around the action, or a library one that ends the error."""
    return any(_expects(frame, error) for frame in frames if _package(frame) != "IPython")


def as_if_raised(error: BaseException, frames: Sequence[FrameType]) -> None:
    """Give the error the traceback that it would have had on reaching IPython."""
    hide_spa_frames(error)
    for frame in frames:
        error.with_traceback(
            TracebackType(error.__traceback__, frame, frame.f_lasti, frame.f_lineno)
        )
        if _package(frame) == "IPython" and frame.f_code.co_name == "run_code":
            break


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _expects(frame: FrameType, error: BaseException) -> bool:
    entries = dis.Bytecode(frame.f_code).exception_entries  # type: ignore[attr-defined]
    if not any(entry.start <= frame.f_lasti < entry.end for entry in entries):
        return False
    if frame.f_code.co_name in ("<lambda>", "<genexpr>"):
        return False
    is_users = not is_library(frame.f_code.co_filename)
    if (scope := _scope(frame)) is None:
        # It may be a `with` or a `finally`, but a missed `except` would change what the code does.
        return is_users
    handlers = _handlers(scope, frame.f_lineno)
    return any(is_users or _swallows(handler, error, frame) for handler in handlers)


def _scope(frame: FrameType) -> ast.AST | None:
    code = frame.f_code
    if not (lines := linecache.getlines(code.co_filename, frame.f_globals)):
        return None
    try:
        tree = ast.parse("".join(lines))
    except (SyntaxError, ValueError):
        return None
    if code.co_name.startswith(("<module>", "<cell line:")):  # the second is IPython 7's
        return tree
    named = [
        node
        for node in ast.walk(tree)
        if isinstance(node, _SCOPES)
        and node.name == code.co_name
        and _holds([node], frame.f_lineno)
    ]
    return named[-1] if named else None


def _handlers(node: ast.AST, line: int) -> Iterator[ast.ExceptHandler]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, (ast.Try, ast.TryStar)) and _holds(child.body, line):
            yield from child.handlers
        if not isinstance(child, (*_SCOPES, ast.expr)):
            yield from _handlers(child, line)


def _holds(statements: Sequence[ast.stmt], line: int) -> bool:
    return statements[0].lineno <= line <= (statements[-1].end_lineno or line)


def _swallows(handler: ast.ExceptHandler, error: BaseException, frame: FrameType) -> bool:
    if isinstance(handler.body[-1], ast.Raise):
        return False
    if handler.type is None:
        return True
    nodes = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    kinds = (_value(node, frame) for node in nodes)
    return any(isinstance(kind, (type, tuple)) and isinstance(error, kind) for kind in kinds)


def _value(node: ast.expr, frame: FrameType) -> object:
    """Of a name, dotted or not. None for all else, which would take running the library's code."""
    if isinstance(node, ast.Attribute):
        return getattr(_value(node.value, frame), node.attr, None)
    if isinstance(node, ast.Name):
        spaces = (frame.f_locals, frame.f_globals, vars(builtins))
        return next((space[node.id] for space in spaces if node.id in space), None)
    return None
