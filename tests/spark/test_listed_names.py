"""Holds the lists in `spark/compat/features.py` and `executor/internals.py` to the code."""

import ast
import collections
import io
import logging
import re
import threading
from functools import cache
from itertools import chain
from pathlib import Path

import py4j
import pyspark

import spa_jupyter
from spa_jupyter.executor import internals
from spa_jupyter.spark.compat.features import FEATURES

PACKAGE = Path(spa_jupyter.__file__).parent
LISTS = re.compile(r'^[A-Z_]+ = """.*?"""', re.MULTILINE | re.DOTALL)
PRIVATE = re.compile(r"_[A-Za-z]\w*")
PUBLIC_MODULES = re.compile(
    r"pyspark(\.(errors|logger|resultiterable)"
    r"|\.sql(\.(types|functions|streaming\.readwriter|udf|connect(\.(column|dataframe))?))?)?"
)
# Spark has these too, but where Spa uses them they are Python's, its own, or a column's name.
NOT_SPARKS = """
    _abc_impl _c _cls _error _exit _fields _io _make _random _replace _metadata _shutdown _thread
    _c0
"""
# These are public in Spark, Hadoop, Scala or Java, or only compared with a class's name.
PUBLIC_IN_JVM = """
    CollectionAccumulator ObjectMapper SparkArithmeticException SparkException StructField
    SparkEnv SparkThrowable blockManager
    TaskCompletionListener empty register sparkContext writeValueAsString
    AnalysisException AnyRef ArrayList BlockId Broadcast Byte CompressionCodecFactory DataType
    DataTypes JavaRDDLike JobConf LineReader NarrowDependency OneToOneDependency Path RDDInfo Row
    SQLHadoopMapReduceCommitProtocol SaveMode ShuffleDependency SizeEstimator SparkConf
    SparkFirehoseListener SparkListener SparkListenerStageSubmitted StorageLevel StructType
    TaskContext TaskFailedReason Text WeakHashMap _1 _2 addJobTag allocateInstance broadcast
    catalogString collectAsList collectPartitions conf contains context copyBytes count
    createInputStream defaultParallelism dependencies equals executorRunTime extractParamMap forName
    format get getClass getConf getDefaultSession getFileStatus getFileSystem getInputPaths getLen
    getLocalProperty getModificationTime getNumPartitions getParents getPath getPaths
    getPersistentRDDs getSimpleName getStorageLevel globStatus groupBy hadoopConfiguration hasNext
    id inputFiles option streams
    isCheckpointed isDefined isEmpty isValid iterator json listStatus load loadClass newInstance
    numCompleteTasks numFailedTasks numTasks options param partitioner partitions persist
    productIterator queryExecution rddIds read readLine removeJobTag save schema set setInputPaths
    setLocalProperty shuffleId sparkSession storageLevel table tableExists toArray toIndexedSeq
    take toJavaRDD toSeq toSet toString totalCores unpersist value write
"""
BY_NAME = re.compile(r"\b(?:call|field|set|test|number|list|items|unlessUnreadable)\(")
BUILT = re.compile(r'\b(?:expression|plan|make|module)\((?:\w+ \+ )?"(\w+)"')
NAMING = ("part", "parts", "test", "text", "integer", "expression", "plan", "module")
"""The methods of the plan layer that take a JVM name."""
QUALIFIED = re.compile(r"org\.apache\.spark\.(?:[a-z]\w*\.)*([A-Z]\w+)")


def listed(*kinds):
    """Every name in the lists, owners' included."""
    text = " ".join(getattr(feature, kind) for feature in FEATURES for kind in kinds)
    return set(re.findall(r"<lambda>|\w+", text))


@cache
def sources(suffix):
    files = (each for each in PACKAGE.rglob(f"*.{suffix}") if each.name != "features.py")
    texts = {each: each.read_text() for each in files}
    own = Path(internals.__file__)
    return {each: LISTS.sub("", text) if each == own else text for each, text in texts.items()}


@cache
def nodes_by_file():
    return {file: list(ast.walk(ast.parse(text))) for file, text in sources("py").items()}


def nodes(folder=""):
    chosen = (
        each for file, each in nodes_by_file().items() if file.is_relative_to(PACKAGE / folder)
    )
    return list(chain.from_iterable(chosen))


@cache
def sparks_python():
    folders = (Path(each.__file__).parent for each in (pyspark, py4j))
    return "\n".join(file.read_text() for each in folders for file in each.rglob("*.py"))


def defined_in(nodes):
    for node in nodes:
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            yield node.name
        elif isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            yield node.target.id
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and on_self(node):
            yield node.attr


def on_self(attribute):
    return getattr(attribute.value, "id", None) in ("self", "cls")


def python_names_used():
    sparks = set(PRIVATE.findall(sparks_python())) - set(NOT_SPARKS.split())
    anywhere = set(defined_in(nodes()))
    for file, in_file in nodes_by_file().items():
        # A name that both have is Spark's in spark/ and executor/, unless that file defines it.
        knows_spark = file.relative_to(PACKAGE).parts[0] in ("spark", "executor")
        private = sparks - (set(defined_in(in_file)) if knows_spark else anywhere)
        for node in in_file:
            if isinstance(node, ast.Attribute) and not on_self(node):
                yield from {node.attr} & private
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield from {node.value} & private
                if re.fullmatch(r"[\w.]+\.<locals>\.[\w<>]+", node.value):
                    yield from set(node.value.split(".")) - {"", "<locals>"}
            elif isinstance(node, ast.ImportFrom) and re.match("pyspark|py4j", node.module or ""):
                public = PUBLIC_MODULES.fullmatch(node.module)
                yield from (each.name for each in node.names if not public or each.name in sparks)


def second_argument(text, start):
    depth, arguments = 0, [""]
    for token in re.finditer(r'"(?:\\.|[^"\\])*"|.', text[start : start + 600], re.DOTALL):
        depth += (token[0] in "({") - (token[0] in ")}")
        if depth < 0:
            break
        if token[0] == "," and not depth:
            arguments.append("")
        elif not depth:
            arguments[-1] += token[0]
    return "".join(arguments[1:2])


def jvm_names_used():
    java = "\n".join(sources("java").values())
    for call in BY_NAME.finditer(java):
        yield from re.findall(r'"(\w+)"', second_argument(java, call.end()))
    yield from BUILT.findall(java)
    yield from QUALIFIED.findall(java + "\n".join(sources("py").values()))
    # A method that nothing in Python has, and that is not of Spa's Java, is called through py4j.
    kinds = str, bytes, list, dict, set, int, re.Pattern, re.Match, Path, io.StringIO
    kinds += type(cache(id)), collections.Counter, threading.Thread, threading.Event, logging.Logger
    known = {name for kind in kinds for name in dir(kind)} | set(defined_in(nodes()))
    known |= set(re.findall(r"(\w+) = namedtuple", sparks_python()))
    known |= set(re.findall(r"(?:def|class) (\w+)", sparks_python()))
    known |= set(re.findall(r"public [\w\[\]. ]+ (\w+)\(", java))
    modules = {each.name for n in nodes() if isinstance(n, ast.Import) for each in n.names}
    for node in nodes("spark/classic"):
        if isinstance(node, ast.Call) and isinstance(method := node.func, ast.Attribute):
            is_pythons = re.match(r"\w*", ast.unparse(method))[0] in modules
            if not (is_pythons or method.attr in known or PRIVATE.match(method.attr)):
                yield method.attr
            if method.attr in NAMING and node.args and isinstance(node.args[0], ast.Constant):
                yield from re.findall(r"(?:^|\.)(\w+)$", str(node.args[0].value))


def test_every_private_name_of_pyspark_that_is_used_is_listed():
    unlisted = set(python_names_used()) - listed("python", "classic", "connect")
    assert not sorted(unlisted)


def test_every_private_name_of_the_jvm_that_is_used_is_listed():
    assert not sorted(set(jvm_names_used()) - set(PUBLIC_IN_JVM.split()) - listed("jvm"))


def test_every_listed_name_is_used():
    code = "\n".join([*sources("py").values(), *sources("java").values()])
    words = set(re.findall(r"<lambda>|\w+", code))
    needs = " ".join(f"{f.python} {f.classic} {f.connect} {f.jvm}" for f in FEATURES)
    names = {name.rstrip("?") for _, name in internals.entries(needs) if name}
    assert not sorted(name for name in names if words.isdisjoint(name.split("|")))


def test_py4j_is_named_only_in_spark_and_in_the_workers_list():
    files = [*PACKAGE.rglob("*.py"), *PACKAGE.with_name("kernel_magics").glob("*.py")]
    naming = (each for each in files if "py4j" in each.read_text().lower())
    outside = [each for each in naming if not each.is_relative_to(PACKAGE / "spark")]
    assert outside == [Path(internals.__file__)]
