"""Knows where a write goes, so that a failed one can be made again without harm."""

import json
from dataclasses import dataclass
from typing import Any

from spa_jupyter.model.errors import Refused
from spa_jupyter.spark.calls import Submission
from spa_jupyter.spark.job import Job

_FILE_FORMATS = ("json", "parquet", "text", "csv", "xml", "orc", "avro")
_ALL_OR_NOTHING = ("delta", "iceberg", "hudi", "noop", "hive")
_SCRATCH = ("_temporary", ".spark-staging-")
_COMMITTER = "mapreduce.fileoutputcommitter.algorithm.version"


@dataclass(frozen=True)
class Destination:
    context: Any
    created: str | None = None
    """The path, if nothing was there before the write."""
    may_duplicate: str | None = None
    """Why the tasks that finished may have committed their rows already."""
    blocked: bool = False
    """Whether the path exists, and the write's mode therefore runs no job."""

    def check(self) -> None:
        if self.may_duplicate:
            raise Refused(
                f"Resuming this write could duplicate rows, as {self.may_duplicate}. "
                "Remove what it wrote, and run the cell again."
            )
        if strangers := [name for name in self._contents() if not name.startswith(_SCRATCH)]:
            raise Refused(
                f"{self.created} holds {strangers[0]}, which may not be the failed write's. "
                "Move it away, and resume again."
            )

    def clear(self) -> None:
        """Remove the folder that the failed attempt made, which would block the next."""
        self.check()
        if self.created:
            files, path = _resolve(self.context, self.created)
            for name in self._contents():
                files.delete(path.suffix(f"/{name}"), True)
            files.delete(path, False)

    def _contents(self) -> list[str]:
        if not self.created:
            return []
        files, path = _resolve(self.context, self.created)
        return (
            [each.getPath().getName() for each in files.listStatus(path)]
            if files.exists(path)
            else []
        )


def destination_of(job: Job, submission: Submission) -> Destination:
    """Call this before the write starts."""
    context, method = job.context, submission.method
    named = next((each for each in submission.arguments if isinstance(each, str)), None)
    writer = submission.target and job.plans.describeWriter(submission.target)
    if not writer and method.startswith("saveAs"):
        if method.endswith("Dataset"):
            return Destination(context, None, "a Hadoop output format may commit task by task")
        return _at_path(context, named)
    source, mode, options = json.loads(writer or '["", "append", {}]')
    source = method if method in (*_FILE_FORMATS, "jdbc") else source.lower()
    overwrites = mode.lower() == "overwrite" or method.lower().startswith(("overwrite", "createor"))
    if overwrites or source in _ALL_OR_NOTHING:
        return Destination(context)
    if source not in (*_FILE_FORMATS, "") or (
        method == "insertInto" and job.plans.isJdbc(job.root, named)
    ):
        return Destination(context, None, "its sink may commit task by task")
    if mode.lower() == "append" and _commits_each_task(job, options):
        return Destination(context, None, f"with {_COMMITTER} at 2 each task commits on its own")
    to_table = method in ("insertInto", "saveAsTable") or not writer
    path = options.get("path") if to_table else named or options.get("path")
    return _at_path(context, path, needs_new=not to_table and mode.lower() != "append")


def _commits_each_task(job: Job, options: dict[str, str]) -> bool:
    return "2" in (options.get(_COMMITTER), job.plans.hadoopSetting(job.java.session(), _COMMITTER))


def _at_path(context: Any, location: str | None, needs_new: bool = False) -> Destination:
    if not location:
        return Destination(context)
    try:
        files, path = _resolve(context, location)
        exists = files.exists(path)
        return Destination(context, None if exists else location, blocked=exists and needs_new)
    except Exception:  # the write is about to raise the same error
        return Destination(context)


def _resolve(context: Any, location: str) -> tuple[Any, Any]:
    path = context._jvm.org.apache.hadoop.fs.Path(location)
    return path.getFileSystem(context._jsc.hadoopConfiguration()), path
