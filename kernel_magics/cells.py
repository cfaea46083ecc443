"""A %%spadebug cell as source code: how it is rewritten, what it defines, and how it is run."""

import ast
import hashlib
import os
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from IPython.core.inputtransformer2 import cell_magic

from spa_jupyter.api.debugging import Breakpoint
from spa_jupyter.model.cell_numbers import cache_in_running_cell
from spa_jupyter.model.source import label_of
from spa_jupyter.patching.definitions import source_of
from spa_jupyter.stepping.breakpoints import Request, resolve

_MAGIC = re.compile(r"\s*%%spadebug(?:\s+(?!\?+\s*$)(.*?))?\s*")
_AWAITING = (ast.Await, ast.AsyncFor, ast.AsyncWith)
_STARTS_SPARK = re.compile(r"getOrCreate\(|SparkContext\(|SparkSession\b")


class Unwrap:
    """An input transformer: the magic's line becomes a call that arms the rest of the cell.

    IPython then runs the body as it runs any cell. A magic that ran the body itself would lose
    top-level `await`, and a nested `run_cell` would report a failed cell as a success.
    """

    # Keeps it out of `check_complete`, so that a terminal goes on reading the cell's body.
    has_side_effects = True

    def __call__(self, lines: list[str]) -> list[str]:
        first = next((at for at, line in enumerate(lines) if line.strip()), 0)
        magic = _MAGIC.fullmatch(lines[first]) if lines else None
        body = textwrap.dedent("".join(lines[first + 1 :])).splitlines(keepends=True)
        if not (magic and any(line.strip() for line in body)):
            return lines
        call = f"get_ipython().run_cell_magic('spadebug', {magic[1] or ''!r}, None)\n"
        # IPython would strip blank lines at the top, and so shift every line number.
        return [*["#\n"] * first, call, *cell_magic(body)]


def is_pausable(statements: Sequence[ast.stmt]) -> bool:
    """Whether these are a %%spadebug cell's, under %%time at most, with no top-level `await`."""
    match statements:
        case [ast.Expr(ast.Call(ast.Attribute(attr="run_cell_magic"), arguments)), *_]:
            match arguments:
                case [ast.Constant("spadebug"), _, ast.Constant(None)]:
                    return not any(map(_awaits, statements))
                case [ast.Constant("time"), _, ast.Constant(str(body))]:
                    return body.lstrip().startswith("%%spadebug")
    return False


def _awaits(statement: ast.AST) -> bool:
    waiting = [statement]
    while waiting:
        node = waiting.pop()
        if isinstance(node, _AWAITING) or (isinstance(node, ast.comprehension) and node.is_async):
            return True
        if not isinstance(node, ast.AsyncFunctionDef):
            waiting += ast.iter_child_nodes(node)
    return False


def cached(shell: Any, body: str) -> str:
    """Give a body that came as a string a file name. Its lines count as if under the magic's."""
    return cache_in_running_cell(shell, "# %%spadebug\n" + shell.transform_cell(body))


def run(shell: Any, file: str) -> object:
    """Returns the value of the last expression."""
    tree = shell.transform_ast(shell.compile.ast_parse(source_of(file), filename=file))
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    spaces = shell.user_global_ns, shell.user_ns
    exec(shell.compile(tree, file, "exec"), *spaces)
    return last and eval(shell.compile(ast.Expression(last.value), file, "eval"), *spaces)


def history_name(shell: Any, file: str) -> str:
    """What an unnamed cell's runs are filed under: its notebook and its id, or else its source."""
    notebook = _notebook(shell)
    request = shell.get_parent() if hasattr(shell, "get_parent") else {}
    cell = (request.get("metadata") or {}).get("cellId")
    if notebook and cell:
        return f"{notebook}, cell {cell}"
    # Not the magic's own line: another option leaves it the same job.
    body = source_of(file).partition("spadebug")[2].partition("\n")[2]
    return f"cell {hashlib.sha256(body.strip().encode(errors='replace')).hexdigest()[:12]}"


def title(shell: Any, file: str) -> str:
    """Such as "Cell 4 of sales.ipynb"."""
    notebook = os.path.basename(_notebook(shell))
    return label_of(file).capitalize() + f" of {notebook}" * notebook.endswith(".ipynb")


def _notebook(shell: Any) -> str:
    return str(shell.user_ns.get("__session__") or os.environ.get("JPY_SESSION_NAME", ""))


def may_start_spark(file: str) -> bool:
    return bool(_STARTS_SPARK.search(source_of(file)) or {"spark", "sc"} & _bindings(file)[1])


def check_breakpoints(
    breakpoints: Iterable[Breakpoint], namespace: Mapping[str, object], file: str
) -> None:
    """Raise `BadOption` for any that will name nothing once the cell has run its definitions."""
    defined, assigned = _bindings(file)
    lasting = {name: value for name, value in namespace.items() if name not in defined}
    for point in breakpoints:
        path = str(point.where).partition(":")[0]
        name = path.rpartition("/")[2].partition(".")[0]
        # What an import or an assignment gives is known only at the action, which reports it.
        if name in defined or name not in assigned:
            resolve([Request("", point.where, point.when)], lasting, file)


def _bindings(file: str) -> tuple[set[str], set[str]]:
    """The names of the cell's functions and classes; and those that it assigns or imports."""
    try:
        tree = ast.parse(source_of(file))
    except SyntaxError:
        return set(), set()
    definitions = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
    assigned = set()
    for node in (n for top in tree.body if not isinstance(top, definitions) for n in ast.walk(top)):
        match node:
            case ast.Name(id=name, ctx=ast.Store()):
                assigned.add(name)
            case ast.alias(name=name, asname=alias):
                assigned.update([*name.split("."), alias or name])
            case ast.ImportFrom(module=str(name)):
                assigned.update(name.split("."))
    return {node.name for node in tree.body if isinstance(node, definitions)}, assigned
