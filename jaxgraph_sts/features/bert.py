"""BERT in Flax NNX, and the converter for the hub's weights."""

import re
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from jaxgraph_sts.io.weights import Weights
from jaxgraph_sts.nn.layers import MASKED_LOGIT, FeedForward, SelfAttention
from jaxgraph_sts.runtime.weights import with_weights


@dataclass(frozen=True)
class BertConfig:
    """A BERT model's sizes, named as in the hub's `config.json`."""

    vocab_size: int
    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    intermediate_size: int
    max_position_embeddings: int
    type_vocab_size: int
    layer_norm_eps: float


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
        return self._states(ids, self.positions.embedding[: ids.shape[1]][None], mask[:, None, :])

    def packed(
        self, ids: Int[Array, "rows pieces"], text_ids: Int[Array, "rows pieces"]
    ) -> Float[Array, "rows pieces width"]:
        """The piece states of rows that each hold several texts, which do not attend to each other."""
        together = text_ids[:, :, None] == text_ids[:, None, :]
        positions = jnp.arange(ids.shape[1])[None, :] - together.argmax(2)
        return self._states(ids, self.positions(positions), together)

    def _states(
        self,
        ids: Int[Array, "batch pieces"],
        positions: Float[Array, "#batch pieces width"],
        visible: Bool[Array, "batch #pieces pieces"],
    ) -> Float[Array, "batch pieces width"]:
        x = self.input_norm(self.pieces(ids) + (positions + self.token_types.embedding[:1][None]))
        bias = jnp.where(visible, 0.0, MASKED_LOGIT)[:, None]
        for layer in self.layers:
            x = layer(x, bias)
        return x


_HUB_NAMES = (
    (r"^bert\.", ""),
    (r"LayerNorm\.(weight|gamma)$", "LayerNorm.scale"),
    (r"LayerNorm\.beta$", "LayerNorm.bias"),
    (r"^embeddings\.word_embeddings\.weight", "pieces.embedding"),
    (r"^embeddings\.position_embeddings\.weight", "positions.embedding"),
    (r"^embeddings\.token_type_embeddings\.weight", "token_types.embedding"),
    (r"^embeddings\.LayerNorm", "input_norm"),
    (r"^encoder\.layer", "layers"),
    (r"attention\.self", "attention"),
    (r"attention\.output\.dense", "attention.output"),
    (r"attention\.output\.LayerNorm", "attention_norm"),
    (r"intermediate\.dense", "feed_forward.expand"),
    (r"output\.dense", "feed_forward.contract"),
    (r"output\.LayerNorm", "output_norm"),
    (r"\.weight$", ".kernel"),
)


def with_our_names(hub_weights: Weights) -> Weights:
    """The hub's weights under the names, and in the layout, of a `Bert`'s."""
    weights = {}
    for name, value in hub_weights.items():
        for theirs, ours in _HUB_NAMES:
            name = re.sub(theirs, ours, name)
        weights[name] = value.T if name.endswith(".kernel") else value
    return weights


def bert_from_hub_weights(config: BertConfig, hub_weights: Weights) -> Bert:
    return with_weights(lambda: Bert(config, rngs=nnx.Rngs(0)), with_our_names(hub_weights))
