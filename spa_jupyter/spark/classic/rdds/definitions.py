"""Notes how each RDD was defined, and where, which PySpark forgets at every shuffle.

Only the constructors are hooked, and the call is read from the stack. Wrapping each transformation
would put Spa's frames in tracebacks, and Spa's file in the names of stages.
"""

import functools
import json
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from inspect import CO_VARARGS
from itertools import count
from types import FrameType
from typing import Any
from weakref import WeakValueDictionary

from pyspark.sql.types import DataType

from spa_jupyter.executor.paths import is_spa, is_spark
from spa_jupyter.executor.rdd.pipeline import DEFINITION, spark_name
from spa_jupyter.spark.classic_names import RDD, get_method
from spa_jupyter.spark.graph import in_order
from spa_jupyter.spark.monkeypatches import Monkeypatches, followed_by

_RDD_API = ("rdd.py", "context.py", "join.py")
_PASSES_ON = ("foreach", "foreachPartition")
CHECKPOINTED = "_spa_checkpointed"
_CONVERTED = "_spa_converted"
_HELD = "_spa_conversions"
_CONVERTING = "_create_dataframe"
_serials = count(1)
_latest = threading.local()
"""Holds a conversion until its DataFrame is made."""
_converting = threading.Lock()


@dataclass(frozen=True, eq=False)
class Definition:
    """The outermost call into PySpark that made an RDD. The RDDs inside that call share it."""

    operation: str
    """The method's name: "reduceByKey", "textFile", or "rdd" for `DataFrame.rdd`. It is
    "checkpoint" once two checkpoints in a row have let go of what came before."""
    parents: tuple[Any, ...]
    """The RDDs that it read, the receiver first; for "rdd", the DataFrame."""
    arguments: Mapping[str, Any]
    """The other parameters by name, defaults included, less `parallelize`'s collection."""
    file: str
    line: int
    time: float
    closures: list[Callable[..., Any]] = field(default_factory=list, repr=False)
    """The functions of (partition, records) that PySpark made for the call, in order."""


def definition_of(rdd: "RDD[Any]") -> Definition | None:
    """None for an RDD that was defined before Spa's import, or wraps one made in the JVM."""
    return vars(rdd).get(DEFINITION)


@dataclass(eq=False)
class Conversion:
    """The RDD that `createDataFrame` was given, and that RDD as SQL's rows.

    The DataFrames that come from it hold it, so that its closures go when they do.
    """

    source: "RDD[Any]"
    rows: "RDD[Any]"
    has_other_schema: Callable[[], bool] | None = None
    """If its schema was inferred: infers it again, which runs the source's first records."""


class _Conversions:
    """Those of one context."""

    def __init__(self, context: Any) -> None:
        self.by_java_id: WeakValueDictionary[int, Conversion] = WeakValueDictionary()
        self.in_jvm = context._jvm.java.util.WeakHashMap()
        """The ids of the JVM's RDDs, for as long as the JVM holds them."""
        self.handed_over: set[Conversion] = set()


def rdd_behind(context: Any, java_ids: list[int]) -> "tuple[RDD[Any], RDD[Any]] | None":
    """Among a DataFrame's JVM RDDs: the RDD that it was made from, and that RDD as SQL's rows."""
    known = vars(context).get(_CONVERTED)
    found = next(filter(None, map(known.by_java_id.get, java_ids)), None) if known else None
    return (found.source, found.rows) if found else None


def inherit_conversions(dataframe: Any, parents: Iterable[Any], maker: FrameType) -> None:
    """`maker` is the frame that called the DataFrame's constructor."""
    held = frozenset().union(*(vars(each).get(_HELD, ()) for each in parents if each is not None))
    if maker.f_code.co_name == _CONVERTING and (new := vars(_latest).pop("conversion", None)):
        held |= {new}
    if held:
        setattr(dataframe, _HELD, held)


def conversions_in(dataframe: Any) -> frozenset[Conversion]:
    return frozenset(vars(dataframe).get(_HELD, ()))


def hold_while_jvm_does(dataframe: Any) -> None:
    """Through a view or a subquery, a DataFrame has descendants that Python cannot see."""
    for conversion in vars(dataframe).get(_HELD, ()):
        with _converting:
            vars(conversion.rows.context)[_CONVERTED].handed_over.add(conversion)


def release_forgotten(context: Any) -> None:
    """Those that were handed over, and that the JVM has since collected."""
    known = vars(context).get(_CONVERTED)
    if known and known.handed_over:
        with _converting:
            alive = json.loads(get_method(known.in_jvm, "values")().toString())
            known.handed_over &= set(map(known.by_java_id.get, alive))


def record_definitions(patches: Monkeypatches) -> None:
    pipelined = sys.modules[RDD.__module__].PipelinedRDD
    for owner, name, note in (
        (RDD, "__init__", _note_definition),
        (pipelined, "__init__", _note_step),
        (RDD, "checkpoint", _note_checkpoint),
        (RDD, "localCheckpoint", _note_checkpoint),
        # createDataFrame hands its RDD to the JVM through this, and keeps no link to it.
        (RDD, "_to_java_object_rdd", _note_conversion),
    ):
        patches.wrap(owner, name, functools.partial(followed_by, note, "an RDD"))


def _note_step(rdd: Any, _: None, frame: FrameType) -> None:
    call, caller = _outermost_call(frame)
    # Only PySpark's own closures: a function of the user's is never touched.
    if "<locals>" in spark_name(closure := own_function(rdd)):
        operation = call.f_code.co_name if call else "mapPartitionsWithIndex"
        place = (caller.f_code.co_filename, caller.f_lineno)
        setattr(closure, DEFINITION, (next(_serials), operation, *place))
    if call:
        definition = _definition(call, caller)
        definition.closures.append(closure)
        setattr(rdd, DEFINITION, definition)


def own_function(rdd: Any) -> Callable[..., Any]:
    """A `PipelinedRDD`'s own step, without those that PySpark has composed it with."""
    function: Callable[..., Any] = rdd.func
    if rdd._prev_jrdd is getattr(rdd.prev, "_prev_jrdd", None):
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        function = cells["func"].cell_contents
    return function


def _note_definition(rdd: Any, _: None, frame: FrameType) -> None:
    call, caller = _outermost_call(frame)
    if not call and frame.f_code.co_name == "rdd" and is_spark(frame.f_code.co_filename):
        call = frame
        while caller.f_back and _is_plumbing(caller.f_code.co_filename):
            caller = caller.f_back
    if call:
        setattr(rdd, DEFINITION, _definition(call, caller))


def _is_plumbing(file: str) -> bool:
    return is_spark(file) or is_spa(file) or file == functools.__file__


def _outermost_call(frame: FrameType) -> tuple[FrameType | None, FrameType]:
    """The outermost call into the RDD API. If MLlib made it, then MLlib is the caller."""
    call = None
    while frame.f_back:
        code = frame.f_code
        in_api = os.path.basename(code.co_filename) in _RDD_API or code.co_name in _PASSES_ON
        if in_api and is_spark(code.co_filename):
            call = frame
        elif not is_spa(code.co_filename):
            break
        frame = frame.f_back
    return call, frame


def _definition(call: FrameType, caller: FrameType) -> Definition:
    # Read at the call's first RDD, and kept in its frame: some methods go on to rebind `self`.
    names = call.f_locals
    if DEFINITION not in names:
        code = call.f_code
        parameters = code.co_varnames[: code.co_argcount + bool(code.co_flags & CO_VARARGS)]
        arguments: dict[str, Any] = {name: names.get(name) for name in parameters}
        receiver = arguments.pop("self", None)
        if code.co_name == "parallelize":
            arguments.pop("c", None)
        given = [
            getattr(receiver, "rdd", None) if type(receiver).__name__ == "RDDBarrier" else receiver,
            arguments.pop("other", None),
            *arguments.pop("others", ()),
            *arguments.pop("rdds", ()),
        ]
        parents = given[:1] if code.co_name == "rdd" else [p for p in given if isinstance(p, RDD)]
        place = (caller.f_code.co_filename, caller.f_lineno)
        names[DEFINITION] = Definition(code.co_name, tuple(parents), arguments, *place, time.time())
    definition: Definition = names[DEFINITION]
    return definition


def _note_checkpoint(rdd: Any, _: None, frame: FrameType) -> None:
    """Let go of what lies behind the checkpoint before this one.

    A loop checkpoints so that Spark can delete its old shuffle files, and Spark cannot while
    Python holds their RDDs.
    """

    def parents(each: Any) -> tuple[object, ...]:
        if each is not rdd and CHECKPOINTED in vars(each):
            _cut(each)
            return ()
        return definition.parents if (definition := definition_of(each)) else ()

    in_order([rdd], parents)
    setattr(rdd, CHECKPOINTED, True)


def _cut(rdd: Any) -> None:
    """PySpark itself holds the RDDs of a stage together, so the whole stage must let go."""
    while rdd is not None:
        definition, previous = definition_of(rdd), getattr(rdd, "prev", None)
        if definition and any(parent is not previous for parent in definition.parents):
            cut = replace(definition, operation="checkpoint", parents=(), arguments={}, closures=[])
            setattr(rdd, DEFINITION, cut)
        rdd = previous


def _inference(source: Any, names: Mapping[str, Any]) -> Callable[[], bool] | None:
    if isinstance(schema := names["schema"], DataType):
        return None
    session, ratio, struct = names["self"], names["samplingRatio"], names["struct"]
    return lambda: bool(session._createFromRDD(source, schema, ratio)[1] != struct)


def _note_conversion(rows: Any, java: Any, frame: FrameType) -> None:
    source = frame.f_locals.get("data") if frame.f_code.co_name == _CONVERTING else None
    if not isinstance(source, RDD):
        return
    context = rows.context
    release_forgotten(context)
    _latest.conversion = Conversion(source, rows, _inference(source, frame.f_locals))
    with _converting:  # a WeakHashMap can loop for ever if two threads write to it
        if _CONVERTED not in vars(context):
            setattr(context, _CONVERTED, _Conversions(context))
        known, number = getattr(context, _CONVERTED), java.id()
        known.in_jvm.put(java.rdd(), number)
        known.by_java_id[number] = _latest.conversion
