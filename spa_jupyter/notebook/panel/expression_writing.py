"""Writes an edited expression into the user's code, where it is certain which text it replaces."""

import ast
import json
import linecache
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from pyspark.sql import Column

from spa_jupyter.spark.call_sites import CallSite
from spa_jupyter.spark.datasets import is_dataframe
from spa_jupyter.spark.sql.text import Sql

_FUNCTIONS = ("pyspark.sql.functions", "pyspark.sql.connect.functions")
_NAMING = ("select", "groupBy", "groupby")
"""The steps in which an expression names its own column."""
_OF_COLUMNS = (ast.Call, ast.Attribute, ast.Subscript, ast.BinOp, ast.UnaryOp, ast.Compare)
_PLAIN = (ast.Constant, ast.keyword, ast.expr_context, ast.operator, ast.unaryop, ast.cmpop)


@dataclass(frozen=True)
class Written:
    """A piece of source, within its lines."""

    before: str
    text: str
    after: str
    is_alone: bool
    """Whether its cell has that text only once."""

    def replaced_in(self, source: str, text: str) -> str | None:
        lines = self.before + self.text + self.after
        if f"\n{source}\n".count(f"\n{lines}\n") == 1:
            changed = f"\n{self.before}{text}{self.after}\n"
            return f"\n{source}\n".replace(f"\n{lines}\n", changed)[1:-1]
        # Another edit may have changed its line.
        is_found = self.is_alone and source.count(self.text) == 1
        return source.replace(self.text, text) if is_found else None


def code_for(site: CallSite | None, sql: str, name: str | None = None) -> str:
    """The text to put in the old expression's place, whose column had that `name`."""
    if site is None or site.in_sql or site.step in ("sql", "selectExpr"):
        is_call = Sql.of(sql).words[1:] in ([], ["("])
        return sql if is_call else f"({sql})"
    quoted = f'"{sql}"' if sql.isprintable() and not {*'"\\'} & {*sql} else repr(sql)
    alias = f".alias({json.dumps(name, ensure_ascii=False)})" if name else ""
    return f"{_name_of_expr() or 'F.expr'}({quoted}){alias if site.step in _NAMING else ''}"


def written_at(site: CallSite, sql: str, is_old: Callable[[str | Column], bool]) -> Written | None:
    """None unless the text at that place, taken by itself, is the very expression that failed.

    Spark gives an implicit cast the place of its operator, and a loop's line stands for many.
    """
    first, last, start, end = site.positions
    lines = linecache.getlines(site.file)
    if not (first and last and last <= len(lines)) or start is None or end is None:
        return None
    whole = "".join(lines[first - 1 : last]).removesuffix("\n").encode()
    end += len("".join(lines[first - 1 : last - 1]).encode())
    before, text, after = (each.decode() for each in (whole[:start], whole[start:end], whole[end:]))
    source, code = "".join(lines), code_for(site, sql)
    written = Written(before, text, after, source.count(text) == 1)
    if site.in_sql:
        is_certain = _fits_in_string(source, written, code) and is_old(text)
    else:
        column = _column_in(text) if code.startswith(f"{_name_of_expr()}(") else None
        is_certain = column is not None and is_old(column)
    return written if is_certain else None


def _fits_in_string(source: str, written: Written, code: str) -> bool:
    """Whether Python reads the new text as it stands, whatever quotes are around it."""
    changed = written.replaced_in(source, code)
    if changed is None or {*"\\{}%"} & {*code} or "--" in code:
        return False
    with suppress(SyntaxError, ValueError):
        old, new = (list(ast.walk(ast.parse(each))) for each in (source, changed))
        texts = (each.value for each in new if isinstance(each, ast.Constant))
        return len(old) == len(new) and any(code in each for each in texts if isinstance(each, str))
    return False


def _column_in(text: str) -> Column | None:
    """Only if it is made of constants, columns and PySpark's functions: nothing else may run."""
    with suppress(Exception):
        tree = ast.parse(f"({text})", mode="eval")
        if _is_plain(tree.body):
            column = eval(compile(tree, "<expression>", "eval"), dict(_namespace()))
            return column if isinstance(column, Column) else None
    return None


def _is_plain(node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return _is_of_functions(_namespace().get(node.id))
    match node:
        case ast.Attribute(ast.Name(owner), name) if is_dataframe(_namespace().get(owner)):
            return not hasattr(type(_namespace()[owner]), name)
        case ast.Subscript(ast.Name(owner), ast.Constant(str())):
            return is_dataframe(_namespace().get(owner))
    parts = ast.iter_child_nodes(node)
    return isinstance(node, _OF_COLUMNS + _PLAIN) and all(map(_is_plain, parts))


def _is_of_functions(value: object) -> bool:
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    return str(module).startswith((*_FUNCTIONS, "pyspark.sql.types")) and not hasattr(value, "func")


def _name_of_expr() -> str | None:
    for name, value in _namespace().items():
        if isinstance(value, ModuleType) and value.__name__ in _FUNCTIONS and name[0] != "_":
            return f"{name}.expr"
    return "expr" if _is_of_functions(_namespace().get("expr")) else None


def _namespace() -> dict[str, Any]:
    return vars(sys.modules["__main__"])
