"""The Flax modules that hold the parser's parameters while it trains. `network` has what they compute."""

import jax
import jax.numpy as jnp
from flax import nnx

from jaxgraph_sts.nn.functional import NEIGHBOURS
from jaxgraph_sts.nn.layers import Dense, FeedForward, SelfAttention
from jaxgraph_sts.syntax.labels import PENN_TAGS, RELATIONS, UNIVERSAL_TAGS
from jaxgraph_sts.syntax.network import REACH, ParserConfig
from jaxgraph_sts.text.spelling import SHAPE_COUNT


class Block(nnx.Module):
    """The parameters of `block`."""

    def __init__(self, config: ParserConfig, *, rngs: nnx.Rngs) -> None:
        self.attention_norm = nnx.RMSNorm(config.width, rngs=rngs)
        self.attention = SelfAttention(config.width, config.heads, rngs=rngs)
        # Heads start out looking left or right in turn, each pair further than the one before.
        offsets, heads = jnp.arange(-REACH, REACH + 1)[None, :], jnp.arange(config.heads)[:, None]
        wrong_side = offsets * (-1) ** heads > 0
        self.position_bias = nnx.Param(-jnp.abs(offsets) * 0.4 / 4 ** (heads // 2) - 3.0 * wrong_side)
        self.feed_forward_norm = nnx.RMSNorm(config.width, rngs=rngs)
        self.neighbour_weights = nnx.Param(0.3 * jax.random.normal(rngs.params(), (len(NEIGHBOURS), config.width)))
        self.feed_forward = FeedForward(config.width, config.hidden, jax.nn.relu, rngs=rngs)


class Links(nnx.Module):
    """The parameters of `link_scores` and `label_scores`."""

    def __init__(self, config: ParserConfig, labels: int, *, rngs: nnx.Rngs) -> None:
        self.source = Dense(config.width, config.link_width, rngs=rngs)
        self.target = Dense(config.width, config.link_width, rngs=rngs)
        self.alone = Dense(config.width, 1, rngs=rngs)
        self.offset_bias = nnx.Param(-jnp.log1p(jnp.abs(jnp.arange(-REACH, REACH + 1.0))))
        self.label_source = Dense(config.width, config.link_width, rngs=rngs)
        self.label_target = Dense(config.width, config.link_width, rngs=rngs)
        self.label = Dense(config.link_width, labels, rngs=rngs)


class ParserNetwork(nnx.Module):
    """All of a parser's parameters."""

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
