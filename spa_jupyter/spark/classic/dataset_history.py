"""Notes, on the driver, where each dataset came from and which actions have computed or cached it.

Calls are seen where py4j packs their arguments, and read from the stack. That function has
returned before the JVM is asked anything, so no traceback or stage name ever holds Spa's frames.
"""

import functools
import sys
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from inspect import CO_VARARGS, getclosurevars
from itertools import islice
from traceback import walk_stack
from types import FrameType
from typing import Any, NamedTuple

from pyspark import StorageLevel
from pyspark.sql import DataFrame

from spa_jupyter.executor.paths import is_spa, is_spark
from spa_jupyter.executor.rdd.pipeline import spark_name
from spa_jupyter.model.errors import contained
from spa_jupyter.spark import hooks
from spa_jupyter.spark.call_sites import DROPS_VIEW, note_column, note_dataframe, note_view
from spa_jupyter.spark.calls import BOUNDARIES, submits
from spa_jupyter.spark.classic import hooks as classic_hooks
from spa_jupyter.spark.classic.rdds.definitions import (
    definition_of,
    hold_while_jvm_does,
    inherit_conversions,
    release_forgotten,
)
from spa_jupyter.spark.classic.rdds.graph import rdd_parents_of
from spa_jupyter.spark.classic_names import RDD, JavaClass, JavaMember
from spa_jupyter.spark.compat.modules import pyspark_class
from spa_jupyter.spark.graph import in_order
from spa_jupyter.spark.monkeypatches import Monkeypatches, followed_by
from spa_jupyter.spark.session import active_context, is_connect

_ORIGIN = "_spa_origin"
_SEEN = "_spa_use"
_CHECKPOINTS = ("checkpoint", "localCheckpoint")
_OUT_OF_SIGHT = (
    "createTempView",
    "createOrReplaceTempView",
    "createGlobalTempView",
    "createOrReplaceGlobalTempView",
    "asTable",
    "scalar",
    "exists",
    "isin",
)
"""A DataFrame that comes of these is given no parent."""
# Code in the JVM may compute a dataset any number of times after these.
_HANDOVERS = frozenset(
    [
        *_OUT_OF_SIGHT,
        "javaToPython",
        "pythonToJava",
        "toJavaArray",
        "fit",
        "evaluate",
        "approxQuantile",
        "corr",
        "cov",
        "crosstab",
        "freqItems",
        "pivot",
        "htmlString",
        "toJSON",
        *_CHECKPOINTS,
    ]
)
_CACHING = ("cache", "persist", "unpersist")
_ACTIONS = frozenset(name for methods in BOUNDARIES.values() for name in methods)
_HOOK_FILES = (hooks.__file__, classic_hooks.__file__)
_DEEPEST_HANDOVER = 40
_COSTLY = ("PYTHON_UDF", "JOIN", "AGGREGATE", "WINDOW")
_REDUCING = ("reduce", "treeReduce", "fold", "aggregate", "treeAggregate")

Line = tuple[str, int]
Site = tuple[str, Line]
"""One of PySpark's methods, and where it was called."""
MOST_ACTIONS = 20
_MOST_RECOMPUTED = 500

_PEEKS = frozenset(("take", "first", "head", "tail", "show", "isEmpty", "lookup", "runJob"))
_RUN_WHEN_DEFINED = frozenset(("sortBy", "sortByKey", "zipWithIndex"))
_NOT_FUSED = frozenset(("union", "__add__", "coalesce", "zip", "cartesian"))
SHUFFLES = frozenset(
    [
        "reduceByKey",
        "foldByKey",
        "aggregateByKey",
        "combineByKey",
        "groupByKey",
        "groupBy",
        "partitionBy",
        "distinct",
        "sortBy",
        "sortByKey",
        "repartition",
        "repartitionAndSortWithinPartitions",
        "join",
        "leftOuterJoin",
        "cogroup",
        "rightOuterJoin",
        "fullOuterJoin",
        "groupWith",
        "intersection",
        "subtract",
        "subtractByKey",
    ]
)


class Reduction(NamedTuple):
    """An action that was given functions to combine an RDD's records with."""

    action: str
    arguments: dict[str, Any]
    at: Line


@dataclass(frozen=True, eq=False)
class Action:
    name: str
    at: Line


@dataclass(eq=False)
class Cache:
    java: Any
    """None once it has been unpersisted."""
    at: Line
    reads: int = 0
    """The first one fills it."""
    bypassed_by: tuple[str, Line] | None = None
    unpersisted: Line | None = None


@dataclass(eq=False)
class Past:
    computed_by: tuple[Action, ...] = ()
    """The latest that computed all of it, with no cache."""
    cache: Cache | None = None
    first_cached: float = 0
    second_level: tuple[str, str, Line] | None = None
    """The level that it had, the one that was asked for, and where."""
    shuffled: bool = False
    """Whether Spark has the shuffle files that it reads."""
    handed_over: bool = False

    @property
    def is_cached(self) -> bool:
        return self.cache is not None and self.cache.unpersisted is None


@dataclass(eq=False)
class Origin:
    """Where a dataset came from. It outlives the dataset for as long as a descendant lives.

    An RDD's mirrors its node in `rdds.graph`, but holds no RDD, and so no shuffle's files.
    """

    dataset: Callable[[], Any]
    """A weak reference."""
    operation: str = ""
    defined: Line = ("", 0)
    parents: tuple["Origin", ...] = field(default=(), repr=False)
    time: float = 0
    java: Any = None
    """A DataFrame's Dataset; None for an RDD."""
    fuses: bool = False
    """Whether PySpark runs it inside a child's function, unless it is cached by then."""
    checkpointed: bool = False
    reduction: Reduction | None = None
    """The latest, as an earlier one may have been corrected since."""
    behind: frozenset[Site] = frozenset()
    """For a DataFrame's checkpoint, which has no parents: the calls that led to it."""
    past: Past = field(default_factory=Past, repr=False)

    @property
    def is_rdd(self) -> bool:
        return self.java is None


@dataclass(eq=False)
class Period:
    """What one run did."""

    actions: weakref.WeakSet[Action] = field(default_factory=weakref.WeakSet)
    recomputed: dict[Origin, None] = field(default_factory=dict)
    """Those that two of its actions computed. Each keeps a plan and its shuffle files alive."""
    recached: dict[Origin, None] = field(default_factory=dict)
    """Those whose cache it set, dropped or went round."""

    @property
    def may_hold_mistakes(self) -> bool:
        return bool(self.recached or self.recomputed)

    def note_computing(self, origin: Origin) -> None:
        """Before the action is added to the dataset's past."""
        may_be_new = len(self.actions) > 1 and len(self.recomputed) < _MOST_RECOMPUTED
        if may_be_new and any(each in self.actions for each in reversed(origin.past.computed_by)):
            self.recomputed[origin] = None


class History:
    """It hears of every action, armed or not, so it asks the JVM nothing."""

    def __init__(self) -> None:
        self._periods: dict[Period, int] = {}

    @contextmanager
    def period(self) -> Iterator[Period]:
        """It hears of this thread's caching, and of the actions that it is passed with."""
        period = Period()
        self._periods[period] = threading.get_ident()
        try:
            yield period
        finally:
            del self._periods[period]

    def acted(self, origin: Origin, action: str, at: Line, period: Period | None = None) -> None:
        if action in _RUN_WHEN_DEFINED or action == "zip":
            return
        done, period = Action(action, at), period or Period()
        period.actions.add(done)
        visits: Counter[Origin] = Counter()
        waiting: list[tuple[Origin | None, Origin, bool]] = [(None, origin, action not in _PEEKS)]
        while waiting:
            child, each, whole = waiting.pop()
            past = each.past
            if past.cache and past.is_cached:
                if child and self.bypasses(child, each):
                    past.cache.bypassed_by = child.operation, child.defined
                    period.recached[each] = None
                    continue
                filled = past.cache.reads > 0
                past.cache.reads += 2 if child and child.operation in _RUN_WHEN_DEFINED else 1
                if filled:
                    continue
            elif whole and not visits[each] and not each.checkpointed:
                period.note_computing(each)
                past.computed_by = (*past.computed_by[1 - MOST_ACTIONS :], done)
            # Twice is enough to see that a self-join reuses the cache behind it.
            if visits[each] == 2 or past.shuffled:
                continue
            visits[each] += 1
            past.shuffled = each.java is None and (each.checkpointed or each.operation in SHUFFLES)
            waiting += [(each, p, whole and each.operation != "limit") for p in each.parents]

    def bypasses(self, child: Origin, parent: Origin) -> bool:
        """PySpark joined the two into one function before the parent was cached."""
        fused = parent.fuses and child.java is None and child.operation not in _NOT_FUSED
        return fused and child.time < parent.past.first_cached

    def persisted(self, origin: Origin, java: Any, level: str, had: str | None, at: Line) -> None:
        past = origin.past
        if had is None:
            past.cache, past.second_level, past.computed_by = Cache(java, at), None, ()
            past.first_cached = past.first_cached or time.time()
        elif had != level:
            past.second_level = had, level, at
            self._recached(origin)

    def unpersisted(self, origin: Origin, at: Line) -> None:
        past = origin.past
        if past.cache and past.is_cached:
            past.cache.java, past.cache.unpersisted = None, at
            self._recached(origin)

    def _recached(self, origin: Origin) -> None:
        for period, thread in list(self._periods.items()):
            if thread == threading.get_ident():
                period.recached[origin] = None


HISTORY = History()


class _Here(threading.local):
    in_run = False


_here = _Here()


@contextmanager
def told_by_a_run() -> Iterator[None]:
    """Around an action that its run tells the history of, as only the run knows if it failed."""
    before, _here.in_run = _here.in_run, True
    try:
        yield
    finally:
        _here.in_run = before


def origin_of(holder: Any) -> Origin | None:
    """Of a classic dataset, or of the one behind a writer or a grouping."""
    if isinstance(holder, RDD):
        return _origin_of_rdd(holder)
    if not type(holder).__module__.startswith("pyspark.sql") or is_connect(holder):
        return None
    if isinstance(holder, DataFrame):
        if _ORIGIN not in vars(holder):  # it is older than the import
            setattr(holder, _ORIGIN, Origin(weakref.ref(holder), java=holder._jdf))
        origin: Origin = vars(holder)[_ORIGIN]
        return origin
    held = getattr(holder, "__dict__", {})
    frame = held.get("_df", held.get("df"))
    return origin_of(frame) if isinstance(frame, DataFrame) else None


def ancestors(*origins: Origin) -> list[Origin]:
    """These and all that they come from, each before its parents."""
    return in_order(origins, lambda each: each.parents[::-1])[::-1]


def sites_of(origins: Iterable[Origin]) -> tuple[set[Site], set[Site]]:
    """The calls that defined these datasets: since their latest checkpoints, and before."""
    seen = ancestors(*origins)
    since = {(each.operation, each.defined) for each in seen}
    return since, {site for each in seen for site in each.behind}


def _origin_of_rdd(rdd: "RDD[Any]") -> Origin:
    def unknown_parents(each: "RDD[Any]") -> list["RDD[Any]"]:
        return rdd_parents_of(each) if _ORIGIN not in vars(each) and definition_of(each) else []

    for each in in_order([rdd], unknown_parents):
        if _ORIGIN not in vars(each):
            origin = Origin(weakref.ref(each), fuses=hasattr(each, "prev"))
            if definition := definition_of(each):
                shuffles = definition.arguments.get("shuffle")
                origin.operation = "repartition" if shuffles else definition.operation
                origin.defined, origin.time = (definition.file, definition.line), definition.time
                origin.parents = tuple(vars(parent)[_ORIGIN] for parent in rdd_parents_of(each))
            setattr(each, _ORIGIN, origin)
    found: Origin = vars(rdd)[_ORIGIN]
    return found


def record_uses(patches: Monkeypatches) -> None:
    if not hasattr(JavaMember._build_args, _ORIGIN):  # as it is beneath another library's patch
        patches.wrap(JavaMember, "_build_args", _noting_calls)
    noting = functools.partial(followed_by, _note_dataframe, "a DataFrame")
    patches.wrap(pyspark_class("DataFrame"), "__init__", noting)
    noting = functools.partial(followed_by, note_column, "a Column")
    patches.wrap(pyspark_class("Column"), "__init__", noting)


@functools.lru_cache(maxsize=4096)
def _is_noted(method: str) -> bool:
    return submits(method) or method in _CACHING or method in _HANDOVERS or method in DROPS_VIEW


def _noting_calls(stock: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock)
    def packing(member: JavaMember, *arguments: Any) -> Any:
        if _is_noted(member.name):
            with contained("note what is done with a dataset"):
                _note_call(member, arguments, sys._getframe(1))
        return stock(member, *arguments)

    setattr(packing, _ORIGIN, None)
    return packing


def _note_dataframe(dataframe: Any, _: None, frame: FrameType) -> None:
    call, entry, caller = stack = hooks.outside_spark(frame)
    call = entry if _is_spa_function(entry) else call  # such as `spa.watch`
    operation = call.f_code.co_name if call else ""
    at = (caller.f_code.co_filename, caller.f_lineno)
    # Spark can forget what lies behind a checkpoint only if Python does.
    parents = tuple(_origins_in(call)) if call and operation not in _CHECKPOINTS else ()
    origin = Origin(weakref.ref(dataframe), operation, at, parents, time.time(), dataframe._jdf)
    if call and operation in _CHECKPOINTS:
        origin.behind = frozenset().union(*sites_of(_origins_in(call)))
    setattr(dataframe, _ORIGIN, origin)
    inherit_conversions(dataframe, [each.dataset() for each in parents], frame)
    note_dataframe(dataframe, dataframe._jdf, frame, stack)


def _note_call(member: JavaMember, arguments: tuple[Any, ...], frame: FrameType) -> None:
    if member.name.endswith("TempView"):
        note_view(frame)
    if member.name in _HANDOVERS:
        _note_handover(member.name, frame)
        return
    call, entry, caller = hooks.outside_spark(frame)
    if not call or _is_spa_function(entry) or not (origin := next(_origins_in(call), None)):
        return
    name, at = call.f_code.co_name, (caller.f_code.co_filename, caller.f_lineno)
    if name in _REDUCING and origin.java is None:
        origin.reduction = Reduction(name, _arguments_of(call), at)
    if member.name == name == "unpersist" and entry is call:
        HISTORY.unpersisted(origin, at)
    elif member.name in _CACHING and name in _CACHING and entry is call:
        java = member.container
        had = java.getStorageLevel() if origin.java is None else java.storageLevel()
        level = arguments[0].description() if arguments else str(StorageLevel.MEMORY_AND_DISK_DESER)
        before = _level_name(had.description()) if had.isValid() else None
        HISTORY.persisted(origin, java, _level_name(level), before, at)
    elif name in _ACTIONS and not (_here.in_run or _is_grouping(call) or _SEEN in entry.f_locals):
        entry.f_locals[_SEEN] = True  # one action may call the JVM many times
        HISTORY.acted(origin, name, at)
        if context := active_context():
            release_forgotten(context)


def _note_handover(method: str, frame: FrameType) -> None:
    for each, _ in islice(walk_stack(frame), _DEEPEST_HANDOVER):
        if is_spark(each.f_code.co_filename):
            for origin in _origins_in(each):
                origin.checkpointed |= method in _CHECKPOINTS and origin.java is None
                for ancestor in ancestors(origin):
                    ancestor.past.handed_over = True
                if method in _OUT_OF_SIGHT and (dataset := origin.dataset()) is not None:
                    hold_while_jvm_does(dataset)


def _is_grouping(call: FrameType) -> bool:
    """`groupBy().count()` is no action."""
    return type(call.f_locals.get("self")).__name__ == "GroupedData"


def _is_spa_function(entry: FrameType) -> bool:
    """A hook is none: the user's own action enters by one."""
    return is_spa(file := entry.f_code.co_filename) and file not in _HOOK_FILES


def _arguments_of(call: FrameType) -> dict[str, Any]:
    code, names = call.f_code, call.f_locals
    return {name: _as_given(names.get(name)) for name in code.co_varnames[1 : code.co_argcount]}


def _as_given(value: Any) -> Any:
    """PySpark may have put its guard against StopIteration in a function's place."""
    if spark_name(value).startswith("fail_on_stopiteration"):
        return getclosurevars(value).nonlocals["f"]
    return value


def _origins_in(call: FrameType) -> Iterator[Origin]:
    code, names = call.f_code, call.f_locals
    given = [names.get(name) for name in code.co_varnames[: code.co_argcount]]
    if code.co_flags & CO_VARARGS:  # as in the decorator of `functions.broadcast`
        rest = names.get(code.co_varnames[code.co_argcount + code.co_kwonlyargcount])
        given += rest[:2] if isinstance(rest, tuple) else ()
    if given and type(given[0]).__name__ == "PandasCogroupedOps":
        given += [vars(given[0])[name] for name in ("_gd1", "_gd2")]
    return filter(None, map(origin_of, given))


def _level_name(description: str) -> str:
    levels = (item for item in vars(StorageLevel).items() if isinstance(item[1], StorageLevel))
    return next((name for name, level in levels if str(level) == description), description)


def is_cached(origin: Origin) -> bool:
    """A DataFrame may be cached through another with an equal plan, or through SQL."""
    return origin.java is not None and bool(origin.java.storageLevel().isValid())


def costly_work(origin: Origin) -> set[str]:
    """The kinds of work in a DataFrame's plan that cost more than reading a cache would."""
    plan = origin.java.queryExecution().analyzed()
    patterns = _patterns(origin.java._gateway_client)
    return {name for name, pattern in patterns.items() if plan.containsPattern(pattern)}


@functools.lru_cache(maxsize=1)
def _patterns(client: Any) -> dict[str, Any]:
    patterns = JavaClass("org.apache.spark.sql.catalyst.trees.TreePattern", client)
    return {name: getattr(patterns, name)() for name in _COSTLY}
