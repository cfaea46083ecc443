"""Values as they may be shown."""

from collections.abc import Iterable
from typing import Any

from spa_jupyter.executor.capture.previews import Sketcher
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.privacy import SETTINGS, shape_of
from spa_jupyter.model.values import Preview


def shown(named: Iterable[tuple[str, Any]]) -> list[str]:
    return [(each if SETTINGS.data else shape_of(each)).text for each in previews_of(named)]


def previews_of(named: Iterable[tuple[str, Any]]) -> list[Preview]:
    """A secret in one of the values is hidden in the others too."""
    masker = Masker()
    sketches = [(name, Sketcher().sketch(value)) for name, value in named]
    for name, sketch in sketches:
        masker.learn(sketch, name)
    return [masker.preview(sketch, name) for name, sketch in sketches]
