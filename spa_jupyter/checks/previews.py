"""Values as they may be shown."""

from collections.abc import Iterable
from typing import Any

from spa_jupyter.executor.sketches import Sketcher
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.privacy import SETTINGS, shape_of


def shown(named: Iterable[tuple[str, Any]]) -> list[str]:
    """Each value's text. A secret in one of them is hidden in the others too."""
    masker = Masker()
    sketches = [(name, Sketcher().sketch(value)) for name, value in named]
    for name, sketch in sketches:
        masker.learn(sketch, name)
    previews = (masker.preview(sketch, name) for name, sketch in sketches)
    return [(each if SETTINGS.data else shape_of(each)).text for each in previews]
