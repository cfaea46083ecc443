"""What is said of a run that is going well, and has not ended."""

from dataclasses import asdict

from spa_jupyter.model.runs import RunData
from spa_jupyter.views.content.parts import View
from spa_jupyter.views.content.runs import run_headline
from spa_jupyter.views.phrases import one_line

# An iterative job has hundreds of stages; those from the first active one say where it stands.
_MOST_STAGES = 6


class ProgressView(View):
    def __init__(self, run: RunData) -> None:
        self.status, self.title = run.status, str(run_headline(run))
        self.unlisted_stages = max(0, len(run.stages) - _MOST_STAGES)
        active = (at for at, stage in enumerate(run.stages) if stage.running)
        first = min(next(active, self.unlisted_stages), self.unlisted_stages)
        listed = run.stages[first : first + _MOST_STAGES]
        self.stages = [{**asdict(each), "name": one_line(each.name, 120)} for each in listed]
