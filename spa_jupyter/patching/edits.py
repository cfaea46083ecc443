"""Compiles an edit into code that fits wherever the old function's code is."""

import ast
import builtins
import hashlib
import linecache
from copy import deepcopy
from dataclasses import dataclass
from types import CodeType
from typing import Any

from spa_jupyter.executor.live_code.breakpoints import codes_in
from spa_jupyter.executor.live_code.reloading import lines_of
from spa_jupyter.model.errors import Refused
from spa_jupyter.model.source import label_of
from spa_jupyter.patching.codes import (
    FunctionState,
    Key,
    free_names,
    global_names,
    key_of,
    with_constants,
)
from spa_jupyter.patching.definitions import (
    Definition,
    Function,
    Replacement,
    as_def,
    cannot_edit,
    compile_in_place_of,
    compile_quietly,
    syntax_error,
)

_EDITED = " (edited)"
# Marks a variable that is in the closure only to keep its size. It sorts where the name did.
_UNUSED = " "

_compiled: dict[Key, tuple[CodeType, str | None, dict[str, Any]]] = {}
"""Edited code, with its class and its namespace. Its text alone tells none of them."""


@dataclass(frozen=True)
class Edit:
    old: CodeType
    new: CodeType
    space: dict[str, Any]
    bindings: dict[str, Any]
    """The globals that the statements around the function define."""
    defaults: dict[str, Any]
    """Only those whose text changed: `k=k` keeps the value that each function was given."""
    kept_defaults: frozenset[str]
    rebinds: bool
    """The decorators changed, so the whole def is among `bindings`, and no code is exchanged."""

    def state_for(self, state: FunctionState) -> FunctionState:
        names = state.code.co_varnames[: state.code.co_argcount]
        values = dict(zip(names[::-1], (state.defaults or ())[::-1], strict=False))
        values.update(state.keyword_defaults or {})
        values = {name: values[name] for name in self.kept_defaults & values.keys()} | self.defaults
        positional = self.new.co_varnames[: self.new.co_argcount]
        by_keyword = {name: value for name, value in values.items() if name not in positional}
        defaults = tuple(values[name] for name in positional if name in values)
        return FunctionState(self.new, defaults or None, by_keyword or None)

    def within(self, code: CodeType) -> CodeType:
        key = key_of(self.old)
        return with_constants(code, lambda c: self.new if key_of(c) == key else self.within(c))


def real_code(definition: Definition) -> CodeType:
    return _compiled.get(_position(definition.code), (definition.code,))[0]


def space_of_edited(code: CodeType) -> dict[str, object] | None:
    known = _compiled.get(_position(code))
    return known[2] if known else None


def _position(code: CodeType) -> Key:
    return code.co_filename, code.co_name, *key_of(code)[2:]


def compile_edit(definition: Definition, given: Replacement, space: dict[str, object]) -> Edit:
    old = real_code(definition)
    class_name = _compiled.get(_position(old), (old, definition.class_name))[1]
    digest = hashlib.sha256(repr((key_of(old), given.text)).encode()).hexdigest()[:10]
    file = f"<edit {digest}>/{label_of(old.co_filename).removesuffix(_EDITED)}{_EDITED}"
    around, function = list(given.around), given.function
    try:
        new = _fitted(function, old, class_name, file)
    except SyntaxError as error:
        raise syntax_error(error) from None
    _check_reach(definition, new, space)
    own_name = getattr(function, "name", old.co_name)
    rebinds = hasattr(function, "name") and _decorators(function) != _decorators(definition.node)
    is_renamed = own_name != old.co_name
    if rebinds and ("." in old.co_qualname or is_renamed):
        raise cannot_edit(
            "To change these decorators, run the cell that defines the function again."
        )
    if rebinds or (is_renamed and own_name in global_names(new)):
        around.append(function)  # type: ignore[arg-type]
    linecache.cache[file] = len(given.text), None, lines_of(given.text), file
    before, after = _defaults(definition.node.args), _defaults(function.args)
    kept = {n for n in after if n in before and ast.dump(before[n]) == ast.dump(after[n])}
    saved = dict(space)
    try:
        module = compile_quietly(ast.Module(around, []), file)
        # In the real namespace, which the helpers must have as their globals.
        exec(module, space)
        defaults = {
            name: eval(compile(ast.Expression(node), file, "eval"), space)
            for name, node in after.items()
            if name not in kept
        }
        bindings = {n: v for n, v in space.items() if n not in saved or saved[n] is not v}
    except (Exception, SystemExit) as error:
        raise Refused(
            f"The edit raised {type(error).__name__}: {error}. Nothing was changed.",
            slug="new-code-fails",
        ) from error
    finally:
        for name in space.keys() - saved.keys():
            del space[name]
        space.update(saved)
    for root, owner in ((module, None), (new, class_name)):
        _compiled.update({_position(code): (code, owner, space) for code in codes_in(root)})
    bindings = {name: value for name, value in bindings.items() if not name.startswith("__")}
    return Edit(old, new, space, bindings, defaults, frozenset(kept), rebinds)


def _decorators(node: ast.AST) -> list[str]:
    return [ast.dump(each) for each in getattr(node, "decorator_list", ())]


def _defaults(arguments: ast.arguments) -> dict[str, ast.expr]:
    positional = [*arguments.posonlyargs, *arguments.args]
    by_position = zip(positional[::-1], arguments.defaults[::-1], strict=False)
    by_keyword = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    return {each.arg: default for each, default in (*by_position, *by_keyword) if default}


def _fitted(node: Function, old: CodeType, class_name: str | None, file: str) -> CodeType:
    """Compile it with as many free variables as `old` has, and in the same order."""
    function, free = as_def(deepcopy(node)), free_names(old)
    if class_name and "__class__" not in free:
        _name_the_class(function, class_name)

    def build(unused: list[str]) -> CodeType:
        inner = deepcopy(function)
        if unused:
            inner.body.append(ast.copy_location(ast.Nonlocal(unused), inner))
        return compile_in_place_of(old, inner, [*free, *unused], class_name, file)

    used = build([]).co_freevars
    return build([name + _UNUSED for name in free if name not in used])


def _name_the_class(function: ast.FunctionDef, class_name: str) -> None:
    """A bare `super()` needs a cell that the old method does not have."""
    for node in ast.walk(function):
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "super":
            instance = "".join(argument.arg for argument in function.args.args[:1])
            # The very name `super` makes the compiler ask for that cell.
            text = f"__import__('builtins').super({class_name}, {instance})"
            call: Any = ast.parse(text, mode="eval").body
            for part in ast.walk(call):
                ast.copy_location(part, node)
            node.func, node.args = call.func, node.args or call.args


def _check_reach(definition: Definition, new: CodeType, space: dict[str, object]) -> None:
    parent = definition.parent
    unknown = set(global_names(new)) - space.keys() - vars(builtins).keys() - {new.co_name}
    while parent:
        if lost := sorted(unknown & {*parent.code.co_varnames, *parent.code.co_cellvars}):
            raise cannot_edit(
                f"The old function did not use {lost[0]} of {parent.code.co_name}, so the job does "
                "not have it. Write its value in the edit, or run the cell again."
            )
        parent = parent.parent


def edited(state: FunctionState, edits: list[Edit]) -> FunctionState:
    for edit in edits:
        if edit.rebinds or state.code.co_filename != edit.old.co_filename:
            continue
        if key_of(state.code) == key_of(edit.old):
            state = edit.state_for(state)
        else:
            state = state._replace(code=edit.within(state.code))
    return state
