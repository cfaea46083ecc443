"""Whatever a function keeps between calls can be put back."""

import array
import importlib
import itertools
import random
import sqlite3
import sys
from collections import Counter, OrderedDict, deque
from functools import cache, partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from spa_jupyter.executor.isolation.rewinding import Rewind
from spa_jupyter.executor.isolation.snapshots import CannotRestore, Snapshot


class Slotted:
    __slots__ = ("calls", "last")

    def __init__(self):
        self.calls = 0

    def __call__(self):
        had, self.last, self.calls = hasattr(self, "last"), 1, self.calls + 1
        return had, self.calls


def on_its_class():
    class Counting:
        calls = 0

        @classmethod
        def count(cls):
            cls.calls += 1
            return cls.calls

    return Counting().count


def in_a_cell():
    calls = 0

    def count():
        nonlocal calls
        calls += 1
        return calls

    return count


def in_a_default():
    def count(seen=[]):  # noqa: B006
        seen.append(1)
        return len(seen)

    return count


def in_a_memo():
    seen = cache(list)
    return lambda: seen().append(1) or len(seen())


def holding(state, step):
    return lambda: step(state)


def added(cells):
    cells[0] += 1
    return int(cells[0])


def added_in_frame(frame):
    frame.loc[0, "n"] += 1
    return int(frame.loc[0, "n"])


KEEPERS = {
    "cell": in_a_cell,
    "default": in_a_default,
    "slots": Slotted,
    "class": on_its_class,
    "lru_cache": in_a_memo,
    "partial": lambda: partial(added, [0]),
    "set": lambda: holding(set(), lambda seen: seen.add(len(seen)) or len(seen)),
    "Counter": lambda: holding(Counter(), added),
    "nested": lambda: holding((SimpleNamespace(a={"b": [0]}),), lambda top: added(top[0].a["b"])),
    "order": lambda: holding(
        OrderedDict(a=1, b=2, c=3), lambda d: d.move_to_end(next(iter(d))) or [*d]
    ),
    "deque": lambda: holding(deque(range(9)), deque.popleft),
    "array": lambda: holding(array.array("q", [0]), added),
    "numpy": lambda: holding(np.zeros((2, 2))[:, 0], added),
    "pandas": lambda: holding(pd.DataFrame({"n": [0]}), added_in_frame),
    "count": lambda: holding(itertools.count(), next),
    "list iterator": lambda: holding(iter([1, 2]), next),
    "Random": lambda: random.Random(1).random,
    "numpy Generator": lambda: holding(np.random.default_rng(1), lambda rng: rng.random()),
    "RandomState": lambda: holding(np.random.RandomState(1), lambda rng: rng.rand()),
}


@pytest.mark.parametrize("kind", KEEPERS)
def test_state_is_put_back_any_number_of_times(kind):
    function = KEEPERS[kind]()
    snapshot = Snapshot([function])
    assert not snapshot.has_changed()
    calls = function(), function()
    assert calls[0] != calls[1]
    for _ in range(2):
        assert snapshot.has_changed()
        snapshot.restore()
        assert (function(), function()) == calls


def with_a_database():
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE seen (n)")
    return lambda: database.execute("INSERT INTO seen VALUES (1)")


@pytest.mark.parametrize(
    "make",
    [
        lambda: holding((n for n in range(9)), next),
        lambda: itertools.count().__next__,
        with_a_database,
    ],
)
def test_what_cannot_be_put_back_is_refused(make):
    function = make()
    snapshot = Snapshot([function])
    snapshot.restore()
    function()
    with pytest.raises(CannotRestore):
        snapshot.restore()


TALLY = "SEEN = []\ncalls = 0\ndef count():\n    global calls\n    calls += 1\n    SEEN.append(1)\n"


@pytest.mark.parametrize("folder", ["own", "site-packages"])
@pytest.mark.parametrize("imported", [True, False])
def test_a_modules_state_is_put_back(tmp_path, monkeypatch, folder, imported):
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "call_tally.py").write_text(TALLY)
    monkeypatch.syspath_prepend(tmp_path / folder)

    def count():
        import call_tally

        call_tally.count()
        return call_tally.calls, len(call_tally.SEEN)

    try:
        if imported:
            importlib.import_module("call_tally")
        snapshot = Snapshot([count])
        count()
        snapshot.restore()
        assert count() == (1, 1)
    finally:
        del sys.modules["call_tally"]


def test_large_state_goes_back_by_making_earlier_calls_again():
    kept = [[n] for n in range(5000)]
    rewind = Rewind([kept])
    for number in range(7):
        rewind.before_call(1, partial(kept.append, number))
        kept.append(number)
    assert rewind.runs_code()
    rewind.go_back()
    assert kept[5000:] == list(range(6))
