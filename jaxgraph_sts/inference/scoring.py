"""Runs a model over records, in a fixed set of shapes."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Array, Float, Int

from jaxgraph_sts.features.records import Records, empty_records
from jaxgraph_sts.graphs.batches import PackedPairs, PaddedPairs, RecordPairs, slots_needed, with_padding_rows
from jaxgraph_sts.graphs.blocks import Layout
from jaxgraph_sts.graphs.constituency import NO_PHRASES
from jaxgraph_sts.graphs.schema import Nodes
from jaxgraph_sts.models.hgat import Hgat
from jaxgraph_sts.models.variant import Outputs
from jaxgraph_sts.models.variants import Model
from jaxgraph_sts.nn.functional import l2_normalize
from jaxgraph_sts.runtime.batching import LENGTHS, Batch, fixed_batches, fixed_shapes
from jaxgraph_sts.runtime.compiled import Compiled
from jaxgraph_sts.runtime.hardware import Precision

Sent = tuple[PaddedPairs, Layout]


def pair_logits(model: Model, sent: Sent) -> dict[str, Float[Array, "pairs _"]]:
    return model(sent[0].batch(sent[1])).logits


def pair_outputs(model: Model, sent: Sent) -> tuple[Outputs, Nodes | None]:
    """All the outputs, and for HGAT-CP the nodes that its attention is over."""
    batch = sent[0].batch(sent[1])
    return model(batch), model.blocks(batch).nodes if isinstance(model, Hgat) else None


def text_vectors(model: Model, sent: Sent) -> Float[Array, "pairs 2 width"]:
    return l2_normalize(model.encode(sent[0].batch(sent[1])))


class Scorer:
    """Runs any model on pairs of records."""

    def __init__(self, model: Model, precision: Precision) -> None:
        self.config = model.config
        self.compiled = Compiled(model, precision)

    def logits(self, pairs: RecordPairs) -> dict[str, Float[np.ndarray, "pairs _"]]:
        """Each task's logits, by its name."""
        logits: dict[str, np.ndarray]
        logits = {task.name: np.zeros((len(pairs), len(task.values)), np.float32) for task in self.config.tasks}
        for members, found in self._run(pair_logits, pairs):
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

    def outputs(self, a: Records, b: Records) -> tuple[Outputs, Nodes | None]:
        """`pair_outputs` for a batch whose first row is this pair."""
        ((_, found),) = self._run(pair_outputs, [(a, b)])
        return found

    def warmup(self, longest: int, *, vectors: bool) -> None:
        packed, none = PackedPairs.of([(empty := empty_records(0, self.config.encoder_width), empty)]), np.zeros(0, int)
        for function in (pair_logits, text_vectors) if vectors else (pair_logits,):
            batches = (self._sent(packed, none, Batch(none, shape)) for shape in fixed_shapes(longest, 2))
            list(self.compiled.map(function, batches))

    def _run(self, function: Callable[..., Any], pairs: RecordPairs) -> Iterator[tuple[Int[np.ndarray, " _"], Any]]:
        if not pairs:
            return iter(())
        words, phrases = slots_needed(pairs, getattr(self.config, "phrase_nodes", NO_PHRASES)).T
        packed, batches = PackedPairs.of(pairs), fixed_batches(words, 2)
        results = self.compiled.map(function, (self._sent(packed, phrases, batch) for batch in batches))
        return zip((batch.members for batch in batches), results, strict=True)

    def _sent(self, packed: PackedPairs, phrases: Int[np.ndarray, " pairs"], batch: Batch) -> Sent:
        """A batch in its shape of rows and words. Its phrases get a power of two of slots."""
        (rows, words), has_phrases = batch.shape, getattr(self.config, "phrase_nodes", NO_PHRASES).layers > 0
        slots = has_phrases << int(phrases[batch.members].max(initial=words // 2)).bit_length()
        return packed.padded(with_padding_rows(batch.members, rows), words), Layout(words, slots)
