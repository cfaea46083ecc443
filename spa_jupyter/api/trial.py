"""How a fix did on the captured windows."""

from typing import Any

from spa_jupyter.model.fixing import TrialData
from spa_jupyter.model.privacy import shareable


class Trial:
    """Lists of records, as they entered their stage's user code. They are not masked."""

    def __init__(self, data: TrialData) -> None:
        self._data = data

    @property
    def cured(self) -> list[Any]:
        return [tried.value for tried in self._data.cured]

    @property
    def still_failing(self) -> list[Any]:
        return [tried.value for tried in self._data.still_failing]

    @property
    def changed(self) -> list[Any]:
        """Good records that now give another result, or fail."""
        return [tried.value for tried in self._data.changed]

    def __repr__(self) -> str:
        return shareable(self._data).sentence
