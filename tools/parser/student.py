"""The bundled parser while it trains: its piece table is a learned view of BERT's and MiniLM's."""

from collections.abc import Sequence
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxgraph_sts.features.encoder import Encoder
from jaxgraph_sts.features.spec import BERT_BASE, MINILM, EncoderSpec
from jaxgraph_sts.nn.backend import Params
from jaxgraph_sts.nn.functional import dropout, split_key
from jaxgraph_sts.nn.layers import Dense
from jaxgraph_sts.runtime.weights import weights_of
from jaxgraph_sts.syntax.modules import ParserNetwork
from jaxgraph_sts.syntax.network import ParserConfig, in_context, word_vectors
from tools.parser.batches import Batch, Example
from tools.parser.fitting import Learner, words_of

SOURCE_WIDTHS = {BERT_BASE: 256, MINILM: 96}
TUNED_PIECES = 3000


def source_table() -> Float[np.ndarray, "pieces width"]:
    """The leading principal components of both models' piece tables, half whitened. The two share a vocabulary."""
    parts = []
    for model, width in SOURCE_WIDTHS.items():
        table = np.asarray(Encoder(EncoderSpec(model, layers=0)).bert.pieces.embedding[...])
        table = table / np.linalg.norm(table, axis=1, keepdims=True)
        table -= table.mean(0)
        variances, axes = np.linalg.eigh(table.T @ table)
        part = table @ axes[:, -width:] / variances[-width:] ** 0.25
        parts.append(part / part.std())
    return np.concatenate(parts, axis=1)


class Student(Learner):
    """Rare pieces keep their place in the source tables, so that words never seen in training parse like their kin."""

    def __init__(self, chains: tuple[str, ...], examples: Sequence[Example], *, rngs: nnx.Rngs) -> None:
        source = source_table()
        pieces = np.concatenate([example.inputs[:, :2].ravel() for example in examples])
        counts = np.bincount(pieces, minlength=len(source))
        self.source = nnx.Variable(jnp.asarray(source))
        self.ranks = nnx.Variable(jnp.asarray(np.argsort(np.argsort(-counts, kind="stable"))))
        self.network = ParserNetwork(ParserConfig(chains=chains, pieces=1, dropout=0.05), rngs=rngs)
        self.project = Dense(source.shape[1], self.network.config.width, rngs=rngs)
        self.corrections = nnx.Param(jnp.zeros((TUNED_PIECES, self.network.config.width)))

    def embed(self, pieces: Int[Array, "*shape"]) -> Float[Array, "*shape width"]:
        corrections = self.corrections[...].at[self.ranks[...][pieces]].get(mode="fill", fill_value=0)
        return self.project(self.source[...][pieces]) + 3 * corrections

    def __call__(self, batch: Batch, key: PRNGKeyArray | None) -> Float[Array, "rows words width"]:
        words, keys = words_of(batch), split_key(key, 3)
        vectors = word_vectors(self.network, self.embed(words.first_pieces), self.embed(words.last_pieces))
        vectors = dropout(dropout(vectors, 0.1, keys[0], shared_axis=1), 0.04, keys[1], shared_axis=2)
        return in_context(self.network, vectors, words, keys[2])

    def finished(self) -> Params:
        """The network's weights, with the whole table worked out."""
        table = np.asarray(self.embed(jnp.arange(len(self.source[...]))))
        weights = weights_of(self.network) | {"pieces.embedding": table}
        return Params(replace(self.network.config, pieces=len(table)), weights)
