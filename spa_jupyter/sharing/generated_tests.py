"""Turns a checkpoint into a pytest function that calls the failing function on its record."""

import ast
import dataclasses
import dis
import inspect
import math
import re
import sys
from collections import deque
from collections.abc import Iterator
from enum import Enum
from functools import partial
from itertools import islice
from textwrap import indent
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodType, ModuleType
from typing import Any

from pyspark.sql.types import StructType

from spa_jupyter.debugging import replays
from spa_jupyter.debugging.failures.captured import Captured
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor import columns
from spa_jupyter.executor.capture.previews import Sketcher, is_structured
from spa_jupyter.executor.columns import from_item
from spa_jupyter.executor.paths import is_library, is_spark
from spa_jupyter.executor.rdd.pipeline import Shape, Step, function_name
from spa_jupyter.executor.udf.eval_types import EVAL_TYPES, Style
from spa_jupyter.model.errors import Refused
from spa_jupyter.model.masking import MASK, Masker, is_secret_name, is_secret_pair
from spa_jupyter.model.privacy import SETTINGS, shape_of, shareable
from spa_jupyter.model.values import Placeholder, Raised
from spa_jupyter.patching.codes import global_names, key_of
from spa_jupyter.patching.definitions import Definition, written_as
from spa_jupyter.patching.values import contents, inventory_of, is_users_class
from spa_jupyter.sharing import inner_functions
from spa_jupyter.sharing.batch_forms import BatchForm, batch_form
from spa_jupyter.spark.unpickling import load_command
from spa_jupyter.stepping.python.flow import arguments_of, is_flat
from spa_jupyter.stepping.replayable import Replayable
from spa_jupyter.views.phrases import error_line, one_line

_NAMED = (FunctionType, BuiltinFunctionType, MethodDescriptorType, type)
_OVER_PARTITIONS = ("mapPartitions", "mapPartitionsWithIndex", "foreachPartition")
_ALTERING = {"add", "append", "extend", "update", "setdefault", "pop", "remove", "popleft"}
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
        call = _call(writer, captured, step, function, source)
    if _was_refused_by_spark(captured, step, function):
        call = _with_result_checked(writer, captured, call, batch)
    name = re.sub(r"\W", "", function_name(function))
    said = _error_of(captured, session.decoder.masker)
    return writer.finish(
        f"test_{name}_handles_record_{source.index}_of_partition_{source.partition}",
        f"On Spark: {said}" if source.expected else "",
        call,
    )


def _was_refused_by_spark(captured: Captured, step: Step, function: Any) -> bool:
    """Whether the function returned, and the error came of its result."""
    if captured.is_hit or is_flat(step) or not step.per_record:
        return False
    code = getattr(inspect.unwrap(getattr(function, "func", function)), "__code__", None)
    if code is None or is_library(code.co_filename):
        return False  # it leaves no frame of the user's either way
    return all(frame.place.library for frame in captured.frames)


def _with_result_checked(
    writer: "_TestWriter", captured: Captured, call: str, batch: BatchForm | None
) -> str:
    """The call alone would pass."""
    id = captured.site["function"] if captured.site else ""
    command = load_command(captured.job_context.job, id) if id.startswith("udf-") else None
    kind = command[1] if isinstance(command, tuple) else None
    style = EVAL_TYPES[batch.form[0]].style if batch else Style.ROW
    if kind is None or style not in (Style.ROW, Style.COLUMNS) or call.startswith("list("):
        raise Refused(
            "The function returned, and Spark then failed on what it gave. A test that only calls "
            "it would pass, so write one that checks its result.",
            slug="no-record",
        )
    writer.imports.update(["import pyarrow", "from pyspark.sql.types import StructType"])
    writer.imports.add("from pyspark.sql.pandas.types import to_arrow_type")
    schema = writer.bind(
        "schema", f"StructType.fromJson({StructType().add('x', kind).jsonValue()})"
    )
    result = writer.bind("result", call)
    values = f"[{result}]" if style is Style.ROW else result
    if style is Style.COLUMNS and isinstance(kind, StructType):
        values = f"{result}.to_dict('records')"
    return f"assert len(pyarrow.array({values}, to_arrow_type({schema}[0].dataType))) == 1"


def _keeps_state(function: object) -> bool:
    """Whether a call may depend on those before it."""
    if type(function) is not FunctionType:
        return False
    code, space = function.__code__, function.__globals__
    held = [*map(contents, function.__closure__ or ()), *map(space.get, global_names(code))]
    held += function.__defaults__ or ()
    operations = {each.opname for each in dis.get_instructions(code)}
    alters = "STORE_SUBSCR" in operations or not _ALTERING.isdisjoint(code.co_names)
    assigns = "STORE_GLOBAL" in operations or ("STORE_DEREF" in operations and code.co_freevars)
    return bool(assigns) or (alters and any(isinstance(e, dict | list | set | deque) for e in held))


def _records_before(source: Replayable) -> list[Any]:
    """Those of the window, if they are what the failing function was given."""
    return (
        [] if source.failing_step else source.load_records()[: source.index - source.window_start]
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
    source: Replayable,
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
        f"{name}=" * (name in source.keywords) + writer.data(captured.live(value), name)
        for name, value in zip(names, values, strict=True)
    ]
    if names == [""]:
        arguments = [writer.bind("record", arguments[0])]
    if step.name in _OVER_PARTITIONS:
        index = [str(captured.wire["partition"])] if step.name.endswith("Index") else []
        # It may pass over a header, or compare neighbours.
        records = [*map(writer.data, _records_before(source)), arguments[0]]
        arguments = [*index, f"iter([{', '.join(records)}])"]
    is_lazy = is_flat(step) or step.name.startswith("mapPartitions")
    if step.per_record and not source.keywords and _keeps_state(function):
        for earlier in _records_before(source):
            given = map(writer.data, arguments_of(step, earlier), names)
            writer.try_first(_run_out(f"{called}({', '.join(given)})", function, is_lazy))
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
        self._notes: dict[str, None] = {}
        self._under_way: set[object] = set()

    def bind(self, name: str, source: str) -> str:
        while name in self._bound:
            name += "_"
        self._bound.add(name)
        self._body.append(f"{name} = {source}")
        return name

    def try_first(self, call: str) -> None:
        """For the state that it leaves. Its record is not the one under test."""
        self.imports.add("from contextlib import suppress")
        self._body += ["with suppress(Exception):", f"    {call}"]

    def data(self, value: object, name: str = "") -> str:
        if SETTINGS.data:
            return self.write(value, name)
        shape = shape_of(self._masker.preview(Sketcher().sketch(value)))
        return self.gap(f"{shape.text}, since Spa is set to save no data")

    def callable(self, function: Any) -> str:
        """An expression for the function. It is a copy only if it cannot be looked up."""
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
        if "<" not in function.__qualname__ and not _is_out_of_reach(function):
            return self.name_of(function)
        return self._by_variable(function) or self._written_out(function)

    def finish(self, name: str, history: str, call: str) -> str:
        notes = [history] if history else []
        if self.unimportable:
            notes += [
                f"Defined in the notebook or script: {', '.join(sorted(self.unimportable))}.",
                "Run this test there, or move that to a module and import it.",
            ]
        notes += self._notes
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

    def _by_variable(self, function: Any) -> str | None:
        """As in `parse = lambda ...`, or `parse = udf(lambda ...)`."""
        code, module = getattr(function, "__code__", None), function.__module__
        if code is None or function.__closure__ or module not in sys.modules:
            return None
        for name, value in vars(sys.modules[module]).items():
            is_udf = type(value) is FunctionType and "returnType" in vars(value)
            held = value.func if is_udf else value
            if name[0] == "_" or type(held) is not FunctionType:
                continue
            other = held.__code__
            if (other.co_filename, key_of(other)) == (code.co_filename, key_of(code)):
                if module == "__main__":
                    self.unimportable.add(name)
                else:
                    self.imports.add(f"from {module} import {name}")
                return f"{name}.func" if is_udf else name
        return None

    def _looked_up(self, function: Any, written: Definition) -> str | None:
        """A copy would go on failing after the fix."""
        where, module = inner_functions.where_is(written), function.__module__
        if not where or module not in sys.modules or self._masker.source(where) != where:
            return None
        found = inner_functions.find(where, module)
        if found is None or function in self._under_way:
            return None
        self._under_way.add(function)
        own = getattr(written.node, "name", None)
        variables = [
            f"{name}={self._setting(value, name)}"
            for name, value in _enclosed(function, written)
            if name != own
        ]
        if module == "__main__":
            self._notes["Run this test in the notebook. It takes the function from the last"] = None
            self._notes["cell that has run, so run that cell again after the fix."] = None
        self.imports.add("import spa_jupyter as spa")
        given = [repr(where), *([] if module == "__main__" else [repr(module)]), *variables]
        return self.bind("function", f"spa.function_in({', '.join(given)})")

    def _written_out(self, function: Any) -> str:
        code = getattr(function, "__code__", None)
        written = code and not is_library(code.co_filename) and written_as(code)
        if not (code and written):
            return self.bind("function", self.gap(f"the function {function.__qualname__}"))
        if looked_up := self._looked_up(function, written):
            return looked_up
        self._notes["The function below is a copy: put the mended one in its place."] = None
        node = written.node
        name = getattr(node, "name", "")
        if name in self._bound:
            return name
        self._bound.add(name or "<lambda>")
        cells = _enclosed(function, written)
        space = function.__globals__
        for read, value in (*cells, *((n, space[n]) for n in global_names(code) if n in space)):
            self._provide(read, value)
        # Unparsed, a string that spans lines survives being indented.
        text = ast.unparse(node) if "'''" in written.text or '"""' in written.text else written.text
        if name and ast.dump(bare := inner_functions.bare(node)) != ast.dump(node):
            text = ast.unparse(bare)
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
        elif name not in self._bound:
            source = self._setting(value, name)
            if source not in (name, f"{name}.func"):
                self.bind(name, source)


def _enclosed(function: Any, written: Definition) -> list[tuple[str, object]]:
    """What it took from the code around it: its closure, and defaults such as `rate=rate`."""
    values = map(contents, function.__closure__ or ())
    taken = dict(zip(function.__code__.co_freevars, values, strict=True))
    arguments, by_keyword = written.node.args, function.__kwdefaults__ or {}
    defaults = [*zip(arguments.defaults, function.__defaults__ or (), strict=False)]
    for argument, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
        defaults += [(default, by_keyword.get(argument.arg))] if default else []
    taken |= {node.id: value for node, value in defaults if isinstance(node, ast.Name)}
    return [(name, value) for name, value in taken.items() if name.isidentifier()]


def _is_out_of_reach(function: Any) -> bool:
    """Whether a cell's function is no longer under its own name, as after `del`."""
    code = getattr(function, "__code__", None)
    if code is None or function.__module__ != "__main__" or not written_as(code):
        return False
    return function.__qualname__.partition(".")[0] not in vars(sys.modules["__main__"])
