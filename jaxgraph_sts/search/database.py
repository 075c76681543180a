"""Transactions on SQLite, in memory or in a file, and on PostgreSQL. The same SQL serves all three."""

import os
import re
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote

import peewee
from playhouse.pool import PooledPostgresqlDatabase, PooledSqliteDatabase

from jaxgraph_sts.errors import InputError, StoreError

Mode = Literal["shared", "read", "alone"]
"""How a file is used: beside other processes, only to be read, or to be replaced as a whole."""
_BUSY_SECONDS, _CLOSING_SECONDS, _READER_MILLISECONDS = 300, 2, 100
_MOST_VALUES = 500
# With `fullfsync`, macOS flushes the drive's own cache too.
_DURABLE = {"page_size": 8192, "synchronous": "extra", "fullfsync": 1, "secure_delete": 1, "cache_size": -16_000}
_TIMEOUTS = {"connect_timeout": 10, "tcp_user_timeout": 30_000}
_QUERY = re.compile(r"\?\w+=.*")
_PASSWORD = re.compile(r"(?<=://)[^:/]*:(.*)@|[?&]password=([^&]*)")


class Sql:
    """One transaction. Its statements mark each parameter with `?`."""

    def __init__(self, database: peewee.Database) -> None:
        self._database, self.is_postgres = database, isinstance(database, peewee.PostgresqlDatabase)

    def __call__(self, statement: str, *values: Any) -> list[tuple]:
        """The rows of a statement, if it has any."""
        return cursor.fetchall() if (cursor := self.stream(statement, *values)).description else []

    def stream(self, statement: str, *values: Any) -> Any:
        """A cursor over a query's rows."""
        return self._database.execute_sql(statement.replace("?", self._database.param), values)

    def among(self, statement: str, values: Sequence[Any]) -> list[tuple]:
        """The rows of a statement in which `{}` stands for any number of values."""
        parts = (values[start : start + _MOST_VALUES] for start in range(0, len(values), _MOST_VALUES))
        return [row for part in parts for row in self(statement.format(",".join("?" * len(part))), *part)]

    def many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        """Runs a statement for each row."""
        self._database.cursor().executemany(statement.replace("?", self._database.param), rows)

    def has_table(self, name: str) -> bool:
        return self._database.table_exists(name)


class Database:
    """A pool of connections to a file, to a `postgresql://` URL or, for None, to a new database in memory."""

    def __init__(self, location: Path | str | None, mode: Mode = "shared") -> None:
        self.location = location
        self.writing = threading.RLock()
        """Held through each write. In memory there is one connection, so readers take it too."""
        self._errors: tuple[type[Exception], ...] = peewee.PeeweeException, sqlite3.Error
        if location is None:
            self._pool = peewee.SqliteDatabase(":memory:", thread_safe=False, check_same_thread=False)
            weakref.finalize(self, self._pool.close).atexit = False
            return
        if isinstance(location, Path):
            self._pool = _sqlite_pool(location, mode)
        elif find_spec("psycopg"):
            import psycopg

            timeouts = {name: x for name, x in _TIMEOUTS.items() if name not in location}
            self._pool = PooledPostgresqlDatabase(location, max_connections=None, prefer_psycopg3=True, **timeouts)
            self._errors += (psycopg.Error,)
        else:
            raise InputError('PostgreSQL needs the extra "postgres": pip install ".[postgres]"')
        _pooled.add(self)
        if isinstance(location, Path) and mode == "alone":
            with closing(self):
                self._leave_log()

    @property
    def name(self) -> str:
        """The location for a message, without a URL's password."""
        if isinstance(self.location, str):
            return re.sub(r"(?<=://).*@", "", _QUERY.sub("", self.location))
        return str(self.location)

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Sql]:
        """Readers see one moment's state, and writers take turns. A write is on the disk once the block has ended."""
        with self._connection(write):
            sql = Sql(self._pool)
            self._pool.connect(reuse_if_open=True)
            try:
                if sql.is_postgres:
                    self._begin_in_postgres(sql, write)
                else:
                    sql("BEGIN IMMEDIATE" if write else "BEGIN")
                yield sql
                sql("COMMIT")
            except BaseException:
                if not self._pool.is_closed():
                    with suppress(*self._errors):
                        sql("ROLLBACK")
                raise

    def erase_log(self) -> bool:
        """Empties SQLite's write-ahead log, which still has deleted rows. It gives False if a long reader needs it."""
        if not isinstance(self.location, Path):
            return True
        with self._connection(write=True):
            self._pool.pragma("busy_timeout", _READER_MILLISECONDS)
            try:
                return not self._pool.pragma("wal_checkpoint(TRUNCATE)")
            finally:
                self._pool.pragma("busy_timeout", 1000 * _BUSY_SECONDS)

    def close(self) -> None:
        """Closes the connections that are not in use."""
        if self.location is not None:
            self._pool.close_idle()

    @contextmanager
    def _connection(self, write: bool) -> Iterator[None]:
        with self.writing if write or self.location is None else nullcontext():
            try:
                yield
            except self._errors as error:
                raise self._explained(error) from None
            finally:
                if self.location is not None:
                    self._pool.close()

    def _begin_in_postgres(self, sql: Sql, write: bool) -> None:
        begin = f"BEGIN ISOLATION LEVEL {'READ COMMITTED' if write else 'REPEATABLE READ'}"
        try:
            sql(begin)
        except self._errors:
            self._pool.manual_close()  # The server has restarted since the pool's connections were made.
            self._pool.close_idle()
            sql(begin)
        if write:
            # A server that vanishes in the middle of a write must not keep the others out for good.
            limits = "lock_timeout", "idle_in_transaction_session_timeout"
            sql("; ".join(f"SET LOCAL {name} = '{_BUSY_SECONDS}s'" for name in limits))
            sql("SELECT pg_advisory_xact_lock(hashtext('jaxgraph_sts'), hashtext(current_schema()))")

    def _leave_log(self) -> None:
        """SQLite gives up its write-ahead log only when no other connection has the file open."""
        deadline = time.monotonic() + _CLOSING_SECONDS
        with self._connection(write=True):
            while True:
                try:
                    self._pool.pragma("journal_mode", "delete")
                    return
                except peewee.OperationalError as error:
                    if "locked" not in str(error):
                        raise
                if time.monotonic() > deadline:
                    raise InputError(f"a server or another program has {self.name} open: change it with Index.open")
                time.sleep(0.05)

    def _explained(self, error: Exception) -> Exception:
        cause = str(error).partition("\n")[0]
        for found in _PASSWORD.finditer(self.location if isinstance(self.location, str) else ""):
            for password in filter(None, re.split("[@/]", found[1] or found[2] or "")):
                cause = cause.replace(password, "***").replace(unquote(password), "***")
        if isinstance(self.location, Path) and type(error).__name__ == "DatabaseError":
            return InputError(f"{self.name} is damaged: {cause}")
        return StoreError(f"the index in {self.name if self.location else 'memory'} cannot be used: {cause}")


def _sqlite_pool(path: Path, mode: Mode) -> PooledSqliteDatabase:
    pragmas = {"busy_timeout": 1000 * _BUSY_SECONDS} | _DURABLE | ({"journal_mode": "wal"} if mode == "shared" else {})
    uri = f"{path.absolute().as_uri()}?mode={'rwc' if mode == 'alone' else 'rw'}"
    if mode == "read" and not (os.access(path.parent, os.W_OK) or any(path.parent.glob(f"{path.name}-*"))):
        uri += "&immutable=1"  # Else SQLite would need to make its log beside the file.
    return PooledSqliteDatabase(uri, max_connections=None, uri=True, pragmas=pragmas, check_same_thread=False)


_pooled, _held = weakref.WeakSet[Database](), list[Database]()


def _before_fork() -> None:
    """A child must share no connection: it would lack SQLite's locks, and talk over its parent to PostgreSQL."""
    for database in [*_pooled]:
        database.writing.acquire()
        _held.append(database)
        database.close()


def _after_fork() -> None:
    while _held:
        _held.pop().writing.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
