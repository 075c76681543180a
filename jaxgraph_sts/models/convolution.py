"""The graph layers of Ladin, Korel and Holeňa (2025), on dense blocks."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from jaxgraph_sts.graphs.schema import PADDING
from jaxgraph_sts.graphs.word_edges import EDGE_TYPES, WordEdges
from jaxgraph_sts.nn.layers import IMPOSSIBLE, Dense
from jaxgraph_sts.nn.typed import BasisDense, TypedDense
from jaxgraph_sts.syntax.labels import UNIVERSAL_TAGS

ATTENTION_SLOPE = 0.1


class GraphConvolution(nnx.Module):
    """Kipf and Welling's layer: h = D^-1/2 (A + I) D^-1/2 x W + b."""

    def __init__(self, inputs: int, outputs: int, *, rngs: nnx.Rngs) -> None:
        self.w = Dense(inputs, outputs, use_bias=False, kernel_init=nnx.initializers.orthogonal(), rngs=rngs)
        self.b = nnx.Param(jnp.zeros(outputs))

    def __call__(self, x: Float[Array, "texts words inputs"], edges: WordEdges) -> Float[Array, "texts words outputs"]:
        linked = edges.types != PADDING
        scale = jnp.maximum(linked.sum(2), 1) ** -0.5
        return (scale[:, :, None] * linked * scale[:, None, :]) @ self.w(x) + self.b[...][None, None]


class RelationalConvolution(nnx.Module):
    """W follows the sender's part of speech, and the attention vectors the edge's relation and direction."""

    def __init__(self, inputs: int, outputs: int, bases: int, temperature: float, *, rngs: nnx.Rngs) -> None:
        sizes = len(UNIVERSAL_TAGS), inputs, outputs
        self.w = BasisDense(*sizes, bases, rngs=rngs) if bases else TypedDense(*sizes, rngs=rngs)
        self.a_src = Dense(outputs, EDGE_TYPES, use_bias=False, kernel_init=nnx.initializers.zeros, rngs=rngs)
        self.a_dst = Dense(inputs, EDGE_TYPES, use_bias=False, kernel_init=nnx.initializers.zeros, rngs=rngs)
        self.temperature = temperature

    def attention(
        self, messages: Float[Array, "texts words outputs"], x: Float[Array, "texts words inputs"], edges: WordEdges
    ) -> Float[Array, "texts receivers senders"]:
        """Equation 1: alpha = softmax(LeakyReLU(a_src[r] . W x_src + a_dst[r] . x_dst, 0.1) / T)."""
        linked, types = edges.types != PADDING, jnp.maximum(edges.types, 0)
        from_senders = jnp.take_along_axis(self.a_src(messages), types.swapaxes(1, 2), 2).swapaxes(1, 2)
        scores = jax.nn.leaky_relu(from_senders + jnp.take_along_axis(self.a_dst(x), types, 2), ATTENTION_SLOPE)
        return jax.nn.softmax(jnp.where(linked, scores / self.temperature, IMPOSSIBLE)) * linked

    def __call__(self, x: Float[Array, "texts words inputs"], edges: WordEdges) -> Float[Array, "texts words outputs"]:
        """Equation 2: the mean, over a word's incoming edges, of alpha W x_src."""
        messages, degrees = self.w(x, edges.tags), jnp.maximum((edges.types != PADDING).sum(2, keepdims=True), 1)
        return (self.attention(messages, x, edges) / degrees) @ messages
