"""What `%spa status` says."""

from collections.abc import Iterable, Iterator, Mapping

from kernel_magics.cell_runs import Arming
from kernel_magics.options import describe
from kernel_magics.pausable_cell import PausableCell
from spa_jupyter.api.debugging import Breakpoint
from spa_jupyter.debugging.debugger import DEBUGGER
from spa_jupyter.debugging.failures.decoding import where
from spa_jupyter.model.errors import BadOption
from spa_jupyter.model.masking import Masker
from spa_jupyter.stepping.breakpoints import Request, resolve
from spa_jupyter.views import text


def settings(arming: Arming, namespace: Mapping[str, object]) -> Iterator[str]:
    """All that would apply to the next cell."""
    standing = arming.standing
    mode = describe(arming.usual_mode) + (" (chosen in a panel)" if DEBUGGER.chosen_mode else "")
    if standing is None:
        yield f"Spa is off. A %%spadebug cell that names no mode runs in {mode}."
    else:
        extras = [
            standing.window is not None and f"a window of {standing.window}",
            standing.find_all and "Find all after a failure",
            standing.name and f"runs named {standing.name}",
            standing.variable and f"the last run in `{standing.variable}`",
        ]
        yield f"Spa is on for every cell: {'; '.join([mode, *(e for e in extras if e)])}."
        for point in standing.breakpoints:
            yield _breakpoint(str(point.where), point.when) + _problem(point, namespace)
    for at in DEBUGGER.gutter:
        yield _breakpoint(f"{at.label} line {at.line}", at.when) + " It was set in a panel."


def waiting(cells: Iterable[PausableCell]) -> Iterator[str]:
    for cell in cells:
        if call := cell.paused_at:
            at = f"{call.name}, {where(call.file, call.line)}"
            yield f"{cell.label.capitalize()} is paused at {at}. Resume it, or discard it."
        else:
            yield f"{cell.label.capitalize()} is running in the background."


def last_run() -> Iterator[str]:
    if DEBUGGER.last:
        headline = text.headline(DEBUGGER.last.snapshot())
        yield f"Last run: {headline.removeprefix('Spa: ')}"


def _breakpoint(place: str, when: str | None) -> str:
    masker = DEBUGGER.last.decoder.masker if DEBUGGER.last else Masker()
    return f"Breakpoint at {place}{f' when {masker.source(when)}' if when else ''}."


def _problem(point: Breakpoint, namespace: Mapping[str, object]) -> str:
    try:
        resolve([Request("", point.where, point.when)], namespace)
    except BadOption as error:
        return f" It is not set yet. {Masker().source(str(error))}"
    return ""
