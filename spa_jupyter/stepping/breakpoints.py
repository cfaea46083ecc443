"""Turns breakpoints into patches for workers, which have no source to compile."""

import ast
import builtins
import dis
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from spa_jupyter.executor.live_code.breakpoints import Patch, codes_in
from spa_jupyter.model.errors import BadOption
from spa_jupyter.patching.definitions import Definition, source_of
from spa_jupyter.stepping.locating import Site, locate, module_of
from spa_jupyter.stepping.recompiling import Check, checked_code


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
    names: dict[Definition, set[str]] = defaultdict(set)
    nested: set[Definition] = set()
    for request in requests:
        read = names_in_condition(request.when)
        sites = locate(request.where, namespace, cell)
        problems = [_problem(site, read, namespace, cell) for site in sites]
        # Of several lambdas on a line, the condition picks those whose names it uses.
        if all(problems):
            raise BadOption(f"The condition {request.when!r} {problems[0]}", slug="bad-breakpoint")
        for site, problem in zip(sites, problems, strict=True):
            if not problem:
                checks[site.definition].append(Check(request.id, request.when, site.before))
                names[site.definition] |= read - _variables(site.definition)
                nested.update([site.definition] if site.nested else [])
    patches = [_patch(each, checks[each], names[each], each in nested) for each in checks]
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
        raise BadOption(
            f"The condition {when!r} is not a Python expression: {reason}.", slug="bad-breakpoint"
        ) from None
    if any(isinstance(node, ast.NamedExpr) for node in ast.walk(tree)):
        raise BadOption(
            f"The condition {when!r} assigns with :=, which would change the job.",
            slug="bad-breakpoint",
        )
    operations = (op for each in codes_in(code) for op in dis.get_instructions(each))
    return frozenset(op.argval for op in operations if op.opname in ("LOAD_NAME", "LOAD_GLOBAL"))


def _variables(definition: Definition) -> set[str]:
    code = definition.code
    return {*code.co_varnames, *code.co_cellvars, *code.co_freevars}


def _problem(
    site: Site, read: frozenset[str], namespace: Mapping[str, object], cell: str | None
) -> str | None:
    code = site.definition.code
    for name in sorted(read - _variables(site.definition)):
        outer = site.definition.parent
        while outer is not None and name not in _variables(outer):
            outer = outer.parent
        if outer is not None:
            return (
                f"uses {name}, a variable of {outer.code.co_name} that {code.co_name} does not "
                "use, so executors do not have it. Write its value into the condition."
            )
        module = module_of(code.co_filename)
        known = name in (vars(module) if module else namespace) or hasattr(builtins, name)
        if not (known or (cell and not module and _is_assigned(name, cell))):
            variables = ", ".join(sorted(_variables(site.definition))) or "none"
            return f"uses {name}, which {code.co_name} cannot see. Its variables: {variables}."
    return None


def _is_assigned(name: str, cell: str) -> bool:
    """Whether the running cell may yet define the global."""
    pattern = rf"^(?:def |class |(?:from \S+ )?import .*\b)?{re.escape(name)}\b"
    return re.search(pattern, source_of(cell), re.MULTILINE) is not None


def _patch(definition: Definition, checks: list[Check], names: set[str], nested: bool) -> Patch:
    code = definition.code
    module = module_of(code.co_filename)
    return Patch(
        file=code.co_filename,
        module=module.__name__ if module else None,
        qualname=code.co_qualname,
        first_line=code.co_firstlineno,
        body=definition.body,
        nested=nested,
        code=checked_code(definition, tuple(checks)),
        names=tuple(sorted(names)),
    )
