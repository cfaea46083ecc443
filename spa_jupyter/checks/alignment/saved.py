"""A sample as a JSON file, to compare a later run with. docs/formats.md describes it."""

import json
import math
import os
import secrets
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from spa_jupyter.checks.alignment.comparing import Digest
from spa_jupyter.checks.alignment.sampling import Row, Sample, SampleSpec, checked_spec
from spa_jupyter.checks.alignment.secret_keys import secret_name_of
from spa_jupyter.executor.by_value.values import scalar
from spa_jupyter.model.errors import BadOption, Refused
from spa_jupyter.model.files import bad_path, checked_path, replacing
from spa_jupyter.model.masking import Masker, is_secret_name, is_secret_pair
from spa_jupyter.model.privacy import SETTINGS

_FORMAT = "spa-sample"
_VERSION = 1
_TAGGED: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, repr, float),
    "decimal": (Decimal, str, Decimal),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "timestamp": (
        datetime,
        lambda moment: moment.astimezone(UTC).isoformat(),
        lambda text: scalar(datetime.fromisoformat(text)),
    ),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "duration": (
        timedelta,
        lambda length: length // timedelta(microseconds=1),
        lambda count: timedelta(microseconds=count),
    ),
}


@dataclass(frozen=True)
class Saved:
    label: str | None
    spec: SampleSpec
    """A key that was a function is not saved, and `id` stands for it."""
    stages: dict[str, Sample]


def save(
    path: str | os.PathLike[str], label: str | None, spec: SampleSpec, stages: Mapping[str, Sample]
) -> None:
    if not SETTINGS.data:
        rule = "spa.configure(data=False)" if SETTINGS.policy.data else "the policy in SPA_POLICY"
        raise Refused(
            f"A sample is made of data, which {rule} keeps from files.", slug="data-is-off"
        )
    key = None if callable(spec.key) else spec.key
    nonce, id_name = secrets.token_hex(16), secret_name_of(spec.key, stages.values())
    document = {
        "format": _FORMAT,
        "version": _VERSION,
        "label": label and Masker().text(label),
        "saved_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "key": key,
        "percent": spec.percent,
        "salt": spec.salt,
        "hash": spec.hash,
        "nonce": nonce,
        "stages": [
            {
                "name": name,
                "columns": sample.columns,
                "nan_is_null": sample.nan_is_null,
                "rows": [
                    _written_row(id, row, id_name, sample.columns, nonce)
                    for id, rows in sample.rows.items()
                    for row in rows
                ],
            }
            for name, sample in stages.items()
        ],
    }
    with replacing(path, private=True) as file:
        file.write(json.dumps(document) + "\n")


def _written_row(id: Any, row: Row, key: str, columns: tuple[str, ...], nonce: str) -> list[Any]:
    named = [(key, id), *((name, row.get(name)) for name in columns)]
    secret = [_holds_secret(name, value) for name, value in named]
    if any(secret):
        # The same text may stand under an innocent name too.
        hidden = (value for (_, value), hide in zip(named, secret, strict=True) if hide)
        texts = [text for value in hidden for text in _texts(value) if len(text) >= 6]
        for number, (_, value) in enumerate(named):
            secret[number] |= any(each in text for text in _texts(value) for each in texts)
    return [
        {"digest": Digest.of(value, nonce).hex} if hide else _written(value)
        for (_, value), hide in zip(named, secret, strict=True)
    ]


def _holds_secret(name: str, value: Any) -> bool:
    if value is None or isinstance(value, bool):
        return False
    if is_secret_name(name, value):
        return True
    if isinstance(value, dict):
        return any(_holds_secret(str(k), v) or _holds_secret("", k) for k, v in value.items())
    if isinstance(value, (list, tuple)):
        named = len(value) == 2 and is_secret_pair(*value)
        return named or any(_holds_secret("", item) for item in value)
    text = str(value)
    return Masker().text(text) != text


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (list, tuple, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _written(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return list(map(_written, value))
    if isinstance(value, dict):
        return {"map": [list(map(_written, item)) for item in value.items()]}
    if isinstance(value, float) and math.isfinite(value):
        return value
    tagged = (
        {tag: write(value)} for tag, (kind, write, _) in _TAGGED.items() if type(value) is kind
    )
    return next(tagged, value)


def load(path: str | os.PathLike[str]) -> Saved:
    file = checked_path(path)
    try:
        document = json.loads(file.read_bytes())
        if document["format"] != _FORMAT:
            raise ValueError
        if document["version"] > _VERSION:
            raise Refused(
                f"{path} was saved by a newer Spa. Upgrade spa-jupyter to read it.",
                slug="newer-format",
            )
        stages = {each["name"]: _stage(each, str(document["nonce"])) for each in document["stages"]}
        label, key = document["label"], document["key"] and tuple(document["key"])
        spec = checked_spec(key or id, *(document[n] for n in ("percent", "salt", "hash")))
        return Saved(label and str(label), spec, stages)
    except OSError as error:
        raise bad_path(f"The saved sample {path} cannot be read: {error.strerror}.") from None
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError):
        raise BadOption(f"{path} is damaged, or was not made by Alignment.save.") from None


def _stage(stage: Any, nonce: str) -> Sample:
    columns = tuple(map(str, stage["columns"]))
    rows: dict[Any, list[Row]] = {}
    for written in stage["rows"]:
        id, *values = _read(written, nonce)
        row = dict(zip(columns, values, strict=True))
        rows.setdefault(tuple(id) if isinstance(id, list) else id, []).append(row)
    return Sample(rows, columns, bool(stage["nan_is_null"]))


def _read(written: Any, nonce: str) -> Any:
    if isinstance(written, list):
        return [_read(item, nonce) for item in written]
    if not isinstance(written, dict):
        return written
    ((tag, content),) = written.items()
    if tag == "digest":
        return Digest(content, nonce)
    return dict(_read(content, nonce)) if tag == "map" else _TAGGED[tag][2](content)


def recognised(saved: Sample, live: Sample) -> Sample:
    """The saved sample, with each masked id that the live one holds back in its own form."""
    nonce = next((id.nonce for id in saved.rows if isinstance(id, Digest)), None)
    if nonce is None:
        return saved
    known = {Digest.of(id, nonce): id for id in live.rows}
    rows = {known.get(id, id): rows for id, rows in saved.rows.items()}
    return Sample(rows, saved.columns, saved.nan_is_null)
