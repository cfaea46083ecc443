"""Turns a checkpoint into a pytest function that calls the failing function on its record."""

import ast
import inspect
import re
from functools import partial
from textwrap import indent
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodType, ModuleType
from typing import Any

from spa_jupyter.debugging import replays
from spa_jupyter.debugging.failures.captured import Captured
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.capture.previews import Sketcher
from spa_jupyter.executor.paths import is_library, is_spark
from spa_jupyter.executor.rdd.pipeline import Shape, Step, function_name
from spa_jupyter.executor.udf.batch import from_item
from spa_jupyter.executor.udf.eval_types import EVAL_TYPES, Style
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.privacy import SETTINGS, shape_of, shareable
from spa_jupyter.model.values import Raised
from spa_jupyter.patching.codes import global_names
from spa_jupyter.patching.copying import inventory_of
from spa_jupyter.patching.equality import contents
from spa_jupyter.patching.texts import written_as
from spa_jupyter.sharing.batch_forms import BatchForm, batch_form
from spa_jupyter.sharing.literal_writer import LiteralWriter
from spa_jupyter.stepping.python.flow import is_flat
from spa_jupyter.views.phrases import error_line, one_line

_NAMED = (FunctionType, BuiltinFunctionType, MethodDescriptorType, type)
_OVER_PARTITIONS = ("mapPartitions", "mapPartitionsWithIndex", "foreachPartition")


def regression_test(session: Session, checkpoint_id: str) -> str:
    """The source, masked. Raises `Refused` if no function and record are tied to the checkpoint."""
    captured = session.checkpoint(checkpoint_id)
    source = replays.replayable(session, captured)
    step = source.load_steps(False)[source.failing_step]
    writer = _TestWriter(session.decoder.masker)
    if batch := batch_form(captured, step):
        function, call = batch.step.function, _batch_call(writer, captured, batch)
    else:
        function = _users_function(step, captured)
        call = _call(writer, captured, step, function, source.keywords)
    name = re.sub(r"\W", "", function_name(function))
    said = _error_of(captured, session.decoder.masker)
    return writer.finish(
        f"test_{name}_handles_record_{source.index}_of_partition_{source.partition}",
        f"On Spark: {said}" if source.expected else "",
        call,
    )


def _error_of(captured: Captured, masker: Masker) -> str:
    """With the values beside it, which show what a rule that was added since makes a secret."""
    raised = Raised(captured.wire["error_type"], masker.text(captured.message))
    error, _, _ = shareable((raised, captured.window, captured.frames))
    return error_line(error.error_type, error.message, 80)


def _users_function(step: Step, captured: Captured) -> Any:
    """A step over a partition is Spark's closure around the function that the user gave."""
    if step.per_record:
        return step.function
    found = inventory_of(step.function)
    functions = [each for each in (*found.functions, *found.references) if callable(each)]
    own = [f for f in functions if type(f) is FunctionType and not is_spark(f.__code__.co_filename)]
    place = captured.frames[0].place if captured.frames else None
    named = [each for each in own if place and each.__code__.co_name == place.function]
    earlier = [each for each in named if place and each.__code__.co_firstlineno <= place.line]
    return max(earlier, key=lambda each: each.__code__.co_firstlineno, default=step.function)


def _call(
    writer: "_TestWriter",
    captured: Captured,
    step: Step,
    function: object,
    keywords: frozenset[str],
) -> str:
    called, record = writer.callable(function), captured.record
    assert record is not None
    values = captured.arguments or (record,)
    names = [label.strip("'") for label, _ in record.preview.children]
    if step.shape is not Shape.UDF or len(names) != len(values):
        names = [""] * len(values)
    is_combiner = not step.per_record and step.name not in _OVER_PARTITIONS
    if is_combiner and captured.frames and type(function) is FunctionType:
        # It takes what it has combined so far too, which only its frame knows.
        code, held = function.__code__, captured.frames[0].locals
        names = [name for name in code.co_varnames[: code.co_argcount] if name in held]
        values = tuple(held[name] for name in names)
    arguments = [
        f"{name}=" * (name in keywords) + writer.data(captured.live(value), name)
        for name, value in zip(names, values, strict=True)
    ]
    if names == [""]:
        arguments = [writer.bind("record", arguments[0])]
    if step.name in _OVER_PARTITIONS:
        index = [str(captured.wire["partition"])] if step.name.endswith("Index") else []
        arguments = [*index, f"iter([{arguments[0]}])"]
    is_lazy = is_flat(step) or step.name.startswith("mapPartitions")
    return _run_out(f"{called}({', '.join(arguments)})", function, is_lazy)


def _batch_call(writer: "_TestWriter", captured: Captured, batch: BatchForm) -> str:
    assert captured.record is not None
    function = batch.step.function
    called = writer.callable(function)
    if isinstance(function, type):
        called, function = f"{called}().eval", inspect.getattr_static(function, "eval")
    arguments = _batch_arguments(writer, batch, captured.live(captured.record))
    return _run_out(f"{called}({', '.join(arguments)})", function)


def _batch_arguments(writer: "_TestWriter", batch: BatchForm, record: Any) -> list[str]:
    by_position, by_name = batch.arguments(record)
    named = [f"{name}={writer.data(value, name)}" for name, value in by_name.items()]
    kind = EVAL_TYPES[batch.form[0]]
    if kind.style in (Style.TABLE, Style.GROUP, Style.COGROUP):  # tables, which name their columns
        return [*map(writer.data, by_position), *named]
    # The record has a name for each argument, which can mark it as secret.
    if kind.streams and by_position:
        parts = list(map(writer.data, from_item(next(by_position[0])), record))
        return [f"iter([({', '.join(parts)})])" if parts[1:] else f"iter([{parts[0]}])"]
    return [*map(writer.data, by_position, record), *named]


def _run_out(call: str, function: object, is_lazy: bool = False) -> str:
    """A generator fails only when it is read."""
    return f"list({call})" if is_lazy or inspect.isgeneratorfunction(function) else call


class _TestWriter(LiteralWriter):
    def __init__(self, masker: Masker) -> None:
        super().__init__(masker)
        self._body: list[str] = []
        self._bound: set[str] = set()

    def bind(self, name: str, source: str) -> str:
        while name in self._bound:
            name += "_"
        self._bound.add(name)
        self._body.append(f"{name} = {source}")
        return name

    def data(self, value: object, name: str = "") -> str:
        if SETTINGS.data:
            return self.write(value, name)
        shape = shape_of(self._masker.preview(Sketcher().sketch(value)))
        return self.gap(f"{shape.text}, since Spa is set to save no data")

    def callable(self, function: Any) -> str:
        """An expression for the function. One that has no name to import is written out."""
        if type(function) is partial:
            self.imports.add("from functools import partial")
            given = [self.callable(function.func), *map(self._setting, function.args)]
            given += [f"{n}={self._setting(v, n)}" for n, v in function.keywords.items()]
            return f"partial({', '.join(given)})"
        owner = getattr(function, "__self__", None)
        if isinstance(function, MethodType | BuiltinFunctionType) and not (
            owner is None or isinstance(owner, ModuleType)
        ):
            return f"{self.bind('owner', self._setting(owner))}.{function.__name__}"
        if not (isinstance(function, _NAMED) or hasattr(function, "__wrapped__")):
            return self.bind("function", self._setting(function))
        if "<" not in function.__qualname__:
            return self.name_of(function)
        return self._written_out(function)

    def finish(self, name: str, history: str, call: str) -> str:
        notes = [history] if history else []
        if self.unimportable:
            notes += [
                f"Defined in the notebook or script: {', '.join(sorted(self.unimportable))}.",
                "Run this test there, or move that to a module and import it.",
            ]
        if self.masked:
            notes.append("Secrets are masked with •••, so this is not the very same input.")
        notes += [f"Put in place of ...: {gap}" for gap in self.gaps]
        body = [*(f"# {one_line(note, 300)}" for note in notes), *self._body, call]
        if self.gaps:
            self.imports.add("import pytest")
            body.insert(len(notes), 'pytest.skip("Part of the input is still to be written.")')
        imports = "\n".join(sorted(self.imports, key=lambda line: (line[0] == "f", line)))
        test = f"def {name}():\n" + indent("\n".join(body), "    ") + "\n"
        return f"{imports}\n\n\n{test}" if imports else test

    def _setting(self, value: object, name: str = "") -> str:
        """A value that the function carries with it."""
        if isinstance(value, (*_NAMED, partial)):
            return self.callable(value)
        return self.data(value, name)

    def _written_out(self, function: Any) -> str:
        code = getattr(function, "__code__", None)
        written = code and not is_library(code.co_filename) and written_as(code)
        if not (code and written):
            return self.bind("function", self.gap(f"the function {function.__qualname__}"))
        node = written.definition.node
        name = getattr(node, "name", "")
        if name in self._bound:
            return name
        self._bound.add(name or "<lambda>")
        cells = zip(code.co_freevars, map(contents, function.__closure__ or ()), strict=True)
        space = function.__globals__
        for read, value in (*cells, *((n, space[n]) for n in global_names(code) if n in space)):
            self._provide(read, value)
        # Unparsed, a string that spans lines survives being indented.
        text = ast.unparse(node) if "'''" in written.text or '"""' in written.text else written.text
        shown = self._masker.source(text)
        self.masked |= shown != text
        if not name:
            return self.bind("function", shown)
        self._body += [shown, ""]
        return name

    def _provide(self, name: str, value: object) -> None:
        if isinstance(value, ModuleType):
            alias = "" if name == value.__name__ else f" as {name}"
            self.imports.add(f"import {value.__name__}{alias}")
        elif name not in self._bound and (source := self._setting(value, name)) != name:
            self.bind(name, source)
