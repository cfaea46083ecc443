"""What decides a sample: the key, the share of the slots, the salt and the hash."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

from spa_jupyter.executor.by_value.ids import SLOTS, Key
from spa_jupyter.model.errors import BadOption

HASHES = {
    "md5": "md5({})",
    "sha1": "sha1({})",
    "sha256": "sha2({}, 256)",
    "sha512": "sha2({}, 512)",
}
"""By their names in `hashlib`, with their SQL."""

_UNFIT = {
    "crc32": " Samples that differ in their salt would not be independent.",
    "xxhash64": " Spark's gives another value for each width of integer.",
}


@dataclass(frozen=True)
class Recipe:
    key: Key
    slots: int
    """The sample holds the ids whose slot is below this."""
    salt: str
    hash: str

    @property
    def percent(self) -> float:
        return self.slots * 100 / SLOTS

    @property
    def takes_all(self) -> bool:
        return self.slots == SLOTS


def checked_recipe(key: Any, percent: Any, salt: object, hash: object) -> Recipe:
    if isinstance(percent, bool) or not isinstance(percent, Real) or not 0.01 <= percent <= 100:  # type: ignore[operator]
        raise BadOption(f"The percent is a number from 0.01 to 100, not {percent!r}.")
    if not isinstance(salt, str):
        raise BadOption(f"The salt is text, not {salt!r}.")
    if not isinstance(hash, str) or hash not in HASHES:
        why = _UNFIT.get(str(hash), "")
        raise BadOption(f"The hash is one of {', '.join(HASHES)}, not {hash!r}.{why}")
    return Recipe(_checked_key(key), round(float(percent) * SLOTS / 100), salt, hash)


def _checked_key(key: Any) -> Key:
    names = (key,) if isinstance(key, str) else key
    if isinstance(names, (list, tuple)) and names and all(isinstance(n, str) for n in names):
        return tuple(names)
    if callable(key):
        return key  # type: ignore[no-any-return]
    raise BadOption(
        f"The key is a column's name, a list of names or, for an RDD, a function, not {key!r}.",
        slug="bad-sample-key",
    )
