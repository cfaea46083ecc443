"""Notes which call of the user's made each DataFrame and Column, on either back end.

Notes are taken from the stack, and ask Spark nothing. `expression_sites.py` searches them.
"""

import ast
import linecache
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from inspect import CO_VARARGS, CO_VARKEYWORDS
from itertools import chain
from types import CodeType, FrameType
from typing import Any, TypeAlias, TypeVar
from weakref import WeakKeyDictionary

from spa_jupyter.executor.paths import is_spa, is_spark
from spa_jupyter.model.failures import Place
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.source import Positions, place_of, where
from spa_jupyter.spark import hooks
from spa_jupyter.spark.graph import in_order
from spa_jupyter.spark.hooks import outside_spark

_NOTE = "_spa_call"
DECORATORS = ("wrapper", "wrapped")
_MOST_ARGUMENTS = 10_000
_MOST_TABLES = 64
_COLLECTIONS = (list, tuple, dict)
_VIEW_COMMAND = re.compile(
    r"\s*(create|drop)\b[\w\s]*?\bview\s+(?:if\s+(?:not\s+)?exists\s+)?(?:\w+\.)*`?(\w+)", re.I
)
_CREATES_VIEW = re.compile(r"create\w*TempView|registerTempTable")
DROPS_VIEW = ("dropTempView", "dropGlobalTempView")

DataFrameT = TypeVar("DataFrameT")
ColumnCall: TypeAlias = tuple[str, str, Positions, tuple[str, ...], tuple["ColumnCall", ...]]
"""Its name, file and positions, and the texts and Columns that it was given.

Built-in data, since a Connect Column may be pickled for a process that has no Spa.
"""


@dataclass(frozen=True)
class CallSite:
    """Where the user wrote a step, an expression, or a part of SQL text."""

    step: str
    """The DataFrame's method, such as "withColumn" or "sql"."""
    file: str
    positions: Positions
    """With no columns if only the line is certain."""
    in_sql: tuple[int, int] | None = None
    """The line and column within SQL text, both from 1."""

    @property
    def line(self) -> int:
        return self.positions[0] or 0

    @property
    def where(self) -> str:
        return where(self.file, self.line)

    def place(self, masker: Masker) -> Place:
        """With the source of its statement."""
        return place_of(self.step, self.file, self.line, self.positions, False, masker)

    def __str__(self) -> str:
        return f"{self.step}, {self.where}"


@dataclass(frozen=True, eq=False)
class Step:
    """One call that made a DataFrame, with what it was given."""

    name: str
    file: str
    positions: Positions
    texts: tuple[str, ...] = field(repr=False)
    columns: tuple[ColumnCall, ...] = field(repr=False)
    parents: tuple["Step", ...] = field(repr=False)
    """The DataFrames that it was given, and then the views that it names."""
    plan: Any = field(repr=False)
    """The JVM's Dataset, or the Connect client's plan. None if the call failed."""

    @cached_property
    def site(self) -> CallSite:
        """From the method's name on, without the calls before it in a chain."""
        _, end_line, _, end_column = positions = self.positions
        if name := _method_names("".join(linecache.getlines(self.file))).get(positions[1::2]):
            positions = (name[0], end_line, name[1], end_column)
        return CallSite(self.name, self.file, positions)

    def column_calls(self) -> Iterator[ColumnCall]:
        """All that went into its Columns."""
        return calls_within(*self.columns)


def calls_within(*columns: ColumnCall) -> Iterator[ColumnCall]:
    seen, waiting = set(), list(columns)
    while waiting:
        if id(call := waiting.pop()) not in seen:
            seen.add(id(call))
            waiting += call[4]
            yield call


def step_of(dataframe: object) -> Step | None:
    """Also for its writer. None for a DataFrame that is older than Spa's import."""
    steps = _sorted_by_kind([dataframe])[2]
    return steps[0] if steps else None


def command_being_run() -> Step:
    """The `spark.sql` that this thread is in. A command fails before it makes a DataFrame."""
    call, entry, caller = outside_spark(sys._getframe())
    for frame in filter(None, (call, entry)):
        session = next(iter(arguments_of(frame)), None)
        step = step_of_call(frame, frame, caller, caller.f_lasti, session, None, "sql")
        if step.texts:
            break
    return step


def share_step(dataframe: object, *like: object) -> None:
    """For a DataFrame of Spa's that stands for the first of these, and has the steps of all."""
    if steps := [step for step in map(step_of, like) if step]:
        others = (each for each in steps[1:] if each is not steps[0])
        vars(dataframe)[_NOTE] = replace(steps[0], parents=(*others, *steps[0].parents))


def steps_to(*last: Step | None) -> list[Step]:
    """These and all that they come from, each after its parents."""
    return in_order([each for each in last if each], lambda step: step.parents)


_views: WeakKeyDictionary[object, dict[str, Step]] = WeakKeyDictionary()


def note_dataframe(
    dataframe: Any,
    plan: object,
    frame: FrameType,
    stack: tuple[FrameType | None, FrameType, FrameType] | None = None,
) -> None:
    """`stack` is what `outside_spark` gives for the frame, if the caller has that at hand."""
    call, entry, caller = stack or outside_spark(frame)
    if call and entry.f_code.co_filename == hooks.__file__:  # as around Connect's `sql`
        entry = call
    session = dataframe.sparkSession
    step = step_of_call(entry, frame, caller, caller.f_lasti, session, plan)
    if is_spa(entry.f_code.co_filename) and not step.parents:  # unlike `spa.watch`, it is no step
        given = arguments_of(_outermost_of_spark(frame) or frame)
        vars(dataframe)[_NOTE] = next(filter(None, map(step_of, given)), None)
        return
    vars(dataframe)[_NOTE] = step
    if step.name in DROPS_VIEW:
        _views.get(session, {}).pop("".join(step.texts).lower(), None)
    elif step.name == "sql" and step.texts and (command := _VIEW_COMMAND.match(step.texts[0])):
        views = _views.setdefault(session, {})
        views[command[2].lower()] = step
        if command[1].lower() == "drop":
            del views[command[2].lower()]


def with_step(dataframe: DataFrameT, step: Step | None) -> DataFrameT:
    """For a DataFrame that Spa has made to stand for the user's."""
    if step:
        vars(dataframe)[_NOTE] = step
    return dataframe


def note_writer(writer: object, _: object, frame: FrameType) -> None:
    """Connect's holds only a plan."""
    given = arguments_of(_outermost_of_spark(frame) or frame)
    with_step(writer, next(filter(None, map(step_of, given)), None))


def note_view(frame: FrameType) -> None:
    """`frame` is within a call of PySpark's that may create or drop a temporary view."""
    call, _, _ = outside_spark(frame)
    given = arguments_of(call) if call else []
    if call is None or len(given) < 2 or not isinstance(name := given[1], str):
        return
    method = _name_of(call, frame)
    if _CREATES_VIEW.fullmatch(method) and (step := step_of(given[0])):
        _views.setdefault(given[0].sparkSession, {})[name.lower()] = step
    elif method in DROPS_VIEW:
        _views.get(given[0]._sparkSession, {}).pop(name.lower(), None)


def forget_views() -> None:
    _views.clear()


def step_of_call(
    call: FrameType,
    inner: FrameType,
    caller: FrameType,
    offset: int,
    session: object,
    plan: object,
    name: str = "",
) -> Step:
    """`call` is PySpark's outermost frame, and `offset` that of the caller's instruction."""
    name = name or _name_of(call, inner)
    texts, columns, parents = _sorted_by_kind(arguments_of(call))
    if name == "createDataFrame":  # it is given data, not code
        texts = []
    if name in ("sql", "table") and type(session).__name__ == "SparkSession":
        views = _views.get(session, {})
        words = dict.fromkeys(re.findall(r"\w+", " ".join(texts).lower()))
        parents += [views[word] for word in words if word in views]
    if name in ("checkpoint", "localCheckpoint"):
        parents = []  # Spark can forget what lies behind one only if Python does
    file, positions = caller.f_code.co_filename, _positions_at(caller.f_code, offset)
    return Step(name, file, positions, tuple(texts), tuple(columns), tuple(parents), plan)


def note_column(column: object, _: object, frame: FrameType) -> None:
    call = _outermost_of_spark(frame)
    if call is None or (caller := call.f_back) is None or is_spa(file := caller.f_code.co_filename):
        return
    texts, columns, _ = _sorted_by_kind(arguments_of(call))
    name, positions = _name_of(call, frame), _positions_at(caller.f_code, caller.f_lasti)
    note = vars(column)[_NOTE] = (name, file, positions, tuple(texts), tuple(columns))
    # By the time that `join` makes its DataFrame, it holds only this of its condition.
    if (java := vars(column).get("_jc")) is not None:
        vars(java)[_NOTE] = note


def _outermost_of_spark(frame: FrameType | None) -> FrameType | None:
    call = None
    while frame and is_spark(frame.f_code.co_filename):
        call, frame = frame, frame.f_back
    return call


def _name_of(call: FrameType, inner: FrameType) -> str:
    """The outermost name from `inner` up to `call` that is no decorator's."""
    named = call
    frame: FrameType | None = inner
    while frame and frame is not call.f_back:
        named, frame = named if frame.f_code.co_name in DECORATORS else frame, frame.f_back
    name = named.f_code.co_name
    # PySpark makes some aggregates from a template, and 3.5 its operators too.
    return str(named.f_locals.get("name", name)) if name.strip("_") in ("", "api") else name


def arguments_of(call: FrameType) -> list[Any]:
    """With the items of lists and dictionaries in their place."""
    code, names = call.f_code, call.f_locals
    count = code.co_argcount + code.co_kwonlyargcount
    count += bool(code.co_flags & CO_VARARGS) + bool(code.co_flags & CO_VARKEYWORDS)
    return _flat([names.get(name) for name in code.co_varnames[:count] if name != "data"], 2)


def _flat(values: Iterable[Any], depth: int) -> list[Any]:
    items = []
    for value in values:
        if type(value) not in _COLLECTIONS:
            items.append(value)
        elif depth and 0 < len(value) <= _MOST_ARGUMENTS:
            parts = chain.from_iterable(value.items()) if type(value) is dict else value
            items += _flat(parts, depth - 1)
    return items


def _sorted_by_kind(values: Iterable[Any]) -> tuple[list[str], list[ColumnCall], list[Step]]:
    """The texts, and the notes of the Columns and DataFrames. A grouping or a writer holds one."""
    texts, columns = [], []
    steps: list[Step] = []
    for value in values:
        if isinstance(value, str):
            texts.append(str.__str__(value))  # built-in, if it is an enum's member
        elif type(value).__module__.startswith(("pyspark", "py4j")):
            held = getattr(value, "__dict__", {})
            if (note := held.get(_NOTE)) is None:
                frames = [held[name] for name in ("_df", "df", "_gd1", "_gd2") if name in held]
                steps += _sorted_by_kind(frames)[2] if frames else ()
            elif type(note) is tuple:
                columns.append(note)
            else:
                steps.append(note)
    return texts, columns, steps


_position_tables: dict[int, tuple[CodeType, list[Positions]]] = {}
"""By identity, since a code object is slow to hash, and its table slow to read."""


def _positions_at(code: CodeType, offset: int) -> Positions:
    if (known := _position_tables.get(id(code))) is None:
        if len(_position_tables) >= _MOST_TABLES:
            _position_tables.clear()
        known = _position_tables[id(code)] = code, list(code.co_positions())
    return known[1][offset // 2]


@lru_cache(maxsize=16)
def _method_names(source: str) -> dict[tuple[int | None, ...], tuple[int, int]]:
    """By the line and column at which a method's call ends, those at which its name starts."""
    try:
        nodes = ast.walk(ast.parse(source))
    except (SyntaxError, ValueError, RecursionError):
        return {}
    return {
        (call.end_lineno, call.end_col_offset): (
            method.end_lineno or 0,
            (method.end_col_offset or 0) - len(method.attr.encode()),
        )
        for call in nodes
        if isinstance(call, ast.Call) and isinstance(method := call.func, ast.Attribute)
    }
