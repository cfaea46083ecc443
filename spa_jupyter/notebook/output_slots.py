"""One output of a notebook's cell, which any thread can fill or replace."""

import uuid
from collections.abc import Mapping
from typing import Any


class Slot:
    """It takes its place among the cell's outputs when it is first shown."""

    def __init__(self, shell: Any, request: Mapping[str, Any]) -> None:
        self._shell, self._header = shell, request.get("header", {})
        self._id = uuid.uuid4().hex
        self._data: Mapping[str, object] | None = None
        self._may_be_unheard = False

    @property
    def request_id(self) -> str:
        return str(self._header.get("msg_id", ""))

    def show(self, data: Mapping[str, object], metadata: object = None) -> None:
        if data == (self._data or {}):
            return
        publisher, update = self._shell.display_pub, self._data is not None
        self._data = data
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

    def repeat_if_unheard(self) -> None:
        """A cell that is resumed from a later one speaks as itself, which nbclient ignores."""
        if self._may_be_unheard and not self._is_current():
            data, self._data = self._data, {}
            self.show(data or {})

    def _is_current(self) -> bool:
        return bool(self._shell.get_parent().get("header") == self._header)

    def clear(self) -> None:
        """Jupyter cannot remove one output, but an empty one takes no room."""
        self.show({})

    def _address(self, message: dict[str, Any]) -> dict[str, Any]:
        # Left alone, a thread's output goes to whichever cell ran last.
        return {**message, "parent_header": self._header}
