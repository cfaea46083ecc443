"""The reference names all that is public, as it is in the code, and nothing else."""

import dataclasses
import inspect
import re
import typing
from functools import cache, cached_property

import pandas
import pytest

import spa_jupyter as spa
from kernel_magics import options
from kernel_magics.magics import SpaMagics
from spa_jupyter.cli import main
from spa_jupyter.model.values import Preview
from tests.docs.pages import ROOT, Page, spans_of

REFERENCE = Page(ROOT / "docs" / "reference.md")
TABLES = REFERENCE.tables
EXPORTS = {name: getattr(spa, name) for name in spa.__all__}


def listed(heading):
    return sorted(span for first, *_ in TABLES[heading] for span in first)


def as_written(name, value):
    """`save(path, live=False)` for what is called, and the bare name for all else."""
    if not callable(value):
        return name
    parameters = inspect.signature(value).parameters.values()
    bare = (each.replace(annotation=each.empty) for each in parameters if each.name != "self")
    return f"{name}({', '.join(map(str, bare))})".replace("'", '"')


def members(kind):
    found = {name: value for name, value in vars(kind).items() if not name.startswith("_")}
    for base in kind.__mro__[1:]:
        if is_spas(base):
            found = members(base) | found
    if dataclasses.is_dataclass(kind):
        found |= {f.name: None for f in dataclasses.fields(kind) if not f.name.startswith("_")}
    return found


def is_spas(kind):
    return isinstance(kind, type) and kind.__module__.startswith("spa_jupyter.")


def types_in(hint):
    return [hint, *(inner for part in typing.get_args(hint) for inner in types_in(part))]


def results_of(kind):
    names = {**EXPORTS, "pandas": pandas}  # those that the code imports only for type checkers
    hints = list(typing.get_type_hints(kind).items())
    for name, value in members(kind).items():
        if isinstance(value, property | cached_property):
            value = getattr(value, "fget", None) or value.func
        if inspect.isfunction(value):
            hints.append((name, typing.get_type_hints(value, localns=names).get("return")))
    return [each for name, hint in hints if name[0] != "_" for each in types_in(hint)]


def public_classes():
    """By heading: those that are exported, and those that their members hand out."""
    waiting = [kind for kind in EXPORTS.values() if is_spas(kind)]
    found = set()
    while waiting:
        kind = waiting.pop()
        # A Preview is what the panel draws, and its fields are no promise.
        if kind not in found and kind is not Preview and not issubclass(kind, Exception):
            found.add(kind)
            waiting += filter(is_spas, results_of(kind))
    return {qualified(kind.__name__): kind for kind in found}


def qualified(name):
    return f"spa.{name}" if name in EXPORTS else name


@cache
def source():
    files = (ROOT / "spa_jupyter").rglob("*.py")
    return "\n".join(file.read_text(encoding="utf-8") for file in files)


def test_functions_and_constants():
    exported = [as_written(n, value) for n, value in EXPORTS.items() if not isinstance(value, type)]
    assert listed("Functions") == sorted(exported)


def test_each_class_has_a_heading():
    headings = list(TABLES)
    objects = headings[headings.index("Objects") + 1 : headings.index("Kinds of finding")]
    assert sorted(objects) == sorted(public_classes())


@pytest.mark.parametrize(("heading", "kind"), sorted(public_classes().items()))
def test_members(heading, kind):
    assert listed(heading) == sorted(as_written(*member) for member in members(kind).items())


def test_the_one_class_that_users_construct():
    assert as_written("spa.Breakpoint", spa.Breakpoint) in spans_of(REFERENCE.tree)


def test_errors_and_warnings():
    kinds = (each for each in EXPORTS.values() if isinstance(each, type))
    exported = [f"spa.{kind.__name__}" for kind in kinds if issubclass(kind, Exception)]
    assert listed("Errors and warnings") == sorted(exported)


def test_kinds_of_finding():
    kinds = listed("Kinds of finding")
    assert [kind for kind in kinds if f'"{kind}"' not in source()] == []
    assert set(re.findall(r'(?:Finding|finding_of)\(\s*"(\w+)"', source())) - set(kinds) == set()


def test_magics():
    cell, line = SpaMagics.magics["cell"], SpaMagics.magics["line"]
    usages = [
        usage
        for name in line
        for usage in re.findall(rf"^ +(%{name} \w+)", getattr(SpaMagics, name).__doc__, re.M)
    ]
    written = [span.partition(" [")[0] for span in listed("Magics")]
    assert sorted(written) == sorted([*(f"%%{name}" for name in cell), *usages])


def test_options_of_the_magics():
    flags = [flag for action in options._parser()._actions for flag in action.option_strings]
    assert sorted(span.split()[0] for span in listed("Options")) == sorted(flags)
    arguments = {span for row in TABLES["Options"] for span in row[1]} - {"as run"}
    assert arguments == set(inspect.signature(spa.debug).parameters) - {"spark"}


def test_commands_and_their_options(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setenv("PYTHON_COLORS", "0")

    def in_help(pattern, *command):
        with pytest.raises(SystemExit):
            main([*command, "--help"])
        return sorted(re.findall(pattern, capsys.readouterr().out, re.MULTILINE))

    written = {
        usage.split()[1]: sorted(span.split()[0] for span in flags)
        for (usage,), flags, _ in TABLES["Command line"]
    }
    commands = in_help(r"^ {4}(\w+) ")
    assert written == {name: in_help(r"^ {2}(--[\w-]+)", name) for name in commands}
