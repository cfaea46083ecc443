"""Tells how PySpark calls a DataFrame function: its kind, and what else the worker knows of it.

Kinds go by `PythonEvalType`. Those of `transformWithState` are left out: they cannot be run again.
"""

import sys
from enum import Enum
from traceback import walk_stack
from typing import Any, ClassVar, NamedTuple
from weakref import WeakValueDictionary

_READERS = ("read_single_udf", "read_udfs", "read_udtf")


class Style(Enum):
    """What a function is given."""

    ROW = "one row's arguments"
    COLUMNS = "a batch of each argument, and returns as many values"
    TABLE = "a batch of whole rows, and returns any number"
    GROUP = "a group's rows, perhaps after its key"
    COGROUP = "two groups' rows, perhaps after their key"
    AGGREGATE = "each argument of a group, and returns one value"
    WINDOW = "each argument of a window's frame, and returns one value"
    ROW_UDTF = "one row's arguments, in `eval`"
    BATCH_UDTF = "a batch of each argument, in `eval`"


class EvalType(NamedTuple):
    name: str
    """The site's transformation."""
    style: Style
    arrow: bool = False
    """Whether it returns pyarrow's objects or, for a function over rows, is sent through Arrow."""
    streams: bool = False
    """Whether its batches come in an iterator."""
    has_state: bool = False

    @property
    def gives_null(self) -> bool:
        """Whether it has one result for each row or group, and so cannot leave one out."""
        return self.style in (Style.ROW, Style.COLUMNS, Style.AGGREGATE, Style.WINDOW)


EVAL_TYPES = {
    100: EvalType("udf", Style.ROW),
    101: EvalType("udf", Style.ROW, arrow=True),
    200: EvalType("pandas_udf", Style.COLUMNS),
    204: EvalType("pandas_udf", Style.COLUMNS, streams=True),
    250: EvalType("arrow_udf", Style.COLUMNS, arrow=True),
    251: EvalType("arrow_udf", Style.COLUMNS, arrow=True, streams=True),
    205: EvalType("mapInPandas", Style.TABLE, streams=True),
    207: EvalType("mapInArrow", Style.TABLE, arrow=True, streams=True),
    201: EvalType("applyInPandas", Style.GROUP),
    216: EvalType("applyInPandas", Style.GROUP, streams=True),
    208: EvalType("applyInPandasWithState", Style.GROUP, streams=True, has_state=True),
    209: EvalType("applyInArrow", Style.GROUP, arrow=True),
    215: EvalType("applyInArrow", Style.GROUP, arrow=True, streams=True),
    206: EvalType("cogroup.applyInPandas", Style.COGROUP),
    210: EvalType("cogroup.applyInArrow", Style.COGROUP, arrow=True),
    202: EvalType("agg", Style.AGGREGATE),
    217: EvalType("agg", Style.AGGREGATE, streams=True),
    252: EvalType("agg", Style.AGGREGATE, arrow=True),
    254: EvalType("agg", Style.AGGREGATE, arrow=True, streams=True),
    203: EvalType("over", Style.WINDOW),
    253: EvalType("over", Style.WINDOW, arrow=True),
    300: EvalType("udtf", Style.ROW_UDTF),
    301: EvalType("udtf", Style.ROW_UDTF, arrow=True),
    302: EvalType("arrow_udtf", Style.BATCH_UDTF, arrow=True),
}

ARGUMENT_RECORDS = frozenset(
    kind.name for kind in EVAL_TYPES.values() if kind.style not in (Style.GROUP, Style.COGROUP)
)
"""The transformations whose record has one entry for each column that the function was given."""


class Reading:
    """What PySpark's worker knows of the function that it is unpickling, and tells nobody.

    It is read from the locals of the `_READERS`, further up the stack.
    """

    _latest: ClassVar["WeakValueDictionary[int, Reading]"] = WeakValueDictionary()

    def __init__(self) -> None:
        stack = walk_stack(sys._getframe())
        self._frames = [frame for frame, _ in stack if frame.f_code.co_name in _READERS]
        self.feeds_spark = True
        """False for `f` in `g(f(x))`, whose result goes straight to `g` and may be anything."""
        self._is_first = self.get("chained_func") is None
        if self._frames:
            if not self._is_first and (inner := self._latest.get(id(self._frames[0]))):
                inner.feeds_spark = False
            self._latest[id(self._frames[0])] = self

    def get(self, name: str) -> Any:
        """A local, else a global, else None. Locals that were set after unpickling count too."""
        spaces = [frame.f_locals for frame in self._frames]
        spaces += [frame.f_globals for frame in self._frames[:1]]
        return next((space[name] for space in spaces if name in space), None)

    @property
    def has_bounded_frame(self) -> bool:
        """Whether a window's function is called for each row, and not once for its partition."""
        conf = self.get("runner_conf") or {}
        kinds: str = conf.get("window_bound_types") or conf.get("pandas_window_bound_types") or ""
        return bool(kinds) and kinds.split(",")[self.get("udf_index")].strip().lower() == "bounded"

    @property
    def keywords(self) -> tuple[str, ...]:
        """The arguments that are passed by name. They come last."""
        info = self.get("udf_info") or self.get("udtf_info")
        named = info.kwargs if info else self.get("kwargs_offsets")
        return tuple(named or ()) if self._is_first else ()
