"""How long a step takes in real JupyterLab, against the least that any widget needs."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.measuring import Result, compare

_NAME = "A step in the panel, against a bare widget's round trip"
# A click is quick and its time varies widely.
_CLICKS_PER_ROUND = 10
_HERE = Path(__file__).parent

# A step involves no Spark, so the checkpoint is one of the tests'.
_PANEL = f"""
import sys
sys.path.insert(0, {str(_HERE.parent / "tests" / "views")!r})
from sample_kernel import Kernel, replayable, replayable_run

def parse(tweet):
    user, text, likes = tweet
    words, total = text.split(), 0
    for number in range(10**6):
        total += number

Kernel(replayable_run(), lambda checkpoint: replayable(parse))
"""
_BARE = f"""
import anywidget, traitlets

class Bare(anywidget.AnyWidget):
    _esm = {(_HERE / "bare_widget.js").read_text()!r}
    clicks = traitlets.Int().tag(sync=True)

bare = Bare()
bare.on_msg(lambda *_: setattr(bare, "clicks", bare.clicks + 1))
bare
"""


def measure(folder: Path, rounds: int, wanted: Callable[[str], bool]) -> Iterator[Result]:
    if not wanted(_NAME):
        return
    from benchmarks.lab import notebook_opener, running_browser, running_lab

    with (
        running_lab(folder) as lab,
        running_browser() as browser,
        notebook_opener(lab, browser) as open_notebook,
    ):
        notebook = open_notebook(_PANEL, _BARE)
        notebook.run(0)
        notebook.run(1)
        notebook.panel(0).get_by_role("button", name="Step through").click()
        notebook.panel(0).get_by_role("button", name="Over").wait_for()
        time_click = partial(notebook.page.evaluate, (_HERE / "time_click.js").read_text())
        bare = partial(time_click, ["#bare", "#bare"])
        step = partial(time_click, ["[aria-keyshortcuts=N]", ".spa-standing"])
        yield compare(_NAME, 1.5, bare, step, rounds * _CLICKS_PER_ROUND)
