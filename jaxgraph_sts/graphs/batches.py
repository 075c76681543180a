"""Pairs in padded batches of a few fixed shapes."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Shaped

from jaxgraph_sts.features.records import Records, lexemes_in, parse_of
from jaxgraph_sts.graphs.constituency import PhraseNodes, phrase_slots_needed
from jaxgraph_sts.graphs.schema import Layout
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


def slots_needed(records: Records, phrases: PhraseNodes) -> tuple[int, int]:
    """How many word slots and phrase slots a text needs."""
    return len(records), phrase_slots_needed(parse_of(records), phrases) if phrases.layers else 0


def padded_batch(pairs: Sequence[tuple[Records, Records]], layout: Layout, rows: int) -> PairBatch:
    """The pairs' records as one batch, padded to `rows` pairs and to the layout's word slots."""
    records = np.zeros((rows, 2, layout.word_slots), pairs[0][0].dtype)
    # Copied as plain bytes, since NumPy would otherwise go field by field.
    raw = np.dtype((np.void, records.itemsize))
    slots, lengths = records.view(raw), np.zeros((rows, 2), np.int32)
    for row, pair in enumerate(pairs):
        for side, text in enumerate(pair):
            slots[row, side, : len(text)] = text.view(raw)
            lengths[row, side] = len(text)
    parses = parse_of(records)._replace(length=lengths)
    return PairBatch(parses, lexemes_in(records), np.ascontiguousarray(records["vectors"]), layout)


class BucketedPairs:
    """Pairs grouped by size for batching. Each goes in the smallest bucket that holds all its words and phrases."""

    def __init__(self, pairs: Sequence[tuple[Records, Records]], phrases: PhraseNodes) -> None:
        self.pairs = pairs
        distinct = {id(records): records for pair in pairs for records in pair}
        sizes = {identity: slots_needed(records, phrases) for identity, records in distinct.items()}
        self._needs = np.array([(sizes[id(a)], sizes[id(b)]) for a, b in pairs]).max(1)
        quantiles = next(quantiles for most, quantiles in _QUANTILES_BY_PAIRS if len(pairs) <= most)
        self.slots = np.unique(np.quantile(self._needs, quantiles, axis=0, method="higher"), axis=0)

    def plan(
        self, indices: Int[np.ndarray, " chosen"], rows: int, rng: np.random.Generator | None = None
    ) -> list[Batch]:
        """Batches that hold each chosen pair once, shuffled if there is an `rng`."""
        indices = indices if rng is None else rng.permutation(indices)
        plans = batches_by_bucket(indices, self._needs[indices], self.slots, lambda *_: rows)
        return plans if rng is None else [plans[index] for index in rng.permutation(len(plans))]

    def batch(self, plan: Batch) -> PairBatch:
        return padded_batch([self.pairs[member] for member in plan.members], Layout(*plan.shape[1:]), plan.shape[0])
