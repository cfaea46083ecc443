"""Each generated test is run: it must fail as the job did."""

import datetime
import importlib
import sys
from decimal import Decimal
from functools import partial

import pandas
import pytest
from pyspark import TaskContext
from pyspark.sql import Row
from pyspark.sql import functions as F

import spa_jupyter as spa
from spa_jupyter.model.masking import Masker
from spa_jupyter.sharing.generated_tests import LiteralWriter, regression_test
from spa_jupyter.sharing.trying_tests import tried_test

NOTEBOOK = """
def parse(line, base=10):
    return int(line, base)

def words(line):
    yield line.upper()

class Opaque:
    pass
"""


@pytest.fixture
def notebook(spark):
    space = {"__name__": "__main__"}
    exec(NOTEBOOK, space)
    return space


@pytest.fixture
def written(sc, failing):
    def write(job):
        with failing() as run:
            job()
        return regression_test(run._session, run.failures[0].checkpoints[0]._captured.id)

    return write


def run_test(source, space):
    exec(source, space)
    (test,) = (value for name, value in space.items() if name.startswith("test_"))
    test()


def test_it_fails_until_the_function_is_fixed(sc, written, notebook):
    source = written(sc.parallelize([" 1", " x'\n"], 1).map(str.strip).map(notebook["parse"]).sum)
    assert "Defined in the notebook or script: parse." in source
    with pytest.raises(ValueError, match="x'"):
        run_test(source, notebook)
    seen = []
    run_test(source, {"parse": seen.append})
    assert seen == ["x'"]


def test_it_is_run_first_with_no_effect_and_says_if_it_passes(sc, failing, tmp_path):
    def tried(function):
        with failing() as run:
            sc.parallelize("x", 1).map(function).collect()
        log.unlink(missing_ok=True)
        return tried_test(run._session, run.failures[0].checkpoints[0]._captured.id)

    log = tmp_path / "log"
    path = str(log)
    failed = tried(lambda text: int(text))
    assert failed.verdict.endswith("fails with ValueError.") and "Spa ran" not in failed.source
    assert (
        "# Spa ran this test, and it passed" in tried(lambda _: 1 / (not TaskContext.get())).source
    )
    assert "not run" in tried(lambda text: open(path, "w").close() or int(text)).verdict
    assert not log.exists()


def test_a_lambda_is_given_what_it_reads(sc, written):
    prices = {"a": 1}
    source = written(sc.parallelize("b", 1).map(lambda key: Decimal(prices[key])).collect)
    with pytest.raises(KeyError, match="b"):
        run_test(source, {})


MODULE = """
def by_lambda(texts, base):
    return texts.map(lambda text: text.lower()).map(lambda text, base=base: {0}).collect()

def by_inner_function(texts, base):
    from decimal import Decimal as Amount

    def parse(text: str) -> Amount:
        return {0}

    return texts.map(parse).collect()

by_name = lambda text, base=2: {0}

def by_named_lambda(texts, base):
    return texts.map(by_name).collect()
"""


@pytest.mark.parametrize("job", ["by_lambda", "by_inner_function", "by_named_lambda"])
def test_a_function_with_no_name_to_import_is_not_frozen(sc, written, tmp_path, monkeypatch, job):
    monkeypatch.syspath_prepend(tmp_path)
    file = tmp_path / f"jobs_{job}.py"
    file.write_text(MODULE.format("int(text, base)"))
    module = importlib.import_module(file.stem)
    source = written(lambda: getattr(module, job)(sc.parallelize("12", 1), 2))
    with pytest.raises(ValueError, match="base 2: '2'"):
        run_test(source, {})
    file.write_text(MODULE.format("int(text, base + 1)"))
    importlib.reload(module)
    run_test(source, {})


def test_a_function_over_a_partition_gets_the_records_before(sc, written):
    def without_header(lines):
        next(lines)
        for line in lines:
            yield int(line)

    source = written(sc.parallelize(["n", "1", "x"], 1).mapPartitions(without_header).collect)
    with pytest.raises(ValueError, match="'x'"):
        run_test(source, {})


def test_a_function_that_keeps_state_gets_the_records_before(sc, written):
    unused = {"a", "b"}
    source = written(sc.parallelize("aba", 1).map(lambda key: unused.remove(key)).collect)
    with pytest.raises(KeyError, match="a"):
        run_test(source, {})


def test_a_result_that_spark_refused_is_checked(spark, written):
    space = {"__name__": "__main__"}
    exec("def label(numbers):\n    return numbers.map('n{}'.format)", space)
    label = F.pandas_udf(space["label"], "long")
    source = written(spark.range(0, 1, 1, 1).select(label("id")).collect)
    with pytest.raises(ValueError, match="n0"):
        run_test(source, space)
    run_test(source, {"label": lambda numbers: numbers})


def test_a_generator_is_run(sc, written, notebook):
    with pytest.raises(AttributeError):
        run_test(written(sc.parallelize([1], 1).flatMap(notebook["words"]).collect), notebook)


def test_a_reducer_gets_both_its_arguments(sc, written):
    pairs = sc.parallelize([("k", 1), ("k", None), ("k", 2)], 1)
    with pytest.raises(TypeError, match="unsupported operand"):
        run_test(written(pairs.reduceByKey(lambda a, b: a + b).collect), {})


def test_a_decorated_pandas_udf_gets_a_batch_of_one(spark, written, monkeypatch):
    space = {"__name__": "__main__"}
    exec("def invert(numbers):\n    return numbers.map(lambda n: 1 // int(n))", space)
    space["invert"] = F.pandas_udf(space["invert"], "long")
    monkeypatch.setattr(sys.modules["__main__"], "invert", space["invert"], raising=False)
    source = written(spark.range(-1, 2, 1, 1).select(space["invert"]("id")).collect)
    assert "invert.func(pandas.Series([0], dtype='int64'))" in source
    with pytest.raises(ZeroDivisionError):
        run_test(source, space)


def test_a_partial_keeps_its_arguments(sc, written, notebook):
    source = written(sc.parallelize("2", 1).map(partial(notebook["parse"], base=2)).collect)
    with pytest.raises(ValueError, match="base 2"):
        run_test(source, notebook)


def test_a_udf_gets_its_arguments_masked(spark, written):
    sign = F.udf(lambda n, password: password + n)
    source = written(spark.range(0, 1, 1, 1).select(sign("id", F.lit("hunter" + "22"))).collect)
    assert "hunter22" not in source
    assert "masked" in source
    with pytest.raises(TypeError):
        run_test(source, {})


def test_it_says_what_it_could_not_write(sc, written, notebook):
    source = written(sc.parallelize([notebook["Opaque"]()], 1).map(abs).collect)
    assert "Opaque object" in source
    with pytest.raises(pytest.skip.Exception):
        run_test(source, {})


def test_it_holds_no_data_when_none_may_be_saved(sc, written, notebook):
    spa.configure(data=False)
    try:
        source = written(sc.parallelize(["private"], 1).map(notebook["parse"]).collect)
    finally:
        spa.configure()
    assert "private" not in source
    assert "<str of 7>" in source


@pytest.mark.parametrize(
    "value",
    [
        [(), (1,), {2.5}, frozenset(), b"\0", 1j, {None: True}, float("-inf"), "\ud800\n'"],
        Row(day=datetime.date(2020, 1, 2), price=Decimal("1.50")),
        Row("a b", "c")(1, datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC)),
        pandas.DataFrame({"n": [1, 2], "day": pandas.to_datetime(["2020-01-02", None])}),
        sys.float_info.max,
    ],
    ids=lambda value: type(value).__name__,
)
def test_values_come_back_from_their_source(value):
    writer, space = LiteralWriter(Masker()), {}
    source = writer.write(value)
    exec("\n".join(writer.imports), space)
    assert repr(eval(source, space)) == repr(value)
