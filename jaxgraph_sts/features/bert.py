"""BERT in Flax NNX."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from jaxgraph_sts.features.bert_weights import BertConfig
from jaxgraph_sts.nn.functional import MASKED_LOGIT
from jaxgraph_sts.nn.layers import FeedForward, SelfAttention


def _exact_gelu(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    # `jax.nn.gelu` goes through erfc, which is several times slower on the CPU.
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))


def _layer_norm(config: BertConfig, rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(config.hidden_size, epsilon=config.layer_norm_eps, rngs=rngs)


class BertLayer(nnx.Module):
    """One transformer layer, with LayerNorm after each residual sum."""

    def __init__(self, config: BertConfig, *, rngs: nnx.Rngs) -> None:
        self.attention = SelfAttention(config.hidden_size, config.num_attention_heads, rngs=rngs)
        self.attention_norm = _layer_norm(config, rngs)
        self.feed_forward = FeedForward(config.hidden_size, config.intermediate_size, _exact_gelu, rngs=rngs)
        self.output_norm = _layer_norm(config, rngs)

    def __call__(
        self, x: Float[Array, "batch pieces width"], bias: Float[Array, "batch 1 #pieces pieces"]
    ) -> Float[Array, "batch pieces width"]:
        x = self.attention_norm(x + self.attention(x, bias))
        return self.output_norm(x + self.feed_forward(x))


class Bert(nnx.Module):
    """The BERT encoder. It reads single sentences, so every piece has token type 0."""

    def __init__(self, config: BertConfig, *, rngs: nnx.Rngs) -> None:
        self.pieces = nnx.Embed(config.vocab_size, config.hidden_size, rngs=rngs)
        self.positions = nnx.Embed(config.max_position_embeddings, config.hidden_size, rngs=rngs)
        self.token_types = nnx.Embed(config.type_vocab_size, config.hidden_size, rngs=rngs)
        self.input_norm = _layer_norm(config, rngs)
        self.layers = nnx.List([BertLayer(config, rngs=rngs) for _ in range(config.num_hidden_layers)])

    def __call__(
        self, ids: Int[Array, "batch pieces"], mask: Bool[Array, "batch pieces"]
    ) -> Float[Array, "batch pieces width"]:
        return self._states(ids, self.positions.embedding[: ids.shape[1]][None], mask[:, None])

    def packed(
        self, ids: Int[Array, "batch pieces"], positions: Int[Array, "batch pieces"]
    ) -> Float[Array, "batch pieces width"]:
        """The states of rows that hold several sentences. Each starts at position 0, and attends only to itself."""
        sentences = jnp.cumsum(positions == 0, axis=1)
        return self._states(ids, self.positions(positions), sentences[:, :, None] == sentences[:, None, :])

    def _states(
        self,
        ids: Int[Array, "batch pieces"],
        positions: Float[Array, "#batch pieces width"],
        attends: Bool[Array, "batch #pieces pieces"],
    ) -> Float[Array, "batch pieces width"]:
        x = self.input_norm(self.pieces(ids) + (positions + self.token_types.embedding[:1][None]))
        for layer in self.layers:
            x = layer(x, jnp.where(attends, 0.0, MASKED_LOGIT)[:, None])
        return x
