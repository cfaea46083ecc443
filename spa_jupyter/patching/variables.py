"""Judges a variable that has changed since a failure.

It may have been set as part of a fix, or its name merely used again. If a dataset was defined with
it, as in `select(col("n") * RATE)`, its old value is in the pipeline, out of a resume's reach.
"""

import ast
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date, timedelta
from functools import lru_cache
from itertools import islice
from numbers import Number
from pathlib import PurePath
from types import BuiltinFunctionType, CodeType, FunctionType

from pyspark.sql.types import DataType

from spa_jupyter.executor.live_code.journal import MISSING
from spa_jupyter.patching.applying import Findings, is_same_import
from spa_jupyter.patching.codes import key_of, outline
from spa_jupyter.patching.definitions import source_of
from spa_jupyter.patching.revision import Revision, Scope
from spa_jupyter.patching.values import is_pandas, same
from spa_jupyter.spark.classic.dataset_history import Site

_PLAIN = (str, bytes, Number, range, date, timedelta, PurePath, DataType, type(None))
_DEEPEST, _MOST_ITEMS = 4, 20


def names_read_at(sites: Iterable[Site], scopes: list[Scope]) -> Iterator[tuple[Scope, str, bool]]:
    """The globals that these calls read when they were made, and whether they called each."""
    spaces = [scope for scope in scopes if not scope.frame]
    notebooks = [scope for scope in spaces if scope.space.get("__name__") == "__main__"]
    for method, (file, line) in dict.fromkeys(sites):
        for home in [each for each in spaces if each.space.get("__file__") == file] or notebooks:
            for name, is_called in _calls_in(source_of(file)).get((method, line), ()):
                if name in home.was and name in home.now:
                    yield home, name, is_called


def is_left_behind(
    revision: Revision, findings: Findings, scope: Scope, name: str, is_called: bool
) -> bool:
    """Whether it has changed, and refreshing the job's functions does not apply that."""
    old, new = scope.was[name], scope.now[name]
    if not callable(old):
        return _is_plain(old, _DEEPEST) and revision.has_changed(scope, name)
    if old is new or not revision.has_changed(scope, name):
        return False
    if is_called and not hasattr(old, "returnType"):
        return _runs_otherwise(old, new)
    if not isinstance(old, FunctionType | BuiltinFunctionType):
        return False
    if isinstance(new, FunctionType) and is_same_import(old, new):
        return False
    code = getattr(getattr(old, "func", old), "__code__", None)
    is_swapped = code and revision.is_paired(old) and key_of(code) in findings.codes
    return not is_swapped and not any(each.old is old for each in findings.redefinitions)


def _runs_otherwise(old: object, new: object) -> bool:
    """Not the functions that it defines, nor a class's other methods: those are swapped."""
    before, after = (
        getattr(each.__init__ if isinstance(each, type) else each, "__code__", None)  # type: ignore[misc]
        for each in (old, new)
    )
    return bool(before and after and outline(before) != outline(after))


def _is_plain(value: object, depth: int) -> bool:
    """Others, such as a Column, seem changed whenever their cell has run again."""
    if isinstance(value, dict | list | tuple | set | frozenset):
        items = islice(value.values() if isinstance(value, dict) else value, _MOST_ITEMS)
        return depth > 0 and all(_is_plain(each, depth - 1) for each in items)
    return isinstance(value, _PLAIN) or is_pandas(value) or type(value).__name__ == "ndarray"


@lru_cache(maxsize=32)
def _calls_in(source: str) -> dict[tuple[str, int], list[tuple[str, bool]]]:
    """By method and line, the globals that each call reads there and then, and if it calls them."""
    try:
        waiting: list[tuple[ast.AST, frozenset[str]]] = [(ast.parse(source), frozenset())]
    except (SyntaxError, ValueError):
        return {}
    calls: dict[tuple[str, int], list[tuple[str, bool]]] = {}
    while waiting:
        node, own = waiting.pop()
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            own |= _bound_in(node)
        if isinstance(node, ast.Call) and isinstance(method := node.func, ast.Attribute):
            hidden = own | _bound_in(node, arguments=False)
            read = [each for each in _read_at_once(node) if each[0] not in hidden]
            for line in {node.lineno, method.end_lineno or 0}:
                calls.setdefault((method.attr, line), []).extend(read)
        waiting += [(child, own) for child in ast.iter_child_nodes(node)]
    return calls


def _bound_in(node: ast.AST, arguments: bool = True) -> set[str]:
    return {
        each.arg if isinstance(each, ast.arg) else each.id
        for each in ast.walk(node)
        if (arguments and isinstance(each, ast.arg))
        or (isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store))
    }


def _read_at_once(call: ast.Call) -> Iterator[tuple[str, bool]]:
    """A lambda reads its defaults at once, and the rest on the executors."""
    waiting: list[ast.AST] = [call]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Name):
            yield node.id, False
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            yield node.func.id, True
            waiting += [*node.args, *node.keywords]
        else:
            waiting += [node.args] if isinstance(node, ast.Lambda) else ast.iter_child_nodes(node)


def variables_among(
    changes: Mapping[str, tuple[object, object]], scopes: list[Scope]
) -> Iterator[str]:
    """The changes that gave a variable of the notebook, or of a running function, other data."""
    own = [each for each in scopes if each.frame or each.space.get("__name__") == "__main__"]
    for name, (old, new) in changes.items():
        is_code = isinstance(new, CodeType | FunctionType | type)
        if old is not MISSING and not is_code and any(name in scope.was for scope in own):
            yield name


def assigned_beside_code(
    changes: Mapping[str, tuple[object, object]], names: Iterable[str]
) -> Iterator[str]:
    """Those that a cell with some of the changed code gave their new value, by a plain `=`."""
    codes = (getattr(new, "__code__", new) for _, new in changes.values())
    assigned: dict[str, ast.expr] = {}
    for file in {code.co_filename for code in codes if isinstance(code, CodeType)}:
        with suppress(SyntaxError, ValueError):
            for node in ast.parse(source_of(file)).body:
                if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                    for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                        assigned.update(_pairs(target, node.value))
    for name in assigned.keys() & names:
        try:
            if same(ast.literal_eval(assigned[name]), changes[name][1]):
                yield name
        except (ValueError, TypeError):  # it was computed
            yield name


def _pairs(target: ast.expr, value: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    if isinstance(target, ast.Name):
        yield target.id, value
    elif isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        for pair in zip(target.elts, value.elts, strict=False):
            yield from _pairs(*pair)
