"""Describes a change as a masked unified diff."""

import difflib
from types import CodeType, FunctionType

from spa_jupyter.executor.live_code.journal import MISSING
from spa_jupyter.model.fixing import Change
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.source import label_of
from spa_jupyter.patching.definitions import written_as
from spa_jupyter.patching.values import members
from spa_jupyter.spark.previews import Previewer

_MOST_LINES = 400
_MOST_NODES = 150


def change_of(name: str, before: str, after: str, masker: Masker) -> Change:
    old, new = masker.source(before).splitlines(), masker.source(after).splitlines()
    lines = list(difflib.unified_diff(old, new, f"{name} (ran)", f"{name} (now)", lineterm=""))
    if not lines:
        lines = [f"--- {name} (ran)", f"+++ {name} (now)", "@@ it differs in a part not shown @@"]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"@@ {len(lines) - _MOST_LINES:,} more lines are not shown @@"]
    return Change(name, "\n".join(lines))


def name_of(code: CodeType) -> str:
    if code.co_name == "<lambda>":
        return f"lambda in {label_of(code.co_filename)} line {code.co_firstlineno}"
    return code.co_qualname.rpartition("<locals>.")[2]


def text_of(name: str, value: object, masker: Masker) -> str:
    if value is MISSING:
        return ""
    if isinstance(value, staticmethod | classmethod | property):
        value = getattr(value, "fget", None) or value.__func__  # type: ignore[union-attr]
    if type(value) is FunctionType:
        value = getattr(value, "__wrapped__", value)
        value = getattr(value, "__code__", value)
    if isinstance(value, CodeType):
        written = written_as(value)
        return written.text if written else f"# {name_of(value)}: no source"
    if isinstance(value, type):
        shown = {n: m for n, m in members(value).items() if n[:2] != "__" or _is_written(m)}
        body = "\n".join(text_of(n, member, masker) for n, member in shown.items())
        bases = ", ".join(base.__name__ for base in value.__bases__ if base is not object)
        return "\n    ".join([f"class {value.__name__}({bases}):", *body.splitlines()])
    return f"{name} = {Previewer(masker, _MOST_NODES).preview(value, name).text}"


def _is_written(member: object) -> bool:
    return type(member) is FunctionType and written_as(member.__code__) is not None
