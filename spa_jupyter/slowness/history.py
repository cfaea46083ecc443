"""The SQLite file that holds the latest runs of each name. docs/formats.md has its format."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from spa_jupyter.model.errors import SpaError
from spa_jupyter.model.files import make_private
from spa_jupyter.model.json_form import from_json, to_json
from spa_jupyter.model.slowness import RunTime

VERSION = 1
RUNS_PER_NAME = 50
RUNS_IN_ALL = 2000

_SCHEMA = (
    """CREATE TABLE runs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        job TEXT NOT NULL,
        name TEXT NOT NULL,
        origin TEXT NOT NULL,
        started REAL NOT NULL,
        seconds REAL NOT NULL,
        cold INTEGER NOT NULL,
        run TEXT NOT NULL
    )""",
    "CREATE INDEX runs_of_job ON runs (job, id)",
    f"PRAGMA user_version = {VERSION}",
)
_ENTRIES = (
    "SELECT id, origin, started, seconds, cold FROM runs WHERE job = ? "
    "AND typeof(seconds) = 'real' AND typeof(started) = 'real' ORDER BY id"
)
_SECONDS_TO_WAIT = 2.0
# A file that stays locked must not hold up every cell.
_SECONDS_TO_WAIT_AGAIN = 0.1
_DAMAGED = (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR)

_found_locked: set[Path] = set()


class HistoryUnusable(SpaError):
    """The history is locked, read-only, damaged or from a newer Spa."""

    slug = "history-unusable"


class _Damaged(HistoryUnusable):
    pass


class Entry(NamedTuple):
    """Enough of a run to tell whether another is slow."""

    id: int
    origin: str
    started: float
    seconds: float
    cold: bool


class History:
    def __init__(self) -> None:
        home = os.environ.get("SPA_HOME") or platformdirs.user_data_dir("spa", appauthor=False)
        self.path = Path(home).expanduser().absolute() / "history.sqlite3"

    def add(self, name: str, run: RunTime) -> list[Entry]:
        """Returns the earlier runs, oldest first. A damaged file makes way for a new one."""
        try:
            return self._add(name, run)
        except _Damaged as damage:
            aside = self.path.with_suffix(".damaged")
            try:
                self.path.replace(aside)
            except OSError:
                raise damage from None
            self._add(name, run)
            raise HistoryUnusable(
                f"The history of runs was damaged. It is now {aside}, and a new one has begun."
            ) from None

    def entries(self, name: str) -> list[Entry]:
        """Oldest first."""
        return _entries(self._select(_ENTRIES, [_job(name)]))

    def names(self) -> list[str]:
        """The latest first."""
        query = "SELECT name FROM runs GROUP BY job ORDER BY max(id) DESC"
        return [name for (name,) in self._select(query)]

    def runs(self, entries: Sequence[Entry]) -> dict[int, RunTime]:
        """By id, less those that have gone since, or cannot be read."""
        found = {}
        query = f"SELECT id, run FROM runs WHERE id IN ({', '.join('?' * len(entries))})"
        for id, text in self._select(query, [each.id for each in entries]) if entries else ():
            with suppress(ValueError, TypeError):
                found[id] = from_json(RunTime, json.loads(text))
        return found

    def _add(self, name: str, run: RunTime) -> list[Entry]:
        job, text = _job(name), json.dumps(to_json(run), separators=(",", ":"))
        with self._connected(writing=True) as database:
            # Waiting for the disk would cost more than all else. A power cut may lose the history.
            database.execute("PRAGMA synchronous = OFF")
            database.execute("BEGIN IMMEDIATE")
            if not self._has_tables(database):
                for statement in _SCHEMA:
                    database.execute(statement)
            earlier = _entries(database.execute(_ENTRIES, [job]))
            id = database.execute(
                "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
                (job, run.name, run.origin.value, run.started, run.seconds, run.cold, text),
            ).lastrowid
            if len(earlier) >= RUNS_PER_NAME:
                last_to_go = earlier[-RUNS_PER_NAME].id
                database.execute("DELETE FROM runs WHERE job = ? AND id <= ?", (job, last_to_go))
            if id and id > RUNS_IN_ALL:
                _make_room(database)
            database.execute("COMMIT")
        return earlier

    def _select(self, query: str, values: Sequence[object] = ()) -> list[Any]:
        if not os.path.exists(self.path):
            return []
        with self._connected(writing=False) as database:
            return list(database.execute(query, values)) if self._has_tables(database) else []

    @contextmanager
    def _connected(self, *, writing: bool) -> Iterator[sqlite3.Connection]:
        wait = _SECONDS_TO_WAIT_AGAIN if self.path in _found_locked else _SECONDS_TO_WAIT
        try:
            if writing:
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # SQLite gives the journals that it makes the database's own permissions.
            for suffix in ("", "-journal", "-wal", "-shm"):
                make_private(Path(f"{self.path}{suffix}"), create=writing and not suffix)
            with closing(sqlite3.connect(self.path, wait, isolation_level=None)) as database:
                # One damaged row must not hide the others.
                database.text_factory = partial(str, encoding="utf-8", errors="replace")
                yield database
        except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            # SQLite's message quotes a damaged schema, which Python then fails to decode.
            damaged = code in _DAMAGED or isinstance(error, UnicodeDecodeError)
            if code == sqlite3.SQLITE_BUSY:
                _found_locked.add(self.path)
            raise (_Damaged if damaged else HistoryUnusable)(
                f"Spa cannot {'write to' if writing else 'read'} its history of runs, {self.path} "
                f"({error}). Set SPA_HOME to another folder, or delete the file."
            ) from None
        if writing:
            _found_locked.discard(self.path)

    def _has_tables(self, database: sqlite3.Connection) -> bool:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise HistoryUnusable(
                f"{self.path} has version {version}, and this Spa knows version {VERSION}. "
                f"Upgrade Spa, or set SPA_HOME to another folder."
            )
        return bool(version)


def _job(name: str) -> str:
    """A name is kept masked, so two may look alike."""
    return hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:32]


def _entries(rows: Iterable[Any]) -> list[Entry]:
    return [Entry._make((*row, bool(cold))) for *row, cold in rows]


def _make_room(database: sqlite3.Connection) -> None:
    """The name that has rested longest gives up its oldest run."""
    (count,) = database.execute("SELECT count(*) FROM runs").fetchone()
    if count > RUNS_IN_ALL:
        database.execute(
            "DELETE FROM runs WHERE id = "
            "(SELECT min(id) FROM runs GROUP BY job ORDER BY max(id) LIMIT 1)"
        )
