"""Hooks into `pyspark.worker` for the length of one task.

The worker calls its helpers through its module's globals, so replacing those tells Spa that the
task failed or finished at no cost per record, whichever kind of function it runs.
"""

import os
import sys
import traceback
from collections.abc import Callable
from types import FrameType, SimpleNamespace
from typing import Any, NoReturn

from pyspark.serializers import SpecialLengths, write_int, write_with_length


class Worker:
    def __init__(self, frame: FrameType) -> None:
        self._globals = frame.f_globals
        self._replaced: dict[str, Any] = {}
        self._output: Any = None
        self.eval_type: int = frame.f_locals["eval_type"]
        # Above zero, PySpark calls an Arrow UDF from a pool of threads.
        conf = frame.f_locals.get("runner_conf")
        self.threaded_udfs = getattr(conf, "arrow_concurrency_level", 0) > 0

    @classmethod
    def running(cls) -> "Worker | None":
        """The worker that is reading its command further up this stack."""
        frame: FrameType | None = sys._getframe()
        while frame:
            if "report_times" in frame.f_globals and "eval_type" in frame.f_locals:
                return cls(frame)
            frame = frame.f_back
        return None

    def replace(self, name: str, wrap: Callable[[Any], Any]) -> None:
        if name in self._globals and name not in self._replaced:
            self._replaced[name] = self._globals[name]
            self._globals[name] = wrap(self._globals[name])

    def restore(self) -> None:
        self._globals.update(self._replaced)
        self._replaced.clear()

    def before_error_is_sent(self, prepare: Callable[[], None]) -> None:
        if "handle_worker_exception" in self._globals:
            self.replace("handle_worker_exception", _after(prepare))
            return
        # PySpark 3.5 formats the error in line, with one of these two.
        self.replace("try_simplify_traceback", _after(prepare))
        format_exc = _after(prepare)(traceback.format_exc)
        self.replace(
            "traceback", lambda real: SimpleNamespace(**{**vars(real), "format_exc": format_exc})
        )

    def before_accumulators_are_sent(self, finish: Callable[[], None]) -> None:
        self.replace("report_times", _after(finish))

    def retire(self) -> set[int] | None:
        """End with this task. Gives the descriptors that lead to the JVM, or None if it cannot."""
        for frame, _ in traceback.walk_stack(sys._getframe()):
            ends_task = {"write_int", "END_OF_STREAM"} <= set(frame.f_code.co_names)
            if ends_task and frame.f_globals is self._globals:
                self._output = frame.f_locals.get("outfile")
        if self._output is None:
            return None

        def last_write_int(value: int, stream: Any) -> None:
            if value != SpecialLengths.END_OF_STREAM:
                write_int(value, stream)
                return
            write_int(SpecialLengths.END_OF_DATA_SECTION, stream)  # which says not to reuse it
            stream.flush()
            os._exit(0)

        self._globals["write_int"] = last_write_int
        own = os.readlink(f"/proc/self/fd/{self._output.fileno()}")
        with os.scandir("/proc/self/fd") as entries:
            return {int(entry.name) for entry in entries if os.readlink(entry) == own}

    def fail_after_output(self, text: str) -> NoReturn:
        """For when PySpark has sent all the results, and would no longer catch an error."""
        write_int(SpecialLengths.PYTHON_EXCEPTION_THROWN, self._output)
        write_with_length(text.encode(), self._output)
        self._output.flush()
        os._exit(1)


def _after(first: Callable[[], None]) -> Callable[[Any], Any]:
    def wrap(real: Callable[..., Any]) -> Callable[..., object]:
        def hooked(*args: object, **kwargs: object) -> object:
            first()
            return real(*args, **kwargs)

        return hooked

    return wrap
