"""Rebuilds an executor's frames as a real traceback, for `%debug`. No user code runs."""

import ast
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from types import CodeType, FunctionType, TracebackType

from spa_jupyter.model.failures import Place
from spa_jupyter.patching.revision import is_from_spa

CapturedFrame = tuple[Place, Mapping[str, object]]


def build_traceback(
    frames: Sequence[CapturedFrame], global_names: Mapping[str, object] | None = None
) -> TracebackType | None:
    """`frames` are outermost first."""
    # pdb would ask a loader for the source of the wrong module.
    names = {k: v for k, v in (global_names or {}).items() if k not in ("__loader__", "__spec__")}
    traceback = None
    for place, values in reversed(frames):
        entry = _entry(place, values, names)
        traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, place.line)
    return traceback


def offer_to_debugger(
    error: BaseException,
    frames: Sequence[CapturedFrame],
    global_names: Mapping[str, object] | None = None,
) -> None:
    """Make `%debug` and `pdb.pm()` open in `frames`. Replaces the traceback of `error`."""
    if not frames:
        return
    # Some versions of IPython drop the first frame, taking it for their own.
    first = Place("<executor>", "<spark>", "", 1), {"__tracebackhide__": True}
    names = {k: v for k, v in dict(global_names or {}).items() if not is_from_spa(v)}
    # A frame keeps its callers' frames alive, and those of this thread can hold every run.
    with ThreadPoolExecutor(1) as aside:
        traceback = aside.submit(build_traceback, [first, *frames], names).result()
    error = error.with_traceback(traceback)
    vars(sys).update(
        last_type=type(error), last_value=error, last_exc=error, last_traceback=traceback
    )


def _entry(place: Place, values: Mapping[str, object], names: dict[str, object]) -> TracebackType:
    """Fail in a function whose parameters are the locals and whose one line is the place's."""
    module = ast.parse("def frame(): raise None")
    definition = module.body[0]
    assert isinstance(definition, ast.FunctionDef)
    definition.args.args = [ast.arg(name) for name in values]
    for node in ast.walk(definition):
        vars(node).update(lineno=place.line, end_lineno=place.line, col_offset=0, end_col_offset=0)
    if place.source:
        definition.lineno = min(place.source_line, place.line)
    constants = compile(module, place.file, "exec").co_consts
    code = next(constant for constant in constants if isinstance(constant, CodeType))
    code = code.replace(co_name=place.function, co_qualname=place.function)
    try:
        FunctionType(code, names)(*values.values())
    except TypeError as error:
        entry = error.__traceback__ and error.__traceback__.tb_next
    assert entry is not None
    return entry
