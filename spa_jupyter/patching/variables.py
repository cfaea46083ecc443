"""Tells a variable that was set as part of a fix from one whose name was merely used again."""

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from types import CodeType, FunctionType

from spa_jupyter.executor.live_code.journal import MISSING
from spa_jupyter.patching.baseline import Scope
from spa_jupyter.patching.definitions import source_of
from spa_jupyter.patching.likeness import same


def variables_among(
    changes: Mapping[str, tuple[object, object]], scopes: list[Scope]
) -> Iterator[str]:
    """The changes that gave a variable of the notebook, or of a running function, other data."""
    own = [each for each in scopes if each.frame or each.space.get("__name__") == "__main__"]
    for name, (old, new) in changes.items():
        is_code = isinstance(new, CodeType | FunctionType | type)
        if old is not MISSING and not is_code and any(name in scope.was for scope in own):
            yield name


def assigned_beside(codes: Iterable[CodeType]) -> Callable[[str, object], bool]:
    """A test of whether a cell that holds one of these gave a name this value, by a plain `=`."""
    assigned: dict[str, ast.expr] = {}
    for file in {code.co_filename for code in codes}:
        with suppress(SyntaxError, ValueError):
            for node in ast.parse(source_of(file) or "").body:
                if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                    for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                        assigned.update(_pairs(target, node.value))

    def test(name: str, value: object) -> bool:
        try:
            return name in assigned and same(ast.literal_eval(assigned[name]), value)
        except (ValueError, TypeError):  # it was computed
            return True

    return test


def _pairs(target: ast.expr, value: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    if isinstance(target, ast.Name):
        yield target.id, value
    elif isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        for pair in zip(target.elts, value.elts, strict=False):
            yield from _pairs(*pair)
