import threading

import pytest

from spa_jupyter.model.errors import Refused


def test_an_edit_reaches_the_job_and_only_then_the_driver(notebook):
    notebook.run("def parse(s):\n    return int(s)\ndefine(lambda s: parse(s) + 1)")
    patcher, place = notebook.fail(), notebook.place("x")
    assert patcher.source_for_edit(place) == "def parse(s):\n    return int(s)"
    text = "import re\ndef digits(s): return re.sub(r'\\D', '', s)\ndef parse(s):\n"
    patcher.edit(place, text + "    return int(digits(s) or 0)")
    assert notebook.changed() == ["digits", "parse", "re"]
    assert "digits" not in notebook.space
    with pytest.raises(ValueError, match="invalid literal"):
        notebook.space["parse"]("x")
    notebook.resume()
    assert notebook.on_worker("x4") == 5
    assert notebook.space["parse"]("x4") == 4


@pytest.mark.parametrize("text", ["lambda n: n + k", "def g(n):\n    return n + k", "lambda n: 7"])
def test_one_of_several_lambdas_on_a_line_is_replaced(notebook, text):
    notebook.run("""
        def build(k, z):
            é = 1; a, b, c = (lambda n: n - 1), (lambda n: k / n + z), (lambda n: n * 2)
            return lambda n: c(b(a(n)))
        define(build(7, 0))
    """)
    patcher, place = notebook.fail(), notebook.place(1)
    assert patcher.source_for_edit(place) == "lambda n: k / n + z"
    patcher.edit(place, text)
    assert patcher.source_for_edit(place) == text
    assert notebook.resume()["f"](1) == notebook.space["build"](7, 0)(1) == 14


def test_a_def_may_become_a_lambda(script):
    space = script.space
    script.run("def f(n): return [1 / m for m in [n]]\ndefine(f)")
    script.fail().edit(script.place(0), "lambda n: n")
    assert script.resume()["f"](0) == space["f"](0) == 0


def test_a_method_is_edited_for_existing_instances(notebook):
    notebook.run("""
        class Base:
            def get(self, n): return 10
        class Parser(Base):
            def __init__(self): self.__by = 2
            def get(self, n):
                text = '''a
          b'''
                return 1 / n
        parser = Parser()
        define(parser.get)
    """)
    patcher, place = notebook.fail(), notebook.place(0)
    assert patcher.source_for_edit(place).startswith("def get(self, n):\n    text = '''a\n  b'''")
    patcher.edit(place, "def get(self, n):\n    return super().get(n) * self.__by")
    assert notebook.changed() == ["Parser.get"]
    with pytest.raises(ZeroDivisionError):
        notebook.space["parser"].get(0)
    notebook.resume()
    assert notebook.on_worker(0) == notebook.space["parser"].get(0) == 20


def test_untouched_defaults_keep_their_loop_values(notebook):
    notebook.run("for k in (1, 2):\n    define(lambda n, k=k: k / n, k)")
    notebook.fail().edit(notebook.place(0, 1), "lambda n, k=k, *, by=10: k * by")
    assert [f(0) for f in notebook.resume().values()] == [10, 20]


@pytest.mark.parametrize("head", ["if True:", "def main(k=1):"])
def test_the_paused_loop_makes_the_fixed_lambda_on_its_next_pass(notebook, head):
    def action(function):
        notebook.define(function)
        try:
            return function(0)
        except ZeroDivisionError:
            failures.append(function)
            notebook.fail().edit(notebook.place(0), "lambda n: -k")
            return notebook.resume()["f"](0)

    failures, results = [], []
    notebook.space.update(action=action, results=results, main=lambda: None)
    loop = "    for k in (1, 2, 3):\n        results.append(action(lambda n: k / n))"
    notebook.run(f"{head}\n{loop}\nmain()")
    assert (results, len(failures)) == ([-1, -2, -3], 1)


def test_edited_code_that_fails_shows_its_source_and_can_be_edited_again(notebook):
    notebook.run("def make(k):\n    return lambda n: k / n\ndefine(make(3))")
    first = notebook.place(0)
    notebook.fail().edit(first, "def safe(n):\n    return 1 // n")
    notebook.resume()
    second = notebook.place(0)
    assert second.source == "def safe(n):\n    return 1 // n"
    assert second.label.endswith("(edited)")
    notebook.fail().edit(second, "def safe(n):\n    return k")
    assert notebook.resume()["f"](0) == 3


def test_the_later_of_an_edit_and_a_rerun_wins(notebook):
    notebook.run("def f(n): return 1 / n\ndefine(f)")
    patcher, place = notebook.fail(), notebook.place(0)
    patcher.edit(place, "def f(n): return 1")
    patcher.edit(place, "def f(n): return 2")
    assert patcher.patched()["f"](0) == 2
    notebook.run("def f(n): return 3")
    assert patcher.patched()["f"](0) == 3
    assert patcher.source_for_edit(place) == "def f(n): return 3"
    patcher.edit(place, "def f(n): return 4")
    assert notebook.resume()["f"](0) == notebook.space["f"](0) == 4


def test_an_edit_that_changes_nothing_is_no_change(notebook):
    notebook.run("def f(n): return 1 / n\ndefine(f)")
    patcher, place = notebook.fail(), notebook.place(0)
    patcher.edit(place, patcher.source_for_edit(place))
    assert (patcher.changes(), patcher.patched()) == ([], {})


def test_an_edit_may_add_a_decorator(notebook):
    notebook.run("def f(n): return 1 / n\ndefine(f)")
    text = "def safe(g): return lambda n: n and g(n)\n@safe\ndef f(n): return 2 / n"
    notebook.fail().edit(notebook.place(0), text)
    fixed = notebook.resume()["f"]
    assert (fixed(0), fixed(1), notebook.space["f"](0)) == (0, 2, 0)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("lambda n: (", "syntax error"),
        ("def f(n):\n    break", "syntax error"),
        ("", "no def or lambda"),
        ("rows.filter(bool).map(lambda n: n)", "cell run again"),
        ("import threading\nlock = threading.Lock()\nlambda n: lock", "lock cannot be pickled"),
        ("x = 1\nimport no_such_module\nlambda n: n", "ModuleNotFoundError"),
        ("lambda n: unused", "did not use unused"),
    ],
)
def test_a_bad_edit_is_refused_and_changes_nothing(notebook, text, reason):
    notebook.run("def make(unused): return lambda n: 1 / n\ndefine(make(0))")
    patcher, before = notebook.fail(), dict(notebook.space)
    with pytest.raises(Refused, match=reason):
        patcher.edit(notebook.place(0), text)
    assert (patcher.changes(), notebook.space) == ([], before)


def test_a_class_inside_an_edited_function_is_named_as_its_source_would_name_it(notebook):
    notebook.run("def build():\n    def f(n):\n        return 1 / n\n    return f\ndefine(build())")
    patcher = notebook.fail()
    patcher.edit(notebook.place(0), "def f(n):\n    class Row: pass\n    return Row.__qualname__")
    assert notebook.resume()["f"](0) == "build.<locals>.f.<locals>.Row"


def test_a_replay_may_pause_while_another_thread_looks_for_changes(notebook):
    notebook.run("def parse(s):\n    return int(s)\ndefine(parse)")
    patcher, left = notebook.fail(), []
    code = patcher.running(False)
    code.__enter__()
    replay = threading.Thread(target=lambda: left.append(code.__exit__()))
    with patcher._paused():
        replay.start()
        replay.join(0.1)
    replay.join()
    assert (left, patcher._active) == ([None], [])
