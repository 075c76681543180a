"""A text as one record for each word: its part of both trees, its lexeme, and the encoder's vector."""

from typing import Any

import numpy as np
from jaxtyping import Int16, Shaped

from jaxgraph_sts.nn.backend import Array
from jaxgraph_sts.syntax.arrays import CHAIN, ParseArrays
from jaxgraph_sts.text.lexemes import PIECES

Records = Shaped[np.ndarray, "..."]
WORD_FIELDS = ("tags", "penn_tags", "heads", "relations")
SPAN_FIELDS = ("span_starts", "span_ends", "span_labels")
PIECE_RECORD = np.dtype([("ids", "<i4"), ("positions", "<i2"), ("words", "<i2")])
"""A word piece as a transformer reads it. Positions start again at each sentence, and a special piece has word -1."""


def empty_records(count: int, encoder_width: int) -> Records:
    """Zeroed records for `count` words, each of which carries two span slots."""
    fields: list[tuple] = [(name, "<i2") for name in WORD_FIELDS]
    fields += [("span_starts", "<i2", 2), ("span_ends", "<i2", 2), ("span_labels", "<i2", (2, CHAIN))]
    fields += [("pieces", "<u2", PIECES), ("identities", "<i4"), ("vectors", "<f2", (encoder_width,))]
    return np.zeros(count, fields)


def put_parse(records: Records, parse: ParseArrays, names: tuple[str, ...] = WORD_FIELDS + SPAN_FIELDS) -> None:
    """Writes the parse's fields `names` into the records."""
    for name in names:
        records[name] = getattr(parse, name).reshape(records[name].shape)


def parse_of(records: Any) -> ParseArrays:
    """The parse arrays in one text's records, in a batch of them, or in their `fields_of`. `length` counts padding."""
    *batch, words = records["tags"].shape
    spans = {x: records[x].reshape(*batch, 2 * words, *records[x].shape[len(batch) + 2 :]) for x in SPAN_FIELDS}
    arrays = {name: records[name] for name in WORD_FIELDS} | spans
    return ParseArrays(np.full(batch, words, np.int32), **{name: x.astype(np.int32) for name, x in arrays.items()})


def fields_of(raw: Int16[Array, "*items columns"], dtype: np.dtype) -> dict[str, Array]:
    """The fields of records that are given as plain 16-bit numbers, in NumPy or JAX. A device can hold only those."""
    fields = {}
    for name, (kind, offset, *_) in (dtype.fields or {}).items():
        columns = raw[..., offset // 2 : (offset + kind.itemsize) // 2]
        columns = columns.view(kind.base) if kind.itemsize else columns.astype(kind.base)
        fields[name] = columns.reshape(*raw.shape[:-1], *kind.shape)
    return fields
