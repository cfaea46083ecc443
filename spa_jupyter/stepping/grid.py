"""The window as records by transformations."""

import time
from contextlib import suppress
from functools import partial
from itertools import islice, takewhile

from spa_jupyter.executor.rdd.pipeline import Shape, Step
from spa_jupyter.model.stepping import Fate, GridCell, GridData, GridRow
from spa_jupyter.stepping.output import Printed
from spa_jupyter.stepping.python.flow import Flow
from spa_jupyter.stepping.python.previews import Previewer, transformation_of
from spa_jupyter.stepping.replayable import Replayable
from spa_jupyter.stepping.threads import ReplayTimeout, run_bounded

_MOST_FOLLOWED = 1000
_MOST_SHOWN = 10
# A record that never finishes must leave time for the others.
_SHARE_PER_RECORD = 0.25


def grid_of(replayable: Replayable, current_code: bool, seconds: float) -> GridData:
    previewer, printed = Previewer(replayable.masker), Printed()
    deadline = time.monotonic() + seconds

    def load() -> tuple[list[Step], list[object]]:
        steps = takewhile(lambda step: step.per_record, replayable.load_steps(current_code))
        return list(steps), replayable.load_records()

    def follow(record: object, cells: list[GridCell]) -> None:
        values = [record]
        for number, step in enumerate(steps):
            if not values:
                return
            flow = Flow(steps, replayable.partition, replayable.keywords)
            values = list(islice(flow.through(number, values), _MOST_FOLLOWED + 1))
            cut = len(values) > _MOST_FOLLOWED
            del values[_MOST_FOLLOWED:]
            shown = tuple(previewer.preview(value) for value in values[:_MOST_SHOWN])
            error = previewer.raised(flow.failures[0]) if flow.failures else None
            fate = Fate.PASSED if values or step.shape is Shape.FOREACH else Fate.FILTERED
            cells.append(GridCell(Fate.FAILED if error else fate, shown, len(values), cut, error))

    steps, records = run_bounded(load, seconds, replayable.context, printed)
    rows = []
    for index, record in enumerate(records, replayable.window_start):
        preview, finished = previewer.preview(record), False
        cells: list[GridCell] = []
        allowed = min(seconds * _SHARE_PER_RECORD, deadline - time.monotonic())
        if allowed > 0:
            with suppress(ReplayTimeout):
                run_bounded(partial(follow, record, cells), allowed, replayable.context, printed)
                finished = True
        row = cells if finished else [*cells, GridCell(Fate.UNFINISHED)]
        row += [GridCell(Fate.NOT_REACHED)] * len(steps)
        rows.append(GridRow(index, preview, tuple(row[: len(steps)])))
    return GridData(tuple(map(transformation_of, steps)), tuple(rows))
