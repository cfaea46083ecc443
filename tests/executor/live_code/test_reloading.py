import importlib
import pickle
import sys
import timeit

import pytest

from spa_jupyter.executor.live_code.reloading import apply, update

SHAPES = """
import functools
class Base:
    def area(self): return {0}
class Square(Base):
    def area(self): return super().area() * 10
def size(): return {0}
@functools.cache
def cached(): return {0}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for name in [name for name in sys.modules if name.startswith("hot_")]:
        del sys.modules[name]


@pytest.fixture
def user(folder):
    (folder / "hot_shapes.py").write_text(SHAPES.format(1) + "GONE = 1")
    (folder / "hot_user.py").write_text(
        "from hot_shapes import *\nheld = [size, Square(), Square, Square().area]\n"
        "class Own(Square): pass\ncached()"
    )
    return importlib.import_module("hot_user")


def results(user):
    size, square, kind, area = user.held
    calls = size, user.size, user.cached, square.area, kind().area, area, user.Own().area
    return [call() for call in calls]


def test_whoever_holds_old_code_gets_the_new(user):
    for version in (2, 3):
        apply({"hot_shapes": SHAPES.format(version)})
        assert results(user)[:4] == [version] * 3 + [version * 10]
        assert results(user)[4:] == [version * 10] * 3
    shapes = sys.modules["hot_shapes"]
    assert not hasattr(shapes, "GONE")
    assert type(pickle.loads(pickle.dumps(user.held[1]))) is shapes.Square is user.Square
    assert pickle.loads(pickle.dumps(user.held[0])) is shapes.size


def test_an_update_can_be_taken_back(user):
    before, space = results(user), dict(vars(sys.modules["hot_shapes"]))
    journal = update({"hot_shapes": SHAPES.format(2) + "NEW = 1"})
    after = results(user)
    journal.flip()
    assert (results(user), vars(sys.modules["hot_shapes"])) == (before, space)
    journal.flip()
    assert results(user) == after != before


def test_a_source_that_fails_leaves_every_module_whole(user):
    space = dict(vars(sys.modules["hot_shapes"]))
    with pytest.raises(ZeroDivisionError):
        apply({"hot_shapes": "A = 1", "hot_new": "import hot_shapes\n1 / 0"})
    assert vars(sys.modules["hot_shapes"]) == space
    assert "hot_new" not in sys.modules


def test_the_source_wins_over_an_old_file(folder):
    (folder / "hot_old.py").write_text("raise SystemExit")
    apply({"hot_old": "A = 2"})
    assert importlib.import_module("hot_old").A == 2


def test_packages_need_no_files_and_no_order():
    for version in (1, 2):
        apply(
            {
                "hot_p.a": f"from . import z\nfrom hot_q.deep.m import M\nA = z.Z + M + {version}",
                "hot_p": f"from .a import A\nV = {version}",
                "hot_p.z": f"Z = {version * 10}",
                "hot_q.deep.m": f"M = {version * 100}",
            }
        )
        assert version * 111 == sys.modules["hot_p"].A


@pytest.mark.parametrize(("one", "other"), [("hot_a", "hot_b"), ("hot_b", "hot_a")])
def test_a_circular_import_is_entered_where_it_works(one, other):
    apply({one: f"X = 1\nfrom {other} import Y", other: f"from {one} import X\nY = X + 1"})
    assert sys.modules[one].Y == 2


def test_nothing_new_runs_nothing_and_costs_microseconds():
    modules = {"hot_once": "RUNS = []"}
    apply(modules)
    runs = sys.modules["hot_once"].RUNS
    assert min(timeit.repeat(lambda: apply(modules), number=1, repeat=50)) < 1e-4
    assert sys.modules["hot_once"].RUNS is runs
