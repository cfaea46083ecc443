"""A forked process that works for this one, cut off from the outside unless the user agreed."""

import ctypes
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from multiprocessing.connection import Pipe
from typing import Any, NoReturn

from ..capture.blame import CANNOT_CONFINE, ReachedOutside, WorkerCrashed
from .confinement import NATIVE_CALL, SHARED_MEMORY, confine, has_shared_memory

_SECONDS_BETWEEN_LOOKS = 0.5
_ANSWER, _PROGRESS, _BLOCKED = range(3)


class Fork:
    def __init__(
        self,
        serve: Callable[["Fork"], None],
        *,
        confined: bool,
        may_fork: bool = False,
        progress: Callable[[], object] | None = None,
    ) -> None:
        """`serve` runs in the child. `progress` gives there what changes while it gets on."""
        if not hasattr(os, "fork"):
            raise ReachedOutside(CANNOT_CONFINE)
        self.parent, self._confined = os.getpid(), confined
        self.exit_code: int | None = None
        self._pipe, theirs = Pipe()
        self._sending = threading.Lock()
        self._id = os.fork()
        if not self._id:
            self._pipe = theirs
            self._live(serve, may_fork, progress)
        theirs.close()

    def ask(self, request: bytes) -> None:
        with suppress(ConnectionError):  # waiting for the answer tells how it ended
            self._pipe.send_bytes(request)

    def next_request(self) -> bytes:
        return self._pipe.recv_bytes()

    def reply(self, answer: object, kind: int = _ANSWER) -> None:
        with self._sending:
            self._pipe.send((kind, answer))

    def answer(self, seconds: float | None = None) -> object:
        """Raises `ReachedOutside`, `WorkerCrashed`, or `TimeoutError` if it makes no progress."""
        with suppress(EOFError, ConnectionError):
            while seconds is None or self._pipe.poll(seconds):
                kind, answer = self._pipe.recv()
                if kind == _BLOCKED:
                    raise ReachedOutside(answer)
                if kind == _ANSWER:
                    return answer
            raise TimeoutError
        self.exit_code = code = os.waitstatus_to_exitcode(os.waitpid(self._id, 0)[1])
        if self._confined and code == -signal.SIGSYS:
            raise ReachedOutside(NATIVE_CALL)
        if self._confined and code == -signal.SIGSEGV and has_shared_memory():
            raise ReachedOutside(SHARED_MEMORY)
        how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
        raise WorkerCrashed(f"The Python worker {how}.")

    def close(self) -> None:
        self._pipe.close()
        if self.exit_code is None:
            os.kill(self._id, signal.SIGKILL)
            os.waitpid(self._id, 0)

    def _live(
        self, serve: Callable[["Fork"], None], may_fork: bool, progress: Callable[[], object] | None
    ) -> NoReturn:
        try:
            # These then end the process, even in C code that holds the interpreter.
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.signal(signal.SIGSYS, signal.SIG_DFL)
            _forget_thread_pools()
            if self._confined:
                confine({self._pipe.fileno()}, self._blocked, may_fork)
            threading.Thread(target=self._watch_parent, args=(progress,), daemon=True).start()
            serve(self)
        except ReachedOutside as error:
            self._blocked(str(error))
        finally:
            os._exit(0)

    def _blocked(self, reason: str) -> NoReturn:
        self.reply(reason, _BLOCKED)
        os._exit(0)

    def _watch_parent(self, progress: Callable[[], object] | None) -> None:
        seen = None
        while os.getppid() == self.parent:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            if progress and seen != (seen := progress()):
                self.reply(None, _PROGRESS)
        os._exit(1)


def answer_of_fork(
    work: Callable[[], object],
    seconds: float,
    progress: Callable[[], object] | None,
    may_fork: bool,
) -> Any:
    """What confined work returns, or None if it raises, kills its process or takes too long."""
    fork = Fork(lambda own: own.reply(work()), confined=True, may_fork=may_fork, progress=progress)
    with closing(fork), suppress(WorkerCrashed, TimeoutError):
        return fork.answer(seconds)
    return None


def _forget_thread_pools() -> None:
    """Their threads stayed in the parent, and work that was given to them would wait for ever."""
    with suppress(OSError), open("/proc/self/maps") as maps:
        for library in {line.split(maxsplit=5)[-1].strip() for line in maps if "/libgomp" in line}:
            ctypes.CDLL(library).omp_set_num_threads(1)
    pools = sys.modules.get("concurrent.futures.thread")
    if pools and getattr(pools, "_threads_queues", None):
        for pool in gc.get_objects():
            if type(pool) is pools.ThreadPoolExecutor and not pool._shutdown:
                pool.__init__(pool._max_workers, "", pool._initializer, pool._initargs)
