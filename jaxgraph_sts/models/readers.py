"""Ways to read one text's word vectors into one vector. A text's words are those whose tag is not `PADDING`."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import jax
import jax.numpy as jnp
import jraph
from flax import nnx
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxgraph_sts.graphs.blocks import graph_of_each_node
from jaxgraph_sts.graphs.dependency import WordEdges
from jaxgraph_sts.graphs.edges import PADDING
from jaxgraph_sts.models.convolution import GraphConvolution, RelationalConvolution
from jaxgraph_sts.nn.functional import embed_ids, pair_dropout, split_key, weighted_mean
from jaxgraph_sts.nn.layers import Dense
from jaxgraph_sts.syntax.labels import UNIVERSAL_TAGS

WordStates = Float[Array, "texts words inputs"]
TextVectors = Float[Array, "texts width"]
# Adam moves every weight at about one pace, which would be too slow for so few.
TAG_GAIN = 10.0


class MeanReader(nnx.Module):
    """The mean of a text's word vectors. With `weighted`, each part of speech has its own weight in it."""

    def __init__(self, *, weighted: bool) -> None:
        self.log_weights = nnx.Param(jnp.zeros((len(UNIVERSAL_TAGS), 1))) if weighted else None

    def __call__(self, x: WordStates, edges: WordEdges, key: PRNGKeyArray | None) -> TextVectors:
        weights = ((edges.tags != PADDING) & x.any(2)).astype(x.dtype)
        if self.log_weights is not None:
            weights *= jnp.exp(TAG_GAIN * embed_ids(self.log_weights, edges.tags)[..., 0])
        return weighted_mean(x, weights)


class Lstm(nnx.Module):
    """One direction of an LSTM, which passes over padding."""

    def __init__(self, inputs: int, width: int, *, rngs: nnx.Rngs) -> None:
        self.from_input = Dense(inputs, 4 * width, rngs=rngs)
        self.from_state = Dense(width, 4 * width, use_bias=False, kernel_init=nnx.initializers.orthogonal(), rngs=rngs)

    def __call__(self, x: WordStates, is_word: Bool[Array, "texts words"], *, reverse: bool) -> TextVectors:
        """The state after the last word read."""

        def step(state: tuple[Array, Array], word: tuple[Array, Array]) -> tuple[tuple[Array, Array], None]:
            (h, c), (inputs, real) = state, word
            i, f, g, o = jnp.split(inputs + self.from_state(h), 4, axis=1)
            cell = jax.nn.sigmoid(f + 1) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            return (jnp.where(real, jax.nn.sigmoid(o) * jnp.tanh(cell), h), jnp.where(real, cell, c)), None

        zeros = jnp.zeros((len(x), self.from_state.in_features))
        words = self.from_input(x.swapaxes(0, 1)), is_word.T[..., None]
        return jax.lax.scan(step, (zeros, zeros), words, reverse=reverse)[0][0]


class LstmReader(nnx.Module):
    """The last states of an LSTM in one or two directions, side by side. The directions share the width."""

    def __init__(self, width: int, *, directions: int, rngs: nnx.Rngs) -> None:
        self.directions = nnx.List([Lstm(width, width // directions, rngs=rngs) for _ in range(directions)])

    def __call__(self, x: WordStates, edges: WordEdges, key: PRNGKeyArray | None) -> TextVectors:
        states = [lstm(x, edges.tags != PADDING, reverse=number > 0) for number, lstm in enumerate(self.directions)]
        return jnp.concatenate(states, axis=1)


class GraphReader(nnx.Module):
    """Graph layers with Leaky ReLU between them, then the mean of the words. It takes `dependency_graphs`."""

    def __init__(
        self,
        widths: Sequence[int],
        layer: Callable[[int, int], GraphConvolution | RelationalConvolution],
        dropout: float,
    ) -> None:
        self.layers = nnx.List([layer(*sizes) for sizes in pairwise(widths)])
        self.dropout = dropout

    def __call__(self, graphs: jraph.GraphsTuple, key: PRNGKeyArray | None) -> Float[Array, "graphs width"]:
        owners, (first, *rest) = graph_of_each_node(graphs), self.layers
        h = first(graphs)
        for layer, layer_key in zip(rest, split_key(key, len(rest)), strict=True):
            masks = pair_dropout(jnp.ones((len(graphs.n_node) - 1, 1, h.shape[1])), self.dropout, layer_key)[:, 0]
            h = jax.nn.leaky_relu(h) * masks.at[owners].get(mode="clip")
            h = layer(graphs._replace(nodes=graphs.nodes._replace(vectors=h)))
        return jraph.segment_mean(h, owners, len(graphs.n_node), indices_are_sorted=True)
