import importlib
import linecache
import marshal
import pickle
import sys
from types import SimpleNamespace

import pytest
from pyspark import cloudpickle

from spa_jupyter.executor.live_code.breakpoints import install
from spa_jupyter.model.errors import BadOption
from spa_jupyter.stepping.breakpoints import Request, resolve

FILE = "<breakpoints-cell>"
CELL = '''\
LIMIT = 2
def price(n):
    """Doubles."""
    doubled = n * 2

    if n > 100:
        return price(0)
    return max(doubled,
               0)
def make(k, unused=0):
    def add(n):
        return n + k
    return add
class Base:
    def apply(self, n):
        return n
class Scale(Base):
    __by = 3
    def apply(self, n):
        return super().apply(n) * self.__by * Scale.__by
pair = (lambda a: a + 1, lambda b: price(b))
def shared(f):
    return lambda n: f(n)
@shared
def decorated(n):
    return sorted([n], key=lambda m: -m)
def driver():
    return (lambda n: n + 1)
'''


@pytest.fixture
def notebook():
    linecache.cache[FILE] = len(CELL), None, CELL.splitlines(keepends=True), FILE
    names = {"__name__": "__main__"}
    exec(compile(CELL, FILE, "exec"), names)
    return names


def run(notebook, root, where, when=None, cap=None):
    """Runs a copy of the function, as a worker would, and checks that its results are the same."""
    function = eval(root, notebook)
    plain = [function(n) for n in range(4)]
    resolved = resolve([Request("b", where, when)], notebook, FILE)
    shipped = pickle.loads(cloudpickle.dumps(function))
    seen = SimpleNamespace(hits=[], errors=[])

    def on_hit(frame, id):
        seen.hits.append((frame.f_code.co_name, frame.f_lineno, dict(frame.f_locals)))
        if len(seen.hits) == cap:
            installed.switch_off(id)

    def on_error(id, error):
        seen.errors.append((id, type(error)))

    patches = marshal.loads(marshal.dumps(resolved.patches))
    installed = install(patches, [shipped], on_hit, on_error, resolved.values)
    assert [shipped(n) for n in range(4)] == plain
    installed.undo()
    return seen


@pytest.mark.parametrize(
    ("root", "where", "when", "hit"),
    [
        ("price", "price", "n == 1", ("price", 4, {"n": 1})),
        ("price", "price:7", "n > LIMIT", ("price", 8, {"n": 3, "doubled": 6})),
        ("pair[1]", (FILE, 9), "n == 0", ("price", 8, {"n": 0, "doubled": 0})),
        ("make(2)", "add", "n == k", ("add", 12, {"n": 2, "k": 2})),
        ("lambda n: make(2)(n)", "make:3", "n == k", ("add", 12, {"n": 2, "k": 2})),
        ("lambda n: pair[0](pair[1](n))", (FILE, 21), "b == 1", ("<lambda>", 21, {"b": 1})),
        ("decorated", "decorated", "n == 1", ("decorated", 26, {"n": 1})),
        ("driver()", (FILE, 28), "n == 1", ("<lambda>", 28, {"n": 1})),
    ],
)
def test_hits_before_its_line_when_the_condition_holds(notebook, root, where, when, hit):
    assert run(notebook, root, where, when).hits == [hit]


def test_a_method_keeps_super_and_private_names(notebook):
    hits = run(notebook, "Scale().apply", "Scale.apply", "n == 1").hits
    assert [hit[:2] for hit in hits] == [("apply", 20)]


def test_a_lambda_is_told_from_its_neighbour(notebook):
    hits = run(notebook, "lambda n: pair[0](pair[1](n))", notebook["pair"][0]).hits
    assert [names for _, _, names in hits] == [{"a": n} for n in (0, 2, 4, 6)]


def test_a_line_that_holds_a_lambda_hits_once(notebook):
    assert [hit[0] for hit in run(notebook, "decorated", (FILE, 26)).hits] == ["decorated"] * 4


def test_a_failing_condition_is_reported_once_and_still_tried(notebook):
    seen = run(notebook, "price", "price", "1 / (n // 2)")
    assert (seen.errors, len(seen.hits)) == ([("b", ZeroDivisionError)], 2)


def test_a_breakpoint_can_be_switched_off(notebook):
    assert len(run(notebook, "price", "price", cap=2).hits) == 2


def test_a_function_that_the_cell_has_yet_to_define_resolves(notebook):
    (patch,) = resolve([Request("b", "price", "n > LIMIT")], {}, FILE).patches
    assert patch["qualname"] == "price"


@pytest.mark.parametrize(
    ("where", "when", "message"),
    [
        ("prize", None, "Did you mean price"),
        ("price:4", None, "has no code"),
        ("price:40", None, "lines 1 to 8"),
        ((FILE, 1), None, "has no code"),
        ("absent.py:3", None, "No imported module"),
        (int, None, "cannot be set"),
        ("price", "n >", "not a Python expression"),
        ("price", "(n := 1)", "would change the job"),
        ("price", "typo", "cannot see"),
        ("add", "unused", "executors do not have it"),
    ],
)
def test_a_bad_breakpoint_says_what_is_wrong(notebook, where, when, message):
    with pytest.raises(BadOption, match=message):
        resolve([Request("b", where, when)], notebook, FILE)


def test_a_modules_function_is_patched_and_restored(tmp_path, monkeypatch):
    (tmp_path / "tariffs.py").write_text("RATE = 2\ndef cost(n):\n    return n * 2\n")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("tariffs")
    original, hits = module.cost.__code__, []
    patches = resolve([Request("b", "tariffs.py:3", "n == RATE")], {}).patches
    installed = install(patches, [], lambda frame, id: hits.append(frame.f_lineno), print)
    assert [module.cost(n) for n in (1, 2)] == [2, 4]
    installed.undo()
    del sys.modules["tariffs"]
    assert (hits, module.cost.__code__) == ([3], original)


def test_a_wrapper_may_have_a_variable_that_was_never_assigned():
    def decorate(function, flag=False):
        if flag:
            extra = 1
        return lambda n: function(n) + (extra if flag else 0)

    @decorate
    def halve(n):
        return n / 2

    assert resolve([Request("id", "halve", None)], {"halve": halve}, None).patches
