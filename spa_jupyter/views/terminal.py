"""A run as a coloured report. Colours go on finished text, so nothing in a record is markup."""

from typing import TextIO

from rich.console import Console
from rich.text import Text

from spa_jupyter.model.privacy import gated
from spa_jupyter.model.runs import RunData
from spa_jupyter.views import text
from spa_jupyter.views.content.runs import run_headline

_MOST_DETAILED = 5
_TONES = {"failure": "bold red", "hit": "bold yellow", "success": "bold green", "plain": "bold"}
_STYLES = (
    (r"^\S.*:$", "bold"),
    (r"^\w*(Error|Exception|Exit|Iteration)\b(?=:|$)", "bold red"),
    (r"^Hint:", "bold cyan"),
    (r"^ +\d* \|", "dim"),
    (r"(?<= )\^+$", "bold red"),
    (r"^  \S+(?= = )", "cyan"),
    (r"^> .*", "bold yellow"),
    (r"^  \+.*", "green"),
    (r"^  -.*", "red"),
    (r"^  … .*", "dim"),
)


@gated()
def print_report(run: RunData, stream: TextIO) -> None:
    """A terminal has nothing to click, so the largest groups are each shown in full."""
    later = [] if run.is_resolved else run.groups[1:_MOST_DETAILED]
    report = Text("\n\n".join([text.run_text(run), *map(text.group_text, later)]))
    for pattern, style in _STYLES:
        report.highlight_regex(f"(?m){pattern}", style)
    headline = run_headline(run)
    report.stylize(_TONES[headline.tone], 0, len(headline.subject))
    print_text(report, stream)


def print_text(styled: Text, stream: TextIO) -> None:
    """Coloured on a terminal, unless NO_COLOR is set. Lines are left whole, for logs."""
    console = Console(file=stream, force_jupyter=False)
    with console.capture() as captured:
        console.print(styled, soft_wrap=True)
    stream.write(captured.get().encode(console.encoding, "replace").decode(console.encoding))
    stream.flush()
