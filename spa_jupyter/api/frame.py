"""One frame of a captured or paused stack."""

from dataclasses import dataclass, field
from typing import Any

from spa_jupyter.model.failures import Place


@dataclass(frozen=True)
class Frame:
    function: str
    file: str
    line: int
    source: str = field(repr=False)
    """The source of the whole function, with secrets masked."""
    locals: dict[str, Any] = field(repr=False)
    """The real values, not masked. One that could not travel is a `Placeholder`."""
    _place: Place = field(repr=False, compare=False)


def frame_at(place: Place, values: dict[str, Any]) -> Frame:
    return Frame(place.function, place.file, place.line, place.source, values, place)
