"""Writes every ignored record, with its error and place, as JSON Lines."""

import json
import os
import pickle
import warnings
from collections.abc import Iterable, Iterator

from spa_jupyter.debugging.ignoring.ignored_records import Ignored
from spa_jupyter.executor.capture.packing import TOO_LARGE_TO_FETCH
from spa_jupyter.executor.capture.previews import Sketch, Sketcher
from spa_jupyter.model.errors import Refused, SpaWarning
from spa_jupyter.model.files import replacing
from spa_jupyter.model.masking.json_values import as_json
from spa_jupyter.model.privacy import SETTINGS, WITHHELD, shape_of
from spa_jupyter.model.values import Placeholder

FORMAT = 1


def save(records: Iterable[Ignored], expected: int, path: str | os.PathLike[str]) -> None:
    written, places = 0, dict[str, str]()
    with replacing(path, private=True) as file:
        for ignored in records:
            if ignored.reject[3][2] == TOO_LARGE_TO_FETCH:
                raise Refused(
                    f"Record {ignored.reject[0]:,} of partition {ignored.partition:,} is "
                    f"{TOO_LARGE_TO_FETCH}, so nothing was saved. Use more partitions.",
                    slug="rejects-too-large",
                )
            file.write(json.dumps(_line(ignored, places)) + "\n")
            written += 1
    if written != expected:
        message = (
            f"Saved {written:,} records, where {expected:,} had been ignored. "
            "The input has changed, or the job is not deterministic."
        )
        warnings.warn(message, SpaWarning, stacklevel=3)


def described(records: Iterable[Ignored]) -> Iterator[dict[str, object]]:
    places: dict[str, str] = {}
    return (_line(ignored, places) for ignored in records)


def _line(ignored: Ignored, places: dict[str, str]) -> dict[str, object]:
    index, signature, message, packed = ignored.reject
    if signature not in places:
        places[signature] = ignored.where
    # Its own masker: one that learned every record's secrets would grow without bound.
    known = ignored.outline.decoder.masker
    masker, values = known.with_same_columns(), {"record": ignored.live()}
    if ignored.row:
        values["row"] = pickle.loads(ignored.row)
    sketches = {name: _sketch(value) for name, value in values.items()}
    if isinstance(values["record"], Placeholder):
        sketches["record"] = ignored.outline.decoder.sketch(packed)
    ignored.outline.teach(masker, sketches["record"])
    masker.learn(sketches.get("row", sketches["record"]))
    if SETTINGS.data:
        shown = {name: as_json(value, masker, known) for name, value in values.items()}
    else:
        shown = {name: shape_of(masker.preview(each)).text for name, each in sketches.items()}
    return {
        "format": FORMAT,
        **shown,
        "error_type": ignored.outline.wire["error_type"],
        "message": known.text(masker.text(message)) if SETTINGS.data else WITHHELD,
        "where": places[signature],
        "partition": ignored.partition,
        "index": index,
    }


def _sketch(value: object) -> Sketch:
    return ("str", "str", value, (), None) if type(value) is str else Sketcher().sketch(value)
