"""What workers need from PySpark's insides, and the probe for such a list, which the driver shares.

In a list, `owner:` is a module, class or function below `pyspark`, and the names after it are the
owner's: its attributes, those of its instances, or a function's variables and inner functions.
`a|b` is either, and `a?` is in some versions only, so that the code does without it.
"""

import pickle
import sys
import zlib
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from inspect import unwrap
from opcode import opmap
from types import CodeType, FunctionType, SimpleNamespace
from typing import TYPE_CHECKING, Any

import pyspark
from pyspark import accumulators

HAS_CLASSIC = hasattr(pyspark, "SparkContext")
"""False on a driver that has only `pyspark-client`, with no JVM, RDDs or py4j."""
if TYPE_CHECKING or HAS_CLASSIC:
    from pyspark import Broadcast as Broadcast
else:
    Broadcast = type("Broadcast", (), {"__class_getitem__": classmethod(lambda kind, _: kind)})

JVM_BRIDGE = "py4j"
"""The package whose objects are handles to the JVM. Workers never use it, but meet its objects."""
SPARK_PACKAGES = ("pyspark", JVM_BRIDGE) if HAS_CLASSIC else ("pyspark",)

TASKS = """
    worker: report_times write_int handle_worker_exception|try_simplify_traceback
    worker.invoke_udf|worker.main: eval_type outfile runner_conf?
    accumulators: _accumulatorRegistry _deserialize_accumulator    Accumulator: _value
    Broadcast: _path _value    util: fail_on_stopiteration
    cloudpickle.cloudpickle: _make_function?
    serializers: AutoBatchedSerializer BatchedSerializer CPickleSerializer FramedSerializer
        SpecialLengths UTF8Deserializer write_int write_with_length
    shuffle: ExternalMerger get_used_memory
"""
UDFS = """
    worker: fail_on_stopiteration? read_udtf assign_cols_by_name? _evaluate_batch_udf?
        _evaluate_batch_udf_legacy? verify_pandas_result verify_scalar_result? verify_return_type?
        wrap_udf? wrap_scalar_pandas_udf? wrap_arrow_batch_iter_udf? ArrowBatchTransformer?
        LocalDataToArrowConversion? PandasToArrowConversion? _create_converter? _create_batch?
        _conf?
    worker.read_udfs: eval_type runner_conf ser udfs
    worker.read_single_udf: chained_func udf_index udf_info|kwargs_offsets?
    worker.read_udtf: return_type udtf_info? pickled_analyze_result? wrap_udtf? wrap_arrow_udtf?
        evaluate_rows? evaluate?
    sql.types: _create_row _create_row_inbound_converter _parse_datatype_json_string
    sql.pandas.types: to_arrow_type
    sql.pandas.serializers.ArrowStreamSerializer: dump_stream
"""
RDD_STEPS = """
    rdd.PipelinedRDD.__init__: pipeline_func func prev_func
    util.fail_on_stopiteration: wrapper f
    RDD.map: func f    RDD.flatMap: func f    RDD.filter: func f    RDD.mapPartitions: func f
    RDD.mapValues: map_values_fn f    RDD.flatMapValues: flat_map_fn f    RDD.keyBy: <lambda> f
    RDD.groupBy: <lambda> f    RDD.foreach: processPartition f    RDD.foreachPartition: func
    RDD.combineByKey: combineLocally agg    RDD.groupByKey: combine agg    RDD.glom: func
    RDD.reduce: func f vals    RDD.fold: func op vals    RDD.aggregate: func combOp vals
    RDD.sortByKey: keyfunc samples    RDD.sum: <lambda>    RDD.stats: <lambda>
    RDD.count: <lambda>    RDD.aggregate: seqOp
    RDD.takeOrdered: <lambda>    RDD.histogram: histogram    RDD.partitionBy: add_shuffle_key
    RDD.saveAsTextFile: func    RDDBarrier.mapPartitions: func f    RDD.zipWithIndex: func
    sql.SparkSession._create_dataframe: prepare obj data
"""


def missing_for(function: str) -> tuple[str, ...]:
    """What this worker lacks to guard a function: the name of the list, and then its own names."""
    lists = {"tasks": TASKS} if function.startswith("rdd-") else {"tasks": TASKS, "udfs": UDFS}
    return next(((kind, *missing(needs)) for kind, needs in lists.items() if missing(needs)), ())


def send(channel: int, report: object, is_compressed: bool = False) -> None:
    """To the driver. Accumulators are the only way out of a task that succeeds."""
    level = 0 if is_compressed else 1
    update: Any = SimpleNamespace(_value=zlib.compress(pickle.dumps(report), level))
    accumulators._accumulatorRegistry[channel] = update


def entries(needs: str) -> Iterator[tuple[str, str]]:
    """Each owner with the name "", and then with each of its names."""
    owner = ""
    for word in needs.split():
        if word.endswith(":"):
            owner, word = word[:-1], ""
        yield owner, word


def required(needs: str) -> list[tuple[str, str]]:
    """A client has no broadcasts, and so needs nothing of them."""
    wanted = (each for each in entries(needs) if HAS_CLASSIC or each[0] != "Broadcast")
    return [each for each in wanted if not any(part.endswith("?") for part in each)]


@cache
def missing(needs: str) -> tuple[str, ...]:
    """Those that this process's PySpark lacks."""
    lacking, path = [], None
    for owner, names in required(needs):
        if not names:
            path = next(filter(_resolved, owner.split("|")), None)
            lacking += [] if path else [owner]
        elif path and not any(_has(path, name) for name in names.split("|")):
            lacking.append(f"{owner}.{names}")
    return tuple(lacking)


def _resolved(path: str) -> object:
    first, *rest = path.split(".") if path.startswith(JVM_BRIDGE) else ("pyspark", *path.split("."))
    try:
        found = import_module(first)
        for name in rest:
            found = getattr(found, name, None) or import_module(f"{found.__name__}.{name}")
    except (ImportError, AttributeError):
        return None
    return found


def _has(path: str, name: str) -> bool:
    owner = _resolved(path)
    if hasattr(owner, name):
        return True
    if isinstance(owner, type):
        methods = (_functions_of(kind) for kind in owner.__mro__)
        return any(_assigns(code, name) for each in methods for _, code in each)
    home, _, function = path.rpartition(".")
    functions = _functions_of(_resolved(home)) if callable(owner) else ()
    return any(name in _names_within(code) for each, code in functions if each == function)


def _functions_of(home: Any) -> Iterator[tuple[str, CodeType]]:
    """A class's or a module's, by name. Those in its file follow: a library's patch hides them."""
    for name, member in list(vars(home).items()):
        if type(member) is FunctionType:
            yield name, getattr(unwrap(member), "__code__", member.__code__)
    is_class = isinstance(home, type)
    for code in _code_in_file(home.__module__ if is_class else home.__name__):
        if not is_class:
            yield code.co_name, code
        elif code.co_name == home.__name__:
            yield from ((e.co_name, e) for e in _inner(code) if e.co_varnames[:1] == ("self",))


@cache
def _code_in_file(module: str) -> list[CodeType]:
    """That of its classes and functions."""
    loader: Any = getattr(sys.modules.get(module), "__loader__", None)
    is_sparks = module.partition(".")[0] in SPARK_PACKAGES and hasattr(loader, "get_code")
    return _inner(loader.get_code(module)) if is_sparks else []


def _inner(code: CodeType) -> list[CodeType]:
    return [each for each in code.co_consts if isinstance(each, CodeType)]


def _assigns(own: CodeType, attribute: str) -> bool:
    names, code = own.co_names, own.co_code
    instructions = zip(code[::2], code[1::2], strict=True)
    return (
        attribute in names and (opmap["STORE_ATTR"], names.index(attribute) % 256) in instructions
    )


def _names_within(code: CodeType) -> set[str]:
    own = {*code.co_varnames, *code.co_cellvars}
    return own.union(*({each.co_name, *_names_within(each)} for each in _inner(code)))
