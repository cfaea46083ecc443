"""Reads the errors for which no row is to blame, since something has grown too large."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

_SIZE = r"([\d.,]+ ?(?:[KMGTP]i?B|B|bytes|rows)?)"
_RESULT = re.compile(
    rf"serialized results of (\d+) tasks \({_SIZE}\) is bigger than spark.driver.maxResultSize "
    rf"\({_SIZE}\)"
)
_BROADCAST = re.compile(
    rf"Cannot broadcast the table (?:that is larger than|over) {_SIZE}: {_SIZE}"
)
_BROADCAST_MEMORY = "Not enough memory to build and broadcast"
_BROADCASTING = re.compile(r"BroadcastExchangeExec|broadcast exchange")
_ACQUIRE = re.compile(r"(?:Unable to|Can.t) acquire (\d+) bytes (?:of )?memory[\w ]*, got (\d+)")
_CONTAINER = re.compile(rf"exceeding (?:physical )?memory limits\. {_SIZE} of {_SIZE}")
_OUT_OF_MEMORY = re.compile(
    r"^(?:Caused by|.{0,600}?): (?:java\.lang\.|org\.apache\.spark\.memory\.Spark)OutOfMemoryError"
    r"|^\(java\.lang\.OutOfMemoryError\)|\[(?:UNABLE_TO_ACQUIRE_MEMORY|\w*OUT_OF_MEMORY)\]"
    r"|memory to build (?:the )?hash (?:map|relation)"
    r"|ExecutorLostFailure.*(?:(?:code|status:?) 52\b|OOM|OutOfMemory|memory limits)",
    re.MULTILINE,
)
_STEPS = {"window": "Window", "aggregate": "Aggregat|FlatMapGroups", "join": "Join|HashedRelation"}
"""What each kind of step leaves in the JVM's stack."""


class Excess(Enum):
    RESULT = auto()
    BROADCAST = auto()
    MEMORY = auto()


@dataclass(frozen=True)
class Shortage:
    excess: Excess
    cause: str
    """With the size and the limit, as far as Spark tells them."""
    remedy: str
    step_kind: str | None = None
    """That of the step that failed, if the error tells."""


def shortage_in(text: str, action: str, setting: Callable[[str], str | None]) -> Shortage | None:
    """`text` is an error's, with its stack. `setting` reads the session's."""
    result = _RESULT.search(text)
    if broadcast := _BROADCAST.search(text):
        limit = broadcast[1].rstrip(".")
        if "rows" not in limit and setting(name := "spark.sql.maxBroadcastTableSize"):
            limit += f" ({name})"
        return _too_large_to_broadcast(
            f"it has {broadcast[2].rstrip('.')}, and the limit is {limit}"
        )
    if _BROADCAST_MEMORY in text:
        return _too_large_to_broadcast(f"it does not fit in {_memory('driver', setting)}")
    if result:
        sizes = f"at least {result[2]}, and spark.driver.maxResultSize allows {result[3]}"
        if _BROADCASTING.search(text):
            return _too_large_to_broadcast(f"it has {sizes}")
        return Shortage(
            Excess.RESULT,
            f"{action} brings too much to the driver: {sizes}.",
            "Select fewer columns, filter or aggregate first, write the result to files, or raise "
            "the limit when you start Spark.",
        )
    if not _OUT_OF_MEMORY.search(text):
        return None
    in_task = "Job aborted" in text or "UNABLE_TO_ACQUIRE" in text or "TaskRunner" in text
    is_local = (setting("spark.master") or "").startswith("local")
    limit = _memory("executor" if in_task and not is_local else "driver", setting)
    if not in_task:
        cause = f"The driver ran out of memory in {action}. It has {limit}."
        return Shortage(Excess.RESULT, cause, "Bring less to the driver, or give it more memory.")
    size = ""
    if asked := _ACQUIRE.search(text):
        size = f": it asked for {int(asked[1]):,} bytes more, and got {int(asked[2]):,}"
    elif used := _CONTAINER.search(text):
        size = f": its executor used {used[1]} of {used[2]}"
    return Shortage(
        Excess.MEMORY,
        f"A task ran out of memory{size}. Tasks that run together share {limit}.",
        "All rows of one key meet in one task, so filter a heavy key out or split it. If no key "
        "stands out, use more partitions or more memory.",
        next((kind for kind, sign in _STEPS.items() if re.search(sign, text)), None),
    )


def _too_large_to_broadcast(figures: str) -> Shortage:
    return Shortage(
        Excess.BROADCAST,
        f"One side of a join is too large to broadcast: {figures}.",
        "Remove broadcast() if you wrote it, or set spark.sql.autoBroadcastJoinThreshold to -1.",
        "join",
    )


def _memory(holder: str, setting: Callable[[str], str | None]) -> str:
    name = f"spark.{holder}.memory"
    return f"{setting(name) or '1g'} ({name})"
