"""Any pair model together with the encoder under it, so that both can be trained."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from jaxgraph_sts.features.bert import Bert
from jaxgraph_sts.features.records import PIECE_RECORD, fields_of
from jaxgraph_sts.graphs.batches import PaddedPairs, PairBatch, by_pair, by_text
from jaxgraph_sts.io.weights import Weights
from jaxgraph_sts.models.variant import Outputs
from jaxgraph_sts.models.variants import Model
from jaxgraph_sts.runtime.weights import weights_of


class WithEncoder(nnx.Module):
    """A network whose word vectors come from a transformer that is trained with it.

    The table of word pieces stays as it is, so that a word which training never saw keeps its place among the others.
    """

    def __init__(self, network: Model, encoder: Bert) -> None:
        self.network, self.encoder, self.config = network, nnx.clone(encoder), network.config
        self.encoder.pieces.embedding = nnx.Variable(encoder.pieces.embedding[...])  # type: ignore[assignment]

    def __call__(self, batch: PairBatch, pieces: PaddedPairs, key: PRNGKeyArray | None = None) -> Outputs:
        return self.network(batch._replace(vectors=self.word_vectors(pieces, batch.layout.word_slots)), key)

    def word_vectors(self, pieces: PaddedPairs, slots: int) -> Float[Array, "pairs 2 slots width"]:
        """The mean of each word's piece states, as `Encoder.word_vectors` gives it."""
        fields = fields_of(by_text(pieces.items), PIECE_RECORD)
        with jax.named_scope("encoder"):
            states = self.encoder.packed(fields["ids"], fields["positions"])
        # Padding is at position 0, as only special pieces are.
        belongs = jax.nn.one_hot(jnp.where(fields["positions"] > 0, fields["words"], -1), slots, axis=1)
        return by_pair(belongs / jnp.maximum(belongs.sum(2, keepdims=True), 1) @ states)

    @property
    def tuned_weights(self) -> Weights:
        """The encoder's weights that training changes."""
        return {name: x for name, x in weights_of(self.encoder).items() if not name.startswith("pieces.")}
