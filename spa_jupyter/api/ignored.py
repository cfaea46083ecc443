"""The records that a run dropped."""

import os
from typing import TYPE_CHECKING, Any

from spa_jupyter.debugging.ignoring import rejects
from spa_jupyter.debugging.scans.all_rejects import all_ignored
from spa_jupyter.debugging.session import Session
from spa_jupyter.model.ignoring import IgnoredData
from spa_jupyter.views import static, text

if TYPE_CHECKING:
    import pandas

_COLUMNS = ["record", "row", "error_type", "message", "where", "partition", "index"]


class Ignored:
    """Over all the run's actions. A record that Spark computed twice counts once."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @property
    def count(self) -> int:
        with self._session.lock:
            return self._session.ignored.count

    @property
    def total(self) -> int:
        """How many records were read."""
        with self._session.lock:
            return self._session.ignored.total

    @property
    def records(self) -> list[Any]:
        """The first 1,000, as they entered their stage's user code. They are not masked."""
        with self._session.lock:
            return [ignored.live() for ignored in self._session.ignored.kept]

    def to_pandas(self) -> "pandas.DataFrame":
        """The first 1,000 records, with their errors and places. Secrets are masked."""
        import pandas

        with self._session.lock:
            rows = list(rejects.described(self._session.ignored.kept))
        has_rows = any("row" in each for each in rows)
        return pandas.DataFrame(rows, columns=[c for c in _COLUMNS if c != "row" or has_rows])

    def save(self, path: str | os.PathLike[str], side_effects: bool = False) -> None:
        """Write every one to a file on the driver, as JSON Lines.

        If the run had no room for them all, this needs `side_effects` to run the input again.
        """
        records = all_ignored(self._session, side_effects)
        rejects.save(records, self._session.ignored.rejects, path)

    def __repr__(self) -> str:
        return text.ignored_text(self._data())

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        return static.ignored_bundle(self._data())

    def _data(self) -> IgnoredData:
        with self._session.lock:
            return self._session.ignored.data()
