"""Random pipelines with a planted fault, against plain Spark. `make deep` tries thousands.

A failure prints its pipeline. To run that one again, give pytest `--deep 100` and the test's name.
"""

from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import pytest

import spa_jupyter as spa
from spa_jupyter.spark.classic_names import JavaObject
from tests.cells import run_cell
from tests.random_pipelines import (
    DATAFRAMES,
    DATAFRAMES_ON_CONNECT,
    EXPRESSIONS,
    FAILURES,
    PRELUDE,
    RDDS,
    SOURCE_ROWS,
)

pytestmark = pytest.mark.filterwarnings("ignore::spa_jupyter.SpaWarning")

SOUND = "def parse(v):\n    return v + 1"
# It changes every value, so that work kept from the old code would show.
REWRITTEN = "def parse(v):\n    return v * 3"
ERRORS = {
    "ZeroDivisionError": "v // 0",
    "ValueError": "int(f'{v}x')",
    "KeyError": "{}[v]",
    "Unparsable": "raise Unparsable(v)",
    "NewEachTime": "raise type('NewEachTime', (Exception,), {})(v)",
}


@dataclass(frozen=True)
class Fault:
    error: str
    condition: str

    @property
    def source(self):
        lines = "def parse(v):", f"if {self.condition}: {ERRORS[self.error]}", "return v + 1"
        return "\n    ".join(lines)

    def hits(self, v):
        return eval(self.condition)


def faults_to_try(random):
    """Each value is hit by one of them. So a test that tries them in turn meets a failure."""
    error, divisor = random.choice(list(ERRORS)), random.choice([2, 3, 5])
    return [Fault(error, f"v % {divisor} == {n}") for n in random.sample(range(divisor), divisor)]


class Notebook:
    def __init__(self, spark, folder, parse):
        spark.catalog.clearCache()
        folder = Path(mkdtemp(dir=folder))
        self.names = {"__name__": "__main__", "spark": spark, "folder": folder}
        self.names.update(sc=vars(spark).get("_sc"), output=str(folder / "output"))
        run_cell(PRELUDE, self.names)
        print("\n# A new notebook")
        self.run(parse)

    def run(self, source):
        print(source)
        run_cell(source, self.names)

    def result(self, assignments):
        """If one fails, `waiting` is its name, and an iterator is left at the next."""
        for self.waiting, expression in assignments:
            self.run(f"{self.waiting} = {expression}")
        return self.names["result"]


class AgainstPlainSpark:
    @pytest.fixture
    def session(self, spark):
        return spark

    @pytest.fixture
    def notebook(self, session, tmp_path):
        yield lambda parse: Notebook(session, tmp_path, parse)
        session.catalog.clearCache()

    @pytest.fixture
    def pipeline(self, random):
        return self.grammar.pipeline(random)

    def test_arming_changes_nothing(self, session, notebook, pipeline, random):
        plain = notebook(SOUND).result(pipeline.assignments())
        mode = random.choice(["debug", "ignore", "ignore-and-debug"])
        with spa.debug(session, mode, threshold=random.choice([0, 100])) as run:
            assert notebook(SOUND).result(pipeline.assignments()) == plain
        assert (run.failures, run.ignored.count) == ([], 0)

    def test_ignoring_equals_the_run_without_the_bad_records(
        self, session, notebook, pipeline, random
    ):
        for fault in faults_to_try(random):
            with spa.debug(session, random.choice(["ignore", "ignore-and-debug"])) as run:
                result = notebook(fault.source).result(pipeline.assignments())
            clean = notebook(SOUND)
            clean.run(f"bad, is_bad = {fault.condition!r}, lambda v: {fault.condition}")
            assert result == clean.result(pipeline.assignments(without_bad=True))
            if run.ignored.count:
                break

    def test_a_resume_equals_a_fresh_run(self, session, notebook, pipeline, random):
        for fault in faults_to_try(random):
            failed, rest = notebook(fault.source), pipeline.assignments()
            try:
                with spa.debug(session) as run:
                    unharmed = failed.result(rest)
            except Exception as error:
                assert fault.error in str(error) and not isinstance(error, spa.SpaError)
                break
        else:  # no record reaches `parse`
            assert unharmed == notebook(SOUND).result(pipeline.assignments())
            return

        blamed = [each.frames[-1] for group in run.failures for each in group.checkpoints]
        assert blamed and all(fault.hits(frame.locals["v"]) for frame in blamed)

        # A scope keeps the old code's work, so its fix must leave the good records as they were.
        fix, scope = random.choice(
            [*[(REWRITTEN, None)] * 3, (REWRITTEN, "all"), (SOUND, "failed"), (SOUND, "persisted")]
        )
        failed.run(fix)
        print(f"{failed.waiting} = run.resume({scope!r})")
        resumed = run.resume(scope)
        if isinstance(resumed, JavaObject):  # `data.rdd` failed, in the middle of an expression
            return
        failed.names[failed.waiting] = resumed
        assert failed.result(rest) == notebook(fix).result(pipeline.assignments())


@pytest.mark.seeds(usual=10, deep=430)
class TestRdds(AgainstPlainSpark):
    grammar = RDDS


@pytest.mark.seeds(usual=7, deep=160)
class TestDataFrames(AgainstPlainSpark):
    grammar = DATAFRAMES


@pytest.mark.seeds(usual=3, deep=50)
class TestDataFramesOnConnect(AgainstPlainSpark):
    grammar = DATAFRAMES_ON_CONNECT

    @pytest.fixture
    def session(self, connect):
        return connect


@pytest.fixture
def ansi(spark):
    before = spark.conf.get("spark.sql.ansi.enabled")
    spark.conf.set("spark.sql.ansi.enabled", "true")
    yield spark
    spark.conf.set("spark.sql.ansi.enabled", before)
    spark.catalog.clearCache()


def failing_expressions(random):
    """As `faults_to_try`, each as the source that plants it in `parsed()`."""
    failure = random.choice(FAILURES)
    return [f"{SOUND}\nbad, failure = {e.condition!r}, {failure!r}" for e in faults_to_try(random)]


@pytest.mark.seeds(usual=6, deep=140)
def test_ignoring_an_expression_equals_the_run_without_the_bad_rows(ansi, tmp_path, random):
    pipeline = EXPRESSIONS.pipeline(random)
    for source in failing_expressions(random):
        with spa.debug(ansi, "ignore", threshold=100) as run:
            result = Notebook(ansi, tmp_path, source).result(pipeline.assignments())
        # It cannot fail, wherever Spark moves it.
        clean = Notebook(ansi, tmp_path, f"{source}\nfailure = 'v + 1'")
        assert result == clean.result(pipeline.assignments(without_bad=True))
        assert run.ignored.to_spark().count() == run.ignored.count
        if run.ignored.count:
            break


def ignore_and_take_out_the_rejects(session, folder, random):
    pipeline = SOURCE_ROWS.pipeline(random)
    for source in failing_expressions(random):
        dirty = Notebook(session, folder, f"{source}\nis_kept = 'true'")
        try:
            with spa.debug(session, "ignore", threshold=100) as run:
                result = dirty.result(pipeline.assignments())
        except Exception as error:
            # Only a row that has come in the place of a dropped one may end the job.
            assert "cache()" in (
                str(error) if isinstance(error, spa.SpaError) else run.failures[0].hint
            )
            assert any(
                ".limit(" in e.expression or "n <= 2" in e.expression for e in pipeline.steps
            )
            return
        rejects = [row.v for row in run.ignored.to_spark().collect()]
        assert len(set(rejects)) == len(rejects) == run.ignored.count
        assert all(eval(dirty.names["bad"], {"v": v}) for v in rejects)
        # A bad row that was evaluated and kept would show as this number.
        kept = f"v NOT IN {(-1, -2, *rejects)}"
        clean = f"{source}\nfailure, is_kept = 'if({{}}, 1000, v + 1)', {kept!r}"
        assert result == Notebook(session, folder, clean).result(pipeline.assignments())
        if rejects:
            break


@pytest.mark.seeds(usual=4, deep=60)
def test_the_result_is_that_of_the_source_without_the_rejects(ansi, tmp_path, random):
    ignore_and_take_out_the_rejects(ansi, tmp_path, random)


@pytest.mark.seeds(usual=1, deep=15)
def test_the_result_is_that_of_the_source_without_the_rejects_on_connect(connect, tmp_path, random):
    ignore_and_take_out_the_rejects(connect, tmp_path, random)
