"""Reads a Spark event log as one run, a line at a time."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import zstandard

from spa_jupyter.model.errors import BadOption
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.slowness import Origin, RunTime
from spa_jupyter.slowness.collector import RunCollector
from spa_jupyter.spark import events

# The plan of a very large query. What is longer is passed over.
_LONGEST_LINE = 32 * 2**20
_ROLLED = re.compile(r"events_(\d+)_.*|eventlog-(\d[\d-]+).*|eventlog")
_ZSTD, _GZIP = b"\x28\xb5\x2f\xfd", b"\x1f\x8b"
_ZIP = b"PK\x03\x04"
_REMOTE = re.compile(r"\w{2,}:/")
_JVM_ONLY = {b"LZ4Block": "lz4", b"\x82SNAPPY": "snappy", b"ZV": "lzf"}
Json = dict[str, Any]

_KIND = re.compile(rb'"Event"\s*:\s*"(?:[\w.$]*\.)?(SparkListener|DBC)?([^"]+)"')
_WANTED = (
    *("ApplicationStart", "ApplicationEnd", "ExecutorAdded", "ExecutorRemoved", "TaskEnd"),
    *("JobStart", "JobEnd", "StageSubmitted", "StageCompleted"),
    *("SQLExecutionStart", "SQLExecutionEnd"),
)
_END_OF_TIME = 1e11


class Cut(Exception):
    """The compressed stream ends early, or is damaged."""


def parts_of(log: Path) -> list[Path]:
    """In order. Spark numbers its parts; Databricks dates all but the last."""
    try:
        paths = list(log.iterdir())
    except NotADirectoryError:
        return [log]
    except (FileNotFoundError, ValueError):
        hint = " Spa reads local paths: copy the log here first." * bool(_REMOTE.match(str(log)))
        raise bad_log(f"There is no event log at {log}.{hint}") from None
    except OSError as error:
        raise _unreadable(log, error) from None
    parts = {}
    for path in paths:
        if name := _ROLLED.fullmatch(path.name):
            number = re.sub(r"\D", "", name[1] or name[2] or "")
            parts[path] = int(number) if number else float("inf")
    if not parts:
        raise bad_log(
            f"{log} is a folder, but no rolling event log: it has no events_N_… files. "
            f"If it holds several logs, name each, oldest first."
        )
    # A compacted part stands for all up to its own number.
    compacted = [number for path, number in parts.items() if path.suffix == ".compact"]
    first = max(compacted, default=-1)
    kept = (p for p, n in parts.items() if n > first or (n == first and p.suffix == ".compact"))
    return sorted(kept, key=parts.__getitem__)


def missing_parts(parts: list[Path]) -> int:
    """How many of Spark's numbered parts lack between the first and the last."""
    numbers = {int(name[1]) for part in parts if (name := _ROLLED.fullmatch(part.name)) and name[1]}
    return max(numbers) - min(numbers) + 1 - len(numbers) if numbers else 0


def lines_of(part: Path) -> Iterator[bytes]:
    """Raises `Cut` after the last line that can be read."""
    try:
        file = part.open("rb")
    except OSError as error:
        raise _unreadable(part, error) from None
    with file:
        stream = _decompressed(file, part)
        try:
            while line := stream.readline(_LONGEST_LINE):
                is_too_long = len(line) == _LONGEST_LINE
                yield line[:200] if is_too_long else line
                while is_too_long and line and not line.endswith(b"\n"):
                    line = stream.readline(_LONGEST_LINE)
        except (EOFError, zlib.error, gzip.BadGzipFile, zstandard.ZstdError) as error:
            raise Cut from error
        # A zstd block is read whole or not at all, and one that is cut raises nothing.
        if stream is not file and not stream.tell():
            raise Cut


def bad_log(reason: str) -> BadOption:
    return BadOption(reason, slug="bad-event-log")


def _unreadable(path: Path, error: OSError) -> BadOption:
    return bad_log(f"{path} cannot be read: {error.strerror}.")


def _decompressed(file: io.BufferedReader, part: Path) -> IO[bytes] | gzip.GzipFile:
    head = file.peek(8)
    if head.startswith(_ZSTD):
        raw: Any = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
        return io.BufferedReader(raw)
    if head.startswith(_GZIP):
        return gzip.GzipFile(fileobj=file)
    if head.startswith(_ZIP):
        raise bad_log(f"{part} is a zip archive. Unzip it, and name the event log inside.")
    if codec := next((name for magic, name in _JVM_ONLY.items() if head.startswith(magic)), None):
        raise bad_log(
            f"{part} is compressed with {codec}, and Spa reads plain, zstd and gzip logs. "
            f"Set spark.eventLog.compression.codec to zstd."
        )
    return file


def read_event_log(path: Path) -> RunTime:
    """Its `notes` say what was amiss."""
    log, parts = _Log(), parts_of(path)
    for part in parts:
        try:
            for line in lines_of(part):
                log.read(line)
                if not (log.has_events or line.isspace()):
                    raise _no_event_log(path)
        except Cut:
            log.unreadable += 1
    if not log.has_events and log.unreadable:
        raise bad_log(
            f"{path} is cut or damaged within its first compressed block, so none of it can be "
            f"read. Copy it again, or wait until Spark has written more."
        )
    if not log.has_events:
        raise _no_event_log(path)
    return log.run(Masker().text(path.name or str(path)), missing_parts(parts))


def _no_event_log(path: Path) -> BadOption:
    return bad_log(
        f"{path} is not a Spark event log: it does not begin with one of Spark's events. With "
        f"spark.eventLog.enabled, Spark writes a log for each application to spark.eventLog.dir."
    )


class _Log:
    def __init__(self) -> None:
        self.has_events = False
        self.unreadable = 0
        self._collector = RunCollector()
        self._queries: dict[str, float] = {}
        self._has_start = self._has_end = False
        self._failed_jobs = 0
        self._last = 0.0

    def read(self, line: bytes) -> None:
        if not (kind := _KIND.search(line)):
            self.unreadable += not line.isspace()
            return
        self.has_events |= bool(kind[1])
        if (name := kind[2].decode(errors="replace")) in _WANTED:
            try:
                for event in self._events(name, json.loads(line.decode("utf-8-sig", "replace"))):
                    self._collector.take(event)
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                self.unreadable += 1

    def run(self, name: str, missing: int) -> RunTime:
        collector, notes = self._collector, []
        if missing:
            notes.append(f"{name} lacks some of its parts ({missing:,}), and so their jobs.")
        if not self._has_start:
            notes.append(
                f"{name} lacks the application's start, so it counts from its first event."
            )
        if not self._has_end:
            in_job = collector.running_jobs
            early = "in the middle of a job" if in_job else "before its application does"
            notes.append(
                f"{name} ends {early}: it is cut, or still being "
                f"written. It was read as far as it goes."
            )
        elif self.unreadable:
            notes.append(f"{name} has lines that cannot be read ({self.unreadable:,}).")
        if self._failed_jobs:
            notes.append(f"{name} has jobs that failed or were cancelled ({self._failed_jobs:,}).")
        run = collector.finish(name, Origin.EVENT_LOG, self._last)
        return replace(run, notes=tuple(notes), cold=True)

    def _moment(self, millis: float) -> float:
        moment = millis / 1e3
        if not 0 <= moment < _END_OF_TIME:
            raise ValueError(f"{millis} is no moment")
        self._last = max(self._last, moment)
        self._collector.started = self._collector.started or moment
        return moment

    def _events(self, kind: str, event: Json) -> Iterator[events.Event]:
        match kind:
            case "TaskEnd":
                self._moment(event["Task Info"]["Finish Time"])
                yield _task(event)
            case "ApplicationStart":
                self._collector.started, self._has_start = self._moment(event["Timestamp"]), True
            case "ApplicationEnd":
                self._moment(event["Timestamp"])
                self._has_end = True
            case "ExecutorAdded" | "ExecutorRemoved":
                cores = int(event.get("Executor Info", {}).get("Total Cores", 0))
                at = self._moment(event["Timestamp"])
                yield events.ExecutorChange(event["Executor ID"], at, cores)
            case "JobStart":
                query = (event.get("Properties") or {}).get("spark.sql.execution.id")
                at, planned = self._moment(event["Submission Time"]), self._queries.get(str(query))
                yield events.JobStart(event["Job ID"], at, list(event["Stage IDs"]), planned)
            case "JobEnd":
                self._failed_jobs += event.get("Job Result", {}).get("Result") == "JobFailed"
                yield events.JobEnd(event["Job ID"], self._moment(event["Completion Time"]))
            case "StageSubmitted":
                yield _stage(event["Stage Info"])
            case "StageCompleted":
                stage = event["Stage Info"]
                yield events.StageEnd(stage["Stage ID"], stage.get("Stage Attempt ID", 0))
            case "SQLExecutionStart":
                self._queries[str(event["executionId"])] = self._moment(event["time"])
                yield events.Plan(list(_operators(event["sparkPlanInfo"])))
            case "SQLExecutionEnd":
                self._queries.pop(str(event["executionId"]), None)
                self._moment(event["time"])


def _operators(plan: Json) -> Iterator[tuple[str, str]]:
    yield plan["nodeName"], plan["simpleString"] if plan["children"] else ""
    for child in plan["children"]:
        yield from _operators(child)


def _stage(stage: Json) -> events.StageStart:
    rdds = stage.get("RDD Info", ())
    operations = [
        "PythonRDD" if rdd.get("Name") == "PythonRDD" else json.loads(rdd["Scope"])["name"]
        for rdd in rdds
        if rdd.get("Name") == "PythonRDD" or rdd.get("Scope")
    ]
    at, attempt = stage.get("Submission Time", 0) / 1e3, stage.get("Stage Attempt ID", 0)
    name = str(stage.get("Stage Name", ""))
    return events.StageStart(int(stage["Stage ID"]), attempt, at, name, operations, [])


def _task(event: Json) -> events.TaskEnd:
    info, metrics = event["Task Info"], event.get("Task Metrics") or {}
    # Figures in Spark's older logs, and in its vendors', come and go.
    read, written, source, sink = (
        metrics.get(f"{name} Metrics") or {}
        for name in ("Shuffle Read", "Shuffle Write", "Input", "Output")
    )
    names = ("scan time", "task commit time", "number of output rows")
    sql: dict[str, list[int]] = {name: [] for name in names}
    for each in info.get("Accumulables", ()):
        if each.get("Name") in sql and str(each.get("Update")).isdigit():
            sql[each["Name"]].append(int(each["Update"]))
    partition = info.get("Partition ID", -1)
    return events.TaskEnd(
        stage=event["Stage ID"],
        attempt=event.get("Stage Attempt ID", 0),
        partition=int(partition if partition >= 0 else info["Index"]),
        outcome=event.get("Task End Reason", {}).get("Reason", "Success"),
        launched=info["Launch Time"] / 1e3,
        finished=info["Finish Time"] / 1e3,
        deserializing=metrics.get("Executor Deserialize Time", 0) / 1e3,
        running=metrics.get("Executor Run Time", 0) / 1e3,
        cpu=metrics.get("Executor CPU Time", 0) / 1e9,
        gc=metrics.get("JVM GC Time", 0) / 1e3,
        sending_result=metrics.get("Result Serialization Time", 0) / 1e3,
        fetch_wait=read.get("Fetch Wait Time", 0) / 1e3,
        shuffle_write=written.get("Shuffle Write Time", 0) / 1e9,
        scanning=sum(sql["scan time"]) / 1e3,
        committing=sum(sql["task commit time"]) / 1e3,
        input_records=int(source.get("Records Read", 0)),
        input_bytes=int(source.get("Bytes Read", 0)),
        output_records=int(sink.get("Records Written", 0)),
        output_bytes=int(sink.get("Bytes Written", 0)),
        shuffle_read_records=int(read.get("Total Records Read", 0)),
        shuffle_local_bytes=int(read.get("Local Bytes Read", 0)),
        shuffle_remote_bytes=int(read.get("Remote Bytes Read", 0)),
        shuffle_write_records=int(written.get("Shuffle Records Written", 0)),
        shuffle_write_bytes=int(written.get("Shuffle Bytes Written", 0)),
        memory_spilled_bytes=int(metrics.get("Memory Bytes Spilled", 0)),
        disk_spilled_bytes=int(metrics.get("Disk Bytes Spilled", 0)),
        result_bytes=int(metrics.get("Result Size", 0)),
        peak_memory=int(metrics.get("Peak Execution Memory", 0)),
        operator_rows=max(sql["number of output rows"], default=0),
    )
