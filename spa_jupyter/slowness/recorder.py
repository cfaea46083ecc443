"""Times a live run, on classic Spark or on Connect."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from spa_jupyter.model.masking import Masker
from spa_jupyter.model.slowness import RunTime
from spa_jupyter.slowness.classic import ClassicMeter
from spa_jupyter.slowness.connect import ConnectMeter
from spa_jupyter.spark.calls import Call
from spa_jupyter.spark.channel import Channel
from spa_jupyter.spark.session import active_context, is_connect


class Recorder:
    def __init__(
        self, started: float, thread: threading.Thread, rows_read: Mapping[tuple[int, int], int]
    ) -> None:
        """`rows_read` fills with what the guards count, by stage and partition."""
        self._started, self._thread = started, thread
        self._own_actions = 0
        """Those of the run's own thread that are under way."""
        self._connect = ConnectMeter()
        self.classic = ClassicMeter(started, rows_read)
        self.profiles = Channel(self.classic.take_profile)

    @contextmanager
    def timing(self, call: Call) -> Iterator[None]:
        """Another thread's action is the run's only if it begins while the run's own thread has
        none, as when that waits for a pool."""
        own = threading.current_thread() is self._thread
        if self._own_actions and not own:
            yield
            return
        context = None if is_connect(call.receiver) else active_context()
        self._own_actions += own
        try:
            with self.classic.timing(call, context) if context else self._connect.timing(call):
                yield
        finally:
            self._own_actions -= own

    def finish(self, name: str) -> RunTime | None:
        """None if Spark ran nothing."""
        end = time.time()
        self.profiles.close()
        shown = Masker().text(name).encode(errors="backslashreplace").decode()
        run = self.classic.run(shown, end)
        return run or self._connect.run(shown, self._started, end)
