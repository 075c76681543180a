"""Labelled pairs as batches: gathered on the device where the whole set fits there, and else streamed to it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Int, Real

from jaxgraph_sts.datasets.pairs import Pair
from jaxgraph_sts.graphs.batches import BucketedPairs, PackedPairs, PaddedPairs, PairBatch, with_padding_rows
from jaxgraph_sts.graphs.schema import Layout
from jaxgraph_sts.nn.backend import Array
from jaxgraph_sts.parallel import prefetch
from jaxgraph_sts.runtime.batching import Batch
from jaxgraph_sts.runtime.compiled import shardings
from jaxgraph_sts.runtime.hosts import all_gather_json, shard
from jaxgraph_sts.syntax.labels import UNIVERSAL_TAGS
from jaxgraph_sts.training.loop import AS_GIVEN
from jaxgraph_sts.training.losses import Targets

# The set may take this share of an accelerator's memory. A CPU has no memory of its own, so it copies only a small set.
_SHARE_OF_DEVICE, _BYTES_ON_CPU = 0.4, 500_000_000


class PaddedExamples(NamedTuple):
    """A batch of pairs with their targets."""

    words: PaddedPairs
    pieces: PaddedPairs | None
    targets: Targets
    layout: Layout

    @property
    def inputs(self) -> tuple[PairBatch] | tuple[PairBatch, PaddedPairs]:
        """A model's arguments. One that holds the encoder also takes the pieces."""
        batch = self.words.batch(self.layout)
        return (batch,) if self.pieces is None else (batch, self.pieces)


class PackedExamples(NamedTuple):
    """Pairs with their targets, of which the last is padding."""

    words: PackedPairs
    pieces: PackedPairs | None
    targets: Targets

    def padded(self, chosen: tuple[Int[Array, "*members"], Layout]) -> PaddedExamples:
        """Those members in that layout, in NumPy or on the device."""
        members, layout = chosen
        pieces = None if self.pieces is None else self.pieces.padded(members, layout.piece_slots)
        targets = jax.tree.map(lambda x: x[members], self.targets)
        return PaddedExamples(self.words.padded(members, layout.word_slots), pieces, targets, layout)


@dataclass(frozen=True)
class TrainingData:
    """Labelled pairs with their features, and which of them belong to each split."""

    pairs: Sequence[Pair]
    targets: Targets
    buckets: BucketedPairs
    splits: dict[str, Int[np.ndarray, " _"]]
    """Indices into the other three."""

    @cached_property
    def gather(self) -> Partial:
        """The function from one of `batches` to its `PaddedExamples`. All hosts must ask for it."""
        texts = {id(x): x.nbytes for x in chain(*self.buckets.pairs, *self.buckets.pieces)}
        if not all(all_gather_json(sum(texts.values()) <= _room_on_device())):
            return AS_GIVEN
        packed = self._packed(np.arange(len(self.pairs)))
        return Partial(PackedExamples.padded, shard(packed, shardings(jax.devices())[1]))

    def batches(self, runs: Sequence[Sequence[Batch]]) -> Iterator[Any]:
        """What the devices get of each run of batches. Several stand along a first axis."""
        streamed, by_rows = self.gather is AS_GIVEN, [shardings(jax.devices(), axis)[0] for axis in (0, 1)]

        def sent(run: Sequence[Batch]) -> Any:
            rows, *slots = run[0].shape
            members = np.stack([with_padding_rows(batch.members, rows) for batch in run])
            members, layout = members if len(run) > 1 else members[0], Layout(*slots)
            batch: Any = members, layout
            if streamed:
                places = np.where(members < 0, -1, np.cumsum(members >= 0).reshape(members.shape) - 1)
                batch = self._packed(members[members >= 0]).padded((places, layout))
            return shard(batch, by_rows[len(run) > 1]) if streamed or jax.device_count() > 1 else batch

        return prefetch(sent, runs) if streamed else map(sent, runs)

    def coverage(self, split: str) -> float:
        """The share of words, punctuation aside, whose vector is not zero."""
        texts = (text for index in self.splits[split] for text in self.buckets.pairs[index])
        known = [text["vectors"][text["tags"] != UNIVERSAL_TAGS.index("PUNCT")].any(1) for text in texts]
        return float(np.concatenate(known).mean())

    def labels(self, split: str) -> Real[np.ndarray, " pairs"]:
        return np.array([self.pairs[index].label for index in self.splits[split]])

    def _packed(self, members: Int[np.ndarray, " members"]) -> PackedExamples:
        words, pieces = (
            PackedPairs.of([pairs[member] for member in members.tolist()]) if pairs else None
            for pairs in (self.buckets.pairs, self.buckets.pieces)
        )
        assert words is not None
        targets = jax.tree.map(lambda x: np.concatenate([x[members], np.zeros_like(x[:1])]), self.targets)
        return PackedExamples(words, pieces, targets)


def _room_on_device() -> float:
    memory = jax.local_devices()[0].memory_stats() or {}
    return _SHARE_OF_DEVICE * memory["bytes_limit"] if "bytes_limit" in memory else _BYTES_ON_CPU
