"""When an interrupt is raised. tests/kernel/test_stress.py interrupts real jobs."""

import signal
import time

import pytest

from spa_jupyter.spark import interrupts
from spa_jupyter.spark.interrupts import held, interruptible


@pytest.fixture(autouse=True)
def usual_handler():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def interrupt():
    signal.raise_signal(signal.SIGINT)


@pytest.mark.smoke
def test_a_held_block_ends_first():
    done = []
    with pytest.raises(KeyboardInterrupt), held():
        with held():
            interrupt()
        done.append("the rest")
    assert done and signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_an_interruptible_block_does_not_start_after_one():
    done = []
    with pytest.raises(KeyboardInterrupt), held():
        interrupt()
        with interruptible(lambda: None):
            done.append("the job")
    assert not done


def test_a_second_interrupt_does_not_stop_the_cleaning_up():
    done = []
    with pytest.raises(KeyboardInterrupt), held():
        try:
            with interruptible(lambda: None):
                interrupt()
                done.append("the job")
        finally:
            interrupt()
            done.append("cleaning up")
    assert done == ["cleaning up"]


def test_a_held_block_that_hangs_yields_to_a_later_interrupt(monkeypatch):
    monkeypatch.setattr(interrupts, "_SECONDS_OF_PATIENCE", 0.2)
    done = []
    with pytest.raises(KeyboardInterrupt), held():
        interrupt()
        time.sleep(0.3)
        interrupt()
        done.append("the rest")
    assert not done


def test_a_handler_of_the_users_is_left_to_decide():
    seen = []
    signal.signal(signal.SIGINT, lambda *_: seen.append("handled"))
    with held(), interruptible(lambda: seen.append("cancelled")):
        interrupt()
        seen.append("went on")
    assert seen == ["handled", "went on"]
