"""Runs a model over records, in a fixed set of shapes."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from jaxgraph_sts.data.pairs import Task
from jaxgraph_sts.features.records import Records
from jaxgraph_sts.graphs.batches import PairBatch, padded_batch, slots_needed
from jaxgraph_sts.graphs.schema import Layout
from jaxgraph_sts.models.head import expected_score
from jaxgraph_sts.models.variants import Model
from jaxgraph_sts.nn.layers import unit_length
from jaxgraph_sts.nn.padding import length_batches

MAX_TEXT_WORDS = 3000
"""Punctuation marks count as words."""
_BUCKETS = (8, 12, 16, 24, 32, 48, 64, 128, 256, 512, 1024, 2048, MAX_TEXT_WORDS)
_WORDS_PER_SIDE = 768
RecordPairs = Sequence[tuple[Records, Records]]


def task_scores(probabilities: Float[np.ndarray, "pairs values"], task: Task) -> Float[np.ndarray, "pairs ..."]:
    """Similarity from 0 to 1, the probability of a duplicate, or those of the three NLI classes."""
    if task.name == "nli":
        return probabilities
    lowest, highest = task.values[0], task.values[-1]
    return np.clip((expected_score(probabilities, task) - lowest) / (highest - lowest), 0, 1)


@jax.jit(static_argnums=0)
def _logits(graph: nnx.GraphDef[Model], state: nnx.State, batch: PairBatch) -> dict[str, Float[Array, "pairs _"]]:
    return nnx.merge(graph, state)(batch).logits


@jax.jit(static_argnums=0)
def _alignment(graph: nnx.GraphDef[Model], state: nnx.State, batch: PairBatch) -> Array | None:
    return nnx.merge(graph, state)(batch).alignment


@jax.jit(static_argnums=0)
def _vectors(graph: nnx.GraphDef[Model], state: nnx.State, batch: PairBatch) -> Float[Array, "pairs 2 width"]:
    return unit_length(nnx.merge(graph, state).encode(batch))


class Scorer:
    def __init__(self, model: Model) -> None:
        self.config = model.config
        self._graph, self._state = nnx.split(model)

    def logits(self, pairs: RecordPairs, task: Task) -> Float[np.ndarray, "pairs values"]:
        logits = np.zeros((len(pairs), len(task.values)), np.float32)
        for members, found in self._run(_logits, pairs):
            logits[members] = np.asarray(found[task.name])[: len(members)]
        return logits

    def vectors(self, texts: Sequence[Records]) -> Float[np.ndarray, "texts width"]:
        """Texts of like length share a row, though neither reads the other."""
        order = np.argsort([len(text) for text in texts])
        twos = np.append(order, order[-1:] if len(order) % 2 else order[:0]).reshape(-1, 2)
        vectors = np.zeros((len(texts), self.config.sentence_width), np.float32)
        for members, found in self._run(_vectors, [(texts[a], texts[b]) for a, b in twos]):
            vectors[twos[members]] = np.asarray(found)[: len(members)]
        return vectors

    def alignment(self, a: Records, b: Records) -> Float[np.ndarray, "a b"]:
        """How strongly two words attend to each other. A model without such attention gives their vectors' cosine."""
        ((_, found),) = self._run(_alignment, [(a, b)])
        if found is None:
            return np.inner(*(unit_length(jnp.asarray(text["vectors"], jnp.float32)) for text in (a, b)))
        forward, backward = np.asarray(found[0])
        return ((forward + backward.T) / 2)[: len(a), : len(b)]

    def _run(self, function: Callable[..., Any], pairs: RecordPairs) -> Iterator[tuple[Int[np.ndarray, " _"], Any]]:
        lengths = [max(len(a), len(b)) for a, b in pairs]
        for members, (rows, words) in length_batches(lengths, _BUCKETS, _WORDS_PER_SIDE):
            chosen = [pairs[member] for member in members]
            yield members, function(self._graph, self._state, padded_batch(chosen, self._layout(chosen, words), rows))

    def _layout(self, pairs: RecordPairs, words: int) -> Layout:
        if not self.config.phrase_layers:
            return Layout(words, 0)
        phrases = max(slots_needed(text, self.config.phrase_layers)[1] for pair in pairs for text in pair)
        return Layout(words, 1 << max(phrases, words // 2).bit_length())
