"""Runs what the user types in a paused frame."""

import ast
import ctypes
import sys
import textwrap
from types import FrameType

_FILE = "<spa console>"
_UNSET = object()


class Entry:
    """Statements, an expression, or statements and then an expression."""

    def __init__(self, source: str) -> None:
        tree = ast.parse(textwrap.dedent(source).strip(), _FILE)
        kinds = {type(node) for node in ast.walk(tree)}
        self._expression = None
        if tree.body and isinstance(last := tree.body[-1], ast.Expr):
            tree.body.pop()
            self._expression = compile(ast.Expression(last.value), _FILE, "eval")
        self._statements = compile(tree, _FILE, "exec")
        self.has_value = self._expression is not None
        self.assigns = bool(tree.body) or ast.NamedExpr in kinds
        self.may_alter = self.assigns or ast.Call in kinds

    def run(self, frame: FrameType | None, given: object) -> object:
        """With no frame, as before a built-in is called, the only name is `value`."""
        # One namespace, so that comprehensions and lambdas see the frame's locals.
        before = {**frame.f_globals, **frame.f_locals} if frame else {"value": given}
        names = dict(before)
        try:
            exec(self._statements, names)
            return eval(self._expression, names) if self._expression else None
        finally:
            for name, value in names.items():
                if frame and name != "__builtins__" and before.get(name, _UNSET) is not value:
                    _assign(frame, name, value)


def _assign(frame: FrameType, name: str, value: object) -> None:
    code = frame.f_code
    is_local = name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars)
    if not is_local and (name in frame.f_globals or name in code.co_names):
        frame.f_globals[name] = value
        return
    frame.f_locals[name] = value
    if sys.version_info < (3, 13):  # from then on, f_locals writes through (PEP 667)
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))
