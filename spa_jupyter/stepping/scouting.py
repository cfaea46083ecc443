"""Finds which of the values that a flatMap made of a record is the one at fault."""

from contextlib import suppress

from spa_jupyter.stepping.python.flow import Flow, arguments_of, is_flat
from spa_jupyter.stepping.replayable import Replayable


def calls_before_culprit(replayable: Replayable) -> int:
    """0 if it cannot tell. Runs user code only where a flatMap precedes the failing step."""
    *earlier, failing = steps = replayable.load_steps(False)[: replayable.failing_step + 1]
    if not any(map(is_flat, earlier)) or not failing.per_record:
        return 0
    record = replayable.load_records()[replayable.index - replayable.window_start]
    wanted = replayable.load_arguments() if replayable.load_arguments else None
    values = Flow(earlier, replayable.partition, replayable.keywords).run([record], 0)
    for count, value in enumerate(values):
        if replayable.expected is None:
            with suppress(Exception):  # arrays, for one, have no plain equality
                if wanted is None or arguments_of(failing, value) == wanted:
                    return count
            continue
        flow = Flow(steps, replayable.partition, replayable.keywords)
        for _ in flow.through(len(earlier), [value]):
            pass
        if any(map(replayable.expected.matches, flow.failures)):
            return count
    return 0
