"""The table of an index's texts, and the hashes by which its rows are found."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.search.items import Hit, Id, Item, expiry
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
)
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


SELECT = "SELECT key, namespace, content, vector, expires, checksum FROM sts_items JOIN sts_slots USING (slot)"


class NewRow(NamedTuple):
    """A text to add, with its payload as JSON. Without an id it gets the next number."""

    namespace: str
    id: Id | None
    text: str
    payload: str
    ttl: float | None = None


def content_of(row: NewRow) -> bytes:
    """What its slot holds: the id, the text and the payload, each as a line of JSON."""
    return f"{json.dumps(row.id)}\n{_text_json(row.text)}\n{row.payload}".encode()


def verified(values: Sequence[Any]) -> Row:
    """A row of `SELECT`, once it is known to hold what was stored."""
    key, namespace, content, vector, expires, expected = values
    id, text, payload, *_ = content.rstrip().decode(errors="replace").split("\n") + ["", ""]
    if _hash(text, payload) != expected:
        raise InputError(f"the index is damaged: its row number {key} has changed")
    return Row(key, namespace, id, text, payload, vector, expires, expected)


def stored_values(key: int, row: NewRow, slot: int, vector: bytes, point: int, now: float) -> tuple:
    """The values of a new row, in the order of the table's columns."""
    hashes = checksum(row.text, row.payload), *exact_hashes(row.namespace, row.text).values()
    return key, name_of(row.namespace, row.id), point, now, expiry(row.ttl, now), *hashes, row.namespace, slot, vector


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
    return {"verbatim": verbatim_hash(namespace, text)} | {
        name: _hash(namespace, x) if x else None for name, x in keys.items()
    }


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


def _text_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _hash(first: str, second: str) -> int:
    return int.from_bytes(hashlib.blake2b(f"{first}\0{second}".encode(), digest_size=8).digest(), signed=True)
