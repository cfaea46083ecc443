"""A Linux system call filter, under which a process can read files and compute, and no more.

Any call that is not listed raises SIGSYS. The filter is built here, as workers have no libseccomp
bindings. It guards against what ordinary code does, and is no defence against hostile code.
"""

import ctypes
import mmap
import os
import struct
import sys
from collections.abc import Collection, Iterable
from errno import ENOSYS

# Each is name:x86_64:aarch64, from the kernel's unistd.h.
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

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

Code = list[tuple[int, int, int, int]]


def is_available() -> bool:
    return sys.platform == "linux" and os.uname().machine in _MACHINES and sys.maxsize > 2**32


def install(unreadable: Collection[int], unwritable: Collection[int], may_fork: bool) -> None:
    """For all threads, and for good. Raises `OSError` if the kernel will not have it."""
    code = _filter(unreadable, unwritable, may_fork)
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
    allow, trap = _verdict(_ALLOW), _verdict(_TRAP)
    nameless = os.O_TMPFILE & ~os.O_DIRECTORY
    own_process = allow if may_fork else [*_if_among(0, [os.getpid()], _ALLOW), *trap]
    rules = {
        "open": [*_if_bits(1, nameless, _ALLOW), *_if_bits(1, WRITING, _TRAP), *allow],
        "openat": [*_if_bits(2, nameless, _ALLOW), *_if_bits(2, WRITING, _TRAP), *allow],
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
