"""A cell's outputs, which any thread can fill or replace."""

import sys
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import cache
from typing import Any

from spa_jupyter.model.errors import contained
from spa_jupyter.model.runs import RunData
from spa_jupyter.views import static

# Making a copy costs many times what a step does, so it waits for a pause in the stepping.
_SECONDS_OF_QUIET = 0.4


class Slot:
    """One output. It takes its place among the cell's when it is first shown."""

    def __init__(self, shell: Any, request: Mapping[str, Any]) -> None:
        self._shell, self._header = shell, request.get("header", {})
        self._id = uuid.uuid4().hex
        self._data: Mapping[str, object] | None = None
        self._metadata: object = None
        self._may_be_unheard = False

    @property
    def output(self) -> dict[str, object] | None:
        """As a notebook holds it."""
        content = {"data": self._data, "metadata": self._metadata or {}}
        return {"output_type": "display_data", **content} if self._data else None

    @property
    def request_id(self) -> str:
        return str(self._header.get("msg_id", ""))

    def show(self, data: Mapping[str, object], metadata: object = None) -> None:
        """Jupyter cannot remove one output, but one with no data takes no room."""
        if data == (self._data or {}):
            return
        publisher, update = self._shell.display_pub, self._data is not None
        self._data, self._metadata = data, metadata
        self._may_be_unheard = update and self._is_current()
        # An update finds its output by id, and nbclient drops one addressed to an earlier cell.
        # Under %%capture the publisher has no hooks.
        addressed = not update and hasattr(publisher, "register_hook")
        if addressed:
            publisher.register_hook(self._address)
        try:
            publisher.publish(data, metadata, transient={"display_id": self._id}, update=update)
        finally:
            if addressed:
                publisher.unregister_hook(self._address)

    def take_prints(self) -> None:
        """Send what this thread prints to the slot's cell, and not to a widget's last message."""
        for stream in (sys.stdout, sys.stderr):
            # ipykernel's public `set_parent` would move the output of every thread.
            if isinstance(parent := getattr(stream, "_parent_header", None), ContextVar):
                parent.set(self._header)
            elif hasattr(stream, "pub_thread"):
                _address_by_thread(stream).set(self._header)

    def repeat_if_unheard(self) -> None:
        """A cell that is resumed from a later one speaks as itself, which nbclient ignores."""
        if self._may_be_unheard and not self._is_current():
            data, self._data = self._data, {}
            self.show(data or {})

    def _is_current(self) -> bool:
        return bool(self._shell.get_parent().get("header") == self._header)

    def _address(self, message: dict[str, Any]) -> dict[str, Any]:
        # Left alone, a thread's output goes to whichever cell ran last.
        return {**message, "parent_header": self._header}


@cache
def _address_by_thread(stream: Any) -> ContextVar[object]:
    """An ipykernel as old as Colab's has one address for all threads."""
    parent: ContextVar[object] = ContextVar("parent", default=None)
    stock = stream.write

    def write(text: str) -> object:
        if (header := parent.get()) is None or not isinstance(text, str):
            return stock(text)
        content = {"name": stream.name, "text": text}
        stream.session.send(stream.pub_thread, "stream", content, header, stream.topic)
        return len(text)

    stream.write = write
    return parent


class SavedCopy:
    """The output after a panel, which is all of it that a saved notebook can show."""

    def __init__(self, slot: Slot, snapshot: Callable[[], RunData]) -> None:
        self._slot, self._snapshot = slot, snapshot
        self._lock = threading.RLock()
        self._shown: RunData | None = None
        self._due_at: float | None = None

    def show(self, run: RunData) -> None:
        with self._lock:
            if run != self._shown:
                self._shown = run
                self._slot.show(static.static_bundle(run, self._slot.request_id))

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
