"""A running job's progress. It is a widget of its own, so that only news costs the panel's code."""

from collections.abc import Callable, Mapping
from pathlib import Path

import anywidget
import traitlets

from spa_jupyter.model.errors import contained
from spa_jupyter.model.privacy import gated
from spa_jupyter.model.runs import RunData
from spa_jupyter.views.content.progress import ProgressView

_ASSETS = Path(__file__).with_name("assets")


class Progress(anywidget.AnyWidget):
    _esm = (_ASSETS / "progress.js").read_text(encoding="utf-8")
    _css = (_ASSETS / "progress.css").read_text(encoding="utf-8")

    run = traitlets.Any().tag(sync=True)

    @gated()
    def __init__(self, run: RunData, stop: Callable[[], None]) -> None:
        self._stop = stop
        super().__init__(run=ProgressView(run).json())
        self.on_msg(self._receive)

    @gated()
    def show(self, run: RunData) -> None:
        self.run = ProgressView(run).json()

    def bundle(self) -> tuple[dict[str, object], dict[str, object]]:
        """The data and metadata of its output."""
        data, metadata = self._repr_mimebundle_() or ({}, {})
        return {**data, "text/plain": repr(self)}, metadata

    def __repr__(self) -> str:
        return "Spa: running"

    def _receive(self, _widget: object, message: Mapping[str, object], _buffers: object) -> None:
        if message.get("command") == "stop":
            with contained("answer the panel"):
                self._stop()
