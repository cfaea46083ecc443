"""Random pipelines with a failing expression, mended and resumed, against plain Spark."""

import pytest

import spa_jupyter as spa
from tests.random_pipelines import MENDED, MENDED_ON_CONNECT
from tests.test_random_pipelines import Notebook, ansi, failing_expressions

__all__ = ["ansi"]
pytestmark = pytest.mark.filterwarnings("ignore::spa_jupyter.SpaWarning")

ERRORS = ("CAST_INVALID_INPUT", "DIVIDE_BY_ZERO", "INVALID_ARRAY_INDEX")


def mend_and_compare(session, grammar, random, folder):
    pipeline, source = grammar.pipeline(random), failing_expressions(random)[0]
    # An edit reaches only the steps that fail, and a scope keeps the old expression's work.
    is_one_step = sum(step in grammar.parsing for step in pipeline.steps) == 1
    choices = [("v + 1", None), ("v + 1", "failed"), *[("v * 3", None)] * 2 * is_one_step]
    fix, scope = random.choice(choices)

    failed, rest = Notebook(session, folder, source), pipeline.assignments()
    with spa.debug(session) as run:
        try:
            result, fix = failed.result(rest), "v + 1"
        except Exception as error:
            assert any(each in str(error) for each in ERRORS)
            failed.names[failed.waiting] = resumed(run, fix, scope)
            result = failed.result(rest)
    fresh = Notebook(session, folder, f"{source}\nfailure = {fix!r}")
    assert result == fresh.result(pipeline.assignments())
    session.catalog.clearCache()


def resumed(run, fix, scope, may_fail_again=True):
    assert run.failures
    for group in run.find_all():
        run.edit(group, fix)
    print(f"run.edit(group, {fix!r}); run.resume({scope!r})")
    try:
        return run.resume(scope)
    except Exception as error:
        if isinstance(error, spa.SpaError) or not may_fail_again:
            raise
    return resumed(run, fix, scope, may_fail_again=False)


@pytest.mark.seeds(usual=5, deep=120)
def test_a_mended_resume_equals_a_fresh_run(ansi, random, tmp_path):
    mend_and_compare(ansi, MENDED, random, tmp_path)


@pytest.mark.seeds(usual=2, deep=40)
def test_a_mended_resume_equals_a_fresh_run_on_connect(connect, random, tmp_path):
    mend_and_compare(connect, MENDED_ON_CONNECT, random, tmp_path)
