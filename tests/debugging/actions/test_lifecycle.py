"""The states of an action, on both back ends."""

import pytest
from pyspark.errors import PythonException
from pyspark.sql import functions as F

import spa_jupyter as spa
from spa_jupyter.debugging.actions.lifecycle import State
from spa_jupyter.model.errors import Refused

pytestmark = pytest.mark.filterwarnings("ignore::spa_jupyter.SpaWarning")


@pytest.fixture(params=["spark", "connect"])
def inverses(request):
    numbers = request.getfixturevalue(request.param).range(0, 4, 1, 1)
    return numbers.select(F.udf(lambda n: 6 // n, "int")("id").alias("n"))


@pytest.fixture
def run(inverses):
    with pytest.raises(PythonException), spa.debug() as run:
        inverses.collect()
    return run


def test_an_action_is_scanned_fails_again_and_is_resumed(run, monkeypatch):
    actions = run._session.actions
    first = actions.failed
    states, move = [first.action.state], first.action.move

    def noting(*arguments, **named):
        moved = move(*arguments, **named)
        states.append(first.action.state)
        return moved

    monkeypatch.setattr(first.action, "move", noting)
    run.find_all()
    assert states[:3] == [State.FAILED, State.SCANNING, State.FAILED]
    with pytest.raises(spa.IgnoreLimitExceeded):
        run.resume(ignore=1)
    assert State.RESUMING in states
    assert (actions.failed.action, first.action.state) == (first.action, State.FAILED)
    with pytest.raises(Refused), actions.resuming(first):  # as a thread that came too late would
        pass
    assert [row.n for row in run.resume(ignore=50)] == [6, 3, 2]
    assert (first.action.state, actions.failed) == (State.RESUMED, None)


def test_an_action_that_is_discarded_during_a_scan_stays_so(run):
    actions = run._session.actions
    failed = actions.failed
    with actions.scanning(failed.job_context):
        with pytest.raises(Refused, match="being resumed or scanned"):
            run.resume(ignore=50)
        run.discard()
    assert failed.action.state is State.DISCARDED
    with pytest.raises(Refused, match="no failed action"):
        run.resume()


def test_an_action_that_takes_two_attempts_counts_as_one(inverses):
    with spa.debug(mode="ignore") as run:
        assert len(inverses.take(3)) == 3
    assert (run.ignored.count, run._session.actions.count) == (1, 1)
