"""Finds the code that a breakpoint's `where` means."""

import ast
import inspect
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

from spa_jupyter.executor.paths import is_users_file
from spa_jupyter.model.errors import BadOption
from spa_jupyter.model.source import label_of
from spa_jupyter.patching.definitions import Definition, definitions_in, source_of
from spa_jupyter.patching.likeness import contents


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
    raise BadOption(
        f"A breakpoint cannot be set in a {type(where).__name__}. "
        'Give a Python function, "function", "function:LINE" or "file.py:LINE".',
        slug="bad-breakpoint",
    )


def module_of(file: str) -> ModuleType | None:
    """The imported module whose source is `file`; None for a cell or the main script."""
    found = (module for module, path in _module_files() if path == file)
    return next((module for module in found if module.__name__ != "__main__"), None)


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
            raise BadOption(
                f'A breakpoint in a file needs a line, as in "{name}:12".', slug="bad-breakpoint"
            )
        return _at_line(_file_named(name), int(number))
    sites = []
    for definition in _named(name, namespace, cell):
        node = definition.node
        length = (node.end_lineno or node.lineno) - node.lineno + 1
        if not 1 <= int(number or 1) <= length:
            raise BadOption(
                f"{name} has lines 1 to {length}, its def being 1, and no {number}.",
                slug="bad-breakpoint",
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
        raise BadOption(
            f"{name} could be {' or '.join(sorted(paths))}. Give more of its path.",
            slug="bad-breakpoint",
        )
    if not paths:
        raise BadOption(
            f"No imported module has the file {name}. Import it before the action.",
            slug="bad-breakpoint",
        )
    return paths.pop()


def _code_of(function: Any) -> CodeType | None:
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
    raise BadOption(
        f"The source of {code.co_name} is missing, or has changed since it was loaded, so it "
        "cannot have a breakpoint. Define it again, or call breakpoint() inside it.",
        slug="bad-breakpoint",
    )


def _named(name: str, namespace: Mapping[str, object], cell: str | None) -> list[Definition]:
    def called_so(file: str) -> list[Definition]:
        return [each for each in definitions_in(file) if _dotted(each).endswith("." + name)]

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
    if found := next(filter(None, map(called_so, files)), None):
        return found
    if code:
        return [_definition_of(code)]
    known = {each.code.co_name for file in files for each in definitions_in(file)}
    guess = "".join(f" Did you mean {close}?" for close in get_close_matches(name, known, 1))
    raise BadOption(
        f"There is no Python function called {name!r} to set a breakpoint in.{guess}",
        slug="bad-breakpoint",
    )


def _dotted(definition: Definition) -> str:
    return "." + definition.code.co_qualname.replace("<locals>.", "")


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
        raise BadOption(f"{definition.code.co_name} has no code to stop at.", slug="bad-breakpoint")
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
    raise BadOption(
        f"Line {line} of {label_of(file)} has no code of a function or lambda, so a breakpoint "
        "there would never be hit.",
        slug="bad-breakpoint",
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
