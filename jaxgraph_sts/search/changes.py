"""The SQLite file that holds what a server has changed in a saved index. It lies in the index's current generation."""

import json
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.search.index_files import ROWS
from jaxgraph_sts.search.items import Id

FORMAT_VERSION = 1
FILE, _LOCK = "changes.sqlite", "changes.lock"
# Both columns hold JSON, which keeps the id 7 apart from "7". A null item marks a saved row as deleted.
_SCHEMA = f"""
BEGIN;
CREATE TABLE changes (id TEXT PRIMARY KEY, item TEXT);
CREATE TABLE state (revision INTEGER NOT NULL);
INSERT INTO state VALUES (0);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_BUSY_SECONDS = 60


class Item(NamedTuple):
    """A text with what is stored beside it."""

    text: str
    payload: Any


class Changes(NamedTuple):
    """What has changed since an index was saved."""

    revision: int
    """How many transactions made them."""
    items: dict[Id, Item | None]
    """The new item of each id, or None for one that is deleted."""


def read_changes(generation: Path) -> Changes:
    """The changes that a generation's folder holds, if any."""
    if not (path := generation / FILE).exists():
        return Changes(0, {})
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", _BUSY_SECONDS, uri=True)) as database:
            database.execute("BEGIN")
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise InputError(f"{path} has format version {version}: upgrade jaxgraph-sts")
            if not version:  # A server was stopped before it had made the tables.
                return Changes(0, {})
            (revision,) = database.execute("SELECT revision FROM state").fetchone()
            rows = database.execute("SELECT id, item FROM changes ORDER BY rowid").fetchall()
    except sqlite3.Error as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    return Changes(revision, {json.loads(id): item and Item(*json.loads(item)) for id, item in rows})


def refuse_if_served(generation: Path) -> None:
    """Refuses a generation that a server is writing to."""
    if (generation / _LOCK).exists():
        with _sole_writer(generation):
            pass


@contextmanager
def _sole_writer(generation: Path) -> Iterator[None]:
    try:
        held = FileLock(generation / _LOCK, thread_local=False).acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"a server is using {generation.parent}: change the index through that server, or stop it first"
        ) from None
    with held:
        yield


class ChangeWriter:
    """Commits changes to the disk. Get one from `change_writer`, and use it from one thread at a time."""

    def __init__(self, database: sqlite3.Connection, saved_ids: Iterable[Id]) -> None:
        self._database, self._saved_ids = database, frozenset(saved_ids)

    def commit(self, items: Mapping[Id, Item | None]) -> None:
        """Stores all of the changes or none. Once it returns, they survive a kill or a power cut."""
        try:
            with self._database as database:
                for id, item in items.items():
                    if item is None and id not in self._saved_ids:
                        database.execute("DELETE FROM changes WHERE id = ?", [json.dumps(id)])
                    else:
                        database.execute(
                            "REPLACE INTO changes VALUES (?, ?)", [json.dumps(id), item and json.dumps(item)]
                        )
                database.execute("UPDATE state SET revision = revision + 1")
        except sqlite3.OperationalError as error:
            raise OSError(f"the index cannot be written to: {error}") from None


@contextmanager
def change_writer(generation: Path, saved_ids: Iterable[Id]) -> Iterator[ChangeWriter]:
    """The one writer of a generation that has no changes yet. `saved_ids` are those of its rows."""
    path = generation / FILE
    with _sole_writer(generation), closing(sqlite3.connect(path, _BUSY_SECONDS, check_same_thread=False)) as database:
        shutil.copymode(generation / ROWS, path)
        # A write-ahead log would be quicker, but could not be read from a read-only folder.
        database.execute("PRAGMA synchronous = EXTRA")
        database.execute("PRAGMA fullfsync = ON")  # On macOS, fsync stops at the drive's own cache.
        database.execute("PRAGMA secure_delete = ON")
        if database.execute("PRAGMA user_version").fetchone() == (0,):
            database.executescript(_SCHEMA)
        yield ChangeWriter(database, saved_ids)
