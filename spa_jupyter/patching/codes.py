"""Identifies, compares, pairs and exchanges the code of functions."""

import dis
from collections import defaultdict
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from functools import lru_cache
from inspect import CO_NESTED
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from spa_jupyter.executor.live_code.breakpoints import codes_in
from spa_jupyter.executor.live_code.journal import Journal

Key = tuple[object, ...]


class FunctionState(NamedTuple):
    code: CodeType
    defaults: tuple[Any, ...] | None
    keyword_defaults: dict[str, Any] | None

    @classmethod
    def of(cls, function: FunctionType) -> "FunctionState":
        return cls(function.__code__, function.__defaults__, function.__kwdefaults__)

    def write(self, function: FunctionType, journal: Journal) -> None:
        for name, value in zip(("__code__", "__defaults__", "__kwdefaults__"), self, strict=True):
            journal.set(function, name, value)


def key_of(code: CodeType) -> Key:
    """Where the code was written. Its bytecode may vary: IPython compiles statements singly."""
    end = None
    if code.co_name == "<lambda>":
        ends = [(line or 0, column) for _, line, _, column in code.co_positions() if column]
        end = max(ends, default=None)
    return code.co_filename, code.co_qualname, code.co_firstlineno, end


def fingerprint(code: CodeType) -> Key:
    """Equal for code that does the same, wherever it was written."""
    arguments = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    names = code.co_names, code.co_varnames, code.co_freevars
    constants = tuple(map(_constant, code.co_consts))
    flags = code.co_flags & 0xFFFF & ~CO_NESTED
    return code.co_code, code.co_exceptiontable, arguments, names, constants, flags


def outline(code: CodeType) -> Key:
    """Equal for code that does the same, but for what the functions inside it do."""
    blank = (None if isinstance(each, CodeType) else each for each in code.co_consts)
    return fingerprint(code.replace(co_consts=tuple(blank)))


def _constant(value: object) -> object:
    if isinstance(value, CodeType):
        return fingerprint(value)
    return frozenset(map(repr, value)) if isinstance(value, frozenset) else repr(value)


def free_names(code: CodeType) -> list[str]:
    """Without the space by which an edit marks those that it does not use."""
    return [name.rstrip() for name in code.co_freevars]


def global_names(code: CodeType) -> list[str]:
    return _operands(code, ("LOAD_GLOBAL", "LOAD_NAME"))


def imported_names(code: CodeType) -> list[str]:
    """The modules that it may import by absolute name."""
    modules, members = _operands(code, ("IMPORT_NAME",)), _operands(code, ("IMPORT_FROM",))
    return modules + [f"{module}.{member}" for module in modules for member in members]


def _operands(code: CodeType, operations: tuple[str, ...]) -> list[str]:
    return list(dict.fromkeys(name for op, name in _named_operands(code) if op in operations))


@lru_cache(maxsize=256)  # a resume asks many times, and disassembling is slow
def _named_operands(code: CodeType) -> tuple[tuple[str, str], ...]:
    every = (op for each in codes_in(code) for op in dis.get_instructions(each))
    return tuple((op.opname, op.argval) for op in every if op.opcode in dis.hasname)


def with_constants(code: CodeType, convert: Callable[[CodeType], CodeType]) -> CodeType:
    constants = tuple(convert(c) if isinstance(c, CodeType) else c for c in code.co_consts)
    same = all(new is old for new, old in zip(constants, code.co_consts, strict=True))
    return code if same else code.replace(co_consts=constants)


def nested_pairs(old: CodeType, new: CodeType) -> Iterator[tuple[CodeType, CodeType | None]]:
    """Each piece of code inside `old` with its version in `new`, or None if that is unclear."""
    afters = _by_name(new)
    for name, before in _by_name(old).items():
        after = afters[name]
        found: dict[int, CodeType] = {}
        matcher = SequenceMatcher(None, [*map(fingerprint, before)], [*map(fingerprint, after)])
        for _, start, end, first, last in matcher.get_opcodes():
            if end - start == last - first:
                found.update(zip(range(start, end), after[first:last], strict=True))
        for number, code in enumerate(before):
            yield code, found.get(number)
            if number in found:
                yield from nested_pairs(code, found[number])


def _by_name(code: CodeType) -> defaultdict[str, list[CodeType]]:
    named = defaultdict(list)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            named[constant.co_name].append(constant)
    return named
