"""The truth of an index: its rows, feedback and counts in one database, with the neighbours kept in step."""

import json
import secrets
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.search import neighbours, rows
from jaxgraph_sts.search.database import Database, Sql
from jaxgraph_sts.search.items import Id
from jaxgraph_sts.search.neighbours import Codes, Neighbours, Points
from jaxgraph_sts.search.rows import NewRow, Row, Vectors

FORMAT_VERSION = 3
_SCHEMA = (
    "CREATE TABLE sts_state (content TEXT NOT NULL)",
    "CREATE TABLE sts_model (path TEXT PRIMARY KEY, content {blob} NOT NULL)",
    "CREATE TABLE sts_labels (query BIGINT, item BIGINT, correct INTEGER, counted TEXT, PRIMARY KEY (query, item))",
    *rows.SCHEMA,
    *neighbours.SCHEMA,
)
_SQLITE = {"key": "INTEGER PRIMARY KEY", "blob": "BLOB", "code": "BLOB", "clustered": "WITHOUT ROWID"}
_POSTGRES = {"key": "BIGINT PRIMARY KEY", "blob": "BYTEA", "code": "halfvec", "clustered": ""}
_LIVING = "(expires IS NULL OR expires > ?)"
_TO_DELETE = "SELECT key, point, slot, name FROM sts_items"
_PAGE = 1000
Tables = Mapping[str, Iterable[tuple]]


@dataclass
class State:
    """What the one row of `sts_state` holds, as JSON."""

    model: dict[str, Any] = field(default_factory=dict)
    revision: str = ""
    """It changes with each write that must not be lost."""
    next_key: int = 0
    next_id: int = 0
    items: int = 0
    counts: Counter[str] = field(default_factory=Counter)


class Usage:
    """Each row's last hit, and the lookups' counts. They wait for the next write, so no lookup waits for the disk."""

    def __init__(self) -> None:
        self._used, self._counts, self._lock = dict[int, float](), Counter[str](), threading.Lock()

    def __bool__(self) -> bool:
        return bool(self._counts)

    def note(self, keys: Iterable[int], counts: Iterable[str]) -> None:
        with self._lock:
            self._used |= dict.fromkeys(keys, time.time())
            self._counts.update(counts)

    def counts(self) -> Counter[str]:
        with self._lock:
            return self._counts.copy()

    @contextmanager
    def taken(self) -> Iterator[tuple[dict[int, float], Counter[str]]]:
        """All that has been noted so far, which is forgotten if the block succeeds."""
        with self._lock:
            used, counts = self._used.copy(), self._counts.copy()
        yield used, counts
        with self._lock:
            self._used = {key: moment for key, moment in self._used.items() if moment != used.get(key)}
            self._counts -= counts


class Store:
    """One process's view of a database. Each method is one transaction, or works within the one that it is given."""

    def __init__(self, database: Database) -> None:
        self.database, self.neighbours, self.usage = database, Neighbours(), Usage()
        self._model: dict[str, Any] | None = None
        self._has_deleted = False

    def exists(self) -> bool:
        with self.database.transaction() as sql:
            return sql.has_table("sts_state")

    def state(self, sql: Sql | None = None) -> State:
        """The stored state. Its model must be the one that this process first found, since it has loaded that."""
        if sql is None:
            with self.database.transaction() as sql:
                return self.state(sql)
        stored = json.loads(sql("SELECT content FROM sts_state")[0][0])
        if (version := stored.pop("format_version")) > FORMAT_VERSION:
            raise InputError(f"{self.database.name} has format version {version}: upgrade jaxgraph-sts")
        state = State(**stored | {"counts": Counter(stored["counts"])})
        if self._model not in (None, state.model):
            raise InputError(f"the index in {self.database.name} has been given another model: open it again")
        self._model = state.model
        return state

    def add(self, new: Sequence[NewRow], vectors: Vectors, *, replace: bool, max_items: int | None) -> list[Id]:
        """Adds rows, and returns their ids. Past `max_items`, the least recently used rows go."""
        points, codes = rows.points_of([row.namespace for row in new], vectors)
        with self._writing() as (sql, state):
            if new and new[0].id is None:
                new = [row._replace(id=id) for id, row in enumerate(new, state.next_id)]
            names = {rows.name_of(row.namespace, row.id): row.id for row in new} if state.items else {}
            if (taken := sql.among(f"{_TO_DELETE} WHERE name IN ({{}})", [*names])) and not replace:
                raise InputError(f"the index already has the id {names[taken[0][-1]]!r}: remove it first")
            self._delete(sql, state, taken)
            rows.insert(sql, new, vectors, points, state.next_key, time.time())
            self._file(sql, [row.namespace for row in new], points, codes)
            state.next_key, state.items = state.next_key + len(new), state.items + len(new)
            state.next_id = max([state.next_id, *(row.id + 1 for row in new if isinstance(row.id, int))])
            if max_items and state.items > max_items:
                unused = sql(f"{_TO_DELETE} ORDER BY used, key LIMIT ?", state.items - max_items)
                state.counts["evicted"] += self._delete(sql, state, unused)
        return [row.id for row in new if row.id is not None]

    def remove(self, namespace: str, ids: Sequence[Id]) -> None:
        """Removes rows, which must all be there."""
        with self._writing() as (sql, state):
            names = {rows.name_of(namespace, id): id for id in ids}
            for *_, name in (found := sql.among(f"{_TO_DELETE} WHERE name IN ({{}})", [*names])):
                del names[name]
            if names:
                where = f"the namespace {namespace!r}" if namespace else "its default namespace"
                raise InputError(f"the index has no id {next(iter(names.values()))!r} in {where}")
            self._delete(sql, state, found)

    def clear(self, namespaces: Sequence[str] | None) -> int:
        """Removes the rows of these namespaces, or of all, and returns their number."""
        with self._writing() as (sql, state):
            if namespaces is not None:
                found = sql.among(f"{_TO_DELETE} WHERE namespace IN ({{}})", [*{*namespaces}])
                return self._delete(sql, state, found)
            _empty(sql, *rows.TABLES, *neighbours.TABLES)
            count, state.items, self._has_deleted = state.items, 0, True
            return count

    def label(self, query: int, items: Mapping[int, str | None], correct: bool) -> None:
        """Records feedback on items by their hashes, each under the count that it adds to. It replaces earlier."""
        with self._writing() as (sql, state):
            for item, counted in items.items():
                where = "FROM sts_labels WHERE query = ? AND item = ?"
                for was_correct, earlier in sql(f"SELECT correct, counted {where} AND counted != ''", query, item):
                    state.counts.subtract([earlier, ("wrong", "right")[was_correct]])
                sql(f"DELETE {where}", query, item)
                sql("INSERT INTO sts_labels VALUES (?, ?, ?, ?)", query, item, int(correct), counted or "")
                state.counts.update([counted, ("wrong", "right")[correct]] if counted else [])

    def tidy(self) -> None:
        """Stores what lookups have used, and removes the rows that have expired, if there is any of either."""
        with self.database.writing:
            with self.database.transaction() as sql:
                is_due = self.usage or sql("SELECT 1 FROM sts_items WHERE expires <= ? LIMIT 1", time.time())
            if is_due:
                with self._writing(is_change=False):
                    pass
            self._erase_log()

    def counts(self) -> Counter[str]:
        """The stored counts and the number of "items", as they would be after `tidy`. It waits for no writer."""
        with self.database.transaction() as sql:
            state, ((due,),) = self.state(sql), sql("SELECT COUNT(*) FROM sts_items WHERE expires <= ?", time.time())
        return state.counts + self.usage.counts() + Counter(items=state.items - due, expired=due)

    def namespaces(self) -> list[str]:
        with self.database.transaction() as sql:
            names, now = {name for (name,) in sql("SELECT DISTINCT namespace FROM sts_cells")}, time.time()
            ending = sql("SELECT DISTINCT namespace FROM sts_items WHERE expires <= ?", now)
            living = f"SELECT 1 FROM sts_items WHERE namespace = ? AND {_LIVING} LIMIT 1"
            return sorted(names - {name for (name,) in ending if not sql(living, name, now)})

    def get(self, namespace: str, id: Id) -> Row | None:
        with self.database.transaction() as sql:
            return next(iter(_select(sql, "name = ?", [rows.name_of(namespace, id)], 1)), None)

    def listed(self, namespace: str | None, after: int) -> Iterator[Row]:
        """The rows of a namespace, or of all, with keys past `after`. No transaction stays open between pages."""
        where, values = ("", []) if namespace is None else ("namespace = ? AND ", [namespace])
        while True:
            with self.database.transaction() as sql:
                page = _select(sql, f"{where}key > ?", [*values, after], _PAGE)
            yield from page
            if len(page) < _PAGE:
                return
            after = page[-1].key

    def rows_with(self, sql: Sql, column: str, value: int, namespace: str, query: int, count: int) -> list[Row]:
        """Rows with that hash which were not refused for the query: the earliest copies, or the latest with its ids."""
        refused = "SELECT item FROM sts_labels WHERE query = ? AND correct = 0"
        # The joined string keeps the database from choosing the namespace's index over the hash's.
        where = f"{column} = ? AND namespace || '' = ? AND checksum NOT IN ({refused}) AND verbatim NOT IN ({refused})"
        return _select(sql, where, [value, namespace, query, query], count, "DESC" if column in ("ids", "form") else "")

    def reencode(self, encode: Callable[[list[str]], Vectors], model: dict[str, Any]) -> None:
        """Gives every row the vector of another model."""
        with self._writing() as (sql, state):
            if sql.is_postgres:
                sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            found = [*map(rows.verified, sql(rows.SELECT))]
            vectors = encode([json.loads(row.text) for row in found]).astype("<f2")
            points, _ = rows.points_of([row.namespace for row in found], vectors)
            changed = zip(map(np.ndarray.tobytes, vectors), points.tolist(), (row.key for row in found), strict=True)
            sql.many("UPDATE sts_items SET vector = ?, point = ? WHERE key = ?", changed)
            self._rebuild(sql)
            state.model = model
        self._model = model

    def repair(self) -> None:
        """Builds the neighbours again if their tables have been emptied."""
        with self.database.transaction() as sql:
            filled = [bool(sql(f"SELECT 1 FROM {name} LIMIT 1")) for name in ("sts_items", *neighbours.TABLES)]
        if filled[0] and not all(filled):
            with self._writing(is_change=False) as (sql, _):
                self._rebuild(sql)

    def model_files(self) -> tuple[tuple[str, bytes], ...]:
        with self.database.transaction() as sql:
            return tuple(sorted(sql("SELECT path, content FROM sts_model")))

    @contextmanager
    def dump(self) -> Iterator[tuple[State, dict[str, Iterable[tuple]]]]:
        """The state and the tables' rows at one moment, without the model's files."""
        with self.database.transaction() as sql:
            names = ("sts_labels", *rows.TABLES, *(() if sql.is_postgres else neighbours.TABLES))
            yield self.state(sql), {name: sql.stream(f"SELECT * FROM {name} ORDER BY 1") for name in names}

    def fill(self, state: State, tables: Tables, may_replace: Callable[[State], bool] = lambda _: True) -> None:
        """Becomes a copy of a `dump`, unless it has content and `may_replace` declines that."""
        with self.database.transaction(write=True) as sql:
            if not sql.has_table("sts_state"):
                for statement in ("CREATE EXTENSION IF NOT EXISTS vector",) * sql.is_postgres + _SCHEMA:
                    sql(statement.format(**_POSTGRES if sql.is_postgres else _SQLITE))
            elif may_replace(self.state(sql)):
                _empty(sql, "sts_model", "sts_labels", *rows.TABLES, *neighbours.TABLES)
            else:
                return
            for name, content in tables.items():
                # pgvector keeps the codes in another form.
                if (first := next(rest := iter(content), None)) and not (sql.is_postgres and name in neighbours.TABLES):
                    sql.many(f"INSERT INTO {name} VALUES ({', '.join('?' * len(first))})", chain([first], rest))
            if sql.is_postgres or neighbours.TABLES[0] not in tables:
                self._rebuild(sql)
            _empty(sql, "sts_state")
            sql("INSERT INTO sts_state VALUES (?)", _state_json(state))
        self._model = state.model

    @contextmanager
    def _writing(self, *, is_change: bool = True) -> Iterator[tuple[Sql, State]]:
        """A write, which also does the `tidy` work."""
        with self.database.writing:
            with self.usage.taken() as (used, counts), self.database.transaction(write=True) as sql:
                (state := self.state(sql)).counts.update(counts)
                hits = ((moment, key, moment) for key, moment in used.items())
                sql.many("UPDATE sts_items SET used = ? WHERE key = ? AND used < ?", hits)
                expired = sql(f"{_TO_DELETE} WHERE expires <= ?", time.time())
                state.counts["expired"] += self._delete(sql, state, expired)
                state.revision = secrets.token_hex(8) if is_change else state.revision
                yield sql, state
                sql("UPDATE sts_state SET content = ?", _state_json(state))
            self._erase_log()

    def _erase_log(self) -> None:
        self._has_deleted = self._has_deleted and not self.database.erase_log()

    def _delete(self, sql: Sql, state: State, found: Sequence[tuple]) -> int:
        """Deletes the rows that `_TO_DELETE` found, and returns their number."""
        if found:
            sql.among("DELETE FROM sts_items WHERE key IN ({})", [row[0] for row in found])
            rows.erase_slots(sql, [row[2] for row in found])
            orphans = "SELECT point FROM sts_points p WHERE point IN ({}) AND NOT EXISTS "
            orphans += "(SELECT 1 FROM sts_items WHERE point = p.point)"
            self.neighbours.remove(sql, [x for (x,) in sql.among(orphans, [*{row[1] for row in found}])])
            state.items, self._has_deleted = state.items - len(found), True
        return len(found)

    def _file(self, sql: Sql, namespaces: Sequence[str], points: Points, codes: Codes) -> None:
        places = defaultdict(list)
        for place, namespace in enumerate(namespaces):
            places[namespace].append(place)
        for namespace, chosen in places.items():
            self.neighbours.add(sql, namespace, points[chosen], codes[chosen])

    def _rebuild(self, sql: Sql) -> None:
        _empty(sql, *neighbours.TABLES)
        if found := sql("SELECT namespace, vector FROM sts_items"):
            namespaces, blobs = zip(*found, strict=True)
            self._file(sql, namespaces, *rows.points_of(namespaces, rows.vectors_of(blobs)))


def _select(sql: Sql, where: str, values: Sequence[Any], count: int, order: str = "") -> list[Row]:
    statement = f"{rows.SELECT} WHERE {where} AND {_LIVING} ORDER BY key {order} LIMIT ?"
    return [*map(rows.verified, sql(statement, *values, time.time(), count))]


def _empty(sql: Sql, *tables: str) -> None:
    for name in tables:
        sql(f"DELETE FROM {name}")


def _state_json(state: State) -> str:
    return json.dumps({"format_version": FORMAT_VERSION, **vars(state)})
