"""Cuts a process off from the outside, so that code which runs again repeats no side effect.

Inherited descriptors are cut, an audit hook names what Python code tries, and seccomp stops the
rest. A blocked call never merely fails, since user code would swallow that or pass it on as its
own error. There is no way back: the process must end afterwards. This guards against what ordinary
code does, and is no defence against hostile code.
"""

import ctypes
import faulthandler
import io
import mmap
import os
import pickle
import signal
import stat
import struct
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from errno import ENOSYS
from functools import partial
from importlib import import_module
from types import CodeType
from typing import Any, NoReturn

from ..capture.blame import CANNOT_CONFINE, ReachedOutside
from ..internals import Broadcast
from ..paths import is_spa, is_spark
from ..task import Task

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

# System calls. Each is name:x86_64:aarch64, from the kernel's unistd.h.
_HARMLESS = """
    fstat:5:80 newfstatat:262:79 stat:4: lstat:6: statx:332:291 statfs:137:43 fstatfs:138:44
    access:21: faccessat:269:48 faccessat2:439:439 readlink:89: readlinkat:267:78 getdents64:217:61
    getcwd:79:17 chdir:80:49 fchdir:81:50 fadvise64:221:223 readahead:187:213 getxattr:191:8
    lgetxattr:192:9 munmap:11:215 mremap:25:216 mprotect:10:226 brk:12:214 madvise:28:233
    mincore:27:232 mlock:149:228 munlock:150:229 mbind:237:235 get_mempolicy:239:236
    set_mempolicy:238:237 membarrier:324:283 memfd_create:319:279 futex:202:98
    set_robust_list:273:99 rseq:334:293 set_tid_address:218:96 wait4:61:260 waitid:247:95
    exit:60:93 exit_group:231:94 sched_yield:24:124 sched_getaffinity:204:123
    sched_setaffinity:203:122 sched_getparam:143:121 sched_getscheduler:145:120
    sched_get_priority_max:146:125 sched_get_priority_min:147:126 nanosleep:35:101
    clock_nanosleep:230:115 clock_gettime:228:113 clock_getres:229:114 gettimeofday:96:169
    time:201: times:100:153 getrusage:98:165 setitimer:38:103 getitimer:36:102 alarm:37: pause:34:
    rt_sigaction:13:134 rt_sigprocmask:14:135 rt_sigreturn:15:139 rt_sigtimedwait:128:137
    rt_sigsuspend:130:133 sigaltstack:131:132 restart_syscall:219:128 getpid:39:172 getppid:110:173
    gettid:186:178 getuid:102:174 geteuid:107:175 getgid:104:176 getegid:108:177 getgroups:115:158
    getpgrp:111: getpgid:121:155 getpriority:140:141 uname:63:160 sysinfo:99:179 getrandom:318:278
    getcpu:309:168 getrlimit:97:163 setrlimit:160:164 prlimit64:302:261 prctl:157:167
    arch_prctl:158: seccomp:317:277 pipe:22: pipe2:293:59 socketpair:53:199 eventfd2:290:19
    epoll_create1:291:20 poll:7: ppoll:271:73 select:23: pselect6:270:72
"""
_READS = """
    read:0:63 readv:19:65 pread64:17:67 preadv:295:69 lseek:8:62 dup:32:23 dup2:33: dup3:292:24
    recvfrom:45:207 recvmsg:47:212 getsockname:51:204 getpeername:52:205 getsockopt:55:209
    setsockopt:54:208 epoll_ctl:233:21 epoll_wait:232: epoll_pwait:281:22
"""
_WRITES = "write:1:64 writev:20:66 pwrite64:18:68 ftruncate:77:46"
_OTHERS = """
    open:2: openat:257:56 mmap:9:222 close:3:57 fcntl:72:25 ioctl:16:29 sendto:44:206 clone:56:220
    kill:62:129 tgkill:234:131 clone3:435:435 openat2:437:437
"""
_MACHINES = {"x86_64": (1, 0xC000003E), "aarch64": (2, 0xC00000B7)}
"""Its place in those entries, and its AUDIT_ARCH."""

_LOAD, _JUMP, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x05, 0x15, 0x45, 0x06
_ALLOW, _TRAP, _ERRNO = 0x7FFF0000, 0x00030000, 0x00050000
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_CLONE_VFORK, _CLONE_THREAD = 0x4000, 0x10000
_NO_NEW_PRIVILEGES, _SET_FILTER, _ALL_THREADS = 38, 1, 1
_HARMLESS_FCNTLS = (0, 1, 2, 3, 4, 1030)
"""To duplicate a descriptor, and to get and set its flags."""
_HARMLESS_IOCTLS = (0x5401, 0x802C542A, 0x5413, 0x541B, 0x5421, 0x5450, 0x5451)
"""To ask about a terminal or waiting bytes, and to set a descriptor's flags."""

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

Code = list[tuple[int, int, int, int]]


def confine_worker(task: Task) -> None:
    """Cut this worker off from all but the JVM. It then ends with the task."""

    def blocked(reason: str) -> NoReturn:
        task.outside = task.outside or reason  # in case user code swallows the error
        raise ReachedOutside(reason)

    if _on_blocked:  # for another of the task's functions
        return
    if not (can_confine() and (to_jvm := task.worker.retire())):
        blocked(CANNOT_CONFINE)
    signal.signal(signal.SIGSYS, lambda *_: blocked(NATIVE_CALL))
    for_rejects = task.chunk_file.hold_open() if task.chunk_file else []
    try:
        confine([*to_jvm, *for_rejects], blocked, may_fork=True)
    except ReachedOutside as error:
        blocked(str(error))


def confine(keep: Collection[int], blocked: Callable[[str], None], may_fork: bool) -> None:
    """`blocked` is told the reason, and must not return. What seccomp stops raises SIGSYS.

    `keep` are the descriptors that stay as they are. With `may_fork`, Spa's own code can fork.
    """
    if not can_confine():
        raise ReachedOutside(CANNOT_CONFINE)
    is_first = not _on_blocked
    try:
        if is_first:
            _silence()
            tempfile.gettempdir()  # the first call writes a file
        unreadable, unwritable = _cut_descriptors(keep)
        _protect_shared_memory()
        _install(_filter(unreadable, unwritable, may_fork))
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
        writes = bool(flags & _WRITING)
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
        if flags & _WRITING and not (isinstance(path, int) or os.path.isdir(path)):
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


def can_confine() -> bool:
    return sys.platform == "linux" and os.uname().machine in _MACHINES and sys.maxsize > 2**32


def _install(code: Code) -> None:
    """For all threads, and for good. Raises `OSError` if the kernel will not have it."""
    packed = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in code))
    program = struct.pack("HP", len(code), ctypes.addressof(packed))
    libc, word = ctypes.CDLL(None, use_errno=True), ctypes.c_long
    call = word(_numbers(_HARMLESS)["seccomp"]), word(_SET_FILTER), word(_ALL_THREADS), program
    if libc.prctl(_NO_NEW_PRIVILEGES, *map(word, (1, 0, 0, 0))) or libc.syscall(*call):
        raise OSError(ctypes.get_errno(), "seccomp is not available")


def _numbers(table: str) -> dict[str, int]:
    column = _MACHINES[os.uname().machine][0]
    entries = (entry.split(":") for entry in table.split())
    return {entry[0]: int(entry[column]) for entry in entries if entry[column]}


def _filter(unreadable: Collection[int], unwritable: Collection[int], may_fork: bool) -> Code:
    """For seccomp: a process can read files and compute, and any other call raises SIGSYS.

    It is built here, as workers have no libseccomp bindings.
    """
    allow, trap = _verdict(_ALLOW), _verdict(_TRAP)
    nameless = os.O_TMPFILE & ~os.O_DIRECTORY
    own_process = allow if may_fork else [*_if_among(0, [os.getpid()], _ALLOW), *trap]
    rules = {
        "open": [*_if_bits(1, nameless, _ALLOW), *_if_bits(1, _WRITING, _TRAP), *allow],
        "openat": [*_if_bits(2, nameless, _ALLOW), *_if_bits(2, _WRITING, _TRAP), *allow],
        "mmap": [
            *_if_bits(3, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, _ALLOW),
            *_if_bits(2, mmap.PROT_WRITE, _TRAP),
            *allow,
        ],
        # It stays open, or a harmless file would get its number.
        "close": [*_if_among(0, unwritable, _ERRNO), *allow],
        "fcntl": [*_if_among(1, _HARMLESS_FCNTLS, _ALLOW), *trap],
        "ioctl": [*_if_among(0, unreadable, _TRAP), *_if_among(1, _HARMLESS_IOCTLS, _ALLOW), *trap],
        "sendto": [*_if_among(0, unwritable, _TRAP), *_if_among(5, [0], _ALLOW), *trap],
        "clone": [
            *_if_bits(0, _CLONE_THREAD, _ALLOW),
            *_if_bits(0, _CLONE_VFORK, _TRAP),
            *(allow if may_fork else trap),
        ],
        "kill": own_process,
        "tgkill": own_process,
        # A filter cannot read their flags. The C library then uses the older call.
        "clone3": _verdict(_ERRNO | ENOSYS),
        "openat2": _verdict(_ERRNO | ENOSYS),
    }
    code: Code = [
        (_LOAD, 0, 0, _ARCHITECTURE),
        (_IF_EQUAL, 1, 0, _MACHINES[os.uname().machine][1]),
        *trap,
        (_LOAD, 0, 0, _NUMBER),
        *_for_calls(_numbers(_HARMLESS).values(), allow),
        *_for_calls(_numbers(_READS).values(), [*_if_among(0, unreadable, _TRAP), *allow]),
        *_for_calls(_numbers(_WRITES).values(), [*_if_among(0, unwritable, _TRAP), *allow]),
    ]
    for name, number in _numbers(_OTHERS).items():
        code += _for_calls([number], rules[name])
    return code + trap


def _verdict(action: int) -> Code:
    return [(_RETURN, 0, 0, action)]


def _for_calls(numbers: Collection[int], rule: Code) -> Code:
    """The call's number is loaded. The rule ends in a verdict, and other calls jump over it."""
    tests = [(_IF_EQUAL, len(numbers) - at, 0, number) for at, number in enumerate(numbers)]
    return [*tests, (_JUMP, 0, 0, len(rule)), *rule]


def _if_among(argument: int, values: Iterable[int], action: int) -> Code:
    tests = (line for value in values for line in ((_IF_EQUAL, 0, 1, value), *_verdict(action)))
    return [(_LOAD, 0, 0, _ARGUMENTS + 8 * argument), *tests]


def _if_bits(argument: int, bits: int, action: int) -> Code:
    return [(_LOAD, 0, 0, _ARGUMENTS + 8 * argument), (_IF_ANY_BIT, 0, 1, bits), *_verdict(action)]
