"""The tables of an index's texts, and the hashes by which its rows are found.

The users' own bytes lie in slots that are overwritten and used again, and never deleted. Even with `secure_delete`,
SQLite leaves stray copies of the rows that it moves between pages. It moves none in a table that is only appended to,
and whose rows keep their size. So what is erased there is gone from the file.
"""

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.search.database import Sql
from jaxgraph_sts.search.items import Hit, Id, Item
from jaxgraph_sts.search.neighbours import Codes, Points, quantized
from jaxgraph_sts.text.exact import ids_in
from jaxgraph_sts.text.verbatim import normal_form

SCHEMA = (
    """CREATE TABLE sts_items (
        key {key}, name {blob} NOT NULL, point BIGINT NOT NULL, used DOUBLE PRECISION NOT NULL,
        expires DOUBLE PRECISION, checksum BIGINT NOT NULL, verbatim BIGINT NOT NULL, ids BIGINT, form BIGINT,
        namespace TEXT NOT NULL, slot BIGINT NOT NULL, vector {blob} NOT NULL
    )""",
    "CREATE UNIQUE INDEX sts_items_name ON sts_items (name)",
    *(f"CREATE INDEX sts_items_{x} ON sts_items ({x}, key)" for x in ("namespace", "point", "used", "verbatim")),
    *(f"CREATE INDEX sts_items_{x} ON sts_items ({x}, key) WHERE {x} IS NOT NULL" for x in ("expires", "ids", "form")),
    "CREATE TABLE sts_slots (slot {key}, content {blob} NOT NULL)",
    "CREATE TABLE sts_free_slots (size INTEGER, slot BIGINT, PRIMARY KEY (size, slot)) {clustered}",
)
TABLES = ("sts_items", "sts_slots", "sts_free_slots")
SELECT = "SELECT key, namespace, content, vector, expires, checksum FROM sts_items JOIN sts_slots USING (slot)"
_QUANTIZED_AT_ONCE = 4096
Vectors = Float[np.ndarray, "rows width"]


class Row(NamedTuple):
    """A row as it is read, with its JSON still encoded."""

    key: int
    namespace: str
    id: str
    text: str
    payload: str
    vector: bytes
    expires: float | None
    checksum: int

    def item(self) -> Item:
        id, text, payload = map(json.loads, (self.id, self.text, self.payload))
        return Item(id, text, payload, self.namespace, self.key, self.expires)

    def hit(self, score: float) -> Hit:
        item = self.item()
        return Hit(item.id, item.text, score, item.payload, item.namespace)


class NewRow(NamedTuple):
    """A text to add, with its payload as JSON. Without an id it gets the next number."""

    namespace: str
    id: Id | None
    text: str
    payload: str
    ttl: float | None = None


def verified(values: Sequence[Any]) -> Row:
    """A row of `SELECT`, once it is known to hold what was stored."""
    key, namespace, content, vector, expires, expected = values
    id, text, payload, *_ = content.rstrip().decode(errors="replace").split("\n") + ["", ""]
    if _hash(text, payload) != expected:
        raise InputError(f"the index is damaged: its row number {key} has changed")
    return Row(key, namespace, id, text, payload, vector, expires, expected)


def insert(sql: Sql, new: Sequence[NewRow], vectors: Vectors, points: Points, first_key: int, now: float) -> None:
    """Stores rows. Each one's slot holds its id, its text and its payload, as three lines of JSON."""
    slots = _fill_slots(sql, [f"{json.dumps(row.id)}\n{_text_json(row.text)}\n{row.payload}".encode() for row in new])

    def columns(key: int, row: NewRow, slot: int, vector: Float[np.ndarray, " width"], point: int) -> tuple:
        name, blob = name_of(row.namespace, row.id), vector.astype("<f2").tobytes()
        expires = None if row.ttl is None or row.ttl == math.inf else now + row.ttl
        hashes = checksum(row.text, row.payload), *exact_hashes(row.namespace, row.text).values()
        return key, name, point, now, expires, *hashes, row.namespace, slot, blob

    keyed = zip(range(first_key, first_key + len(new)), new, slots, vectors, points.tolist(), strict=True)
    sql.many(f"INSERT INTO sts_items VALUES ({', '.join('?' * 12)})", starmap(columns, keyed))


def erase_slots(sql: Sql, slots: Sequence[int]) -> None:
    """Fills the slots with zeros, and frees them."""
    sized = sql.among("SELECT LENGTH(content), slot FROM sts_slots WHERE slot IN ({})", slots)
    sql.many("UPDATE sts_slots SET content = ? WHERE slot = ?", ((bytes(size), slot) for size, slot in sized))
    sql.many("INSERT INTO sts_free_slots VALUES (?, ?)", sized)


def name_of(namespace: str, id: Id | None) -> bytes:
    """What identifies a row. An id itself may be too long for PostgreSQL's indexes."""
    return hashlib.blake2b(f"{namespace}\0{json.dumps(id)}".encode(), digest_size=16).digest()


def checksum(text: str, payload: str) -> int:
    """A hash of a text and its payload's JSON."""
    return _hash(_text_json(text), payload)


def exact_hashes(namespace: str, text: str) -> dict[str, int | None]:
    """By column, what finds a text's matches where its vector cannot.

    Texts that differ only in an id have nearly one vector, and in another script a space or a mark changes it wholly.
    """
    keys = {"ids": " ".join(sorted(ids_in(text))), "form": "" if text.isascii() else normal_form(text)}
    hashes = {name: _hash(namespace, x) if x else None for name, x in keys.items()}
    return {"verbatim": verbatim_hash(namespace, text)} | hashes


def verbatim_hash(namespace: str, text: str) -> int:
    return _hash(namespace, text)


def query_hash(namespace: str, query: str) -> int:
    """What feedback names a query by. It is stored, so it must not follow changes in how the models read text."""
    return _hash(namespace, " ".join(query.casefold().split()).rstrip(".?! "))


def points_of(namespaces: Sequence[str], vectors: Vectors) -> tuple[Points, Codes]:
    """Each vector's point, which it shares with equal ones in its namespace, and its code."""
    codes = np.zeros(vectors.shape, np.int8)
    for start in range(0, len(codes), _QUANTIZED_AT_ONCE):
        codes[start : start + _QUANTIZED_AT_ONCE] = quantized(vectors[start : start + _QUANTIZED_AT_ONCE])
    return np.array([_hash(x, code.tobytes().hex()) for x, code in zip(namespaces, codes, strict=True)], int), codes


def vectors_of(blobs: Sequence[bytes]) -> Vectors:
    """The vectors of one row or more."""
    return np.frombuffer(b"".join(blobs), "<f2").reshape(len(blobs), -1)


def _fill_slots(sql: Sql, contents: Sequence[bytes]) -> list[int]:
    """Stores each, padded with spaces, and returns their slots."""
    slots, by_size = [-1] * len(contents), defaultdict(list)
    for place, content in enumerate(contents):
        by_size[_size(content)].append(place)
    for size, places in by_size.items():
        free = sql("SELECT slot FROM sts_free_slots WHERE size = ? ORDER BY slot LIMIT ?", size, len(places))
        for place, (slot,) in zip(places, free, strict=False):
            slots[place] = slot
            sql("UPDATE sts_slots SET content = ? WHERE slot = ?", contents[place].ljust(size), slot)
        if free:
            sql("DELETE FROM sts_free_slots WHERE size = ? AND slot <= ?", size, *free[-1])
    new = [place for place, slot in enumerate(slots) if slot < 0]
    for slot, place in enumerate(new, sql("SELECT COALESCE(MAX(slot) + 1, 0) FROM sts_slots")[0][0]):
        slots[place] = slot
    sql.many("INSERT INTO sts_slots VALUES (?, ?)", ((slots[x], contents[x].ljust(_size(contents[x]))) for x in new))
    return slots


def _size(content: bytes) -> int:
    """The least of 64, 96, 128, 192 and so on that holds it."""
    power = max(64, 1 << (len(content) - 1).bit_length())
    return power * 3 // 4 if 64 < len(content) <= power * 3 // 4 else power


def _text_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _hash(first: str, second: str) -> int:
    return int.from_bytes(hashlib.blake2b(f"{first}\0{second}".encode(), digest_size=8).digest(), signed=True)
