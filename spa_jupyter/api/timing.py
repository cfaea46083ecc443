from collections.abc import Iterator
from contextlib import contextmanager

from spa_jupyter.debugging.session import Session


@contextmanager
def follow(session: Session) -> Iterator[None]:
    yield
