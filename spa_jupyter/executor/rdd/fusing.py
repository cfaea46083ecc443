"""Compiles consecutive per-record steps into one loop.

PySpark calls each user function through a Python wrapper. A loop with a `try` around each call
replaces those wrappers, which is how guarding comes to cost less than not guarding.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain, repeat
from types import CodeType
from typing import Any

from ..paths import SHIPPED_PREFIX
from .pipeline import Shape

FLAT = (Shape.FLAT_MAP, Shape.FLAT_MAP_VALUES)
_UNPACK = "if type(items) is not list: items = unpacked(items, {k}, v)"
_BODIES = {
    Shape.MAP: ["v = f{k}(v)"],
    Shape.FILTER: ["if not f{k}(v): continue"],
    Shape.MAP_VALUES: ["v = (v[0], f{k}(v[1]))"],
    Shape.KEY_BY: ["v = (f{k}(v), v)"],
    Shape.FOREACH: ["f{k}(v)", "continue"],
    Shape.FLAT_MAP: ["items = f{k}(v)", _UNPACK, "v = items"],
    Shape.FLAT_MAP_VALUES: ["items = f{k}(v[1])", _UNPACK, "v = zip(repeat(v[0]), items)"],
}


@cache
def _loop(shapes: tuple[Shape, ...], feeds: bool) -> tuple[CodeType, dict[int, int]]:
    """The code, and which step each of its lines belongs to."""
    step_on_line = {}
    names = "".join(f", f{k}" for k in range(len(shapes)))
    lines = [
        f"def loop(source, ended, failed, unpacked, waiting, feed{names}):",
        " for v in source:",
    ]
    if feeds:
        lines.append("  if waiting: feed(v)")
    for k, shape in enumerate(shapes):
        lines.append("  try:")
        for line in _BODIES[shape]:
            lines.append(f"   {line.format(k=k)}")
            step_on_line[len(lines)] = k
        # `failed` returns only if it has dropped the value.
        lines += ["  except BaseException as error:", f"   failed(error, {k}, v)", "   continue"]
    lines += ["  yield v", " ended.append(True)"]
    return compile("\n".join(lines), f"{SHIPPED_PREFIX}/loop", "exec"), step_on_line


def restartable(start: Callable[[list[bool]], Iterator[object]]) -> Iterator[Any]:
    """A generator dies when it raises, but `map` does not, and user code may catch and read on."""

    def attempts() -> Iterator[Iterator[object]]:
        ended: list[bool] = []
        while not ended:
            yield start(ended)

    return chain.from_iterable(attempts())


def fuse(
    source: Iterable[object],
    shapes: tuple[Shape, ...],
    functions: list[Callable[..., Any]],
    *,
    failed: Callable[[BaseException, int, object], None],
    unpacked: Callable[[object, int, object], Iterable[object]],
    waiting: list[object] | None,
    feed: Callable[[object], None],
) -> Iterator[object]:
    """Apply steps of which only the last may be a flat one."""
    code, step_on_line = _loop(shapes, waiting is not None)
    namespace: dict[str, Any] = {"repeat": repeat, "step_on_line": step_on_line}
    exec(code, namespace)
    loop = namespace["loop"]
    output = restartable(
        lambda ended: loop(source, ended, failed, unpacked, waiting, feed, *functions)
    )
    # The same `chain` as in PySpark's flatMap, so it behaves the same after an error.
    return chain.from_iterable(output) if shapes[-1] in FLAT else output
