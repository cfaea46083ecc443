"""Stands in for a masked value in a saved sample, so that it can still be compared."""

import hashlib
from dataclasses import dataclass
from typing import Any

from spa_jupyter.executor.by_value.values import fingerprint
from spa_jupyter.model.masking import MASK


@dataclass(frozen=True)
class Digest:
    hex: str
    nonce: str

    @classmethod
    def of(cls, value: Any, nonce: str) -> "Digest":
        text = (nonce + fingerprint(value)).encode(errors="replace")
        return cls(hashlib.sha256(text).hexdigest()[:16], nonce)

    def matches(self, value: Any) -> bool:
        return self == Digest.of(value, self.nonce)

    def __repr__(self) -> str:
        return MASK
