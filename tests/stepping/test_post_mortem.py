import subprocess
import sys
import traceback
import weakref

from spa_jupyter.model.failures import Place
from spa_jupyter.stepping.post_mortem import build_traceback, offer_to_debugger

SCRIPT = """
import sys
from IPython.core.interactiveshell import InteractiveShell
from spa_jupyter.model.failures import Place
from spa_jupyter.stepping.post_mortem import offer_to_debugger

shell = InteractiveShell.instance(colors="nocolor")
frames = [(Place("outer", sys.argv[1], "", 2), {"a": 41}), (Place("inner", sys.argv[1], "", 4), {"b": 6})]
offer_to_debugger(ValueError("bad"), frames, {"RATE": 7})
shell.run_line_magic("debug", "")
"""  # noqa: E501


def test_frames_have_their_file_name_line_and_locals():
    built = build_traceback([(Place("<genexpr>", "job.py", "job.py", 7), {".0": 1, "x": 2})])
    (entry,) = traceback.extract_tb(built)
    assert (entry.filename, entry.name, entry.lineno) == ("job.py", "<genexpr>", 7)
    assert (built.tb_frame.f_lineno, dict(built.tb_frame.f_locals)) == (7, {".0": 1, "x": 2})


def test_debug_magic_opens_in_the_executors_frames(tmp_path, monkeypatch):
    job = tmp_path / "job.py"
    job.write_text("def outer(a):\n    inner(a)\ndef inner(b):\n    b / 0\n")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    commands = "p f'got {b * RATE}'\nl\nup\np f'got {a}'\ndown\np f'got {b}'\nq\n"
    command = [sys.executable, "-c", SCRIPT, str(job)]
    shown = subprocess.run(command, input=commands, capture_output=True, text=True, timeout=60)
    for text in ("'got 42'", "'got 41'", "'got 6'", "b / 0"):
        assert text in shown.stdout, shown.stderr


def test_the_traceback_keeps_none_of_the_callers_variables_alive(monkeypatch):
    def offer(error):
        held = {"every earlier run"}
        offer_to_debugger(error, [(Place("f", "job.py", "job.py", 1), {})])
        return weakref.ref(held)

    for name in ("last_type", "last_value", "last_exc", "last_traceback"):
        monkeypatch.setattr(sys, name, None, raising=False)
    assert offer(ValueError())() is None
