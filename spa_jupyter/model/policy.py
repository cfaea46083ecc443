"""A team's policy: the TOML file that `SPA_POLICY` names. Users add to it, and cannot loosen it."""

import os
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from spa_jupyter.model.errors import SpaError
from spa_jupyter.model.masking import also_mask, check_mask

VARIABLE = "SPA_POLICY"
_MOST_BYTES = 1_000_000
_EXAMPLE = 'mask = ["ssn", "*_email"] and data = false'


class BadPolicy(SpaError):
    """The team's policy cannot be read, so Spa does nothing."""

    slug = "bad-policy"


@dataclass(frozen=True)
class Rules:
    mask: tuple[object, ...] = ()
    data: bool = True

    def __add__(self, other: "Rules") -> "Rules":
        return Rules(self.mask + other.mask, self.data and other.data)


class Settings:
    """What is in force: every policy that this process has met, and the user's own rules."""

    def __init__(self) -> None:
        self.policy, self._own = Rules(), Rules()
        self._read: set[str] = set()
        self._unread: str | None = None

    @property
    def data(self) -> bool:
        """If not, only shapes and types are shared."""
        return self.policy.data and self._own.data and self._unread is None

    def configure(self, mask: Iterable[object], data: bool) -> None:
        """Raises `ValueError` for a bad rule."""
        self.require_policy()
        own = Rules(tuple(mask), data)
        also_mask((self.policy + own).mask)
        self._own = own

    def require_policy(self) -> None:
        """Raises `BadPolicy` until the file is mended. A notebook may name one at any time."""
        path = os.environ.get(VARIABLE) or self._unread
        if path and path not in self._read:
            self._unread = path
            self.policy += read(path)
            also_mask((self.policy + self._own).mask)
            self._read.add(path)
        self._unread = None


def read(path: str) -> Rules:
    text = _text_of(path)
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        reason, _, place = str(error).partition(" (at ")
        found = re.match(r"line (\d+)", place)
        line = int(found[1]) if found else text.rstrip().count("\n") + 1
        raise _bad(path, line, f"This is not TOML: {reason}.") from None
    for key, value in document.items():
        line = _line_of(rf"""^[ \t\[]*["']?{re.escape(key)}["']?[ \t]*[=.\]]""", text, 1)
        if key not in ("mask", "data"):
            raise _bad(path, line, f"There is no key {key[:60]!r}. A policy has {_EXAMPLE}.")
        if key == "data" and not isinstance(value, bool):
            raise _bad(path, line, "data is true or false, with no quotes.")
        if key == "mask" and not isinstance(value, list):
            raise _bad(path, line, 'mask is a list, such as ["ssn", "*_email"].')
        for rule in value if key == "mask" else ():
            try:
                check_mask(rule)
            except ValueError as error:
                spelt = re.escape(str(rule)).replace(r"\\", r"\\+") or "(\"\"|'')"
                at = _line_of(rf"""^[^#\n]*?(?<!\w){spelt}["']?[ \t]*([,\]#]|\r?$)""", text, line)
                raise _bad(path, at, str(error)) from None
    return Rules(tuple(document.get("mask", ())), document.get("data", True))


def _text_of(path: str) -> str:
    try:
        with Path(os.path.expanduser(path)).open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise _bad(path, None, f"It cannot be read: {error.strerror}.") from None
    if len(content) > _MOST_BYTES:
        raise _bad(path, None, f"It has over {_MOST_BYTES:,} bytes.")
    try:
        return content.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise _bad(path, content.count(b"\n", 0, error.start) + 1, "This is not UTF-8.") from None


def _line_of(pattern: str, text: str, first: int) -> int:
    """The first match from that line on. `tomllib` keeps no positions."""
    lines = enumerate(text.split("\n")[first - 1 :], first)
    return next((number for number, line in lines if re.search(pattern, line)), first)


def _bad(path: str, line: int | None, reason: str) -> BadPolicy:
    place = f"{path}, line {line}" if line else path
    return BadPolicy(f"The policy in {VARIABLE} ({place}) stops Spa until it is mended. {reason}")
