"""Stands in for the live panel in a kernel that has no working widgets: it shows only the copy."""

from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module

from spa_jupyter.debugging.scans import finding_all
from spa_jupyter.debugging.session import Session
from spa_jupyter.model.errors import SpaError
from spa_jupyter.model.privacy import shareable
from spa_jupyter.model.runs import RunData, Status
from spa_jupyter.notebook.output_slots import SavedCopy, Slot


@cache
def has_widgets() -> bool:
    try:
        import_module("anywidget")
    except Exception:  # beside a platform's own ipywidgets, it may fail in any way
        return False
    return True


class StaticPanel:
    def __init__(self, session: Session, run: Callable[[], RunData]) -> None:
        self._session, self._run = session, run
        self._copy: SavedCopy | None = None

    def display(self, slot: Slot, copy: Slot) -> None:
        slot.show({"text/html": "<span></span>"})  # the copy hides the output before it
        self._copy = SavedCopy(copy, self._snapshot)
        self.draw_now()

    def turn_to(self, session: Session, run: Callable[[], RunData]) -> None:
        self._session, self._run = session, run
        self.draw_now()

    def draw(self) -> None:
        if self._session.status is not Status.RUNNING:
            self.draw_now()
        elif self._copy:
            self._copy.refresh_soon()

    def draw_now(self) -> None:
        if copy := self._copy:
            copy.show(self._snapshot())

    def find_all(self) -> None:
        try:
            finding_all.find_all(self._session, side_effects=False)
        except SpaError as error:
            print(error)
        except KeyboardInterrupt:
            self._session.actions.cancel()
        self.draw_now()

    def catch_up(self) -> None:
        if copy := self._copy:
            copy.catch_up()

    def unkept_edits(self, cells_run: Sequence[str], rerun: int | None) -> list[tuple[str, str]]:
        return []

    def stop(self) -> None:
        """It starts no job of its own."""

    def close(self) -> None:
        copy, self._copy = self._copy, None
        if copy:
            copy.close()

    def _snapshot(self) -> RunData:
        return shareable(self._run())
