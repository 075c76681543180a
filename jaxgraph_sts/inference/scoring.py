"""Runs a model over records, in a fixed set of shapes."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxgraph_sts.features.records import Records, empty_records
from jaxgraph_sts.graphs.batches import PairBatch, padded_batch, slots_needed
from jaxgraph_sts.graphs.constituency import NO_PHRASES
from jaxgraph_sts.graphs.schema import Layout
from jaxgraph_sts.models.variants import Model
from jaxgraph_sts.nn.functional import l2_normalize
from jaxgraph_sts.runtime.batching import LENGTHS, Batch, fixed_batches, fixed_shapes
from jaxgraph_sts.runtime.compiled import Compiled
from jaxgraph_sts.runtime.hardware import Precision

RecordPairs = Sequence[tuple[Records, Records]]


def pair_logits(model: Model, batch: PairBatch) -> dict[str, Float[Array, "pairs _"]]:
    return model(batch).logits


def pair_alignment(model: Model, batch: PairBatch) -> Float[Array, "pairs 2 words words"] | None:
    return model(batch).alignment


def text_vectors(model: Model, batch: PairBatch) -> Float[Array, "pairs 2 width"]:
    return l2_normalize(model.encode(batch))


class Scorer:
    """Runs any model on pairs of records. Matching, training and evaluation all score through it."""

    def __init__(self, model: Model, precision: Precision) -> None:
        self.config = model.config
        self.compiled = Compiled(model, precision)

    def logits(
        self, pairs: RecordPairs, batches: Sequence[Batch] | None = None
    ) -> dict[str, Float[np.ndarray, "pairs _"]]:
        """Each task's logits, by its name. With `batches`, only their members are scored, and in their shapes."""
        logits: dict[str, np.ndarray]
        logits = {task.name: np.zeros((len(pairs), len(task.values)), np.float32) for task in self.config.tasks}
        for members, found in self._run(pair_logits, pairs, batches):
            for name in logits:
                logits[name][members] = found[name][: len(members)]
        return logits

    def vectors(self, texts: Sequence[Records]) -> Float[np.ndarray, "texts width"]:
        """Each text's unit vector. Two texts of one padded length share a row, though neither reads the other."""
        buckets = np.searchsorted(LENGTHS, [len(text) for text in texts])
        groups = [np.flatnonzero(buckets == bucket) for bucket in np.unique(buckets)]
        twos = np.array([two for group in groups for two in np.resize(group, (-(-len(group) // 2), 2))])
        vectors = np.zeros((len(texts), self.config.sentence_width), np.float32)
        for members, found in self._run(text_vectors, [(texts[a], texts[b]) for a, b in twos]):
            vectors[twos[members]] = found[: len(members)]
        return vectors

    def alignment(self, a: Records, b: Records) -> Float[np.ndarray, "a b"]:
        """How strongly two words attend to each other. A model without such attention gives their vectors' cosine."""
        ((_, found),) = self._run(pair_alignment, [(a, b)])
        if found is None:
            return np.inner(*(l2_normalize(jnp.asarray(text["vectors"], jnp.float32)) for text in (a, b)))
        forward, backward = found[0]
        return ((forward + backward.T) / 2)[: len(a), : len(b)]

    def warmup(self, longest: int, *, vectors: bool) -> None:
        pairs = [(empty := empty_records(0, self.config.encoder_width), empty)]
        for function in (pair_logits, text_vectors) if vectors else (pair_logits,):
            shapes = fixed_shapes(longest, 2)
            list(self.compiled.map(function, (self._padded(pairs, shape) for shape in shapes)))

    def _run(
        self, function: Callable[..., Any], pairs: RecordPairs, batches: Sequence[Batch] | None = None
    ) -> Iterator[tuple[Int[np.ndarray, " _"], Any]]:
        batches = fixed_batches([max(len(a), len(b)) for a, b in pairs], 2) if batches is None else batches
        padded = (self._padded([pairs[member] for member in members.tolist()], shape) for members, shape in batches)
        return zip((batch.members for batch in batches), self.compiled.map(function, padded), strict=True)

    def _padded(self, pairs: RecordPairs, shape: tuple[int, ...]) -> PairBatch:
        """The pairs in a shape of rows, words and phrases. If it leaves the phrases open, they get a power of two."""
        rows, words, *phrases = shape
        if not phrases and (nodes := getattr(self.config, "phrase_nodes", NO_PHRASES)).layers:
            needed = max(slots_needed(text, nodes)[1] for pair in pairs for text in pair)
            phrases = [1 << max(needed, words // 2).bit_length()]
        return padded_batch(pairs, Layout(words, sum(phrases)), rows)
