"""What `%spa on` costs a notebook whose cells all go well."""

import json
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import nbformat
from jupyter_client.manager import run_kernel

from benchmarks.lab import notebook_opener, running_browser, running_lab
from benchmarks.measuring import Result, compare

_SENT = "What a healthy cell of two seconds sends, against 20 KB"
_OPENING = "Opening a saved notebook of 200 healthy cells"
_MOST_BYTES = 20_000
_CELLS = 200
_SET_UP = """%load_ext spa_jupyter
import time
from benchmarks import jobs
sc = jobs.start_spark().sparkContext
sc.range(8).map(str).count()
%spa on"""
_CELL = "sc.range(8, numSlices=8).map(lambda n: time.sleep(0.5)).count()"
_OPEN = """async (path) => {
    const kernelPreference = { shouldStart: false, shouldReuse: false, autoStartDefault: false };
    const started = performance.now();
    const tab = await jupyterapp.commands.execute("docmanager:open", { path, kernelPreference });
    await tab.context.ready;
    const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    while (!tab.node.querySelector(".jp-OutputArea-executeResult pre")) await frame();
    await frame();
    const seconds = (performance.now() - started) / 1000;
    tab.dispose();
    await new Promise((done) => requestIdleCallback(done));
    return seconds;
}"""


def measure(folder: Path, rounds: int, wanted: Callable[[str], bool]) -> Iterator[Result]:
    if not (wanted(_SENT) or wanted(_OPENING)):
        return
    messages = _messages_of_a_cell()
    sent = sum(len(json.dumps(each, default=str)) for each in messages)
    yield Result(_SENT, 1.0, sent / _MOST_BYTES, f"{sent:,} bytes in {len(messages)} messages")
    if wanted(_OPENING):
        yield _opening(Path(tempfile.mkdtemp(dir=folder)), _saved_outputs(messages), rounds)


def _messages_of_a_cell() -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = []
    with run_kernel(cwd=Path(__file__).parents[1]) as kernel:
        for cell in (_SET_UP, _CELL):
            messages.clear()
            reply = kernel.execute_interactive(cell, output_hook=messages.append, allow_stdin=True)
            if reply["content"]["status"] != "ok":
                raise AssertionError(reply["content"]["evalue"])
    if not any(each["msg_type"] == "comm_open" for each in messages):
        raise AssertionError("the cell showed no progress")
    return messages


def _saved_outputs(messages: list[dict[str, Any]]) -> list[Any]:
    """Spa's line as it was last updated, and the cell's value."""
    line, value = (
        [each["content"] for each in messages if each["msg_type"] == kind][-1]
        for kind in ("update_display_data", "execute_result")
    )
    return [
        nbformat.v4.new_output("display_data", line["data"]),
        nbformat.v4.new_output("execute_result", value["data"], execution_count=1),
    ]


def _opening(folder: Path, outputs: list[Any], rounds: int) -> Result:
    with running_lab(folder) as lab, running_browser() as browser:
        # As users have it: the tests keep every cell in the page.
        next(lab.home.glob("settings/*/notebook-extension/tracker*")).unlink()
        for name, kept in (("plain", outputs[1:]), ("with-spa", outputs)):
            cells = [nbformat.v4.new_code_cell(_CELL, outputs=kept) for _ in range(_CELLS)]
            nbformat.write(nbformat.v4.new_notebook(cells=cells), lab.root / f"{name}.ipynb")
        with notebook_opener(lab, browser) as open_notebook:
            opening = partial(open_notebook("").page.evaluate, _OPEN)
            plain, with_spa = (partial(opening, f"{name}.ipynb") for name in ("plain", "with-spa"))
            return compare(_OPENING, 1.10, plain, with_spa, rounds)
