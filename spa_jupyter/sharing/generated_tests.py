"""Turns a checkpoint into a pytest function that calls the failing function on its record."""

import ast
import dataclasses
import inspect
import math
import re
import sys
from collections.abc import Iterator
from enum import Enum
from functools import partial
from itertools import islice
from textwrap import indent
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodType, ModuleType
from typing import Any

from spa_jupyter.debugging import replays
from spa_jupyter.debugging.failures.captured import Captured
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor import columns
from spa_jupyter.executor.capture.previews import Sketcher, is_structured
from spa_jupyter.executor.columns import from_item
from spa_jupyter.executor.paths import is_library, is_spark
from spa_jupyter.executor.rdd.pipeline import Shape, Step, function_name
from spa_jupyter.executor.udf.eval_types import EVAL_TYPES, Style
from spa_jupyter.model.masking import MASK, Masker, is_secret_name, is_secret_pair
from spa_jupyter.model.privacy import SETTINGS, shape_of, shareable
from spa_jupyter.model.values import Placeholder, Raised
from spa_jupyter.patching.codes import global_names
from spa_jupyter.patching.definitions import written_as
from spa_jupyter.patching.values import contents, inventory_of, is_users_class
from spa_jupyter.sharing.batch_forms import BatchForm, batch_form
from spa_jupyter.stepping.python.flow import is_flat
from spa_jupyter.views.phrases import error_line, one_line

_NAMED = (FunctionType, BuiltinFunctionType, MethodDescriptorType, type)
_OVER_PARTITIONS = ("mapPartitions", "mapPartitionsWithIndex", "foreachPartition")
_MOST_ITEMS = 10_000
_DEEPEST = 30
_LONGEST = 20_000
_BY_REPR = {
    "datetime": "import datetime",
    "decimal": "from decimal import Decimal",
    "uuid": "from uuid import UUID",
}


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


class LiteralWriter:
    """Writes values as Python source, masked, and notes where that is not the real thing."""

    def __init__(self, masker: Masker) -> None:
        self.imports: set[str] = set()
        self.unimportable: set[str] = set()
        """Names that a notebook or a script defines."""
        self.gaps: list[str] = []
        """What each `...` stands for."""
        self.masked = False
        self._masker = masker

    def name_of(self, definition: Any) -> str:
        """How source refers to a function or class at the top of its module."""
        module, name = getattr(definition, "__module__", None), str(definition.__qualname__)
        if module == "__main__":
            self.unimportable.add(name.partition(".")[0])
        elif module not in (None, "builtins"):
            self.imports.add(f"from {module} import {name.partition('.')[0]}")
        # Under a decorator such as `udf`, the name is that of something that makes a Column.
        named = getattr(sys.modules.get(module or ""), name, None)
        return f"{name}.func" if named is not definition and hasattr(named, "returnType") else name

    def gap(self, what: str) -> str:
        self.gaps.append(one_line(what, 200))
        return "..."

    def write(self, value: object, name: str = "") -> str:
        if isinstance(value, Iterator):
            return f"iter({self.write(list(islice(value, _MOST_ITEMS)), name)})"
        self._masker.learn(Sketcher().sketch(value), name)
        source = self._write(value, name, 0)
        if len(source) > _LONGEST:
            return self.gap(f"a {type(value).__name__} of {len(source):,} characters")
        return source

    def _write(self, value: Any, name: str, depth: int) -> str:
        if value is None or type(value) is bool:
            return repr(value)
        is_column = columns.is_columnar(value) and not columns.is_table(value)
        if name and is_secret_name(name, columns.values_of(value) if is_column else value):
            self.masked = True
            return self._secret(value)
        if isinstance(value, Placeholder):
            return self.gap(f"{value.repr} ({value.reason})")
        written = None if depth > _DEEPEST else self._atom(value) or self._whole(value, depth + 1)
        return written or self.gap(self._masker.preview(Sketcher().sketch(value)).text)

    def _secret(self, value: object) -> str:
        """A column stays a column, since the function calls its methods."""
        if not columns.is_columnar(value) or columns.is_table(value):
            return repr(MASK)
        cells = ", ".join(
            "None" if cell is None else repr(MASK) for cell in columns.values_of(value)
        )
        if columns.is_pandas(value):
            self.imports.add("import pandas")
            return f"pandas.Series([{cells}], dtype='object')"
        self.imports.add("import pyarrow")
        return f"pyarrow.array([{cells}])"

    def _atom(self, value: Any) -> str | None:
        kind = type(value)
        if kind is float and not math.isfinite(value):
            return f"float({str(value)!r})"
        if kind is int and value.bit_length() > 10_000:
            return None
        if kind.__module__ in _BY_REPR:
            self.imports.add(_BY_REPR[kind.__module__])
            self.imports.update(["import zoneinfo"] if "zoneinfo." in repr(value) else [])
            if "<" in repr(value):  # a time zone from another library
                return None
        elif kind not in (str, bytes, bytearray, int, float, complex, range):
            return None
        text = value if kind is str else repr(value)
        hidden = self._masker.string(text)
        self.masked |= hidden != text
        return repr(hidden) if kind is str or hidden != text else text

    def _whole(self, value: Any, depth: int) -> str | None:
        kind = type(value)

        def one(item: object, name: object = "") -> str:
            return self._write(item, name if isinstance(name, str) else "", depth)

        def keywords(pairs: Any) -> str:
            return ", ".join(f"{name}={one(item, name)}" for name, item in pairs)

        if kind is dict:
            return "{" + ", ".join(f"{one(k)}: {one(v, k)}" for k, v in value.items()) + "}"
        if kind in (list, tuple):
            label = value[0] if len(value) == 2 and is_secret_pair(*value) else ""
            items = ", ".join(one(item, label if at else "") for at, item in enumerate(value))
            return f"[{items}]" if kind is list else f"({items}{',' * (len(value) == 1)})"
        if kind in (set, frozenset):
            return f"{kind.__name__}([{', '.join(sorted(map(one, value)))}])"
        library = kind.__module__.partition(".")[0]
        if library == "pyspark" and kind.__name__ == "Row" and hasattr(value, "__fields__"):
            self.imports.add("from pyspark.sql import Row")
            names = value.__fields__
            if all(map(str.isidentifier, names)) and len(set(names)) == len(names):
                return f"Row({keywords(zip(names, value, strict=False))})"
            return f"Row(*{one(list(names))})({', '.join(map(one, value, names))})"
        if library == "pyarrow":
            return self._from_arrow(value, depth)
        if library in ("pandas", "numpy"):
            return self._from_arrays(value, depth)
        if "<" in kind.__qualname__ or not is_users_class(kind):
            return None
        if isinstance(value, Enum):
            return f"{self.name_of(kind)}[{value.name!r}]"
        if isinstance(value, tuple) and hasattr(kind, "_fields"):
            return f"{self.name_of(kind)}({keywords(zip(kind._fields, value, strict=True))})"
        if dataclasses.is_dataclass(kind):
            given = (each.name for each in dataclasses.fields(kind) if each.init)
            return f"{self.name_of(kind)}({keywords((n, getattr(value, n)) for n in given)})"
        return None

    def _from_arrow(self, value: object, depth: int) -> str | None:
        self.imports.add("import pyarrow")
        if hasattr(value, "to_pydict"):
            make = "table" if type(value).__name__ == "Table" else "record_batch"
            return f"pyarrow.{make}({self._write(value.to_pydict(), '', depth)})"
        if hasattr(value, "to_pylist"):
            return f"pyarrow.array({self._write(value.to_pylist(), '', depth)})"
        if hasattr(value, "as_py"):
            return f"pyarrow.scalar({self._write(value.as_py(), '', depth)})"
        return None

    def _from_arrays(self, value: Any, depth: int) -> str | None:
        name, library = type(value).__name__, type(value).__module__.partition(".")[0]
        self.imports.add(f"import {library}")
        if is_structured(value):
            return None
        if name == "DataFrame" and value.columns.is_unique:
            return f"pandas.DataFrame({self._whole(dict(value.items()), depth)})"
        if name == "Series" and any(is_secret_name(str(n)) for n in (value.name, *value.index)):
            cells = zip(value.tolist(), value.index, strict=True)
            column = str(value.name) if is_secret_name(str(value.name)) else ""
            items = ", ".join(self._write(cell, column or str(at), depth) for cell, at in cells)
            return f"pandas.Series([{items}], dtype='object')"
        if name in ("Series", "ndarray"):
            make = "pandas.Series" if name == "Series" else "numpy.array"
            items = self._write(value.tolist(), "", depth)
            return f"{make}({items}, dtype={str(value.dtype)!r})"
        if name in ("Timestamp", "Timedelta"):
            return f"pandas.{name}({self._atom(str(value))})"
        if name in ("NAType", "NaTType"):
            return f"pandas.{name.removesuffix('Type')}"
        if library == "numpy" and getattr(value, "ndim", None) == 0:
            return f"numpy.{name}({self._write(value.item(), '', depth)})"
        return None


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
        node = written.node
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
