"""Gives every replay the same random numbers, and leaves the notebook's own untouched."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any


@dataclass
class Randomness:
    """A state of the global generators of `random` and, if it is in use, NumPy."""

    python: tuple[Any, ...]
    numpy: object

    @classmethod
    def now(cls) -> "Randomness":
        numpy = sys.modules.get("numpy.random")
        return cls(random.getstate(), numpy.get_state() if numpy else None)

    def copy(self) -> "Randomness":
        return Randomness(self.python, self.numpy)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        outside = Randomness.now()
        self._install()
        try:
            yield
        finally:
            reached = Randomness.now()
            self.python, self.numpy = reached.python, reached.numpy
            outside._install()

    def _install(self) -> None:
        random.setstate(self.python)
        if self.numpy is not None:
            sys.modules["numpy.random"].set_state(self.numpy)
