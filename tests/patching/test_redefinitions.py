import pickle
import sys

import pytest
from pyspark import Broadcast, cloudpickle

from spa_jupyter.model.errors import Refused
from spa_jupyter.model.masking import Masker
from spa_jupyter.patching.patcher import Patcher

CELL = """
import functools, re, enum
from dataclasses import dataclass
from functools import partial
RATE = {0}
TABLE = dict(a=[{0}], nan=float("nan"), words=re.compile("a+"), tags=frozenset("abc"))
def helper(n): return n * RATE + {0}
def price(n): return helper(n)
def twice(f): return lambda n: 2 * f(n)
def logged(f):
    @functools.wraps(f)
    def wrapper(n): return f(n)
    return wrapper
@twice
def decorated(n): return n * {0}
@logged
def wrapped(n): return n * {0}
def make(k):
    def add(n): return n + k * {0}
    return add
def adder(k): return lambda n: n + k
made = adder({0})
named = lambda n: n * {0}
def default(n, by={0}): return n * by
def times(a, b): return a * b
bound = partial(times, {0})
RULES = dict(x=lambda n: n - {0}, y=price)
class Base:
    def apply(self, n): return n * {0}
class Scale(Base):
    def apply(self, n): return super().apply(n) + 1
    @staticmethod
    def fixed(n): return helper(n)
@dataclass
class Model:
    weight: int
    def __call__(self, n): return n * self.weight
model = Model({0})
class Level(enum.Enum):
    LOW = {0}
"""
USES = [
    "price",
    "lambda n: helper(n) + RATE",
    "lambda n, f=price: f(n)",
    "lambda n: TABLE['a'][0]",
    "lambda n: RULES['x'](n) + RULES['y'](n)",
    "lambda n: Scale().apply(n)",
    "lambda n: Level.LOW.value",
    "lambda n: model(n) + made(n) + decorated(n) + bound(n)",
    "partial(price)",
    "decorated",
    "wrapped",
    "make(2)",
    "made",
    "named",
    "default",
    "bound",
    "model",
    "Scale().apply",
    "Scale.fixed",
    "twice(price)",
]


@pytest.mark.parametrize("host", ["notebook", "script"])
@pytest.mark.parametrize("use", USES)
def test_a_rerun_cell_reaches_the_job(request, host, use):
    book = request.getfixturevalue(host)
    space = book.space
    book.run(CELL.format(1))
    book.run(f"define({use})")
    book.patcher = Patcher(book.load, Masker())
    book.run(CELL.format(10))
    expected = eval(use, space)(5)
    assert book.changed()
    assert book.resume()["f"](5) == expected
    assert book.changed() == []


@pytest.mark.parametrize("use", USES)
def test_an_identical_rerun_is_no_change(notebook, use):
    notebook.run(CELL.format(1) + f"define({use})")
    patcher = notebook.fail()
    notebook.run("\n\n" + CELL.format(1))
    assert (patcher.changes(), patcher.patched(), patcher.notes()) == ([], {}, [])


def test_each_pass_of_a_loop_keeps_its_own_values(notebook):
    notebook.run("""
        def scale(n): return n * k + sum(seen)
        seen = []
        for k in range(3):
            seen.append(100)
            define(lambda n: scale(n), k)
    """)
    notebook.fail()
    assert notebook.changed() == []
    notebook.run("def extra(): return k\ndef scale(n): return -n * extra() + sum(seen)")
    assert notebook.changed() == ["extra", "scale"]
    assert [f(1) for f in notebook.resume().values()] == [100, 199, 298]


def test_only_the_commands_that_differ_are_patched(notebook):
    notebook.run("def a(n): return 1\ndef b(n): return 2\ndefine(a, 'a'); define(b, 'b')\nx = 1")
    patcher = notebook.fail()
    notebook.run("def a(n): return 3\nx = 2")
    assert list(patcher.patched()) == ["a"]
    [change] = patcher.changes()
    assert change.diff.splitlines()[-2:] == ["-def a(n): return 1", "+def a(n): return 3"]


def test_an_earlier_function_of_the_same_name_is_left_alone(notebook):
    notebook.run("def f(n): return 1\ndefine(f, 'first')")
    notebook.run("def f(n): return 2\ndefine(f, 'second')")
    notebook.fail()
    notebook.run("def f(n): return 3")
    assert [f(0) for f in notebook.resume().values()] == [1, 3]


@pytest.mark.parametrize(
    "change", ["T['a'].append(4)", "T['a'] = [5]", "C.k = 4", "c.k = 4", "v[0] = 4"]
)
def test_a_change_in_place_is_noticed(notebook, change):
    notebook.run("""
        import numpy
        class C: k = 0
        T, c, v = {'a': [1]}, C(), numpy.zeros(2)
        define(lambda n: int(sum(T['a']) + c.k + v[0]))
    """)
    notebook.fail()
    notebook.run(change)
    assert len(notebook.changed()) == 1
    assert notebook.resume()["f"](0) == 5


def test_a_removed_global_is_removed_from_the_job(notebook):
    notebook.run("abs = lambda n: 0\ndefine(lambda n: abs(n))")
    notebook.fail()
    notebook.run("del abs")
    assert notebook.resume()["f"](-2) == 2


def test_a_global_that_was_missing_is_added(notebook):
    notebook.run("define(lambda n: math.floor(n))")
    notebook.fail()
    notebook.run("import math")
    assert notebook.changed() == ["math"]
    assert notebook.resume()["f"](2.5) == 2


def test_a_function_may_gain_a_decorator(notebook):
    notebook.run("def f(n): return n\nheld = [f]\ndefine(f)")
    notebook.fail()
    notebook.run("def neg(g): return lambda n: -g(n)\n@neg\ndef f(n): return n + 1")
    assert notebook.resume()["f"](1) == notebook.space["held"][0](1) == -2


def test_a_function_may_be_wrapped_under_its_own_name(notebook):
    notebook.run("def f(n): return n\ndefine(f)")
    notebook.fail()
    notebook.run("def neg(g): return lambda n: -g(n)\nf = neg(f)")
    assert notebook.resume()["f"](1) == notebook.space["f"](1) == -1


def test_a_udf_follows_its_function(notebook):
    notebook.run("from pyspark.sql import functions, types")
    cell = "@functions.udf(types.LongType(), useArrow=False)\ndef f(n): return n + {}\n"
    notebook.run(cell.format(1) + "define((f.func, f.returnType))")
    notebook.fail()
    notebook.run(cell.format(2))
    assert notebook.resume()["f"][0](1) == 3


def test_commit_updates_old_functions_and_instances(notebook):
    notebook.run(CELL.format(1) + "held = [price, Scale(), make(2), Scale().apply]\ndefine(held)")
    notebook.fail()
    notebook.run(CELL.format(10))
    notebook.resume()
    price, scale, add, apply = notebook.space["held"]
    assert (price(1), scale.apply(1), add(1), apply(1)) == (20, 11, 21, 11)
    assert isinstance(scale, notebook.space["Scale"])


def test_local_functions_follow_their_frame():
    limit = 1

    def parse(n):
        return n + limit

    command = cloudpickle.dumps(parse)
    patcher = Patcher(lambda: {"f": pickle.loads(command)}, Masker())
    limit = 5
    assert patcher.patched()["f"](1) == 6

    def parse(n):
        return n - limit

    assert patcher.patched()["f"](1) == -4


def test_what_cannot_be_pickled_is_refused_by_name(notebook):
    notebook.run("def f(n): return n\ndefine(f)")
    patcher = notebook.fail()
    notebook.run("import threading\nguard = threading.Lock()\ndef f(n): return guard")
    with pytest.raises(Refused, match="guard cannot be pickled"):
        patcher.patched()
    assert "guard" in patcher.notes()[0]


def test_a_broadcast_is_pickled_only_with_the_patched_command(notebook, monkeypatch):
    pickled = []
    monkeypatch.setattr(Broadcast, "__reduce__", lambda self: pickled.append(self) or (str, ()))
    notebook.run("def f(n): return n\ndefine(f)")
    patcher = notebook.fail()
    table = notebook.space["table"] = Broadcast(path="unread")
    notebook.run("def f(n): return table.value[n]")
    assert notebook.changed() == ["f", "table"]
    patched = patcher.patched()
    assert pickled == []
    cloudpickle.dumps(patched)
    assert pickled == [table]


def test_diffs_hide_secrets(notebook):
    notebook.run("API_KEY = 'first-hunter2-value'\ndefine(lambda n: API_KEY)")
    patcher = notebook.fail()
    notebook.run("API_KEY = 'second-hunter2-value'")
    [change] = patcher.changes()
    assert "hunter2" not in change.diff


def test_a_rebound_dataset_gets_a_note(notebook):
    cell = "from pyspark import RDD\nrows = object.__new__(RDD)\ndefine(abs)"
    notebook.run(cell)
    patcher = notebook.fail()
    notebook.run(cell)
    [note] = patcher.notes()
    assert note.startswith("rows") and "cell run again" in note


def test_the_baseline_does_not_copy_big_data(notebook):
    rows = notebook.space["rows"] = [[number] for number in range(100_000)]
    before = sys.getrefcount(rows[0])
    notebook.fail()
    after = sys.getrefcount(rows[0])
    assert after == before


def test_a_redefined_dataclass_leaves_other_dataclasses_alone(notebook):
    notebook.run("""
        from dataclasses import dataclass
        @dataclass
        class A: x: int
        @dataclass
        class B: y: int
        define(lambda n: (A(n).x, B(n).y))
    """)
    notebook.fail()
    notebook.run("@dataclass\nclass A:\n    w: int\n    x: int = 7")
    assert notebook.changed() == ["A"]
    assert notebook.resume()["f"](1) == notebook.on_worker(1) == (7, 1)
    assert notebook.space["B"](2).y == 2


def test_a_method_that_came_back_from_a_worker_sees_a_new_helper(notebook):
    notebook.run("def h(): return 1\nclass C:\n    def get(self, n): return h()\ndefine(C().get)")
    pickle.loads(notebook.commands["f"])
    notebook.fail()
    notebook.run("def h(): return 2")
    assert notebook.changed() == ["h"]
    notebook.resume()
    assert notebook.on_worker(0) == 2


def test_the_function_inside_sparks_closures_is_replaced(notebook):
    notebook.run("""
        from types import SimpleNamespace
        from pyspark import RDD
        def f(n): return n
        rdd = SimpleNamespace(mapPartitionsWithIndex=lambda func, *rest: func)
        define((RDD.map(rdd, f), None))
    """)
    notebook.fail()
    notebook.run("def f(n): return -n")
    assert list(notebook.resume()["f"][0](0, [1, 2])) == [-1, -2]
