"""The parser's network: scores for tags, arcs and brackets."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxgraph_sts.nn.layers import MASKED_LOGIT, Dense, FeedForward, SelfAttention, dropout, shifted, split_key
from jaxgraph_sts.syntax.labels import PENN_TAGS, RELATIONS, UNIVERSAL_TAGS
from jaxgraph_sts.text.spelling import SHAPE_COUNT

_REACH = 24  # Words further apart than this share one position bias.
_NEIGHBOURS = (-2, -1, 1, 2)


@dataclass(frozen=True)
class ParserConfig:
    """The sizes and bracket labels of a `ParserNetwork`."""

    chains: tuple[str, ...]
    """What a bracket can be labelled: one phrase label, or several over the same words, as in "S+VP".

    The graph check's small parser has none."""
    pieces: int
    width: int = 128
    hidden: int = 384
    layers: int = 5
    heads: int = 4
    link_width: int = 96
    dropout: float = 0.1


def _offset_ids(length: int) -> Int[Array, "words words"]:
    positions = jnp.arange(length)
    return jnp.clip(positions[None, :] - positions[:, None], -_REACH, _REACH) + _REACH


def same_sentence(sentence_ids: Int[Array, "batch words"]) -> Bool[Array, "batch words words"]:
    """The mask of the pairs of words that have the same sentence id."""
    return sentence_ids[:, :, None] == sentence_ids[:, None, :]


class Block(nnx.Module):
    """Attention with a relative-position bias, then a depthwise convolution into a feed-forward layer."""

    def __init__(self, config: ParserConfig, *, rngs: nnx.Rngs) -> None:
        self.attention_norm = nnx.RMSNorm(config.width, rngs=rngs)
        self.attention = SelfAttention(config.width, config.heads, rngs=rngs)
        # Heads start out looking left or right in turn, each pair further than the one before.
        offsets, heads = jnp.arange(-_REACH, _REACH + 1)[None, :], jnp.arange(config.heads)[:, None]
        wrong_side = offsets * (-1) ** heads > 0
        self.position_bias = nnx.Param(-jnp.abs(offsets) * 0.4 / 4 ** (heads // 2) - 3.0 * wrong_side)
        self.feed_forward_norm = nnx.RMSNorm(config.width, rngs=rngs)
        self.neighbour_weights = nnx.Param(0.3 * jax.random.normal(rngs.params(), (len(_NEIGHBOURS), config.width)))
        self.feed_forward = FeedForward(config.width, config.hidden, jax.nn.relu, rngs=rngs)
        self.dropout = config.dropout

    def __call__(
        self, x: Float[Array, "batch words width"], sentence_ids: Int[Array, "batch words"], key: PRNGKeyArray | None
    ) -> Float[Array, "batch words width"]:
        keys = split_key(key, 2)
        bias = self.position_bias[...][None, :, _offset_ids(x.shape[1])]
        bias = jnp.where(same_sentence(sentence_ids)[:, None], bias, MASKED_LOGIT)
        x += dropout(self.attention(self.attention_norm(x), bias), self.dropout, keys[0], shared_axis=1)
        mixed = normed = self.feed_forward_norm(x)
        for index, offset in enumerate(_NEIGHBOURS):
            inside = (shifted(sentence_ids, offset) == sentence_ids)[..., None]
            mixed += shifted(normed, offset) * inside * self.neighbour_weights[index][None, None]
        return x + dropout(self.feed_forward(mixed), self.dropout, keys[1], shared_axis=1)


class Links(nnx.Module):
    """Scores every ordered pair of words, and labels chosen pairs: dependent and head, or first and last word."""

    def __init__(self, config: ParserConfig, labels: int, *, rngs: nnx.Rngs) -> None:
        self.source = Dense(config.width, config.link_width, rngs=rngs)
        self.target = Dense(config.width, config.link_width, rngs=rngs)
        self.alone = Dense(config.width, 1, rngs=rngs)
        self.offset_bias = nnx.Param(-jnp.log1p(jnp.abs(jnp.arange(-_REACH, _REACH + 1.0))))
        self.label_source = Dense(config.width, config.link_width, rngs=rngs)
        self.label_target = Dense(config.width, config.link_width, rngs=rngs)
        self.label = Dense(config.link_width, labels, rngs=rngs)

    def scores(self, x: Float[Array, "batch words width"]) -> Float[Array, "batch words words"]:
        """A score for every ordered pair of words. The diagonal scores a word as the root, or as a phrase by itself."""
        pairs = jnp.einsum("bid,bjd->bij", self.source(x) * self.source.out_features**-0.5, self.target(x))
        pairs += self.offset_bias[...][None, _offset_ids(x.shape[1])]
        return jnp.where(jnp.eye(x.shape[1], dtype=bool)[None], self.alone(x), pairs)

    def label_scores(
        self,
        x: Float[Array, "batch words width"],
        sources: Int[Array, "batch links"],
        targets: Int[Array, "batch links"],
    ) -> Float[Array, "batch links labels"]:
        rows = jnp.arange(len(x))[:, None]
        return self.label(jax.nn.relu(self.label_source(x)[rows, sources] + self.label_target(x)[rows, targets]))


class ParserInputs(NamedTuple):
    """The parser's input. A row may pack several sentences; sentence id 0 is padding."""

    first_pieces: Int[Array, "batch words"]
    last_pieces: Int[Array, "batch words"]
    shapes: Int[Array, "batch words"]
    sentence_ids: Int[Array, "batch words"]


class ParserNetwork(nnx.Module):
    """A small transformer that gives each word a state, with heads for tags, arcs and brackets."""

    def __init__(self, config: ParserConfig, *, rngs: nnx.Rngs) -> None:
        self.pieces = nnx.Embed(config.pieces, config.width, rngs=rngs)
        self.last_piece = Dense(config.width, config.width, rngs=rngs)
        self.shapes = nnx.Embed(SHAPE_COUNT, config.width, embedding_init=nnx.initializers.normal(0.3), rngs=rngs)
        self.blocks = nnx.List([Block(config, rngs=rngs) for _ in range(config.layers)])
        self.output_norm = nnx.RMSNorm(config.width, rngs=rngs)
        self.tags = Dense(config.width, len(UNIVERSAL_TAGS), rngs=rngs)
        self.penn_tags = Dense(config.width, len(PENN_TAGS), rngs=rngs)
        self.arcs = Links(config, len(RELATIONS), rngs=rngs)
        self.brackets = Links(config, max(len(config.chains), 1), rngs=rngs)
        self.config = config

    def __call__(self, words: ParserInputs) -> Float[Array, "batch words width"]:
        return self.read(self.spell(self.pieces(words.first_pieces), self.pieces(words.last_pieces)), words)

    def spell(
        self, first: Float[Array, "batch words width"], last: Float[Array, "batch words width"]
    ) -> Float[Array, "batch words width"]:
        """A word's vector from those of its first and last piece, which are the same in a word of one piece."""
        return first + self.last_piece(last - first)

    def read(
        self, vectors: Float[Array, "batch words width"], words: ParserInputs, key: PRNGKeyArray | None = None
    ) -> Float[Array, "batch words width"]:
        """Puts word vectors in context. Training enters here, with vectors of its own."""
        x = vectors + self.shapes(words.shapes)
        for block, block_key in zip(self.blocks, split_key(key, len(self.blocks)), strict=True):
            x = block(x, words.sentence_ids, block_key)
        return self.output_norm(x)
