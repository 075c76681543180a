"""`align`: messages inside each text's graph, attention across the pair, and more messages about what differs."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from jaxgraph_sts.graphs.batches import PairBatch, by_pair, by_text
from jaxgraph_sts.graphs.constituency import NO_PHRASES
from jaxgraph_sts.graphs.word_graph import Graphs, order_graphs, syntax_graphs
from jaxgraph_sts.models.comparison import (
    FEATURES,
    Comparison,
    Similarities,
    WordInputs,
    agreement_features,
    compared_states,
    contextual_states,
    cross_attention,
    equal,
    other_text,
    pooled_logits,
    products,
    word_norms,
)
from jaxgraph_sts.models.modules import GraphComparison
from jaxgraph_sts.models.variant import Option, Outputs, Variant
from jaxgraph_sts.nn.functional import l2_normalize, split_key, sum_of_pieces, weighted_mean
from jaxgraph_sts.nn.layers import Dense, FixedTable, Projection
from jaxgraph_sts.tasks import Task

# A text's vector starts as the mean of its words, which the context only nudges.
_CONTEXT_GAIN = 0.05
_LONGEST_TRAINED = 48


@dataclass(frozen=True)
class AlignConfig:
    """The tasks and sizes of an `Align` network."""

    tasks: tuple[Task, ...]
    encoder_width: int
    """The width of the frozen word vectors, or 0 for a model that has its own table of word-piece meanings."""
    width: int
    dropout: float
    syntax: bool = True
    polarity_width: int = 0
    meaning_width: int = 256
    learned_width: int = 32
    pieces: int = 30522
    hidden: int = 160
    layers_before: int = 1
    layers_after: int = 2
    head_width: int = 192
    phrase_nodes = NO_PHRASES
    """Its phrase nodes need no slots of their own."""

    @property
    def sentence_width(self) -> int:
        return self.meaning_width


class _Encoded(NamedTuple):
    """What the network makes of each text by itself, before the two are compared."""

    graphs: Graphs
    words: WordInputs
    states: Float[Array, "texts words width"]
    importance: Float[Array, "texts words"]
    sentences: Float[Array, "texts meaning_width"]


class Align(GraphComparison):
    """The `align` network, which encodes each text's graph, aligns the two texts' words, and pools what differs."""

    def __init__(self, config: AlignConfig, *, rngs: nnx.Rngs) -> None:
        width, zeros = config.meaning_width, nnx.initializers.zeros
        super().__init__(config, config.tasks, config.pieces, width, len(FEATURES), phrases=True, rngs=rngs)
        self.projection = Projection(config.encoder_width, width) if config.encoder_width else None
        self.meanings = None if config.encoder_width else FixedTable(config.pieces, width)
        self.importance = Dense(config.width, 2, kernel_init=zeros, rngs=rngs)
        self.context = Dense(config.width, width, use_bias=False, kernel_init=zeros, rngs=rngs)
        self.config = config

    def __call__(self, batch: PairBatch, key: PRNGKeyArray | None = None) -> Outputs:
        """The outputs for a batch. Dropout is on when there is a key."""
        input_key, head_key, *layer_keys = split_key(key, 2 + len(self.after))
        with jax.named_scope("read"):
            graphs, words, x, importance, sentences = self._encoded(batch, input_key)
        nodes, tasks, rate = graphs.nodes, self.config.tasks, self.config.dropout
        with jax.named_scope("align"):
            similarities = _similarities(batch, words)
            links = cross_attention(self.across, x, similarities, nodes)
            features = agreement_features(links, similarities, nodes)
        with jax.named_scope("compare"):
            h = compared_states(self, x, links, features, graphs, rate, layer_keys)
        compared = Comparison(words, similarities, links, features, x, h, sentences)
        logits = pooled_logits(self.heads, tasks, compared, importance, nodes, _LONGEST_TRAINED, rate, head_key)
        return Outputs(logits, by_pair(sentences), alignment=by_pair(links))

    def encode(self, batch: PairBatch) -> Float[Array, "pairs 2 width"]:
        return by_pair(self._encoded(batch, None).sentences)

    def _encoded(self, batch: PairBatch, key: PRNGKeyArray | None) -> _Encoded:
        parses, (pieces, _), vectors = jax.tree.map(by_text, (batch.parses, batch.lexemes, batch.vectors))
        graphs = (syntax_graphs if self.config.syntax else order_graphs)(parses)
        if self.projection is None:
            meanings = sum_of_pieces(self.meanings, pieces)
        else:
            meanings = self.projection(vectors.astype(jnp.float32)) * self.config.meaning_width**-0.5
        polarities = meanings[..., :0] if self.polarities is None else sum_of_pieces(self.polarities, pieces)
        words = WordInputs(pieces, l2_normalize(meanings), word_norms(meanings), l2_normalize(polarities))
        h = contextual_states(self, words, graphs, self.config.dropout, key)
        weights = 2 * jax.nn.sigmoid(self.importance(h)) * graphs.nodes.is_word[..., None]
        importance = weights[..., 0] * words.norms
        context = _CONTEXT_GAIN * self.context(weighted_mean(h, importance))
        sentences = l2_normalize(weighted_mean(meanings, weights[..., 1])) + context
        return _Encoded(graphs, words, h, importance, l2_normalize(sentences))


def _similarities(batch: PairBatch, words: WordInputs) -> Similarities:
    """The `Similarities` of the pair's words. An unknown word is like itself and nothing else."""
    identity, known = equal(by_text(batch.lexemes.identities)), words.pieces[..., 0] > 0
    meaning = jnp.where(known[:, :, None] & other_text(known)[:, None, :], products(words.meanings), identity)
    return Similarities(meaning, jnp.where(identity > 0, 1, products(words.polarities)), identity)


_SETTINGS = {
    "width": 128,
    "optimizer": "muon",
    "learning_rate": 2e-3,
    "l2": 0.1,
    "dropout": 0.1,
    "contrastive_weight": 0.1,
}
_OPTIONS = {"syntax": Option(True, "give align the parse, and not word order alone")}
VARIANTS = {"align": Variant(Align, AlignConfig, _SETTINGS, _OPTIONS)}
