"""The `.spa` file, which docs/formats.md describes. Reading one runs nothing that it holds."""

import base64
import gc
import json
import os
import sys
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from spa_jupyter.model.errors import SpaError
from spa_jupyter.model.failures import GroupData
from spa_jupyter.model.files import bad_path, checked_path
from spa_jupyter.model.installing import INSTALL
from spa_jupyter.model.json_form import Misfit, from_json, to_json
from spa_jupyter.model.runs import RunData

FORMAT = "spa-run"
VERSION = 1
_MEGABYTE = 2**20
LARGEST_FILE = 64 * _MEGABYTE
LARGEST_LIVE_DATA = 256 * _MEGABYTE
THIS_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"

_OPENING = json.dumps({"format": FORMAT}, separators=(",", ":"))[:-1].encode()

Slot = int | str
"""An index into `LiveData.pickles`, or else why the value is not there."""


@dataclass(frozen=True)
class LiveReplay:
    stage: int
    """The pickle that holds the steps."""
    records: int
    window_start: int
    index: int
    failing_step: int
    partition: int = 0
    action: str | None = None
    expected: tuple[str, str | None, int | None] | None = None
    keywords: frozenset[str] = frozenset()
    arguments: int | None = None
    form: int | None = None
    """For a function over batches or groups, how to call it with one record."""


@dataclass(frozen=True)
class LiveCheckpoint:
    window: tuple[Slot, ...]
    arguments: tuple[Slot, ...]
    frames: tuple[Mapping[str, Slot], ...]
    replay: LiveReplay | str
    """Text says why there is none."""
    row: Slot | None = None


@dataclass(frozen=True)
class SourceFile:
    label: str
    text: str


@dataclass(frozen=True)
class LiveData:
    """The real values and code of a run. Nothing in here is masked."""

    pickles: tuple[str, ...]
    """In base64."""
    sources: Mapping[str, SourceFile]
    """By the file name that the code was compiled under."""
    checkpoints: Mapping[str, LiveCheckpoint]
    ignored: tuple[Slot, ...] = ()


class UnreadableFile(SpaError, ValueError):
    """A file is not a saved run that this version of Spa can read."""

    slug = "unreadable-file"


class TooLarge(SpaError):
    """A run does not fit in a file."""

    slug = "run-too-large"


@dataclass(frozen=True)
class PackedLive:
    python: str
    """Such as "3.11". Compiled code runs on no other."""
    data: str
    """`LiveData` as JSON, compressed with zlib, in base64."""


@dataclass(frozen=True)
class SavedRun:
    run: RunData
    failures: tuple[str, ...]
    """The ids of the groups that `Run.failures` lists, which may include ignored ones."""
    live: PackedLive | None = None

    @property
    def groups(self) -> dict[str, GroupData]:
        return {group.id: group for group in self.run.all_groups}


def file_text(saved: SavedRun, view: object) -> str:
    """Raises `TooLarge`. The text is ASCII."""
    whole = {"format": FORMAT, "version": VERSION, "view": view, **to_json(saved)}
    text = json.dumps(whole, separators=(",", ":"), allow_nan=False)
    if len(text) > LARGEST_FILE:
        raise TooLarge(f"The run takes {_over(len(text), LARGEST_FILE)}.")
    return text


@contextmanager
def _uncollected() -> Iterator[None]:
    """Python would search the millions of new objects for cycles again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_uncollected()
def read(path: object) -> SavedRun:
    whole = _parsed(path, _contents(path))
    if not isinstance(whole, dict) or whole.get("format") != FORMAT:
        raise _foreign(path)
    version = whole.get("version")
    if type(version) is int and version > VERSION:
        raise UnreadableFile(
            f"{path} was saved by a newer Spa: it is in format {str(version)[:20]}, and this one "
            f"reads up to format {VERSION}. Upgrade Spa: in a newer checkout, run {INSTALL}",
            slug="newer-format",
        )
    with refusing_damage(path):
        if type(version) is not int or version < 1:
            raise Misfit("it has no version")
        saved = from_json(SavedRun, whole)
        _check(saved)
    return saved


def packed(live: LiveData) -> PackedLive:
    text = json.dumps(to_json(live), separators=(",", ":")).encode()
    if len(text) > LARGEST_LIVE_DATA:
        raise TooLarge(f"The live values take {_over(len(text), LARGEST_LIVE_DATA)}.")
    return PackedLive(THIS_PYTHON, base64.b64encode(zlib.compress(text)).decode())


def unpacked(live: PackedLive) -> LiveData:
    """Call it inside `refusing_damage`."""
    inflater = zlib.decompressobj()
    text = inflater.decompress(base64.b64decode(live.data), LARGEST_LIVE_DATA + 1)
    if not inflater.eof:
        raise Misfit(f"its live values are cut short, or over {_size(LARGEST_LIVE_DATA)}")
    return from_json(LiveData, json.loads(text))


@contextmanager
def refusing_damage(path: object) -> Iterator[None]:
    """Whatever goes wrong in the block is laid to the file."""
    try:
        yield
    except Exception as error:
        why = str(error) if isinstance(error, Misfit) else "its parts do not fit together"
        raise UnreadableFile(f"{path} is damaged: {why}. Ask for another copy.") from error


def _contents(path: object) -> bytes:
    file = checked_path(path)
    if not os.path.isfile(file):
        raise bad_path(f"There is no file {path}. Give the path of a .spa file on this machine.")
    try:
        if (size := file.stat().st_size) > LARGEST_FILE:
            raise UnreadableFile(f"{path} is too large: {_over(size, LARGEST_FILE)}.")
        with file.open("rb") as opened:
            return opened.read(LARGEST_FILE)
    except OSError as error:
        raise bad_path(f"Cannot read {path}: {error.strerror}.") from error


def _parsed(path: object, contents: bytes) -> object:
    try:
        return json.loads(contents)
    except (ValueError, RecursionError):
        if not _OPENING.startswith(b"".join(contents[:100].split())[: len(_OPENING)]):
            raise _foreign(path) from None
        raise UnreadableFile(
            f"{path} is cut short or damaged: it is not complete JSON. Ask for another copy."
        ) from None


def _foreign(path: object) -> UnreadableFile:
    way = "Open it in a browser" if str(path).endswith(".html") else "run.save(path) writes one"
    return UnreadableFile(f"{path} is not a .spa file. {way}.")


def _check(saved: SavedRun) -> None:
    """What the types leave unsaid, and the views rely on."""
    run = saved.run
    if not saved.groups.keys() >= set(saved.failures):
        raise Misfit("it lists a failure that it does not hold")
    for group in run.all_groups:
        for member in group.members:
            if len(member.changed_locals) != len(group.stack):
                raise Misfit("a checkpoint's frames are not its group's")
            at = None if member.index is None else member.index - member.window_start
            if at is not None and not 0 <= at < len(member.window):
                raise Misfit("a record lies outside its window")
    for stepper in (recording.stepper for recording in run.recordings):
        if stepper and not (
            all(0 <= at < len(stepper.recording) for at in (stepper.position, stepper.start))
            and all(0 <= stop.step < len(stepper.transformations) for stop in stepper.recording)
        ):
            raise Misfit("a replay stands outside its recording")


def _over(size: int, limit: int) -> str:
    return f"{_size(size)}, and the limit is {_size(limit)}"


def _size(size: int) -> str:
    return f"{-(-size // _MEGABYTE):,} MB"
