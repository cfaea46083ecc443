"""How long a step takes in real JupyterLab, and how a DataFrame's compares with Python's."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

from pyspark.sql import functions as F

import spa_jupyter as spa
from benchmarks import jobs
from benchmarks.measuring import Result, Timed, compare

_NAME = "A step in the panel, against a bare widget's round trip"
_ON_A_DATAFRAME = "A step on a DataFrame, against a step in Python"
_OPENING = "Opening a DataFrame's row with its earlier steps, against a good run"
_ROWS = 200_000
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
    if wanted(_ON_A_DATAFRAME) or wanted(_OPENING):
        yield from _on_a_dataframe(rounds)
    if wanted(_NAME):
        yield from _in_the_panel(folder, rounds)


def _on_a_dataframe(rounds: int) -> Iterator[Result]:
    def count_up(number: int) -> int:
        for _ in range(10**4):
            number += 1
        return number // 0

    spark = jobs.start_spark()
    spark.conf.set("spark.sql.ansi.enabled", "true")
    with suppress(Exception), spa.debug(spark) as of_rdd:
        spark.sparkContext.parallelize([1], 1).map(count_up).collect()
    with suppress(Exception), spa.debug(spark) as of_frame:
        _per_unit(spark, 7).collect()
    row = of_frame.failures[0].checkpoints[0]
    with of_rdd.failures[0].checkpoints[0].replay() as python, row.replay() as frame:
        moves = cycle([frame.step_back] * 4 + [frame.next_transformation] * 4)
        steps = _timed(python.step_over), _timed(lambda: next(moves)())
        yield compare(_ON_A_DATAFRAME, 3.0, *steps, rounds * _CLICKS_PER_ROUND)
    good_run, opening = _timed(lambda: _per_unit(spark, -1).collect()), _timed(row.replay)
    yield compare(_OPENING, None, good_run, opening, rounds)
    spark.stop()


def _per_unit(spark: Any, bad_id: int) -> Any:
    sales = spark.range(_ROWS).selectExpr("id", "id % 50 AS shop", "string(id % 97) AS revenue")
    sales = sales.withColumn("sold", F.when(F.col("id") == bad_id, 0).otherwise(3))
    joined = sales.join(spark.range(50).selectExpr("id AS shop", "id % 5 AS region"), "shop")
    unit = joined.withColumn("unit", F.col("revenue").cast("int") / F.col("sold"))
    return unit.groupBy("region").agg(F.max("unit"))


def _timed(move: Callable[[], object]) -> Timed:
    def run() -> float:
        started = time.perf_counter()
        move()
        return time.perf_counter() - started

    return run


def _in_the_panel(folder: Path, rounds: int) -> Iterator[Result]:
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
