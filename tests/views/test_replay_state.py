"""What a panel holds as its stepping commands are answered."""

import json
import threading
import time

import pytest
from sample_kernel import Kernel, replayable, replayable_run

from spa_jupyter.model.errors import Refused
from spa_jupyter.notebook.panel import stepping_commands


def total(tweet):
    password = tweet[1].upper()
    table = {n: str(n) * 9 for n in range(100)}
    amount = 0
    for n in range(1000):
        amount += n
    return amount, table, password


def wait_until(holds):
    deadline = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def threads(name):
    return {thread for thread in threading.enumerate() if thread.name == name}


def settle(kernel):
    wait_until(lambda: not kernel.stepping._working)


def command(kernel, name, **arguments):
    assert kernel.stepping.handle(name, arguments)
    settle(kernel)


@pytest.fixture
def kernel():
    kernel = Kernel(replayable_run(), lambda checkpoint: replayable(total))
    command(kernel, "step_through", checkpoint="1:17")
    yield kernel
    kernel.stepping.close()
    wait_until(lambda: not threads("spa-stepping"))


def test_a_step_sends_only_a_small_stop_however_long_the_recording(kernel, monkeypatch):
    # On a busy machine, a step would also say that it is still running.
    monkeypatch.setattr(stepping_commands, "_SECONDS_UNTIL_BUSY", 30)
    for _ in range(200):
        command(kernel, "step_over")
    panel, changed = kernel.panel, []
    panel.observe(lambda change: changed.append(change["name"]), list(panel.keys))
    command(kernel, "step_over")
    command(kernel, "step_back")
    assert changed == ["stop", "stop"]
    assert len(json.dumps(panel.stop)) < 1500
    assert {node["name"] for node in panel.scope + panel.stop["overlaid"]} == {*panel.stop["names"]}


def test_secrets_do_not_reach_the_panel(kernel):
    command(kernel, "step_over")
    command(kernel, "evaluate", source="int(password)", frame=0)
    assert kernel.panel.entries[0]["error"]["errorType"] == "ValueError"
    assert "TWEET 17" not in json.dumps(kernel.panel.get_state())


def test_a_refused_command_is_shown_and_the_replay_goes_on(kernel):
    command(kernel, "replay_record", index=99, step=None)
    assert "not in the window" in kernel.panel.replay["activity"]["text"]
    command(kernel, "next_record")
    assert (kernel.panel.replay["activity"], kernel.panel.stop["index"]) == (None, 18)


def test_opening_another_and_closing_end_the_replays_thread():
    before = threads("spa-replay")
    kernel = Kernel(replayable_run(), lambda checkpoint: replayable(total))
    for checkpoint in ("1:17", "1:40"):
        command(kernel, "step_through", checkpoint=checkpoint)
        assert len(threads("spa-replay") - before) == 1
    command(kernel, "close_stepper")
    assert (threads("spa-replay") - before, kernel.panel.replay) == (set(), None)


def test_other_commands_are_left_to_the_caller(kernel):
    assert not kernel.stepping.handle("find_all", {})


def test_a_checkpoint_that_cannot_be_loaded_says_why():
    def refuse(checkpoint):
        raise Refused("Spark has stopped.", slug="no-spark")

    kernel = Kernel(replayable_run(), refuse)
    command(kernel, "step_through", checkpoint="1:17")
    activity = kernel.panel.replay["activity"]
    assert (activity["text"], activity["failed"]) == ("Spark has stopped.", True)


def test_cancelling_a_slow_fetch_runs_no_code():
    fetched, calls = threading.Event(), []

    def fetch(checkpoint):
        fetched.wait(30)
        return replayable(calls.append)

    kernel = Kernel(replayable_run(), fetch)
    kernel.stepping.handle("step_through", {"checkpoint": "1:17"})
    assert kernel.panel.replay["activity"]["busy"]
    kernel.stepping.handle("step_over", {})
    kernel.stepping.close()
    fetched.set()
    settle(kernel)
    assert (calls, kernel.panel.replay) == ([], None)
