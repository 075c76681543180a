"""The second stage: a graph network that aligns two dependency trees, and looks for what conflicts."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxgraph_sts.graphs.batches import PairBatch, by_pair, by_text
from jaxgraph_sts.graphs.word_graph import WordNodes, syntax_graph
from jaxgraph_sts.models.agreement import (
    FEATURES,
    CrossAttention,
    Matrix,
    Similarities,
    agreement_features,
    best_match,
    equal,
    products,
    twin,
)
from jaxgraph_sts.models.align import (
    AGREEMENT_GAIN,
    COMPARISON_GAIN,
    LEARNED_GAIN,
    MEANING_GAIN,
    OVERALL_FEATURES,
    OVERALL_GAIN,
    POLARITY_GAIN,
    FixedTable,
    sum_of_pieces,
)
from jaxgraph_sts.models.head import COSINE_MIDDLE, PooledHead
from jaxgraph_sts.models.relational import RelationalLayer
from jaxgraph_sts.nn.layers import Dense, dropout, embed_ids, l2_normalize, pair_dropout, split_key, weighted_mean
from jaxgraph_sts.syntax.labels import PENN_TAGS, RELATIONS
from jaxgraph_sts.tasks import Task
from jaxgraph_sts.text.word_table import KINDS

# Past the longest texts of training, a text counts as no longer than they are.
_LONG = 56
RIVAL_FEATURES = ("in the other text", "rival of its kind", "closest rival in meaning", "partner of its kind")


@dataclass(frozen=True)
class CheckConfig:
    """The sizes of a `Check` network."""

    width: int = 96
    hidden: int = 128
    polarity_width: int = 64
    learned_width: int = 24
    layers_before: int = 1
    layers_after: int = 2
    head_width: int = 128
    dropout: float = 0.05


def rival_features(
    links: Matrix, similarities: Similarities, kinds: Int[Array, "texts words"], nodes: WordNodes
) -> Float[Array, "texts words features"]:
    """For each word: whether the other text has it, and if not, what it has in its stead, wherever that stands.

    A rival is a word that only the other text has. It may be of the same kind, such as a number, or alike in meaning.
    """
    found = best_match(similarities.identity, nodes)
    rivals = (1 - found)[:, :, None] * twin(1 - found)[:, None, :]
    same_kind = equal(kinds) * (kinds > 0)[..., None]
    features = [best_match(rivals * quality, nodes) for quality in (same_kind, similarities.meaning)]
    return jnp.stack([found, *features, (links * same_kind).sum(2)], axis=2)


class Check(nnx.Module):
    """The check: messages inside each tree, attention across the pair, and more messages about what differs."""

    def __init__(
        self, config: CheckConfig, tasks: tuple[Task, ...], pieces: int, meaning_width: int, *, rngs: nnx.Rngs
    ) -> None:
        width, zeros = config.width, nnx.initializers.zeros

        def table(rows: int) -> nnx.Param:
            return nnx.Param(0.3 * jax.random.normal(rngs.params(), (rows, width)))

        def layers(count: int) -> nnx.List:
            return nnx.List([RelationalLayer(width, config.hidden, phrases=False, rngs=rngs) for _ in range(count)])

        self.polarities = FixedTable(pieces, config.polarity_width)
        self.learned = nnx.Embed(pieces, config.learned_width, embedding_init=zeros, rngs=rngs)
        self.word = Dense(meaning_width + config.polarity_width + config.learned_width + 2, width, rngs=rngs)
        self.tags, self.relations, self.kinds = table(len(PENN_TAGS)), table(len(RELATIONS)), table(KINDS)
        self.before = layers(config.layers_before)
        self.reading_norm = nnx.RMSNorm(width, rngs=rngs)
        self.importance = Dense(width, 1, kernel_init=zeros, rngs=rngs)
        self.across = CrossAttention(width, rngs=rngs)
        self.compare = Dense(3 * width, width, rngs=rngs)
        self.agreement = Dense(len(FEATURES + RIVAL_FEATURES), width, rngs=rngs)
        self.after = layers(config.layers_after)
        self.output_norm = nnx.RMSNorm(width, rngs=rngs)
        pooled = 2 * width + len(OVERALL_FEATURES)
        self.heads = nnx.Dict({task.name: PooledHead(pooled, config.head_width, task, rngs=rngs) for task in tasks})
        self.dropout = config.dropout

    def __call__(
        self, batch: PairBatch, meanings: Float[Array, "texts words meaning_width"], key: PRNGKeyArray | None = None
    ) -> tuple[dict[str, Float[Array, "pairs _"]], Float[Array, "pairs 2 words words"]]:
        """Its own logits for each task, and each text's attention to the other's words."""
        reading_key, head_key, *layer_keys = split_key(key, 2 + len(self.after))
        parses, (pieces, identities) = jax.tree.map(by_text, (batch.parses, batch.lexemes))
        graphs, (identities, kinds) = jax.vmap(syntax_graph)(parses), jnp.divmod(identities, KINDS)
        nodes = graphs.nodes
        with jax.named_scope("read"):
            sizes, directions = jnp.sqrt((meanings**2).sum(2) + 0.01), l2_normalize(meanings)
            polarities = l2_normalize(sum_of_pieces(self.polarities.embedding[...], pieces))
            learned = sum_of_pieces(self.learned.embedding[...], pieces)
            rarity = jnp.stack([jnp.log(sizes), jnp.abs((pieces > 0).sum(2) - 1)], axis=2)
            inputs = [MEANING_GAIN * directions, POLARITY_GAIN * polarities, LEARNED_GAIN * learned, rarity]
            x = self.word(pair_dropout(jnp.concatenate(inputs, axis=2), self.dropout, reading_key))
            x += (
                embed_ids(self.tags, nodes.tags)
                + embed_ids(self.relations, nodes.relations)
                + embed_ids(self.kinds, kinds)
            )
            for layer in self.before:
                x = layer(x, graphs)
            x = self.reading_norm(x)
            importance = jax.nn.sigmoid(self.importance(x))[..., 0] * nodes.is_word * sizes
        with jax.named_scope("align"):
            # An unknown word is like itself and nothing else.
            identity = equal(identities)
            meaning, polarity = (jnp.where(identity > 0, 1, products(x)) for x in (directions, polarities))
            similarities = Similarities(meaning, polarity, identity)
            links = self.across(x, similarities, nodes)
            partners = links @ twin(x)
            features = agreement_features(links, similarities, nodes), rival_features(links, similarities, kinds, nodes)
            h = COMPARISON_GAIN * self.compare(jnp.concatenate([x, x - partners, x * partners], axis=2))
            h += AGREEMENT_GAIN * self.agreement(jnp.concatenate(features, axis=2))
        with jax.named_scope("compare"):
            for layer, layer_key in zip(self.after, layer_keys, strict=True):
                h = layer(h, graphs, self.dropout, layer_key)
            h = self.output_norm(h)
        sums = l2_normalize((meanings * nodes.is_word[..., None]).sum(1))
        matches = jnp.stack([best_match(similarities.meaning, nodes), best_match(identity, nodes)], axis=2)
        length = jnp.log1p(jnp.minimum(nodes.is_word.sum(1, keepdims=True), _LONG)) / 3
        overall = jnp.concatenate(
            [(sums * twin(sums)).sum(1, keepdims=True), weighted_mean(matches, importance), length], axis=1
        )
        # The maximum lets one word's difference decide, however long the text is.
        worst = jnp.where(nodes.is_word[..., None], h, 0).max(1, initial=0)
        pooled = [OVERALL_GAIN * (overall - COSINE_MIDDLE), weighted_mean(h, importance), worst - 1]
        a, b = dropout(by_pair(jnp.concatenate(pooled, axis=1)), self.dropout, head_key, shared_axis=1).swapaxes(0, 1)
        closeness = by_pair(overall[:, :2]).mean((1, 2))
        return {name: head(a, b, closeness) for name, head in self.heads.items()}, by_pair(links)
