"""Fails a call that takes too long, at no cost to the calls that do not.

A thread looks at the worker now and then, and puts an alarm off whenever it has moved on. So the
alarm rings only in a call that is stuck, even one that holds the interpreter, as a regex does.
"""

import faulthandler
import signal
import sys
import threading
from collections.abc import Callable
from traceback import walk_stack
from types import FrameType

from .capture.blame import RecordTimeout
from .capture.exception_chains import is_shown
from .paths import is_spa, is_spark

_LONGEST_INTERVAL = 0.5
_SECONDS_FOR_C_CODE = 5.0
"""Code that ignores the alarm gets this much more. Then the worker ends, as in a crash."""
_GUARDS = ("loop", "guarded_udf", "per_batch")


class Watchdog:
    def __init__(self, seconds: float, position: Callable[[], object]) -> None:
        self._seconds, self._position = seconds, position
        self._interval = min(seconds / 10, _LONGEST_INTERVAL)
        self._worker = threading.get_ident()
        self._seen: object = None
        self._stock_handler = signal.signal(signal.SIGALRM, self._ring)
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="spa-watchdog", daemon=True)
        self._put_off()
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()
        signal.setitimer(signal.ITIMER_REAL, 0)
        faulthandler.cancel_dump_traceback_later()
        signal.signal(signal.SIGALRM, self._stock_handler)

    def _watch(self) -> None:
        while not self._stopped.wait(self._interval):
            call = self._call_in(sys._current_frames()[self._worker])
            if call is None or call != self._seen:
                self._seen = call
                self._put_off()

    def _put_off(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, self._seconds + self._interval, self._seconds)
        last = 2 * self._seconds + _SECONDS_FOR_C_CODE
        faulthandler.dump_traceback_later(last, exit=True, file=2)

    def _ring(self, number: int, frame: FrameType | None) -> None:
        call = frame and self._call_in(frame)
        if call is None or self._stopped.is_set():
            return
        if call == self._seen:
            raise RecordTimeout(self._seconds)
        # It began after the last look, and has kept the thread from looking since.
        self._seen = call
        signal.setitimer(signal.ITIMER_REAL, self._interval, self._seconds)

    def _call_in(self, innermost: FrameType) -> object:
        """What tells this call from the next. None while the worker is in no call of the user's."""
        code = innermost.f_code
        if is_spark(code.co_filename) or (is_spa(code.co_filename) and code.co_name not in _GUARDS):
            return None
        frames = [frame for frame, _ in walk_stack(innermost)]
        if any(frame.f_code.co_filename.startswith("<frozen importlib") for frame in frames):
            return None
        # Outside PySpark's outermost frame are those that started the worker, such as runpy's.
        start = max(n for n, frame in enumerate(frames) if is_spark(frame.f_code.co_filename))
        return [frame for frame in frames[:start] if is_shown(frame)][-1:], self._position()
