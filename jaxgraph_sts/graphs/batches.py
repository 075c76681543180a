"""Pairs in padded batches of a few fixed shapes."""

from collections.abc import Sequence
from itertools import chain, groupby
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Int16, Shaped

from jaxgraph_sts.features.records import Records, empty_records, fields_of, parse_of
from jaxgraph_sts.graphs.blocks import Layout
from jaxgraph_sts.graphs.constituency import NO_PHRASES, PhraseNodes, phrase_slots_needed
from jaxgraph_sts.nn import backend
from jaxgraph_sts.runtime.batching import Batch, batches_by_bucket
from jaxgraph_sts.syntax.arrays import ParseArrays
from jaxgraph_sts.text.lexemes import Lexemes

# A further bucket costs a compilation, which only pays off when there are enough pairs.
_QUANTILES_BY_PAIRS = (
    (1_000, (1.0,)),
    (12_000, (0.75, 1.0)),
    (200_000, (0.5, 0.85, 0.99, 1.0)),
    (np.inf, (0.2, 0.4, 0.6, 0.75, 0.87, 0.96, 1.0)),
)
# Training the encoder takes about this many times as long as training a graph network.
_ENCODER_COST = 15
_SPAN_PAIRS_AT_ONCE = 1_000_000
RecordPairs = Sequence[tuple[Records, Records]]


class PairBatch(NamedTuple):
    """A padded batch of pairs: all that a model sees.

    Its batch axes are [pairs, 2], and rows past the real pairs have length 0.

    Attributes:
        parses: Each text's length, tags, dependencies and phrases, as integer arrays.
        lexemes: Each word's piece ids, and a hash that says which word it is.
        vectors: Each word's frozen vector, of shape [pairs, 2, words, width].
        layout: The number of word slots and of phrase slots that each text has.
    """

    parses: ParseArrays
    lexemes: Lexemes
    vectors: Float[Array | np.ndarray, "pairs 2 words width"]
    layout: Layout


def by_text(x: Shaped[Array | np.ndarray, "pairs 2 ..."]) -> Shaped[Array, "texts ..."]:
    """`x` with its axes [pairs, 2] merged, so that rows 2k and 2k + 1 are a pair."""
    return jnp.reshape(x, (2 * x.shape[0], *x.shape[2:]))


def by_pair(x: Shaped[Array, "texts ..."]) -> Shaped[Array, "pairs 2 ..."]:
    """`x` with its first axis split into [pairs, 2]: the inverse of `by_text`."""
    return x.reshape(len(x) // 2, 2, *x.shape[1:])


class PaddedPairs(NamedTuple):
    """Pairs' records as plain 16-bit numbers, padded. This is what travels to a device."""

    items: Int16[backend.Array, "*pairs 2 slots columns"]
    lengths: Int[backend.Array, "*pairs 2"]

    def batch(self, layout: Layout) -> PairBatch:
        """The `PairBatch` of words' records."""
        width = self.items.shape[-1] - empty_records(0, 0).itemsize // 2
        fields = fields_of(self.items, empty_records(0, width).dtype)
        lexemes = Lexemes(fields["pieces"].astype(np.int32), fields["identities"].astype(np.int32))
        return PairBatch(parse_of(fields)._replace(length=self.lengths), lexemes, fields["vectors"], layout)


class PackedPairs(NamedTuple):
    """Pairs as runs of one array, on the host or on a device. Item 0 and the last pair are the padding."""

    items: Int16[backend.Array, "items columns"]
    starts: Int[backend.Array, "pairs 2"]
    lengths: Int[backend.Array, "pairs 2"]

    @classmethod
    def of(cls, pairs: RecordPairs) -> "PackedPairs":
        """The pairs, of which there must be one. A text that several share is held once."""
        texts, places = _distinct(pairs)
        lengths = np.array([0, *map(len, texts)], np.int32)
        items = np.concatenate([x.view(np.int16) for x in (np.zeros(1, texts[0].dtype), *texts)])
        places = np.pad(places + 1, ((0, 1), (0, 0)))
        starts = 1 + lengths.cumsum(dtype=np.int32) - lengths
        return cls(items.reshape(-1, texts[0].itemsize // 2), starts[places], lengths[places])

    def padded(self, members: Int[backend.Array, "*chosen"], slots: int) -> PaddedPairs:
        """The chosen pairs. Member -1 is a row of padding."""
        xp, starts, lengths = backend.namespace(members), self.starts[members], self.lengths[members]
        offsets = xp.arange(slots)[None]
        places = xp.where(offsets < lengths.reshape(-1, 1), starts.reshape(-1, 1) + offsets, 0)
        return PaddedPairs(self.items[places.reshape(*lengths.shape, slots)], lengths)


def _distinct(pairs: RecordPairs) -> tuple[list[Records], Int[np.ndarray, "pairs 2"]]:
    texts = [*chain.from_iterable(pairs)]
    _, firsts, places = np.unique([*map(id, texts)], return_index=True, return_inverse=True)
    # By first use, since the order of addresses differs between hosts.
    order = firsts.argsort()
    return [texts[first] for first in firsts[order].tolist()], order.argsort()[places].reshape(-1, 2)


def with_padding_rows(members: Int[np.ndarray, " members"], rows: int) -> Int[np.ndarray, " rows"]:
    """The members, and then -1 for each row that is left."""
    padded = np.full(rows, -1, np.int32)
    padded[: len(members)] = members
    return padded


def padded_batch(pairs: RecordPairs, layout: Layout, rows: int) -> PairBatch:
    """The pairs' records as one batch, padded to `rows` pairs and to the layout's word slots."""
    members = with_padding_rows(np.arange(len(pairs)), rows)
    return PackedPairs.of(pairs).padded(members, layout.word_slots).batch(layout)


def slots_needed(pairs: RecordPairs, phrases: PhraseNodes) -> Int[np.ndarray, "pairs 2"]:
    """How many word slots and phrase slots each pair's texts need."""
    texts, places = _distinct(pairs)
    needs = np.stack([[*map(len, texts)], np.zeros(len(texts), int)], axis=1)
    for length in np.unique(needs[:, 0]).tolist() if phrases.layers else ():
        alike = np.flatnonzero(needs[:, 0] == length)
        for part in np.array_split(alike, min(len(alike), len(alike) * length**2 // _SPAN_PAIRS_AT_ONCE + 1)):
            records = np.concatenate([texts[text].view(np.int16) for text in part.tolist()]).view(texts[0].dtype)
            needs[part, 1] = phrase_slots_needed(parse_of(records.reshape(len(part), length)), phrases)
    return needs[places].max(1)


class BucketedPairs:
    """Pairs grouped by size for batching. Each goes in the smallest bucket that holds its words, phrases and pieces.

    They have `pieces`, as `PIECE_RECORD`s, only where the encoder is trained.
    """

    def __init__(self, pairs: RecordPairs, phrases: PhraseNodes, pieces: RecordPairs = ()) -> None:
        self.pairs, self.pieces, self._needs = pairs, pieces, slots_needed(pairs, phrases)
        if pieces:
            self._needs = np.column_stack([self._needs, slots_needed(pieces, NO_PHRASES)[:, 0]])
        work = len(pairs) + _ENCODER_COST * len(pieces)
        quantiles = next(quantiles for most, quantiles in _QUANTILES_BY_PAIRS if work <= most)
        self.slots = np.unique(np.quantile(self._needs, quantiles, axis=0, method="higher"), axis=0)

    def plan(
        self, indices: Int[np.ndarray, " chosen"], rows: int, rng: np.random.Generator | None = None, together: int = 1
    ) -> list[list[Batch]]:
        """Batches that hold each chosen pair once, in runs of one shape, which are shuffled if there is an `rng`.

        A run has `together` batches. Those that a shape has left over run singly, so that it needs only two programs.
        """
        indices = indices if rng is None else rng.permutation(indices)
        by_bucket = batches_by_bucket(indices, self._needs[indices], self.slots, lambda *_: rows)
        runs: list[list[Batch]] = []
        for _, alike in groupby(by_bucket, lambda batch: batch.shape):
            batches = [*alike]
            whole = len(batches) // together * together
            runs += [batches[start : start + together] for start in range(0, whole, together)]
            runs += [[batch] for batch in batches[whole:]]
        return runs if rng is None else [runs[index] for index in rng.permutation(len(runs))]
