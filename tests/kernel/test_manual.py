"""Runs every snippet of the README and the manual. docs/contributing.md gives the conventions."""

import os
import re
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.docs.pages import INDEX, PAGES, README, ROOT, Snippet
from tests.kernel.conftest import started

PRELUDES = ROOT / "tests" / "docs" / "preludes"
(COMMAND_LINE,) = (page for page in PAGES if page.path.name == "command-line.md")
PART = re.compile(r"^# %% (before|after|instead|never) (.+)\n", re.MULTILINE)
CLAIM = re.compile(r"^( *)(\S.*?) +# => (.+)$", re.MULTILINE)
RAISES = re.compile(r"# raises (\w+)")
# The snippets name no master. The event log gives the page on slow runs a real one.
SETTINGS = {
    "spark.master": "local[2]",
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": "2",
    "spark.eventLog.enabled": "true",
    "spark.eventLog.dir": ".",
    "spark.eventLog.compress": "false",
    "spark.eventLog.rolling.enabled": "false",
}
NOTE_CLAIMS = "claimed = []\ndef claim(value): claimed.append(repr(value)); return value"
CLEAR_UP = """
import spa_jupyter
spa_jupyter.configure()
if spa_jupyter.last_run(): spa_jupyter.last_run().discard()
%reset -f
"""


@contextmanager
def readers_kernel(manager, folder):
    settings = " ".join(f"--conf {name}={value}" for name, value in SETTINGS.items())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_SUBMIT_ARGS", f"{settings} pyspark-shell")
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        with started(manager, folder) as kernel:
            yield kernel


@pytest.fixture(scope="module")
def reader(new_manager, tmp_path_factory):
    """A kernel of its own: the README comes first, and must start Spark as a newcomer would."""
    with readers_kernel(new_manager(), tmp_path_factory.mktemp("manual")) as kernel:
        yield kernel


def prelude_path(page):
    return PRELUDES / ("quick-start.py" if page is README else f"{page.path.stem}.py")


def prelude_of(page):
    """Its opening, and for each snippet the parts that concern it."""
    path = prelude_path(page)
    opening, *rest = PART.split(path.read_text(encoding="utf-8") if path.exists() else "")
    parts = {snippet: {} for snippet in page.snippets}
    for when, text, body in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        holders = [snippet for snippet in parts if text in snippet.text]
        assert len(holders) == 1, f"{path.name}: {len(holders)} snippets hold {text!r}"
        assert body.strip(), f"{path.name}: nothing is said of {text!r}"
        parts[holders[0]][when] = body
    return opening, parts


def told(cell):
    errors = "".join(f"{each['ename']}: {each['evalue']}" for each in cell.of_type("error"))
    return errors + cell.printed[-2000:]


def succeed(kernel, code, place):
    if code.strip():
        cell = kernel.run(code)
        assert cell.status == "ok", f"{place}\n{told(cell)}"


def run_snippet(kernel, snippet):
    if snippet.language == "sh":
        succeed(kernel, f"%%bash -e\n{snippet.text}", snippet.place)
        return
    assert snippet.language == "python", f"{snippet.place} is in no language that is run"
    succeed(kernel, NOTE_CLAIMS, snippet.place)
    code = CLAIM.sub(r"\1claim((\2))", snippet.text)
    if raises := RAISES.search(code):
        cell = kernel.run(code)
        assert cell.status == "error", f"{snippet.place} did not fail"
        # Not the traceback, which may quote the comment.
        (error,) = cell.of_type("error")
        assert raises[1] in f"{error['ename']} {error['evalue']}", f"{snippet.place}\n{told(cell)}"
    else:
        succeed(kernel, code, snippet.place)
    # Not stderr, where Spark's log may arrive at any time.
    streams = kernel.run("print(*claimed, '', sep='\\0', end='')").of_type("stream")
    values = "".join(each["text"] for each in streams if each["name"] == "stdout").split("\0")[:-1]
    for (_, _, claim), value in zip(CLAIM.findall(snippet.text), values, strict=True):
        pattern = ".*".join(map(re.escape, claim.split("...")))
        assert re.fullmatch(pattern, value, re.DOTALL), f"{snippet.place} gave {value}, not {claim}"


def run_page(kernel, page):
    opening, parts = prelude_of(page)
    succeed(kernel, opening, f"the prelude of {page.name}")
    for snippet, own in parts.items():
        succeed(kernel, own.get("before", ""), f"before {snippet.place}")
        if "instead" in own:
            succeed(kernel, f"snippet = {snippet.text!r}\n{own['instead']}", snippet.place)
        elif "never" not in own:
            run_snippet(kernel, snippet)
        succeed(kernel, own.get("after", ""), f"after {snippet.place}")


def test_the_command_lines_snippets_do_what_it_says(new_manager, tmp_path):
    """They start a JVM of their own, so they come before the reader's kernel has one."""
    with readers_kernel(new_manager(), tmp_path) as kernel:
        run_page(kernel, COMMAND_LINE)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.smoke] if page is README else [])
        for page in PAGES
        if page.snippets and page is not COMMAND_LINE
    ],
)
def test_its_snippets_do_what_it_says(page, reader):
    try:
        if page.path not in (README.path, INDEX.path):
            for snippet in INDEX.snippets:
                succeed(reader, snippet.text, snippet.place)
        run_page(reader, page)
    finally:
        reader.run(CLEAR_UP)


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("python", "1 + 1  # => 3"),
        ("python", "int('x')"),
        ("python", "int('1')  # raises ValueError"),
        ("python", "{}['x']  # raises ValueError"),
        ("sh", "false\ntrue"),
        ("pyhton", "1"),
    ],
)
def test_a_snippet_that_is_wrong_is_caught(language, text, reader):
    with pytest.raises(AssertionError, match="made-up"):
        run_snippet(reader, Snippet("made-up", language, text))


def test_every_prelude_has_a_page():
    assert set(PRELUDES.glob("*.py")) - set(map(prelude_path, PAGES)) == set()
