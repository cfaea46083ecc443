"""Finds the code that a breakpoint means, and compiles it with the check in it, for workers."""

import __future__

import ast
import builtins
import copy
import inspect
import marshal
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache, partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

from spa_jupyter.executor.live_code.breakpoints import PROBE_MARKER, Patch
from spa_jupyter.executor.paths import is_users_file
from spa_jupyter.model.errors import BadOption
from spa_jupyter.model.source import label_of
from spa_jupyter.patching.codes import global_names
from spa_jupyter.patching.definitions import (
    Definition,
    as_def,
    compile_in_place_of,
    definitions_in,
    source_of,
)
from spa_jupyter.patching.values import contents

_CHECK = """
try:
    if {probe!r}.on and CONDITION:
        {probe!r}.hit()
except {probe!r}.Error:
    {probe!r}.failed()
"""


@dataclass(frozen=True)
class Site:
    definition: Definition
    before: ast.stmt | None
    """None in a lambda."""
    nested: bool = True


def locate(where: object, namespace: Mapping[str, object], cell: str | None) -> list[Site]:
    match where:
        case (str(file), int(line)):
            return _at_line(file, line)
        case str():
            return _by_text(where.strip(), namespace, cell)
    if code := _code_of(where):
        return [_entry(_definition_of(code))]
    raise bad_breakpoint(
        f"A breakpoint cannot be set in a {type(where).__name__}. "
        'Give a Python function, "function", "function:LINE" or "file.py:LINE".'
    )


def module_of(file: str) -> ModuleType | None:
    """The imported module whose source is `file`; None for a cell or the main script."""
    found = (module for module, path in _module_files() if path == file)
    return next((module for module in found if module.__name__ != "__main__"), None)


def bad_breakpoint(reason: str) -> BadOption:
    return BadOption(reason, slug="bad-breakpoint")


def _module_files() -> Iterator[tuple[ModuleType, str]]:
    for module in list(sys.modules.values()):
        # Asking a lazy module for an attribute would import it.
        if type(module) is ModuleType and isinstance(path := vars(module).get("__file__"), str):
            yield module, path


def _by_text(where: str, namespace: Mapping[str, object], cell: str | None) -> list[Site]:
    name, _, number = where.rpartition(":")
    if not (name and number.strip().isdecimal()):
        name, number = where, ""
    if name.endswith(".py"):
        if not number:
            raise bad_breakpoint(f'A breakpoint in a file needs a line, as in "{name}:12".')
        return _at_line(_file_named(name), int(number))
    sites = []
    for definition in _named(name, namespace, cell):
        node = definition.node
        length = (node.end_lineno or node.lineno) - node.lineno + 1
        if not 1 <= int(number or 1) <= length:
            raise bad_breakpoint(
                f"{name} has lines 1 to {length}, its def being 1, and no {number}."
            )
        if int(number or 1) == 1:
            sites.append(_entry(definition))
        else:
            sites += _at_line(definition.code.co_filename, node.lineno + int(number) - 1)
    return sites


def _file_named(name: str) -> str:
    ending = os.sep + os.path.normpath(name)
    paths = {path for _, path in _module_files() if path == name or path.endswith(ending)}
    paths = {path for path in paths if is_users_file(path)} or paths
    if len(paths) > 1:
        raise bad_breakpoint(
            f"{name} could be {' or '.join(sorted(paths))}. Give more of its path."
        )
    if not paths:
        raise bad_breakpoint(
            f"No imported module has the file {name}. Import it before the action."
        )
    return paths.pop()


def _code_of(function: object) -> CodeType | None:
    while not isinstance(function, FunctionType) or hasattr(function, "__wrapped__"):
        if isinstance(function, partial):
            function = function.func
        elif inspect.ismethod(function):
            function = function.__func__
        elif isinstance(function, property):
            function = function.fget
        elif callable(function) and (inner := inspect.unwrap(function)) is not function:
            function = inner
        else:
            return None
    return function.__code__


def _definition_of(code: CodeType) -> Definition:
    for definition in definitions_in(code.co_filename):
        if definition.defines(code):
            return definition
    raise bad_breakpoint(
        f"The source of {code.co_name} is missing, or has changed since it was loaded, so it "
        "cannot have a breakpoint. Define it again, or call breakpoint() inside it."
    )


def _named(name: str, namespace: Mapping[str, object], cell: str | None) -> list[Definition]:
    def is_called_so(definition: Definition) -> bool:
        return f".{definition.code.co_qualname}".replace("<locals>.", "").endswith(f".{name}")

    first, *rest = name.split(".")
    value = namespace.get(first)
    for part in rest:
        value = getattr(value, part, None)
    if code := _code_of(value):
        # The name may be bound to a decorator's wrapper, which other functions share.
        is_wrapper = code.co_name != name.rpartition(".")[2] and "<locals>" in code.co_qualname
        if not is_wrapper:
            return [_definition_of(code)]
    files = list(dict.fromkeys([*filter(None, [cell]), *_files_of(namespace, value)]))
    for file in files:
        if found := list(filter(is_called_so, definitions_in(file))):
            return found
    if code:
        return [_definition_of(code)]
    known = {each.code.co_name for file in files for each in definitions_in(file)}
    guess = "".join(f" Did you mean {close}?" for close in get_close_matches(name, known, 1))
    raise bad_breakpoint(
        f"There is no Python function called {name!r} to set a breakpoint in.{guess}"
    )


def _files_of(namespace: Mapping[str, object], wrapper: object) -> Iterator[str]:
    """The user's files that the notebook refers to, latest first."""
    cells = wrapper.__closure__ or () if isinstance(wrapper, FunctionType) else ()
    values = [*map(contents, cells), *reversed(list(namespace.values()))]
    for value in values:
        file = vars(value).get("__file__") if type(value) is ModuleType else None
        members = vars(value).values() if issubclass(type(value), type) else [value]
        codes = (member.__code__ for member in members if type(member) is FunctionType)
        for each in (file, *(code.co_filename for code in codes)):
            if each and is_users_file(each):
                yield each


def _entry(definition: Definition) -> Site:
    first = next(definition.statements(), None)
    if first is None and definition.body is None:
        raise bad_breakpoint(f"{definition.code.co_name} has no code to stop at.")
    return Site(definition, first)


def _at_line(file: str, line: int) -> list[Site]:
    definitions = definitions_in(file)
    headed = [each for each in definitions if each.body is None and each.node.lineno == line]
    if headed:
        return [_entry(headed[0])]
    sites = []
    for definition in definitions:
        if first := next((each for each in definition.statements() if each.lineno == line), None):
            sites.append(Site(definition, first))
    # The line may be the driver's, which only hands its lambdas to Spark.
    lambdas = [each for each in definitions if each.body and each.body[0] <= line <= each.body[2]]
    nested = not sites
    sites += [Site(each, None, nested) for each in lambdas if each.parent not in lambdas]
    if sites := sites or _continued(definitions, file, line):
        return sites
    raise bad_breakpoint(
        f"Line {line} of {label_of(file)} has no code of a function or lambda, so a breakpoint "
        "there would never be hit."
    )


def _continued(definitions: tuple[Definition, ...], file: str, line: int) -> list[Site]:
    """The simple statement that goes on over `line`."""
    text = "".join(source_of(file).split("\n")[line - 1 : line]).strip()
    return [
        Site(definition, statement)
        for definition in definitions
        for statement in definition.statements()
        if statement.lineno < line <= (statement.end_lineno or 0)
        and not hasattr(statement, "body")
        and not isinstance(statement, ast.Match)
        and text[:1] not in ("", "#")
    ]


@dataclass(frozen=True)
class Check:
    id: str
    when: str | None
    site: Site


@lru_cache(maxsize=128)
def checked_code(definition: Definition, checks: tuple[Check, ...]) -> bytes:
    """Marshalled code that can take the original's place: same lines, names and free variables."""
    original, copies = definition.code, dict[int, Any]()
    # An expression cannot hold a `try`, so a lambda becomes a function.
    function = as_def(copy.deepcopy(definition.node, copies))
    result = function.body[-1]
    for check in checks:
        before = check.site.before
        _insert(function, result if before is None else copies[id(before)], check)
    free, file = original.co_freevars, original.co_filename
    flags = original.co_flags & __future__.annotations.compiler_flag
    code = compile_in_place_of(original, function, free, definition.class_name, file, flags)
    return marshal.dumps(code.replace(co_flags=original.co_flags))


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


@dataclass(frozen=True)
class Request:
    id: str
    where: object
    """A function, "function", "Class.method", "function:LINE", "file.py:LINE" or (file, line)."""
    when: str | None = None


@dataclass(frozen=True)
class Resolved:
    patches: list[Patch]
    values: dict[str, object] = field(repr=False)
    """The notebook's globals that conditions read. They must travel with the patches."""


def resolve(
    requests: Iterable[Request], namespace: Mapping[str, object], cell: str | None = None
) -> Resolved:
    """`cell` is the running cell's file name. Parsing and compiling are cached by source."""
    checks: dict[Definition, list[Check]] = defaultdict(list)
    for request in requests:
        read = names_in_condition(request.when)
        sites = locate(request.where, namespace, cell)
        problems = [_problem(site, read, namespace, cell) for site in sites]
        # Of several lambdas on a line, the condition picks those whose names it uses.
        if all(problems):
            raise bad_breakpoint(f"The condition {request.when!r} {problems[0]}")
        for site, problem in zip(sites, problems, strict=True):
            if not problem:
                checks[site.definition].append(Check(request.id, request.when, site))
    patches = [_patch(each, tuple(checks[each])) for each in checks]
    needed = {name for patch in patches if not patch["module"] for name in patch["names"]}
    return Resolved(patches, {name: namespace[name] for name in needed if name in namespace})


@lru_cache(maxsize=128)
def names_in_condition(when: str | None) -> frozenset[str]:
    """The variables that a condition reads. Raises `BadOption` if it is not a plain expression."""
    if when is None:
        return frozenset()
    try:
        tree = ast.parse(when.strip(), mode="eval")
        code = compile(tree, "<condition>", "eval")
    except (SyntaxError, ValueError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else error
        raise bad_breakpoint(
            f"The condition {when!r} is not a Python expression: {reason}."
        ) from None
    if any(isinstance(node, ast.NamedExpr) for node in ast.walk(tree)):
        raise bad_breakpoint(f"The condition {when!r} assigns with :=, which would change the job.")
    return frozenset(global_names(code))


def _problem(
    site: Site, read: frozenset[str], namespace: Mapping[str, object], cell: str | None
) -> str | None:
    code = site.definition.code
    for name in sorted(read - site.definition.variables):
        outer = site.definition.parent
        while outer is not None and name not in outer.variables:
            outer = outer.parent
        if outer is not None:
            return (
                f"uses {name}, a variable of {outer.code.co_name} that {code.co_name} does not "
                "use, so executors do not have it. Write its value into the condition."
            )
        module = module_of(code.co_filename)
        known = name in (vars(module) if module else namespace) or hasattr(builtins, name)
        if not (known or (cell and not module and _is_assigned(name, cell))):
            variables = ", ".join(sorted(site.definition.variables)) or "none"
            return f"uses {name}, which {code.co_name} cannot see. Its variables: {variables}."
    return None


def _is_assigned(name: str, cell: str) -> bool:
    """Whether the running cell may yet define the global."""
    pattern = rf"^(?:def |class |(?:from \S+ )?import .*\b)?{re.escape(name)}\b"
    return re.search(pattern, source_of(cell), re.MULTILINE) is not None


def _patch(definition: Definition, checks: tuple[Check, ...]) -> Patch:
    code = definition.code
    module = module_of(code.co_filename)
    read = {name for check in checks for name in names_in_condition(check.when)}
    return Patch(
        file=code.co_filename,
        module=module.__name__ if module else None,
        qualname=code.co_qualname,
        first_line=code.co_firstlineno,
        body=definition.body,
        nested=any(check.site.nested for check in checks),
        code=checked_code(definition, checks),
        names=tuple(sorted(read - definition.variables)),
    )
