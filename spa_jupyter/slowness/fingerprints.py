"""Tells whether two runs had the same plan, or the same code."""

import hashlib
import re
from collections.abc import Iterable

# Ids of columns, plans and objects differ each time that the same query is written.
_INCIDENTAL = re.compile(r"#\d+L?|\b(plan_)?id=#?\d+|@[0-9a-f]+|_\d+|Lambda\S*| \(\d+\)$")
_PLUMBING = re.compile(r"WholeStageCodegen|InputAdapter|AdaptiveSparkPlan|QueryStage|AQE|PythonRDD")
# Their descriptions hold the path, which a recurring job changes each day.
_WRITES = re.compile(r"Execute |Write|Append|Overwrite")
_MOST_PARTS = 2000


class Fingerprint:
    """Of a set, so that a loop may take more turns, and stages may start in any order."""

    def __init__(self) -> None:
        self._parts: set[bytes] = set()

    def add(self, part: object) -> None:
        if len(self._parts) < _MOST_PARTS:
            self._parts.add(hashlib.sha256(ascii(part).encode()).digest())

    def __str__(self) -> str:
        return hashlib.sha256(b"".join(sorted(self._parts))).hexdigest()[:12] if self._parts else ""


class PlanShape:
    def __init__(self) -> None:
        self.fingerprint = Fingerprint()
        self._names: set[str] = set()

    @property
    def operators(self) -> tuple[str, ...]:
        return tuple(sorted(self._names))

    def add(self, operators: Iterable[tuple[str, str]]) -> None:
        """Each has a name and a description. That may hold literals, so it is only hashed."""
        shape = [
            (operator_name(name), "" if _WRITES.match(name) else _INCIDENTAL.sub("", description))
            for name, description in operators
            if not _PLUMBING.search(name)
        ]
        if shape:
            self.fingerprint.add(shape)
            self._names.update(name for name, _ in shape)


def operator_name(name: str) -> str:
    """Without the path, the table or the number that may follow."""
    return " ".join(re.findall(r"(?<!\S)[A-Za-z]+(?!\S)", name.partition("\n")[0])[:2])
