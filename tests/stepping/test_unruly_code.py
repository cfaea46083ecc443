import gc
import signal
import sys
import threading
import weakref

import pytest

from spa_jupyter.model.errors import Refused
from spa_jupyter.model.stepping import Fate, StopKind
from spa_jupyter.stepping.python.threads import ReplayFailed, ReplayTimeout
from spa_jupyter.stepping.replayable import Replayable
from spa_jupyter.stepping.stepper import Stepper


def stubborn(n):
    while n:
        try:
            while True:
                n += 1
        except:  # noqa: E722
            pass
    return n


def test_an_endless_loop_pauses_inside_and_ends_despite_a_bare_except(replay, replay_threads):
    stepper = replay([stubborn], [1], seconds=0.3)
    stepper.step_out()
    assert "endless loop" in stepper.data.stop.note
    reached = stepper.evaluate("n")
    stepper.step_over()
    stepper.step_back()
    assert stepper.evaluate("n") == reached > 1
    stepper.close()
    assert replay_threads() == 0


def test_whole_window_runs_and_the_console_give_up_on_an_endless_loop(replay, replay_threads):
    stepper = replay([stubborn], [1, 0], seconds=0.2)
    assert [row.cells[0].fate for row in stepper.grid().rows] == [Fate.UNFINISHED, Fate.PASSED]
    for run in (stepper.to_action_result, lambda: stepper.evaluate("while True: pass")):
        with pytest.raises(ReplayTimeout):
            run()
    assert (stepper.evaluate("n"), replay_threads()) == (1, 1)


def test_a_blocked_call_is_reported_and_can_be_waited_for(replay):
    gate = threading.Event()

    def wait(n):
        gate.wait()
        return n

    stepper = replay([wait], [1], seconds=0.2)
    stepper.step_over()
    assert stepper.data.stop.kind is StopKind.BUSY
    gate.set()
    stepper.step_over()
    assert (stepper.data.stop.kind, stepper.evaluate("n")) == (StopKind.LINE, 1)


def test_an_interrupt_leaves_the_stepper_usable(replay):
    def spin(n):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        while True:
            threading.Event().wait(0.01)

    stepper = replay([spin], [7], seconds=1)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            stepper.step_out()
    finally:
        signal.signal(signal.SIGINT, previous)
    assert (stepper.data.stop.note, stepper.evaluate("n")) == ("Interrupted.", 7)


def test_exit_is_an_error_and_breakpoint_does_nothing(replay):
    def leave(n):
        breakpoint()
        sys.exit(n)

    stepper = replay([leave], [1])
    stepper.step_out()
    assert isinstance(stepper.error, SystemExit)
    assert stepper.to_action_result() == []
    with pytest.raises(ReplayFailed, match="SystemExit"):
        stepper.evaluate("sys.exit()")


def test_deep_recursion_is_an_error_and_stepping_goes_on(replay):
    def dive(n):
        return dive(n + 1) if n else 0

    stepper = replay([dive], [1, 0])
    stepper.step_over()
    assert isinstance(stepper.error, RecursionError)
    assert stepper.data.stop.omitted_frames > 100
    stepper.next_record()
    assert stepper.frames[0].locals["n"] == 0


@pytest.mark.parametrize("steps_taken", range(5))
@pytest.mark.parametrize("closed", [True, False])
def test_a_finished_stepper_holds_no_memory_thread_or_lock(
    replay, replay_threads, closed, steps_taken
):
    class Record:
        pass

    held, lock = [], threading.Lock()

    def keep(record):
        with lock:
            held.append(record)
            return 1 // 0

    stepper = replay([lambda r: (held.append(r), r)[1], keep], [Record()], failing_step=1)
    for _ in range(steps_taken):
        stepper.step_over()
    record = weakref.ref(held[0])
    held.clear()
    if closed:
        stepper.close()
        with pytest.raises(Refused):
            stepper.step_over()
    else:
        del stepper
    gc.collect()
    assert (record(), replay_threads(), lock.locked()) == (None, 0, False)


def test_code_that_cannot_be_loaded_is_reported(replay_threads):
    with pytest.raises(ReplayFailed, match="ModuleNotFoundError"):
        Stepper(Replayable(lambda current: __import__("only_on_executors"), list, 0, 0, 0))
    assert replay_threads() == 0
