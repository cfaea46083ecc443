"""Source text, for the layers above."""

from spa_jupyter.patching.definitions import source_of

__all__ = ["source_of"]
