"""A text as one record for each word: its part of both trees, its lexeme, and the encoder's vector."""

import numpy as np
from jaxtyping import Shaped

from jaxgraph_sts.syntax.arrays import CHAIN, ParseArrays
from jaxgraph_sts.text.lexemes import PIECES, Lexemes

Records = Shaped[np.ndarray, "..."]
WORD_FIELDS = ("tags", "penn_tags", "heads", "relations")
SPAN_FIELDS = ("span_starts", "span_ends", "span_labels")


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


def parse_of(records: Records) -> ParseArrays:
    """The parse arrays in one text's records, or in a batch of them. `length` counts padding too."""
    spans = (*records.shape[:-1], 2 * records.shape[-1])
    return ParseArrays(
        length=np.full(records.shape[:-1], records.shape[-1], np.int32),
        **{name: records[name].astype(np.int32) for name in WORD_FIELDS},
        **{name: records[name].astype(np.int32).reshape(spans + records.dtype[name].shape[1:]) for name in SPAN_FIELDS},
    )


def lexemes_in(records: Records) -> Lexemes:
    """The piece ids and identities that the records hold."""
    return Lexemes(records["pieces"].astype(np.int32), records["identities"].astype(np.int32))
