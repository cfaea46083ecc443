"""The output after a panel, which is all of it that a saved notebook can show."""

import threading
import time
from collections.abc import Callable

from spa_jupyter.model.faults import contained
from spa_jupyter.model.runs import RunData
from spa_jupyter.notebook.output_slots import Slot
from spa_jupyter.views import static

# Making a copy costs many times what a step does, so it waits for a pause in the stepping.
_SECONDS_OF_QUIET = 0.4


class SavedCopy:
    def __init__(self, slot: Slot, snapshot: Callable[[], RunData]) -> None:
        self._slot, self._snapshot = slot, snapshot
        self._lock = threading.RLock()
        self._shown: RunData | None = None
        self._due_at: float | None = None

    def show(self, run: RunData) -> None:
        with self._lock:
            if run != self._shown:
                self._shown = run
                self._slot.show(static.copy_bundle(run, self._slot.request_id))

    def refresh_soon(self) -> None:
        is_waiting, self._due_at = self._due_at is not None, time.monotonic() + _SECONDS_OF_QUIET
        if not is_waiting:
            threading.Thread(target=self._wait, name="spa-copy", daemon=True).start()

    def catch_up(self) -> None:
        """Refresh it now, if that is due. It is called as each cell ends."""
        if self._due_at is not None:
            self._due_at = None
            self.show(self._snapshot())
        with self._lock:
            self._slot.repeat_if_unheard()

    def close(self) -> None:
        self._due_at = None

    def _wait(self) -> None:
        while (due_at := self._due_at) and (wait := due_at - time.monotonic()) > 0:
            time.sleep(wait)
        with contained("save the replay"):
            self.catch_up()
