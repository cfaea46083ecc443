"""Finds secrets and hides them. Spa's own errors are masked too, so this raises none of those."""

from spa_jupyter.model.masking.masker import MASK, Masker, Sketch
from spa_jupyter.model.masking.names import also_mask, check_mask, is_secret_name, is_secret_pair

__all__ = [
    "MASK",
    "Masker",
    "Sketch",
    "also_mask",
    "check_mask",
    "is_secret_name",
    "is_secret_pair",
]
