"""`align`: messages inside each text's graph, attention across the pair, and more messages about what differs."""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jraph
from flax import nnx
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxgraph_sts.graphs.batches import PairBatch, by_pair, by_text
from jaxgraph_sts.graphs.constituency import NO_PHRASES, PhraseNodes
from jaxgraph_sts.graphs.word_graph import order_graph, syntax_graph
from jaxgraph_sts.models.agreement import (
    FEATURES,
    CrossAttention,
    Similarities,
    agreement_features,
    best_match,
    equal,
    products,
    twin,
)
from jaxgraph_sts.models.head import COSINE_MIDDLE, PooledHead
from jaxgraph_sts.models.outputs import Outputs
from jaxgraph_sts.models.relational import RelationalLayer
from jaxgraph_sts.models.variant import Option, Variant
from jaxgraph_sts.nn.layers import (
    Dense,
    Projection,
    dropout,
    embed_ids,
    l2_normalize,
    pair_dropout,
    split_key,
    weighted_mean,
)
from jaxgraph_sts.syntax.labels import PENN_TAGS, RELATIONS
from jaxgraph_sts.tasks import Task

# These bring each input to about the size of the others.
MEANING_GAIN, POLARITY_GAIN, LEARNED_GAIN, OVERALL_GAIN = 16, 6, 4, 4
COMPARISON_GAIN, AGREEMENT_GAIN = 0.5, 2
OVERALL_FEATURES = ("cosine of the texts", "mean best meaning", "share of shared words", "log length")
# A text's vector starts as the mean of its words, which the context only nudges.
_CONTEXT_GAIN = 0.05
# Past the longest texts of training, a text counts as no longer than they are.
_LONG = 48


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

    @property
    def phrase_nodes(self) -> PhraseNodes:
        """`NO_PHRASES`, since its phrase nodes need no slots of their own."""
        return NO_PHRASES

    @property
    def sentence_width(self) -> int:
        return self.meaning_width


class FixedTable(nnx.Module):
    """Word-piece vectors that are fitted apart, and never trained with the rest."""

    def __init__(self, pieces: int, width: int) -> None:
        self.embedding = nnx.Variable(jnp.zeros((pieces, width)))


class _Encoded(NamedTuple):
    """What the network makes of each text by itself, before the two are compared."""

    graphs: jraph.GraphsTuple
    states: Float[Array, "texts words width"]
    meanings: Float[Array, "texts words meaning_width"]
    polarities: Float[Array, "texts words polarity_width"]
    importance: Float[Array, "texts words"]
    sentences: Float[Array, "texts meaning_width"]


@jax.custom_jvp
def sum_of_pieces(
    table: Float[Array, "all width"], pieces: Int[Array, "*words pieces"]
) -> Float[Array, "*words width"]:
    """The sum of the table's rows for each word's pieces. Id 0 is padding, and adds nothing."""
    # One gather for each place, which XLA fuses into the sum. A single one would be written out in full.
    rows = (jnp.where((ids > 0)[..., None], table.at[ids].get(mode="clip"), 0) for ids in jnp.unstack(pieces, axis=-1))
    return reduce(jnp.add, rows)


@sum_of_pieces.defjvp
def _as_one_gather(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    """The JVP as one gather, so that the gradient takes one scatter into the table, and not one for each place."""
    pieces = primals[1]
    return sum_of_pieces(*primals), jnp.where((pieces > 0)[..., None], tangents[0][pieces], 0).sum(-2)


class Align(nnx.Module):
    """The `align` network, which encodes each text's graph, aligns the two texts' words, and pools what differs."""

    def __init__(self, config: AlignConfig, *, rngs: nnx.Rngs) -> None:
        width, zeros = config.width, nnx.initializers.zeros
        self.projection = Projection(config.encoder_width, config.meaning_width) if config.encoder_width else None
        self.meanings = None if config.encoder_width else FixedTable(config.pieces, config.meaning_width)
        self.polarities = FixedTable(config.pieces, config.polarity_width) if config.polarity_width else None
        self.learned = nnx.Embed(config.pieces, config.learned_width, embedding_init=zeros, rngs=rngs)
        self.word = Dense(config.meaning_width + config.polarity_width + config.learned_width + 2, width, rngs=rngs)
        self.tags = nnx.Param(0.3 * jax.random.normal(rngs.params(), (len(PENN_TAGS), width)))
        self.relations = nnx.Param(0.3 * jax.random.normal(rngs.params(), (len(RELATIONS), width)))
        self.before = nnx.List([RelationalLayer(width, config.hidden, rngs=rngs) for _ in range(config.layers_before)])
        self.reading_norm = nnx.RMSNorm(width, rngs=rngs)
        self.importance = Dense(width, 2, kernel_init=zeros, rngs=rngs)
        self.context = Dense(width, config.meaning_width, use_bias=False, kernel_init=zeros, rngs=rngs)
        self.across = CrossAttention(width, rngs=rngs)
        self.compare = Dense(3 * width, width, rngs=rngs)
        self.agreement = Dense(len(FEATURES), width, rngs=rngs)
        self.after = nnx.List([RelationalLayer(width, config.hidden, rngs=rngs) for _ in range(config.layers_after)])
        self.output_norm = nnx.RMSNorm(width, rngs=rngs)
        self.heads = nnx.Dict(
            {
                task.name: PooledHead(2 * width + len(OVERALL_FEATURES), config.head_width, task, rngs=rngs)
                for task in config.tasks
            }
        )
        self.config = config

    def __call__(self, batch: PairBatch, key: PRNGKeyArray | None = None) -> Outputs:
        """The outputs for a batch. Dropout is on when there is a key."""
        reading_key, head_key, *layer_keys = split_key(key, 2 + len(self.after))
        with jax.named_scope("read"):
            reading = self._read(batch, reading_key)
        graphs, nodes, x = reading.graphs, reading.graphs.nodes, reading.states
        with jax.named_scope("align"):
            similarities = self._similarities(batch, reading)
            links = self.across(x, similarities, nodes)
            partners = links @ twin(x)
            h = COMPARISON_GAIN * self.compare(jnp.concatenate([x, x - partners, x * partners], axis=2))
            h += AGREEMENT_GAIN * self.agreement(agreement_features(links, similarities, nodes))
        with jax.named_scope("compare"):
            for layer, layer_key in zip(self.after, layer_keys, strict=True):
                h = layer(h, graphs, self.config.dropout, layer_key)
            h = self.output_norm(h)
        cosine = (reading.sentences * twin(reading.sentences)).sum(1)
        matches = jnp.stack([best_match(similarities.meaning, nodes), best_match(similarities.identity, nodes)], axis=2)
        length = jnp.log1p(jnp.minimum(nodes.is_word.sum(1), _LONG)) / 3
        overall = jnp.concatenate(
            [cosine[:, None], weighted_mean(matches, reading.importance), length[:, None]], axis=1
        )
        # The maximum lets one word's difference decide, however long the text is.
        worst = jnp.where(nodes.is_word[..., None], h, 0).max(1, initial=0)
        pooled = by_pair(
            jnp.concatenate(
                [OVERALL_GAIN * (overall - COSINE_MIDDLE), weighted_mean(h, reading.importance), worst - 1], axis=1
            )
        )
        pooled = dropout(pooled, self.config.dropout, head_key, shared_axis=1)
        closeness = by_pair(overall[:, :2]).mean((1, 2))
        return Outputs(
            logits={name: head(pooled[:, 0], pooled[:, 1], closeness) for name, head in self.heads.items()},
            sentences=by_pair(reading.sentences),
            alignment=by_pair(links),
        )

    def encode(self, batch: PairBatch) -> Float[Array, "pairs 2 width"]:
        return by_pair(self._read(batch, None).sentences)

    def _read(self, batch: PairBatch, key: PRNGKeyArray | None) -> _Encoded:
        parses, (pieces, _), vectors = jax.tree.map(by_text, (batch.parses, batch.lexemes, batch.vectors))
        graphs = jax.vmap(syntax_graph if self.config.syntax else order_graph)(parses)
        nodes = graphs.nodes
        if self.meanings is not None:
            meanings = sum_of_pieces(self.meanings.embedding[...], pieces)
        elif self.projection is not None:
            meanings = self.projection(vectors.astype(jnp.float32)) * self.config.meaning_width**-0.5
        polarities = meanings[..., :0]
        if self.polarities is not None:
            polarities = l2_normalize(sum_of_pieces(self.polarities.embedding[...], pieces))
        sizes = jnp.sqrt((meanings**2).sum(2) + 0.01)
        learned = sum_of_pieces(self.learned.embedding[...], pieces)
        rarity = jnp.stack([jnp.log(sizes), jnp.abs((pieces > 0).sum(2) - 1)], axis=2)
        inputs = [MEANING_GAIN * l2_normalize(meanings), POLARITY_GAIN * polarities, LEARNED_GAIN * learned, rarity]
        h = self.word(pair_dropout(jnp.concatenate(inputs, axis=2), self.config.dropout, key))
        h += embed_ids(self.tags, nodes.tags) + embed_ids(self.relations, nodes.relations)
        for layer in self.before:
            h = layer(h, graphs)
        h = self.reading_norm(h)
        weights = 2 * jax.nn.sigmoid(self.importance(h)) * nodes.is_word[..., None]
        importance = weights[..., 0] * sizes
        sentences = l2_normalize(weighted_mean(meanings, weights[..., 1])) + _CONTEXT_GAIN * self.context(
            weighted_mean(h, importance)
        )
        return _Encoded(graphs, h, l2_normalize(meanings), polarities, importance, l2_normalize(sentences))

    def _similarities(self, batch: PairBatch, reading: _Encoded) -> Similarities:
        """The `Similarities` of the pair's words. An unknown word is like itself and nothing else."""
        identity = equal(by_text(batch.lexemes.identities))
        known = by_text(batch.lexemes.pieces)[..., 0] > 0
        comparable = known[:, :, None] & twin(known)[:, None, :]
        meaning = jnp.where(comparable, products(reading.meanings), identity)
        polarity = jnp.where(identity > 0, 1, products(reading.polarities))
        return Similarities(meaning, polarity, identity)


VARIANTS = {
    "align": Variant(
        Align,
        AlignConfig,
        {
            "width": 128,
            "optimizer": "muon",
            "learning_rate": 2e-3,
            "l2": 0.1,
            "dropout": 0.1,
            "contrastive_weight": 0.1,
        },
        options={"syntax": Option(True, "give align the parse, and not word order alone")},
    )
}
