"""Cuts a process off from the outside, so that code which runs again repeats no side effect.

Inherited descriptors are cut, an audit hook names what Python code tries, and seccomp stops the
rest. A blocked call never merely fails, since user code would swallow that or pass it on as its
own error. There is no way back: the process must end afterwards.
"""

import ctypes
import faulthandler
import io
import mmap
import os
import pickle
import signal
import stat
import sys
import tempfile
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from importlib import import_module
from types import CodeType
from typing import Any, NoReturn

from pyspark import Broadcast

from ..capture.blame import CANNOT_CONFINE, ReachedOutside
from ..paths import is_spa, is_spark
from ..task import Task
from . import seccomp

_WITHOUT_EFFECTS = frozenset(
    {"pyspark", "builtins", "types", "typing", "copyreg", "operator", "_operator", "functools"}
    | {"itertools", "collections", "array", "datetime", "decimal", "math", "heapq", "_heapq"}
)
NATIVE_CALL = "the code tried to use an open file or connection, or to reach outside by native code"
SHARED_MEMORY = "the code may have tried to write to a memory-mapped file"

_EFFECTS = {
    **dict.fromkeys(
        ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"), "use the network"
    ),
    **dict.fromkeys(
        ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.fork", "os.forkpty"),
        "start a process",
    ),
    **dict.fromkeys(("os.remove", "os.rmdir"), "delete {}"),
    **dict.fromkeys(("os.rename", "os.truncate", "os.chmod", "os.utime"), "change {}"),
    "os.mkdir": "create {}",
    "os.killpg": "signal another process",
}
_DESCRIPTORS = "/proc/self/fd"

_cut: set[int] = set()
"""These three are inherited by the forks of a confined process."""
_on_blocked: list[Callable[[str], None]] = []
_protected: list[tuple[int, int]] = []


def confine_worker(task: Task) -> None:
    """Cut this worker off from all but the JVM. It then ends with the task."""

    def blocked(reason: str) -> NoReturn:
        task.outside = task.outside or reason  # in case user code swallows the error
        raise ReachedOutside(reason)

    if _on_blocked:  # for another of the task's functions
        return
    if not (seccomp.is_available() and (to_jvm := task.worker.retire())):
        blocked(CANNOT_CONFINE)
    signal.signal(signal.SIGSYS, lambda *_: blocked(NATIVE_CALL))
    try:
        confine(to_jvm, blocked, may_fork=True)
    except ReachedOutside as error:
        blocked(str(error))


def confine(keep: Collection[int], blocked: Callable[[str], None], may_fork: bool) -> None:
    """`blocked` is told the reason, and must not return. What seccomp stops raises SIGSYS.

    `keep` are the descriptors that stay as they are. With `may_fork`, Spa's own code can fork.
    """
    if not seccomp.is_available():
        raise ReachedOutside(CANNOT_CONFINE)
    is_first = not _on_blocked
    try:
        if is_first:
            _silence()
            tempfile.gettempdir()  # the first call writes a file
        unreadable, unwritable = _cut_descriptors(keep)
        _protect_shared_memory()
        seccomp.install(unreadable, unwritable, may_fork)
    except OSError as error:
        raise ReachedOutside(CANNOT_CONFINE) from error
    _on_blocked.append(blocked)
    if is_first:
        sys.addaudithook(_audit)


def has_shared_memory() -> bool:
    """If so, a SIGSEGV in a confined fork may be a write to that, and no crash."""
    return bool(_protected or _shared_memory())


def _silence() -> None:
    import resource

    sys.dont_write_bytecode = True
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    nowhere = os.open(os.devnull, os.O_RDWR)
    for standard in range(3):
        os.dup2(nowhere, standard)
    if nowhere > 2:
        os.close(nowhere)


def _cut_descriptors(keep: Collection[int]) -> tuple[set[int], set[int]]:
    """Those that can no longer be read, and written. Files get a position of their own."""
    import fcntl

    unreadable, unwritable = set(), set()
    for number in set(map(int, os.listdir(_DESCRIPTORS))) - {0, 1, 2, *keep, *_cut}:
        try:
            mode, flags = os.fstat(number).st_mode, fcntl.fcntl(number, fcntl.F_GETFL)
        except OSError:  # it was the listing's own
            continue
        writes = bool(flags & seccomp.WRITING)
        if flags & os.O_PATH or stat.S_ISDIR(mode) or (stat.S_ISCHR(mode) and not writes):
            continue
        if stat.S_ISREG(mode) and not flags & os.O_WRONLY:
            stand_in = os.open(f"{_DESCRIPTORS}/{number}", os.O_RDONLY)
            os.lseek(stand_in, os.lseek(number, 0, os.SEEK_CUR), os.SEEK_SET)
        else:
            stand_in = os.open(os.devnull, os.O_RDONLY)
            unreadable.add(number)
        os.dup2(stand_in, number)
        os.close(stand_in)
        if writes or number in unreadable:
            unwritable.add(number)
    _cut.update(unwritable)
    return unreadable, unwritable


def _shared_memory() -> list[tuple[int, int]]:
    """Where each writable mapping starts and ends that other processes, or a file, would see."""
    with open("/proc/self/maps", "rb") as maps:
        spans = [line.split()[0].split(b"-") for line in maps if line.split()[1][1::2] == b"ws"]
    return [(int(start, 16), int(end, 16)) for start, end in spans]


def _protect_shared_memory() -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    for start, end in _shared_memory():
        _protected.append((start, end))
        if libc.mprotect(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.PROT_READ):
            raise OSError(ctypes.get_errno(), "mprotect failed")


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    effect = _EFFECTS.get(event)
    if event == "open":
        path, _, flags = arguments
        # A folder is opened for a temporary file with no name, which nobody else can see.
        if flags & seccomp.WRITING and not (isinstance(path, int) or os.path.isdir(path)):
            effect = "write to {}"
    elif event == "socket.__new__" and arguments[1] > 1:  # not a pair within this process
        effect = "use the network"
    elif event == "os.kill" and arguments[0] != os.getpid():
        effect = "signal another process"
    elif event == "os.mkdir" and os.path.isdir(arguments[0]):
        raise FileExistsError(arguments[0])  # as it would, and `makedirs` expects it
    is_process_call = event in ("os.fork", "os.kill")
    if effect and not (is_process_call and is_spa(sys._getframe(1).f_code.co_filename)):
        _on_blocked[-1](f"the code tried to {effect.format(*arguments)}")


def holds_only_spark_code(pickled: bytes) -> bool:
    """As `createDataFrame`'s command does. It imports and runs nothing of the user's to tell."""
    with suppress(Exception):
        unpickler: Any = _Unpickler(io.BytesIO(pickled))
        unpickler.load()
        return not any(
            isinstance(part, Broadcast)
            or (type(part) is CodeType and not is_spark(part.co_filename))
            for part in unpickler.memo.copy().values()
        )
    return False


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> object:
        _known(module)
        if name == "subimport":  # how cloudpickle refers to a module
            return _known
        found = super().find_class(module, name)
        return partial(_only_sparks, found) if name == "_make_function" else found


def _known(module: str) -> object:
    if module.partition(".")[0] not in _WITHOUT_EFFECTS:
        raise pickle.UnpicklingError(module)
    return import_module(module)


def _only_sparks(make_function: Callable[..., object], code: CodeType, *more: object) -> object:
    """Stops at the user's first function, before it can be used to build an object."""
    if not is_spark(code.co_filename):
        raise pickle.UnpicklingError(code.co_filename)
    return make_function(code, *more)
