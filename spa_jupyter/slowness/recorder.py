"""Times a live run, on classic Spark or on Connect."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from spa_jupyter.model.faults import contained
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.slowness import RunTime
from spa_jupyter.slowness.classic import ClassicMeter
from spa_jupyter.slowness.connect import ConnectMeter
from spa_jupyter.slowness.threads import Threads
from spa_jupyter.spark.calls import Call
from spa_jupyter.spark.report_channel import Channel
from spa_jupyter.spark.session import active_context, is_connect


class Recorder:
    """Make it on the run's own thread, as the run begins."""

    def __init__(self, rows_read: Mapping[tuple[int, int], int]) -> None:
        """`rows_read` fills with what the guards count, by stage and partition."""
        self._started = time.time()
        self._threads = Threads(threading.current_thread())
        self._connect = ConnectMeter(self._threads)
        self.classic = ClassicMeter(self._started, self._threads, rows_read)
        if context := active_context():
            with contained("time the run"):
                self.classic.listen(context)
        self.profiles = Channel(self.classic.take_profile)

    @contextmanager
    def timing(self, call: Call) -> Iterator[None]:
        context = None if is_connect(call.receiver) else active_context()
        timed = self.classic.timing(call, context) if context else self._connect.timing(call)
        with self._threads.acting(), timed:
            yield

    def finish(self, name: str) -> RunTime | None:
        """None if Spark ran nothing."""
        end = time.time()
        self.profiles.close()
        shown = Masker().text(name).encode(errors="backslashreplace").decode()
        run = self.classic.run(shown, end)
        return run or self._connect.run(shown, self._started, end)
