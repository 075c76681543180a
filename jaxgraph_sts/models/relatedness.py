"""The first stage: one vector for each text, whose cosine says how related two texts are. It needs no parse."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from jaxgraph_sts.nn.layers import Dense, l2_normalize, shifted

_NEIGHBOURS = (-2, -1, 1, 2)
_zeros = nnx.initializers.zeros


class ContextLayer(nnx.Module):
    """Messages to each word from its four neighbours and from the text's mean.

    h_i += W_2 ReLU(W_1 (x_i + sum_k c_k x_{i+k}) + W_g mean(x)), where x is h after RMSNorm.
    """

    def __init__(self, width: int, hidden: int, *, rngs: nnx.Rngs) -> None:
        self.norm = nnx.RMSNorm(width, rngs=rngs)
        self.neighbours = nnx.Param(0.4 * jax.random.normal(rngs.params(), (len(_NEIGHBOURS), width)))
        self.expand = Dense(width, hidden, rngs=rngs)
        self.whole = Dense(width, hidden, use_bias=False, rngs=rngs)
        self.contract = Dense(hidden, width, kernel_init=_zeros, rngs=rngs)

    def __call__(
        self,
        h: Float[Array, "rows words width"],
        text_ids: Int[Array, "rows words"],
        members: Float[Array, "rows texts words"],
    ) -> Float[Array, "rows words width"]:
        mixed = x = self.norm(h)
        for index, offset in enumerate(_NEIGHBOURS):
            inside = (shifted(text_ids, offset) == text_ids)[..., None]
            mixed += shifted(x, offset) * inside * self.neighbours[index][None, None]
        whole = members.swapaxes(1, 2) @ self.whole(_means(members, x))
        return h + self.contract(jax.nn.relu(self.expand(mixed) + whole))


class ResidualMlp(nnx.Module):
    """A residual MLP whose output has unit length. On unit vectors, it starts as the identity."""

    def __init__(self, width: int, hidden: int, *, rngs: nnx.Rngs) -> None:
        self.expand = Dense(width, hidden, rngs=rngs)
        self.contract = Dense(hidden, width, use_bias=False, kernel_init=_zeros, rngs=rngs)

    def __call__(self, x: Float[Array, "*texts width"]) -> Float[Array, "*texts width"]:
        scale = x.shape[-1] ** 0.5
        return l2_normalize(x + self.contract(jax.nn.gelu(self.expand(scale * x))) / scale)


class TextEncoder(nnx.Module):
    """A weighted sum of word vectors. The context sets the weights, and adds what no single word says."""

    def __init__(self, meaning_width: int, width: int, layers: int, *, rngs: nnx.Rngs) -> None:
        self.word = Dense(meaning_width, width, rngs=rngs)
        self.layers = nnx.List([ContextLayer(width, 2 * width, rngs=rngs) for _ in range(layers)])
        self.norm = nnx.RMSNorm(width, rngs=rngs)
        self.weights = Dense(width, 2, kernel_init=_zeros, rngs=rngs)
        self.context = Dense(width, meaning_width, use_bias=False, kernel_init=_zeros, rngs=rngs)
        self.output = ResidualMlp(meaning_width, 2 * meaning_width, rngs=rngs)

    def __call__(
        self, meanings: Float[Array, "rows words meaning_width"], text_ids: Int[Array, "rows words"], texts: int = 1
    ) -> Float[Array, "rows texts meaning_width"]:
        """Each text's unit vector. A row packs up to `texts` texts, numbered from 1 in `text_ids`. Padding is 0."""
        members = (text_ids[:, None, :] == jnp.arange(1, texts + 1)[None, :, None]).astype(jnp.float32)
        # Common words have short vectors, and would go unheard in the context at their own length.
        size = jnp.sqrt((meanings**2).sum(2, keepdims=True) + 0.01)
        h = self.word(meanings * (meanings.shape[2] ** 0.5 / size))
        for layer in self.layers:
            h = layer(h, text_ids, members)
        h = self.norm(h)
        weights = jax.nn.sigmoid(self.weights(h))
        words = l2_normalize((members * weights[:, None, :, 0]) @ meanings)
        context = self.context(_means(members * weights[:, None, :, 1], h))
        return self.output(l2_normalize(words + context / meanings.shape[2] ** 0.5))


class Adapter(nnx.Module):
    """Carries a frozen transformer's sentence vector into the text encoder's space."""

    def __init__(self, inputs: int, width: int, *, rngs: nnx.Rngs) -> None:
        self.project = Dense(inputs, width, rngs=rngs)
        self.output = ResidualMlp(width, 2 * width, rngs=rngs)

    def __call__(self, x: Float[Array, "*texts inputs"]) -> Float[Array, "*texts width"]:
        return self.output(l2_normalize(self.project(x)))


def _means(
    weights: Float[Array, "rows texts words"], x: Float[Array, "rows words width"]
) -> Float[Array, "rows texts width"]:
    return (weights @ x) / (weights.sum(2, keepdims=True) + 1e-6)
