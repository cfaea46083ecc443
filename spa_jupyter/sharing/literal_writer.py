"""Writes values as Python source, masked, and notes where that is not the real thing."""

import dataclasses
import math
import sys
from collections.abc import Iterator
from enum import Enum
from itertools import islice
from typing import Any

from spa_jupyter.executor import columns
from spa_jupyter.executor.capture.previews import Sketcher, is_structured
from spa_jupyter.model.masking import MASK, Masker, is_secret_name, is_secret_pair
from spa_jupyter.model.values import Placeholder
from spa_jupyter.patching.equality import is_users_class
from spa_jupyter.views.phrases import one_line

_MOST_ITEMS = 10_000
_DEEPEST = 30
_LONGEST = 20_000
_BY_REPR = {
    "datetime": "import datetime",
    "decimal": "from decimal import Decimal",
    "uuid": "from uuid import UUID",
}


class LiteralWriter:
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
