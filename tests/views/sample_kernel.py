"""A panel with a real stepper behind it, and stand-ins for the commands that need Spark."""

from copy import deepcopy
from dataclasses import replace

from IPython.display import display
from sample_runs import failed_run, group, member, tweet

from spa_jupyter.debugging.saved_replays import SavedReplays
from spa_jupyter.executor.rdd.pipeline import Shape, Step
from spa_jupyter.model.options import FailureMode, GutterBreakpoint, Mode
from spa_jupyter.model.runs import Activity
from spa_jupyter.notebook.panel.stepping_commands import SteppingCommands
from spa_jupyter.stepping.replayable import Expected, Replayable
from spa_jupyter.views.widget import Panel


def replayable_run():
    members = (member(17, replayable=True), member(40, "1.2k", replayable=True))
    return failed_run(groups=(group(members=members),), next_mode=FailureMode())


def replayable(parse, *filters, error_type="ValueError"):
    """The window of `member(17)`, through a map and then filters."""
    steps = [Step("map", Shape.MAP, parse, from_user=True)]
    steps += [Step("filter", Shape.FILTER, keep, from_user=True) for keep in filters]
    records = [tweet(index, "n/a" if index == 17 else None) for index in range(14, 21)]
    return Replayable(
        lambda current: steps,
        lambda: deepcopy(records),
        14,
        17,
        0,
        1,
        "collect",
        Expected(error_type),
    )


class Kernel:
    def __init__(self, run, replayable_of=None):
        self.run = run
        self.panel = Panel(run, self.answer)
        self.saved_replays = SavedReplays()
        self.stepping = SteppingCommands(self.panel, replayable_of, self.saved_replays.recorder)

    def _ipython_display_(self):
        display(self.panel)

    def show(self, **changes):
        self.run = replace(self.run, **changes)
        self.panel.show(self.run)

    def answer(self, command, arguments):
        if not self.stepping.handle(command, arguments):
            getattr(self, command)(**arguments)

    def set_mode(self, mode, threshold):
        self.show(next_mode=FailureMode(Mode(mode), threshold))

    def set_breakpoint(self, file, line, when):
        try:
            compile(when or "True", "condition", "eval")
        except SyntaxError:
            self.panel.show(self.run, Activity("The condition is not Python.", failed=True))
        else:
            self.show(
                gutter=(*self._without(file, line), GutterBreakpoint(file, line, "cell", when))
            )

    def clear_breakpoint(self, file, line):
        self.show(gutter=self._without(file, line))

    def _without(self, file, line):
        return tuple(at for at in self.run.gutter if (at.file, at.line) != (file, line))
