"""A checkpoint on the driver: what the worker sent, masked, and the way back to its job."""

import hashlib
import linecache
import os
import pickle
import sys
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from types import FrameType
from typing import Any, Literal, cast

from spa_jupyter.debugging.failures.hints import PLANNED
from spa_jupyter.debugging.failures.secret_sources import Headers, learn_from_code, may_hold_lines
from spa_jupyter.executor.capture.blame import DEADLY
from spa_jupyter.executor.capture.checkpoints import Capture
from spa_jupyter.executor.capture.cutting import Cutter
from spa_jupyter.executor.capture.packing import TOO_LARGE
from spa_jupyter.executor.capture.previews import Sketch, Sketcher
from spa_jupyter.executor.udf.eval_types import ARGUMENT_RECORDS
from spa_jupyter.executor.wire import Packed, TaskConfig, WireCheckpoint, WireFrame
from spa_jupyter.model.errors import report_fault
from spa_jupyter.model.failures import (
    CheckpointData,
    FrameData,
    InputRecord,
    LinkedError,
    Locals,
    Place,
)
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.source import place_of
from spa_jupyter.model.streams import Batch
from spa_jupyter.model.values import Placeholder, Value
from spa_jupyter.patching.patcher import Patcher
from spa_jupyter.patching.revision import users_frames
from spa_jupyter.spark.backend import Job, Uncounted
from spa_jupyter.spark.call_sites import CallSite, Step
from spa_jupyter.spark.calls import Kind
from spa_jupyter.spark.classic.sources import may_have_source
from spa_jupyter.spark.classic_names import RDD
from spa_jupyter.spark.errors import without_seals
from spa_jupyter.spark.previews import LONGEST_MESSAGE
from spa_jupyter.spark.resource_errors import Shortage
from spa_jupyter.spark.unpickling import load, load_command

_GIVEN_ROWS = ARGUMENT_RECORDS - {"agg", "over"}
_READS = ("LogicalRelation", "DataSourceV2Relation", "read")


class Decoder:
    """Makes masked model data. One for each run, so that a secret seen once is always hidden."""

    def __init__(self, window: int) -> None:
        self.masker = Masker()
        self.headers = Headers()
        self._window = window
        self._places: dict[tuple[Any, ...], Place] = {}

    def sketch(self, packed: Packed) -> Sketch:
        pickled, sketch, _ = packed
        # A worker leaves out the sketch only for built-in data, which unpickles with no code run.
        return sketch or Sketcher(Cutter(self._window)).sketch(pickle.loads(pickled or b""))

    def values(self, named: Iterable[tuple[str, Packed]]) -> list[Value]:
        sketched = [(name, packed, self.sketch(packed)) for name, packed in named]
        for name, _, sketch in sketched:
            self.masker.learn(sketch, name)
        return [
            Value(self.masker.preview(sketch, name), pickled, missing)
            for name, (pickled, _, missing), sketch in sketched
        ]

    def frames(self, wire: Sequence[tuple[Any, ...]]) -> tuple[FrameData, ...]:
        frames = [WireFrame(*each) for each in wire]
        for frame in frames:
            self.place(frame)  # first, for the secrets that its code names
        values = iter(self.values(item for frame in frames for item in frame.locals.items()))
        return tuple(
            FrameData(self.place(frame), {name: next(values) for name in frame.locals})
            for frame in frames
        )

    def place(self, frame: WireFrame) -> Place:
        key = frame[:-1]
        if key not in self._places:
            function, file, first_line, positions, library = key
            file = _on_driver(file)
            self._places[key] = place_of(
                function, file, first_line, positions, library, self.masker
            )
            if not library:
                learn_from_code(self.masker, self._places[key])
        return self._places[key]


def signature_of(identity: str) -> str:
    return hashlib.sha256(identity.encode()).hexdigest()[:16]


def outline_of(
    config: TaskConfig, error_type: str, message: str, detail: str = ""
) -> WireCheckpoint:
    """Of a failure that no worker captured. `detail` tells it from the action's others."""
    wire = Capture(config, None, None).of_stack([], None)
    wire["error_type"] = error_type
    wire["message"] = without_seals(message)[:LONGEST_MESSAGE]
    wire["signature"] = signature_of(f"{error_type} {detail} {config.action}")
    return wire


def frames_at(site: CallSite | None) -> list[tuple[Any, ...]]:
    """A stack of one frame, named for the DataFrame's method."""
    return [(site.step, site.file, site.line, site.positions, False, {})] if site else []


def tell_faults(faults: list[str]) -> None:
    for fault in faults:
        report_fault("do its work on an executor", fault.strip().splitlines()[-1][:300], fault)


def _on_driver(file: str) -> str:
    """An executor has its own copy of a module, in another folder or inside an archive."""
    if file.startswith("<") or linecache.getlines(file):
        return file
    stem = os.path.splitext(file)[0].removesuffix(os.sep + "__init__")
    parts = stem.replace("\\", "/").split("/")
    for start in range(len(parts)):
        module = sys.modules.get(".".join(parts[start:]))
        path = getattr(module, "__file__", None)
        if isinstance(path, str) and linecache.getlines(path, vars(module)):
            return path
    return file


class JobCode:
    """The user's code as one job ran it."""

    def __init__(self, job: Job, masker: Masker, is_deadly: bool) -> None:
        self.is_deadly = is_deadly
        """Whether one of the job's records has killed or hung a worker."""
        self._new_patcher = partial(Patcher, partial(_commands, job), masker)
        self._patcher: Patcher | None = None
        self._frames: list[FrameType] = []
        self._lock = threading.Lock()

    @property
    def patcher(self) -> Patcher:
        """It tells what has changed since the job failed, or else since it was first asked for."""
        with self._lock:
            self._patcher = self._patcher or self._new_patcher()
            return self._patcher

    def take_baseline(self, spaces: Iterable[dict[str, Any]], earlier: "JobCode | None") -> None:
        patcher = self._new_patcher(spaces, earlier.patcher if earlier else None, self._frames)
        with self._lock:
            self._patcher = patcher

    def note_frames(self, earlier: "JobCode | None") -> None:
        """For a stream, which fails on a thread that has none of the user's."""
        self._frames = earlier._frames if earlier else list(users_frames())

    def proved_deadly(self) -> None:
        self.is_deadly = True


def _commands(job: Job) -> dict[str, object]:
    functions = job.graph.functions_in({*job.roots, *job.graph.upstream(job.roots)})
    return {function: load_command(job, function) for function in sorted(functions)}


@dataclass(frozen=True, eq=False)
class JobContext:
    """The job in which something was seen, and the config that its tasks had."""

    job: Job
    config: TaskConfig
    action: str
    kind: Kind
    receiver: Any
    """The dataset or writer that the action was called on, or None."""
    decoder: Decoder
    code: JobCode
    batch: Batch | None = None
    turn: threading.RLock = field(default_factory=threading.RLock)
    """Held by whoever runs the job again."""

    @property
    def is_planned(self) -> bool:
        """Beneath an RDD, a DataFrame's query is code already, and no expression can change."""
        return isinstance(self.receiver, RDD)

    @property
    def why_no_row_drops(self) -> str | None:
        """Of the rows on which an expression fails."""
        if not self.is_planned or any(each.row_drops for each in self.job.graph.vertices):
            return None
        return f"{PLANNED}. Run the lines that make the DataFrame again, with --ignore"

    def captured(
        self, wire: WireCheckpoint, *, repeat: int = 0, has_locals: bool = True
    ) -> "Captured":
        if wire["error_type"] in DEADLY:
            self.code.proved_deadly()
        return Captured(wire, self, self.decoder, repeat, has_locals)

    def drain(self, config: TaskConfig, parts: Sequence[Uncounted] = ()) -> None:
        self.job.drain(config, self.action, parts)


class Captured:
    def __init__(
        self,
        wire: WireCheckpoint,
        job_context: JobContext | None,
        decoder: Decoder,
        repeat: int = 0,
        has_locals: bool = True,
    ) -> None:
        """`repeat` tells apart the hits that one record makes at one breakpoint."""
        self.wire, self._job_context, self.decoder = wire, job_context, decoder
        self.job = job_context.job if job_context else None
        """None for a failure that came before Spark was given anything, which has no site."""
        self.has_locals = has_locals
        self._is_opened = False
        self._row: Value | None = None
        self.location: InputRecord | None = None
        self.step: Step | None = None
        """For a failure of a DataFrame's action, the call that made that DataFrame."""
        self.shortage: Shortage | None = None
        """What had grown too large, if that is why it failed."""
        self.locatable = wire["index"] is not None
        self.site = site = wire["site"]
        self.function = site["function"] if site else ""
        self.transformation = site["transformation"] if site else ""
        self.is_hit = wire["error_type"] in ("Breakpoint", "Watchpoint")
        self.place = site["place"] if site else wire["action"]
        partition, index = wire["partition"], wire["index"]
        self.batch = (
            job_context.batch.id if job_context and job_context.batch else wire.get("batch")
        )
        self.rank = (self.batch or 0, partition or 0, index or 0, repeat)
        named = repr((wire["signature"], self.place, *self.rank, partition is None, index is None))
        self.id = signature_of(named)
        self._data: tuple[object, CheckpointData] | None = None

    @property
    def job_context(self) -> JobContext:
        assert self._job_context is not None
        return self._job_context

    @cached_property
    def frames(self) -> tuple[FrameData, ...]:
        # First, so that a secret in the record is known where a local holds it under another name.
        records = self._taught_window()
        frames = self._frames(self.wire["frames"])
        # Last, as a local may have shown which field of a line is the secret.
        self.decoder.masker.learn_lines(records)
        return frames

    def _taught_window(self) -> list[Sketch]:
        records = [self.decoder.sketch(packed) for packed in self.wire["window"]]
        if records and self.wire["window_start"] == 0:
            self.decoder.masker.learn_table(records[0], records[1:3])
        for record in records:
            self.note_secrets(self.decoder.masker, record)
        return records

    def note_secrets(self, masker: Masker, record: Sketch) -> None:
        """Show it a record's secrets. A UDF's argument is one if its column's name says so."""
        unnamed = any(name[:2] == "_c" for names in self._columns for name in names)
        if self.job and (unnamed or may_hold_lines(record)):
            partition = self.wire["partition"]
            task = (self.function, partition) if self.site and partition is not None else None
            for header in self.decoder.headers.of(self.job, self.job_context.receiver, task):
                masker.learn_header(header)
        masker.learn(record)
        masker.learn_lines([record])
        for columns in self._columns:
            for column, (_, value) in zip(columns, record[3], strict=False):
                masker.learn_column(value, column)

    @cached_property
    def _columns(self) -> list[list[str]]:
        is_udf = self.transformation in ARGUMENT_RECORDS
        return self.job_context.job.graph.columns_of(self.function) if is_udf else []

    def _frames(self, wire: list[tuple[Any, ...]]) -> tuple[FrameData, ...]:
        frames = self.decoder.frames(wire)
        # An outline's locals are those of one record, and it stands for them all.
        return frames if self.has_locals else tuple(FrameData(each.place, {}) for each in frames)

    @cached_property
    def window(self) -> tuple[Value, ...]:
        _ = self.frames
        return tuple(self.decoder.values(("", packed) for packed in self.wire["window"]))

    @cached_property
    def arguments(self) -> tuple[Value, ...]:
        names = self._argument_names()
        return tuple(self.decoder.values(zip(names, self.wire["arguments"], strict=True)))

    @cached_property
    def message(self) -> str:
        _ = self.frames
        return self.decoder.masker.text(self.wire["message"])

    @property
    def record(self) -> Value | None:
        index = self.wire["index"]
        return None if index is None else self.window[index - self.wire["window_start"]]

    @property
    def row(self) -> Value | None:
        return self.record if self.transformation == "watch" and not self.replayable else self._row

    @property
    def ran_python(self) -> bool:
        """Whether its frames are a job's Python, and not only the line that defined a step."""
        wire = self.wire
        has_code = bool(wire["site"] or wire["frames"]) or "suspects" in wire
        return self.job is not None and has_code and not wire.get("in_jvm")

    @property
    def lacks_records(self) -> bool:
        return any(missing == TOO_LARGE for _, _, missing in self.wire["window"])

    @property
    def incomplete(self) -> bool:
        cut_short = self.wire["index"] is not None and not self.wire["window_is_whole"]
        return self.has_locals and (self.lacks_records or cut_short)

    @property
    def may_be_read_from_file(self) -> bool:
        """Whether it is a row of a DataFrame that reads files or tables."""
        is_row = self._row is not None or self.transformation in _GIVEN_ROWS
        return is_row and bool(self.job and any(v.kind in _READS for v in self.job.graph.vertices))

    @property
    def fails_in_expression(self) -> bool:
        """Whether it is the row of an error in the JVM, which can be taken through its steps."""
        return self.site is None and self._row is not None and "expression" in self.wire

    @property
    def replayable(self) -> bool:
        if self.site is None or self.wire["index"] is None:
            return False
        if not (self.has_locals or self._is_opened):
            return False
        # Any record of its window may be the one.
        if self.job_context.code.is_deadly or self.site.get("has_no_code"):
            return False
        return not (self.transformation == "watch" and self.function.startswith("udf-"))

    def live(self, value: Value) -> Any:
        """A fresh copy of the real value, or a placeholder."""
        reason = value.missing
        if value.pickled is not None and reason is None:
            try:
                return load(value.pickled, self.job)
            except Exception as error:
                reason = f"cannot be unpickled here: {type(error).__name__}"
        return Placeholder(value.preview.text, value.preview.type, reason or TOO_LARGE)

    def fill(self, start: int, window: list[Packed]) -> None:
        wire = self.wire
        index = cast(int, wire["index"])
        old, new = wire["window"][index - wire["window_start"]], window[index - start]
        wire["arguments"] = [new if each == old else each for each in wire["arguments"]]
        wire["window"], wire["window_start"], wire["window_is_whole"] = window, start, True
        self.decoder.masker.learn_lines(self._taught_window())
        vars(self).pop("window", None)
        vars(self).pop("arguments", None)
        self._data = None

    def search_stopped(self, why: str) -> None:
        self.wire["outside"] = why

    def written_at(self, site: CallSite) -> None:
        """Give a failure that has no Python stack the user's line in its place."""
        self.wire["frames"], self._data = frames_at(site), None
        vars(self).pop("frames", None)

    def came_of(self, step: Step | None) -> None:
        self.step = step

    def ran_short(self, shortage: Shortage) -> None:
        self.shortage = shortage

    def opened(self) -> None:
        """It was kept bare, so only a replay can show the user what happened to it."""
        self._is_opened, self._data = True, None

    def caption(self, message: str) -> None:
        self.message = message

    def found_row(self, row: Value) -> None:
        self._row, self._data = row, None

    def located(self, location: InputRecord | None) -> None:
        self.location, self.locatable, self._data = location, location is not None, None

    def data(self, stack: tuple[FrameData, ...]) -> CheckpointData:
        """As a member of a group that holds `stack`. The same object until something changes."""
        if self._data is None or self._data[0] is not stack:
            self._data = stack, self._against(stack)
        return self._data[1]

    def _against(self, stack: tuple[FrameData, ...]) -> CheckpointData:
        wire, may_locate = self.wire, self.locatable and self.site is not None
        frames = zip(stack, self.frames, strict=True)
        return CheckpointData(
            id=self.id,
            message=self.message,
            partition=wire["partition"],
            index=wire["index"],
            window=self.window,
            window_start=wire["window_start"],
            arguments=self.arguments,
            changed_locals=tuple(_changes(first.locals, own.locals) for first, own in frames),
            chain=tuple(self._linked(*link) for link in wire["chain"]),
            locatable=(self.locatable and self.may_be_read_from_file)
            or (may_locate and may_have_source(self.job_context.job, self.function)),
            location=self.location,
            incomplete=self.incomplete,
            replayable=self.replayable or self.fails_in_expression,
            row=self._row,
            given_columns=tuple(dict.fromkeys(name for names in self._columns for name in names)),
            batch=self.batch,
            traceable=bool(self.site or self._row)
            and wire["index"] is not None
            and self.job_context.receiver is not None,
        )

    def _linked(
        self, relation: str, kind: str, text: str, wire: list[tuple[Any, ...]]
    ) -> LinkedError:
        frames = self._frames(wire)
        how = cast(Literal["raised from it", "was being handled"], relation)
        return LinkedError(how, kind, self.decoder.masker.text(text), frames)

    def _argument_names(self) -> list[str]:
        """The parameters that took the arguments, since a name can mark its value as secret."""
        count, record = len(self.wire["arguments"]), self.record
        is_udf = self.transformation in ARGUMENT_RECORDS
        if is_udf and record and len(record.preview.children) == count:
            return [label for label, _ in record.preview.children]
        outermost = WireFrame(*self.wire["frames"][0]).locals if self.wire["frames"] else {}
        taken = {packed[0]: name for name, packed in outermost.items() if packed[0]}
        return [taken.get(packed[0] or b"", "") for packed in self.wire["arguments"]]


def _changes(first: Locals, own: Locals) -> dict[str, Value | None]:
    changes: dict[str, Value | None] = dict.fromkeys(first.keys() - own.keys())
    for name, value in own.items():
        other = first.get(name)
        # Where there are pickles they decide: a repr can hold an address, or hide a difference.
        if other is None or (
            value != other and not (value.pickled and value.pickled == other.pickled)
        ):
            changes[name] = value
    return changes
