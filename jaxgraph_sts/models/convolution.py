"""The graph layers of Ladin, Korel and Holeňa (2025), over the edges of `dependency_graphs`."""

import jax
import jax.numpy as jnp
import jraph
from flax import nnx
from jaxtyping import Array, Float

from jaxgraph_sts.graphs.dependency import EDGE_TYPE_COUNT
from jaxgraph_sts.nn.layers import Dense
from jaxgraph_sts.nn.typed import BasisDense, TypedDense
from jaxgraph_sts.syntax.labels import UNIVERSAL_TAGS

ATTENTION_SLOPE = 0.1


def _degrees(graphs: jraph.GraphsTuple) -> Float[Array, " nodes"]:
    """The number of edges into each node, and at least 1."""
    counts = jraph.segment_sum(jnp.ones(len(graphs.receivers)), graphs.receivers, len(graphs.nodes.types))
    return jnp.maximum(counts, 1)


class GraphConvolution(nnx.Module):
    """Kipf and Welling's layer: h = D^-1/2 (A + I) D^-1/2 x W + b."""

    def __init__(self, inputs: int, outputs: int, *, rngs: nnx.Rngs) -> None:
        self.w = Dense(inputs, outputs, use_bias=False, kernel_init=nnx.initializers.orthogonal(), rngs=rngs)
        self.b = nnx.Param(jnp.zeros(outputs))

    def __call__(self, graphs: jraph.GraphsTuple) -> Float[Array, "nodes outputs"]:
        scale = _degrees(graphs)[:, None] ** -0.5
        messages = (scale * self.w(graphs.nodes.vectors))[graphs.senders]
        return scale * jraph.segment_sum(messages, graphs.receivers, len(scale)) + self.b[...][None]


class RelationalConvolution(nnx.Module):
    """The paper's R-GCN layer, with attention over each word's incoming edges.

    W follows the sender's part of speech, and the attention vectors the edge's relation and direction.
    """

    def __init__(self, inputs: int, outputs: int, bases: int, temperature: float, *, rngs: nnx.Rngs) -> None:
        sizes = len(UNIVERSAL_TAGS), inputs, outputs
        self.w = BasisDense(*sizes, bases, rngs=rngs) if bases else TypedDense(*sizes, rngs=rngs)
        self.a_src = Dense(outputs, EDGE_TYPE_COUNT, use_bias=False, kernel_init=nnx.initializers.zeros, rngs=rngs)
        self.a_dst = Dense(inputs, EDGE_TYPE_COUNT, use_bias=False, kernel_init=nnx.initializers.zeros, rngs=rngs)
        self.temperature = temperature

    def attention(self, graphs: jraph.GraphsTuple, sent: Float[Array, "nodes outputs"]) -> Float[Array, " edges"]:
        """Equation 1: alpha = softmax(LeakyReLU(a_src[r] . W x_src + a_dst[r] . x_dst, 0.1) / T)."""
        r = graphs.edges.types
        scores = self.a_src(sent)[graphs.senders, r] + self.a_dst(graphs.nodes.vectors)[graphs.receivers, r]
        scores = jax.nn.leaky_relu(scores, ATTENTION_SLOPE) / self.temperature
        return jraph.segment_softmax(scores, graphs.receivers, len(sent))

    def __call__(self, graphs: jraph.GraphsTuple) -> Float[Array, "nodes outputs"]:
        """Equation 2: the mean, over a word's incoming edges, of alpha W x_src."""
        sent = self.w(graphs.nodes.vectors, graphs.nodes.types)
        messages = self.attention(graphs, sent)[:, None] * sent[graphs.senders]
        return jraph.segment_sum(messages, graphs.receivers, len(sent)) / _degrees(graphs)[:, None]
