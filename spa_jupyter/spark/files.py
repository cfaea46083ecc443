"""Input files on either back end: their paths as users write them, and their changes."""

import re
import time
from typing import Any
from urllib.parse import unquote

from pyspark.errors import PySparkException

from spa_jupyter.spark.errors import unlogged


def as_typed(path: str) -> str:
    return re.sub(r"(^|,)file:(//(?=/))?", r"\1", path)


def file_of(uri: str) -> str:
    """As typed, for one of `inputFiles()`."""
    return as_typed(unquote(uri))


def as_pattern(file: str) -> str:
    """What a reader takes for just this file. Spark Connect cannot be told not to glob."""
    escaped = re.sub(r"[][{}*?\\]", r"\\\g<0>", file)
    # A path with no scheme would be taken for one of the cluster's own file system.
    return f"file:{escaped}" if file.startswith("/") else escaped


def file_changed_since(session: Any, places: list[str], since: float) -> str | None:
    """A newer file under these paths, or a path that has gone. `since` is a monotonic time."""
    if not places:
        return None
    seconds = time.monotonic() - since
    reader = session.read.format("binaryFile").option("recursiveFileLookup", True)
    try:
        with unlogged():
            is_new = f"unix_millis(now()) - unix_millis(modificationTime) < {seconds * 1000:.0f}"
            newer = reader.load(places).where(is_new).select("path").first()
    except PySparkException:  # one has gone
        return places[0]
    return str(newer[0]) if newer else None
