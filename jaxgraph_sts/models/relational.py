"""One round of messages inside a text, along each kind of edge in both directions."""

from functools import partial

import jax
import jax.numpy as jnp
import jraph
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from jaxgraph_sts.nn.layers import Dense, dropout, embed_ids, shifted
from jaxgraph_sts.syntax.labels import PHRASE_LABELS, RELATIONS


class RelationalLayer(nnx.Module):
    """An R-GCN layer whose relations each have a diagonal matrix, before one matrix for each direction.

    h_i += W_2 ReLU(W_1 [x_i + l x_{i-1} + r x_{i+1};  d_rel(i) x_head(i) + p_label(i) phrase_i;  sum_c u_rel(c) x_c])

    where x is h after RMSNorm, c runs over the dependents of i, and a phrase node is the mean of its words.
    """

    def __init__(self, width: int, hidden: int, *, phrases: bool = True, rngs: nnx.Rngs) -> None:
        def gates(count: int, mean: float) -> nnx.Param:
            return nnx.Param(mean + 0.4 * jax.random.normal(rngs.params(), (count, width)))

        self.norm = nnx.RMSNorm(width, rngs=rngs)
        self.neighbours = gates(2, 0.0)
        self.down, self.up = gates(len(RELATIONS), 0.5), gates(len(RELATIONS), 0.4)
        self.phrases = gates(len(PHRASE_LABELS), 0.0) if phrases else None
        self.expand = Dense(3 * width, hidden, rngs=rngs)
        self.contract = Dense(hidden, width, rngs=rngs)

    def __call__(
        self,
        h: Float[Array, "texts words width"],
        graphs: jraph.GraphsTuple,
        rate: float = 0,
        key: PRNGKeyArray | None = None,
    ) -> Float[Array, "texts words width"]:
        """The new states, from stacked graphs such as `syntax_graph` makes."""
        nodes, types, heads = graphs.nodes, graphs.edges.types, graphs.receivers
        x = jnp.where(nodes.is_word[..., None], self.norm(h), 0)
        beside = x + self.neighbours[0][None, None] * shifted(x, -1) + self.neighbours[1][None, None] * shifted(x, 1)
        # Word k sends edge k, so nothing has to be gathered or summed by sender.
        above = embed_ids(self.down, types) * jax.vmap(lambda own, at: own[jnp.minimum(at, len(own) - 1)])(x, heads)
        below = jax.vmap(partial(jraph.segment_sum, num_segments=h.shape[1]))(embed_ids(self.up, types) * x, heads)
        if self.phrases is not None:
            others = jnp.arange(h.shape[1])[None, None, :]
            members = (nodes.phrase_starts[..., None] <= others) & (others < nodes.phrase_ends[..., None])
            phrase_nodes = (members / jnp.maximum(members.sum(2, keepdims=True), 1)) @ x
            above += embed_ids(self.phrases, nodes.phrase_labels) * phrase_nodes
        hidden = jax.nn.relu(self.expand(jnp.concatenate([beside, above, below], axis=2)))
        return h + self.contract(dropout(hidden, rate, key, shared_axis=1))
