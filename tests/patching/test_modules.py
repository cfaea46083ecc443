import sys

import pytest
from pyspark import cloudpickle

from spa_jupyter.model.errors import Refused
from spa_jupyter.patching.modules import reload

PRICING = """
RATE = {0}
def price(n):
    return RATE / n
def make(k):
    return lambda n: k * {0}
"""


@pytest.fixture
def pricing(notebook, save):
    save("pricing.py", PRICING.format(1))
    save("front.py", "from pricing import price\ndef total(n): return price(n)")
    notebook.run("import pricing, front\nfrom pricing import price")
    return sys.modules["pricing"]


@pytest.mark.parametrize("reloaded", [False, True])
@pytest.mark.parametrize(
    "use", ["price", "lambda n: pricing.price(n)", "pricing.make(1)", "lambda n: price(n)"]
)
def test_a_saved_module_reaches_workers_and_the_driver(notebook, save, pricing, use, reloaded):
    notebook.run(f"held = {use}\ndefine(held)")
    notebook.fail()
    assert notebook.changed() == []
    save("pricing.py", PRICING.format(5))
    if reloaded:
        reload(["pricing"])
    assert "pricing" in notebook.changed()
    assert (pricing.RATE == 5) is reloaded
    notebook.resume()
    assert notebook.on_worker(1) == notebook.space["held"](1) == 5
    assert notebook.changed() == []


def test_only_modules_that_the_job_reaches_are_sent(notebook, save, pricing):
    save("plots.py", "A = 1")
    notebook.run("import plots\ndefine(front.total)")
    patcher = notebook.fail()
    save("plots.py", "A = 2")
    save("pricing.py", PRICING.format(5))
    assert list(patcher.modules()) == ["pricing"]


def test_a_module_saved_before_the_failure_counts(notebook, save, pricing):
    save("pricing.py", PRICING.format(5))
    notebook.run("define(price)")
    assert list(notebook.fail().modules()) == ["pricing"]


def test_a_module_that_only_workers_import_counts(notebook, save):
    save("lazy.py", "A = 1")
    notebook.run("def f(n):\n    import lazy\n    return lazy.A\ndefine(f)")
    notebook.fail()
    save("lazy.py", "A = 2")
    notebook.resume()
    assert notebook.on_worker(0) == 2


def test_a_module_pickled_by_value_is_patched_into_the_command(notebook, save, pricing):
    cloudpickle.register_pickle_by_value(pricing)
    try:
        notebook.run("define(price)")
        notebook.fail()
        save("pricing.py", PRICING.format(5).replace("/", "+"))
        assert notebook.resume()["f"](1) == 6
    finally:
        cloudpickle.unregister_pickle_by_value(pricing)


def test_editing_a_module_leaves_its_file_alone(notebook, pricing, tmp_path):
    notebook.run("define(price)")
    patcher, place = notebook.fail(), notebook.place(0)
    patcher.edit(place, "import math\ndef price(n):\n    return math.e / n")
    assert patcher.source_for_edit(place) == "def price(n):\n    return math.e / n"
    notebook.resume()
    again = notebook.place(0)
    assert (again.label, "math.e" in again.source) == ("pricing.py", True)
    notebook.fail().edit(again, "lambda n: math.floor(2.5)")
    notebook.resume()
    assert notebook.on_worker(0) == pricing.price(0) == 2
    assert (tmp_path / "pricing.py").read_text() == PRICING.format(1).lstrip()
    assert "pricing" not in reload([])


@pytest.mark.parametrize(
    ("source", "reason"),
    [("def (", "syntax error"), ("RATE = 9\n1 / 0", "ZeroDivisionError"), ("", "no longer has")],
)
def test_a_broken_module_is_refused(notebook, save, pricing, source, reason):
    notebook.run("define(price)")
    patcher = notebook.fail()
    save("pricing.py", source)
    with pytest.raises(Refused, match=reason):
        patcher.patched()
    assert pricing.price(1) == 1


def test_reload_finds_the_modules_that_changed(save, pricing):
    assert not {"pricing", "front"} & reload([]).keys()
    save("pricing.py", PRICING.format(1).replace("RATE = 1", "RATE = 2"))
    assert {"pricing", "front"} & reload([]).keys() == {"pricing"}
    assert sys.modules["front"].total(1) == 2
    assert "pricing" not in reload([])


@pytest.mark.parametrize(
    ("other", "reason"),
    [("sys", "no Python source"), ("nowhere", "no module named"), (3, "int"), ("front", "syntax")],
)
def test_a_refused_reload_changes_nothing(save, pricing, other, reason):
    save("pricing.py", PRICING.format(2))
    save("front.py", "def (")
    with pytest.raises(Refused, match=reason):
        reload([pricing, other])
    assert pricing.RATE == 1
