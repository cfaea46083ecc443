"""`%unload_ext`. It has a kernel of its own, which is looked at before Spa is imported."""

BEFORE_SPA = """
import importlib.util, logging, sys, types
import ipywidgets, pandas, pyarrow, pyspark.sql.pandas.conversion
from pyspark.sql import SparkSession
if importlib.util.find_spec("grpc"):
    import pyspark.sql.connect.session
spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", False).getOrCreate()
sc, shell = spark.sparkContext, get_ipython()
numbers = sc.parallelize(["1", "x", "3"], 2).map(int).cache()
spark.range(1).collect()
HOSTS = ("pyspark", "py4j", "IPython", "ipykernel", "threading")
modules = [each for name, each in sys.modules.items() if name.partition(".")[0] in HOSTS]

def code_in(owner, path):
    for name, value in list(vars(owner).items()):
        if callable(value):
            yield f"{path}.{name}", id(value)
        if type(value) is types.FunctionType:
            yield f"{path}.{name}()", (value.__code__, sorted(vars(value)))
        elif isinstance(value, type) and value.__module__ == path:
            yield from code_in(value, f"{path}.{name}")

def state():
    logs = sc._jvm.org.apache.logging.log4j.LogManager.getContext(False).getConfiguration()
    return {
        **{path: held for each in modules for path, held in code_in(each, each.__name__)},
        **dict(code_in(shell, "shell")),
        "finders": list(sys.meta_path),
        "hooks": (sys.excepthook, sys.breakpointhook, shell.custom_exceptions, dict(shell.hooks)),
        "events": {name: list(each) for name, each in shell.events.callbacks.items()},
        "magics": {kind: sorted(each) for kind, each in shell.magics_manager.magics.items()},
        "configurables": [each for each in shell.configurables if "Spa" in type(each).__name__],
        "transformers": [*shell.input_transformers_cleanup, *shell.ast_transformers],
        "formatters": [dict(f.type_printers) for f in shell.display_formatter.formatters.values()],
        "filters": [list(logging.getLogger(name).filters) for name in ("", "py4j.java_gateway")],
        "JVM queues": sc._jsc.sc().listenerBus().activeQueues().toString(),
        "JVM log filters": [str(each.getFilter()) for each in logs.getAppenders().values()],
    }

def changed():
    now = state()
    return sorted(path for path in {*before, *now} if before.get(path) != now.get(path))

state()
"""
IGNORED = "spa.ignore_exceptions(numbers).collect()"


def test_unloading_leaves_pyspark_and_ipython_as_they_were_and_loading_again_works(bare_kernel):
    kernel = bare_kernel
    assert kernel.run(BEFORE_SPA).status == "ok"
    kernel.run("before = state()")
    for _ in range(2):
        kernel.run("%load_ext spa_jupyter\nimport spa_jupyter as spa")
        # A paused cell with its panel, and hooks and a cache that would stay for good.
        assert "ValueError" in str(kernel.run("%%spadebug\nnumbers.collect()").panel)
        assert kernel.value("spa.last_run().failures[0].checkpoints[0].record") == "'x'"
        assert kernel.value(IGNORED) == "[1, 3]"
        kernel.run("%spa on")
        changes = kernel.value("changed()")
        for each in ("RDD.collect()", "RDD.__init__", "JVM queues", "JVM log", "events", "finders"):
            assert each in changes
        assert kernel.run("%unload_ext spa_jupyter").status == "ok"
        assert kernel.value("changed()") == "[]"
        plain = kernel.run("numbers.collect()")
        assert plain.status == "error", "the cache that lacked a record is still there"
        assert "spa-sealed" not in plain.error
